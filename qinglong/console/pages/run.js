// One run: first why, then its graph, timeline, attempts and log.

import {
  askButton, badge, clock, elapsed, facts, find, get, h, heading, may, mayChange, origin, request, runLink, startOnce,
  t,
} from "../parts/basics.js";
import { diagnosisView } from "../parts/diagnosis.js";
import { centreGraph, graphView } from "../parts/graph.js";
import { RunData } from "../parts/run-data.js";
import { StepPanel } from "../parts/step.js";
import { Timeline } from "../parts/timeline.js";

const ID_LENGTH = 16;

export default async function (page, shortOrWholeId, query) {
  const data = new RunData(await wholeId(shortOrWholeId));
  const panel = new StepPanel(page, data);
  const timeline = new Timeline(page, data, choose);
  let task, params;
  let chosen = query.get("step");
  const name = () => task?.name ?? data.run.taskId;
  const hasFailed = () => data.run.finishedAtMs && data.run.status !== "succeeded";

  const reload = page.follow(["runs", "tasks"], async () => {
    const first = !data.isRead;
    await data.renew(() => page.show(name(), view));
    if (first && !data.steps.has(chosen)) chosen = null;
    if (first && chosen) panel.select(chosen, query.get("attempt"), parseInt(query.get("offset")));
    // Until the reader chooses a step or takes hold of the log, the page follows the one that matters most.
    if (panel.isHeld) chosen ??= panel.key;
    if (!chosen) panel.select(mostTelling(data, panel.key));
    panel.renew();
    page.draw();
    if (first) centreGraph();
    if (task === undefined || hasFailed()) task = (await find(`tasks/${data.run.taskId}`))?.task ?? null;
    if (may("run.start")) params ??= await get(`${data.path}/params`);
    page.show(name(), view);
  });

  function choose(key) {
    panel.select((chosen = key));
    page.remember({ step: key });
    timeline.reveal();
    page.draw();
    document.querySelector(".step")?.scrollIntoView({ block: "nearest" });
  }

  const post = (action, body) => request("POST", `${data.path}/${action}`, { body }).then(reload);

  const cancel = askButton(page, t("Cancel run"), {
    content: h("p", t("Every process of its running steps is ended.")),
    submit: () => post("cancellation"),
  }, "danger");

  const retry = askButton(page, t("Retry"), {
    content: h("p", t("A new run of the same revision repeats only the steps that did not succeed.")),
    submit: () => startOnce(`${data.path}/retry`).then((id) => page.leadTo(`/runs/${id}`)),
  }, "primary");

  function paramFacts() {
    const text = (key, value) => h("span.mono", value || '""', params.truncated.includes(key) && "…");
    return Object.entries(params?.params ?? {}).map(([key, value]) => [key, text(key, value)]);
  }

  function approval({ stepKey, question }) {
    const subject = () => facts([t("Item"), data.itemOf(stepKey)], ...paramFacts());
    const offer = (decision, action, kind) => askButton(page, action, {
      title: `${action} ${stepKey}`,
      content: [h("p", question), subject()],
      submit: () => post(`steps/${stepKey}/decision`, { decision }),
    }, kind);
    // Nobody is asked to decide before the page can show them what about.
    return params && [subject(), mayChange("approval.decide")
      && h("div.actions", offer("approve", t("Approve"), "primary"), offer("reject", t("Reject"), "danger"))];
  }

  function view() {
    const { run, diagnosis, steps } = data;
    const title = h("a", { href: `#/tasks/${run.taskId}` }, name());
    const retried = steps.get(panel.key)?.attempts.length > 1;
    return [
      heading(
        [title, h("span", { role: "status" }, badge(run.status))],
        !run.finishedAtMs && mayChange("run.stop") && cancel,
        hasFailed() && task && mayChange("run.retry") && retry,
        task === null && h("span.tag", t("The task has been deleted.")),
      ),
      diagnosisView(diagnosis, { choose, approval }),
      facts(
        [t("Run"), h("span.mono", run.id)],
        [t("Trigger"), origin(run)],
        [t("Retry of"), diagnosis.retryOf && runLink(diagnosis.retryOf)],
        [t("Created"), clock(run.createdAtMs)],
        [t("Duration"), elapsed(run)],
        [t("Revision"), run.taskRevision],
        [t("Commit"), diagnosis.commit && h("span.mono", diagnosis.commit.slice(0, 7))],
        ...(diagnosis.waiting?.reason === "approval" ? [] : paramFacts()),
      ),
      steps.size > 1 && graphView(data, panel.key, choose),
      h("div.columns", (steps.size > 1 || retried) && timeline.view(panel.key), panel.view()),
    ];
  }
}

/** The pages show ids cut short, so those work in the address too. */
async function wholeId(prefix) {
  const { runIds = [] } = prefix.length < ID_LENGTH ? await get("run-ids", { prefix }) : {};
  if (runIds.length > 1) throw new Error(t("Several runs have an ID that starts like this."));
  return runIds[0] ?? prefix;
}

function mostTelling({ diagnosis, steps, children }, shownKey) {
  const leaves = [...steps.values()].filter((step) => !children.has(step.stepKey));
  const running = leaves.filter((step) => step.status === "running");
  const step = running.find((each) => each.stepKey === shownKey) ?? running[0] ?? diagnosis.causes[0]
    ?? leaves.findLast((each) => each.attemptCount) ?? leaves[0];
  return step?.stepKey;
}
