// The task list. The server searches and filters it.

import {
  PAGE_SIZE, get, getAll, h, heading, mayChange, resultLink, strip, t, table, taskLink,
} from "../parts/basics.js";
import { Filters } from "../parts/filters.js";
import { Selection } from "../parts/selection.js";
import { lastNotRun, nextFiring, schedule, startButton, warnings } from "../parts/task-parts.js";

const states = () => ({
  all: t("All"), failing: t("Failing"), active: t("Active"), disabled: t("Disabled"),
  attention: t("Needs attention"), stuck: t("Stuck"), overdue: t("Overdue"), flaky: t("Flaky"), slow: t("Slow"),
});
// The others are offered only while a task is in them.
const ALWAYS_OFFERED = ["all", "failing", "active", "disabled"];

export default function (page, _, query) {
  let reply, shown;
  const state = () => (Object.hasOwn(states(), filters.text("filter")) ? filters.text("filter") : "all");

  const filters = new Filters(page, query, ["tasks", "runs"], async () => {
    const wanted = { search: filters.text("search"), state: state() };
    reply = await get("overview", { ...wanted, limit: PAGE_SIZE, after_task_id: filters.trail.cursor });
    // A task that another filter hides must not be deleted unseen.
    const isOther = shown && JSON.stringify(wanted) !== JSON.stringify(shown);
    shown = wanted;
    if (isOther) selection.clear();
  });
  const selection = new Selection(page, filters.reload);
  const everyMatch = () => getAll("overview", "tasks", ({ taskId }) => ({ ...shown, after_task_id: taskId }), shown);

  function choice([name, text]) {
    const count = reply?.counts[name];
    const props = { key: name, "aria-pressed": `${name === state()}`, onclick: () => filters.set("filter", name) };
    const offered = count || name === state() || ALWAYS_OFFERED.includes(name);
    return offered && h("button", props, text, count && h("small", { "aria-hidden": "true" }, `${count}`));
  }

  function list() {
    const headings = [t("Task"), t("Latest run"), t("Recent results"), t("Schedule"), t("Next firing"), ""];
    const isFiltered = shown.search || shown.state !== "all" || filters.trail.cursor;
    const none = isFiltered ? t("No task matches.") : t("No tasks yet.");
    return [
      table("tasks", headings, reply.tasks.map((task) => row(page, task, selection)), none),
      filters.pager(reply.next?.taskId),
      selection.view(reply.counts[shown.state], everyMatch),
    ];
  }

  page.show(t("Tasks"), () => [
    heading(t("Tasks"), mayChange("task.write") && h("a.button.primary", { href: "#/new" }, t("New task"))),
    h("div.filters", filters.searchBox("search", t("Search")), h("div.choices", Object.entries(states()).map(choice))),
    reply ? list() : h("p.empty", t("Loading…")),
  ]);
}

function row(page, task, selection) {
  const latest = task.activeRun ?? task.recent[0];
  return [
    task.taskId,
    h("div.pick", selection.checkbox(task), h("div",
      taskLink(task),
      task.name !== task.taskId && h("span.mono.quiet", task.taskId),
      [lastNotRun(task), ...warnings(task)].filter(Boolean).map((text) => h("small.wait", text)),
    )),
    latest ? resultLink(latest) : h("span.quiet", t("Never run")),
    strip(task.recent),
    schedule(task),
    nextFiring(task),
    startButton(page, task),
  ];
}
