// One run: first why, then its graph, timeline, attempts and log.

import { get, request, startOnce } from "../parts/api.js";
import { diagnosisView } from "../parts/diagnosis.js";
import { ask } from "../parts/dialog.js";
import { h } from "../parts/dom.js";
import { clock, elapsed } from "../parts/format.js";
import { centreGraph, graphView } from "../parts/graph.js";
import { t } from "../parts/language.js";
import { RunData } from "../parts/run-data.js";
import { mayChange } from "../parts/session.js";
import { badge, origin } from "../parts/status.js";
import { StepPanel } from "../parts/step.js";
import { Timeline } from "../parts/timeline.js";
import { button, facts, heading, runLink } from "../parts/widgets.js";

export default function (page, runId) {
  const data = new RunData(runId);
  const panel = new StepPanel(page, data, () => wake());
  const timeline = new Timeline(page, data, choose);
  let name, chosen;

  const wake = page.follow(["runs"], async () => {
    await data.renew(() => page.show(name ?? data.run.taskId, view));
    // A run outlives its task.
    name ??= await get(`tasks/${data.run.taskId}`).then(({ task }) => task.name, () => data.run.taskId);
    // Until the reader chooses a step or takes hold of the log, the page follows the one that matters most.
    if (panel.isHeld) chosen ??= panel.key;
    const first = !panel.key;
    if (!chosen) panel.select(mostTelling(data));
    panel.renew();
    page.show(name, view);
    if (first) centreGraph();
  });

  function choose(key) {
    panel.select((chosen = key));
    page.draw();
    document.querySelector(".step")?.scrollIntoView({ block: "nearest" });
  }

  const post = (action, body) => request("POST", `${data.path}/${action}`, { body });

  const cancel = () => ask(page, {
    title: t("Cancel this run?"),
    content: h("p", t("Every process of its running steps is ended.")),
    action: t("Cancel run"),
    kind: "danger",
    submit: () => post("cancellation").then(wake),
  });

  const retry = () => ask(page, {
    title: t("Retry this run?"),
    content: h("p", t("A new run of the same revision repeats only the steps that did not succeed.")),
    action: t("Retry"),
    submit: () => startOnce(`${data.path}/retry`).then((id) => page.leadTo(`/runs/${id}`)),
  });

  function decisions({ stepKey, question }) {
    const offer = (decision, action, kind) => button(action, () => ask(page, {
      title: `${action} ${stepKey}`,
      content: h("p", question),
      action,
      kind,
      submit: () => post(`steps/${stepKey}/decision`, { decision }).then(wake),
    }), kind);
    return mayChange("approval.decide")
      && [offer("approve", t("Approve"), "primary"), offer("reject", t("Reject"), "danger")];
  }

  function view() {
    const { run, diagnosis, steps } = data;
    const title = h("a", { href: `#/tasks/${run.taskId}` }, name ?? run.taskId);
    const retriable = run.finishedAtMs && run.status !== "succeeded";
    const retried = steps.get(panel.key)?.attempts.length > 1;
    return [
      heading(
        [title, h("span", { role: "status" }, badge(run.status))],
        !run.finishedAtMs && mayChange("run.stop") && button(t("Cancel run"), cancel, "danger"),
        retriable && mayChange("run.retry") && button(t("Retry"), retry, "primary"),
      ),
      diagnosisView(diagnosis, { choose, decisions }),
      facts(
        [t("Run"), h("span.mono", run.id)],
        [t("Trigger"), origin(run)],
        [t("Retry of"), diagnosis.retryOf && runLink(diagnosis.retryOf)],
        [t("Created"), clock(run.createdAtMs)],
        [t("Duration"), elapsed(run)],
        [t("Revision"), run.taskRevision],
        [t("Commit"), diagnosis.commit && h("span.mono", diagnosis.commit.slice(0, 7))],
      ),
      steps.size > 1 && graphView(data, panel.key, choose),
      h("div.columns", (steps.size > 1 || retried) && timeline.view(panel.key), panel.view()),
    ];
  }
}

function mostTelling({ diagnosis, steps, children }) {
  const leaves = [...steps.values()].filter((step) => !children.has(step.stepKey));
  const step = diagnosis.causes[0] ?? leaves.find((each) => each.status === "running")
    ?? leaves.findLast((each) => each.attemptCount) ?? leaves[0];
  return step?.stepKey;
}
