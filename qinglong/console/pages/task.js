// One task: how it stands, why it failed or does not run, and its history.

import {
  Trail, button, card, clock, deleteButton, facts, find, get, h, heading, may, mayChange, request, said, session,
  strip, t, withQuery,
} from "../parts/basics.js";
import { diagnosisView } from "../parts/diagnosis.js";
import { scriptIn } from "../parts/forms.js";
import { plots } from "../parts/plot.js";
import { lastNotRun, nextFiring, schedule, skipCount, skipReason, startButton, warnings } from "../parts/task-parts.js";
import { loadRuns, runTable } from "./runs.js";

export default function (page, taskId) {
  const path = `tasks/${taskId}`;
  const trail = new Trail();
  let diagnosis, history, trend, definition;

  const reload = page.follow(["tasks", "runs"], async () => {
    const before = diagnosis?.task;
    diagnosis = await get(`${path}/diagnosis`);
    history = await loadRuns({ task_id: taskId }, trail.cursor);
    const latest = diagnosis.task?.recent[0]?.runId;
    if (latest && (!trend || latest !== before?.recent[0]?.runId)) trend = await get(`${path}/trend`);
    const isEdited = !definition || diagnosis.task?.revision !== before?.revision;
    page.show(diagnosis.task?.name ?? taskId, view);
    if (diagnosis.task && isEdited && may("task.write")) definition = await find(`${path}/definition`);
  });

  const turn = (enabled) => page.act(() => request("PUT", `${path}/enabled`, { body: { enabled } }).then(reload));
  const remove = () => request("DELETE", `${path}/definition`).then(() => page.leadTo("/tasks"));

  function view() {
    const { task, notRunning } = diagnosis;
    const due = task?.enabled && task.nextFiringAtMs;
    const isSkip = notRunning?.reason === task?.lastNotRun?.reason;
    const obstacle = notRunning && (isSkip ? lastNotRun(task) : said(notRunning.message));
    return [
      heading(task?.name ?? taskId, task && [
        startButton(page, task, "primary"),
        may("artifact.read") && h("a.button", { href: `#/logs?task_id=${taskId}` }, t("Search logs")),
        mayChange("task.write") && [
          h("a.button", { href: `#/${path}/edit` }, t("Edit")),
          button(task.enabled ? t("Disable") : t("Enable"), () => turn(!task.enabled)),
          deleteButton(page, taskId, t("Its waiting runs are cancelled. Its history stays."), remove),
        ],
      ]),
      h("p.description", diagnosis.description),
      task && facts(
        [t("Task ID"), h("span.mono", taskId)],
        [t("Script"), definition && scriptLink(definition)],
        [t("Schedule"), schedule(task)],
        [t("Time zone"), task.timezone],
        [t("Next firing"), nextFiring(task) && [due && clock(due, task.timezone), nextFiring(task)]],
        [t("Revision"), `${task.revision}`],
        [t("Recent results"), task.recent.length && strip(task.recent)],
        ["Webhook", task.hasWebhook && h("code", `POST ${new URL(`hooks/${session.project}/${taskId}`, location)}`)],
      ),
      obstacle && h("p.notice", { class: !["not_due", "no_schedule"].includes(notRunning.reason) && "wait" }, obstacle),
      task && warnings(task).map((text) => h("p.notice.wait", text)),
      diagnosis.undelivered?.map(({ name, failure }) => failure && h("p.quiet.spaced", h("code", name), said(failure))),
      diagnosis.runId && diagnosisView(diagnosis),
      trend && plots(trend),
      task?.recentSkips && card("skips", t("Recently skipped"), task.recentSkips.map(skipView)),
      runTable(history, "runs.history"),
      trail.view(history.next, reload),
    ];
  }
}

function scriptLink({ run, workdir = "" }) {
  const [place, subscription, folder] = workdir.match(/^@(?:project|subscription\/([^/]+))(.*)/) ?? [];
  const script = place && scriptIn(run);
  const href = withQuery("#/scripts", { subscription, file: `${folder}/${script}`.slice(1) });
  return script && h("a.mono", { href }, script);
}

function skipView(skip) {
  const { firstAtMs, atMs } = skip;
  const when = firstAtMs === atMs ? clock(atMs) : `${clock(firstAtMs)} – ${clock(atMs)}`;
  return h("p.spaced", h("span.quiet", when), h("span.tag", skipCount(skip)), skipReason(skip));
}
