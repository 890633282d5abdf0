// What needs a person, and what runs next.

import {
  card, get, h, heading, may, mayChange, relative, runHref, said, stepName, t, taskLink,
} from "../parts/basics.js";
import { explanation } from "../parts/diagnosis.js";
import { flakiness, skipCount, skipReason, slowness } from "../parts/task-parts.js";

const inARow = ({ failuresInRow }) => failuresInRow > 1 && t("{0} failures in a row.", failuresInRow);
const skips = (item) => `${skipCount(item)} · ${skipReason(item)}`;

function failure(item) {
  const [cause] = item.causes;
  const isOver = !item.failuresInRow && !cause?.optional;
  return [
    h("p",
      cause?.stepKey && t("Step {0} failed: {1}.", stepName(cause), explanation(cause)), " ",
      isOver ? h("span.tag.good", t("Has succeeded since")) : inARow(item),
    ),
    cause?.lastLine && h("code", cause.lastLine),
  ];
}

/** The digest's list, its title and tone, where all of it is, and what to say of an item. */
const troubles = () => [
  ["awaitingApproval", t("Needs approval"), "wait", "runs?status=waiting_approval"],
  ["failing", t("Failed in the last 24 hours"), "bad", "tasks?filter=failing", failure],
  ["stillFailing", t("Still failing"), "bad", "tasks?filter=failing", inARow],
  ["stuck", t("Stuck"), "bad", "tasks?filter=stuck"],
  ["overdue", t("Overdue"), "bad", "tasks?filter=overdue"],
  ["flaky", t("Flaky"), "wait", "tasks?filter=flaky", flakiness],
  ["slow", t("Slow"), "wait", "tasks?filter=slow", slowness],
  ["skipped", t("Recently skipped"), "wait", "tasks", skips],
];

export default function (page) {
  page.follow(["tasks", "runs", "alerts"], async () => {
    const digest = await get("digest", { ahead: "7d", limit: 10 });
    page.show(t("Home"), () => (digest.taskCount ? summary(digest) : firstSteps()));
  });
}

function summary(digest) {
  const { stalled, unschedulable, undeliveredAlerts: undelivered } = digest;
  const sections = troubles().filter(([name]) => digest[name].length).map((each) => section(digest, ...each));
  const isWell = !(sections.length || stalled || undelivered || unschedulable);
  const troubled = { href: "#/tasks?filter=attention" };
  const alerts = { href: may("secret.manage") && "#/alerts" };
  return [
    heading(t("Home"), h("a.button", { href: "#/tasks" }, t("All tasks: {0}", digest.taskCount))),
    stalled && h("p.notice.bad", said(stalled)),
    undelivered && h("a.notice.bad", alerts, t("Alerts not delivered: {0}.", undelivered)),
    unschedulable && h("a.notice.bad", troubled, `${t("Schedule error")} × ${unschedulable}`),
    h("div.home",
      h("div", sections, isWell && h("p.notice.good", t("No task needs you."))),
      digest.upcoming.length
        ? section(digest, "upcoming", t("Runs next"), "idle", "tasks")
        : card("upcoming", t("Runs next"), h("p.quiet", t("Nothing in the next 7 days."))),
    ),
  ];
}

function section(digest, name, title, tone, path, describe) {
  const omitted = digest.omitted[name] ?? 0;
  const entry = (item) => {
    const when = relative(item.atMs ?? item.sinceMs);
    const link = item.runId && h("a.latest", { href: runHref(item.runId) }, when, t("Open run"));
    return h("div", { key: item.taskId + item.runId }, h("div.spaced", taskLink(item), link || when), describe?.(item));
  };
  return h(`section.card.${name}`, { "aria-label": title },
    h("h2", title, h("span.tag", { class: tone }, `${digest[name].length + omitted}`)),
    digest[name].map(entry),
    omitted && h("a", { href: `#/${path}` }, t("{0} more", omitted)),
  );
}

function firstSteps() {
  if (!mayChange("task.write")) return h("p.empty", t("No tasks yet."));
  const step = (href, action, text) => h("section.card.first", h("p", text), h("a.button.primary", { href }, action));
  return [
    heading(t("Get started")),
    h("div.cards",
      step("#/new", t("New task"), t("Run a command or a script on a schedule.")),
      step("#/subscriptions", t("Add a subscription"), t("Take scripts from a repository. A ql repo line works too.")),
      step("#/alerts", t("Add an alert URL"), t("Hear on your phone when a task fails.")),
    ),
  ];
}
