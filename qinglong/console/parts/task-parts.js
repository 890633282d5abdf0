// What the task list and a task's own page both show and do.

import { get, now, startOnce } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { clock, relative } from "./format.js";
import { t, translated } from "./language.js";
import { mayChange } from "./session.js";
import { button, field } from "./widgets.js";

export const schedule = (task) => (task.schedule.length ? task.schedule.map((each) => h("code", each)) : t("By hand"));

export function nextFiring(task) {
  if (!task.enabled) return h("span.tag", t("Disabled"));
  if (task.scheduleError) return h("span.tag.bad", { title: task.scheduleError }, t("Schedule error"));
  // Between two polls, the firing that we know of may pass.
  if (task.nextFiringAtMs && task.nextFiringAtMs <= now()) return h("span.quiet", t("Due"));
  return task.nextFiringAtMs && relative(task.nextFiringAtMs);
}

export function lastNotRun({ lastNotRun: last }) {
  if (!last?.latest) return null;
  return t("The last firing started no run: {0}.", skipReason(last));
}

export const skipReason = ({ reason, message, runId }) => translated(`unfired.${reason}`, message, runId);

export function warnings({ stuckRun, successOverdue, undeliveredAlerts }) {
  return [
    stuckRun && t("Run {0} seems stuck.", stuckRun.runId.slice(0, 8)),
    successOverdue && t("A success is overdue: none since {0}.", clock(successOverdue.sinceMs)),
    undeliveredAlerts && t("Alerts not delivered: {0}.", undeliveredAlerts),
  ].filter(Boolean);
}

export function startButton(page, task, kind) {
  return mayChange("run.start") && button(t("Start"), () => page.act(() => start(page, task)), kind);
}

async function start(page, { taskId, name }) {
  const { revision, params } = await get(`tasks/${taskId}/params`);
  const defaults = Object.entries(params);
  const control = (value, index) =>
    h(/[\r\n]/.test(value) ? "textarea.mono" : "input.mono", { name: `p${index}`, value });
  ask(page, {
    title: t("Start {0}", name),
    content: defaults.map(([key, value], index) => field(key, control(value, index))),
    action: t("Start"),
    async submit(fields) {
      // A form turns every line ending into \n, which is no change of the user's.
      const given = defaults.map(([key], index) => [key, fields[`p${index}`].value]);
      const changed = given.filter(([key, value]) => value !== params[key].replace(/\r\n?/g, "\n"));
      const body = { expectedRevision: revision, params: Object.fromEntries(changed) };
      page.leadTo(`/runs/${await startOnce(`tasks/${taskId}/runs`, body)}`);
    },
  });
}
