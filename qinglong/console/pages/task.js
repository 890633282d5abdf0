// One task: how it stands, why it failed or does not run, and its history.

import { get, request } from "../parts/api.js";
import { diagnosisView } from "../parts/diagnosis.js";
import { ask } from "../parts/dialog.js";
import { h } from "../parts/dom.js";
import { clock } from "../parts/format.js";
import { t, translated } from "../parts/language.js";
import { RunList } from "./runs.js";
import { mayChange } from "../parts/session.js";
import { strip } from "../parts/status.js";
import { lastNotRun, nextFiring, schedule, skipReason, startButton, warnings } from "../parts/task-parts.js";
import { button, card, facts, heading } from "../parts/widgets.js";

export default function (page, taskId) {
  const path = `tasks/${taskId}`;
  const list = new RunList({ task_id: taskId });
  let diagnosis, seen;

  const wake = page.follow(["tasks", "runs"], async () => {
    diagnosis = await get(`${path}/diagnosis`);
    const state = JSON.stringify([diagnosis, list.trail.cursor]);
    if (state !== seen) await list.load();
    page.show(diagnosis.task?.name ?? taskId, view);
    seen = state;
  });

  const toggle = () => page.act(async () => {
    await request("PUT", `${path}/enabled`, { body: { enabled: !diagnosis.task.enabled } });
    await wake();
  });

  const remove = () => ask(page, {
    title: t("Delete {0}?", taskId),
    content: h("p", t("Its waiting runs are cancelled. Its history stays.")),
    action: t("Delete"),
    kind: "danger",
    submit: () => request("DELETE", `${path}/definition`).then(() => page.leadTo("/tasks")),
  });

  function view() {
    const { task, notRunning } = diagnosis;
    const due = task?.enabled && task.nextFiringAtMs;
    const obstacle = notRunning && (notRunning.reason === task?.lastNotRun?.reason && lastNotRun(task)
      || translated(`idle.${notRunning.reason}`, notRunning.message, task?.scheduleError));
    return [
      heading(task?.name ?? taskId, task && [
        startButton(page, task, "primary"),
        mayChange("task.write") && [
          h("a.button", { href: `#/${path}/edit` }, t("Edit")),
          button(task.enabled ? t("Disable") : t("Enable"), toggle),
          button(t("Delete"), remove, "danger"),
        ],
      ]),
      task && facts(
        [t("Task ID"), h("span.mono", taskId)],
        [t("Schedule"), schedule(task)],
        [t("Time zone"), task.timezone],
        [t("Next firing"), nextFiring(task) && [due && clock(due, task.timezone), nextFiring(task)]],
        [t("Revision"), `${task.revision}`],
        [t("Recent results"), task.recent.length && strip(task.recent)],
      ),
      obstacle && h("p.notice.wait", obstacle),
      task && warnings(task).map((text) => h("p.notice.wait", text)),
      diagnosis.undelivered?.map(({ name, failure }) => failure && h("p.quiet.spaced", h("code", name), failure)),
      diagnosis.runId && diagnosisView(diagnosis, { linked: true }),
      task?.recentSkips && card("skips", t("Recently skipped"), task.recentSkips.map(skipView)),
      list.view(wake),
    ];
  }
}

function skipView(skip) {
  const { firstAtMs, atMs, count, orMore } = skip;
  const when = firstAtMs === atMs ? clock(atMs) : `${clock(firstAtMs)} – ${clock(atMs)}`;
  return h("p.spaced", h("span.quiet", when), h("span.tag", `× ${count}${orMore ? "+" : ""}`), skipReason(skip));
}
