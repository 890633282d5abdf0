// What the task list and a task's own page both show and do.

import {
  ask, button, clock, duration, field, get, h, mayChange, now, relative, said, startOnce, t, translated,
} from "./basics.js";

export function schedule(task) {
  if (task.schedule.length) return task.schedule.map((each) => h("code", each));
  return task.keepAlive ? t("Kept alive") : task.hasWebhook ? "Webhook" : t("By hand");
}

export function nextFiring(task) {
  if (!task.enabled) return h("span.tag", t("Disabled"));
  if (task.scheduleError) return h("span.tag.bad", { title: said(task.scheduleError) }, t("Schedule error"));
  // While the connection is lost, the firing that we know of may pass.
  if (task.nextFiringAtMs && task.nextFiringAtMs <= now()) return h("span.quiet", t("Due"));
  return task.nextFiringAtMs && relative(task.nextFiringAtMs);
}

export function lastNotRun({ lastNotRun: last }) {
  if (!last?.latest) return null;
  return t("The last firing started no run: {0}.", skipReason(last));
}

export const skipReason = ({ reason, message, runId }) => translated(`unfired.${reason}`, message, runId ?? "");
export const skipCount = ({ count, orMore }) => `× ${count}${orMore ? "+" : ""}`;
export const slowness = ({ durationMs, usualMs }) =>
  t("It took {0}, and usually takes {1}.", duration(durationMs), duration(usualMs));
export const flakiness = ({ retries, flips }) =>
  retries > flips ? t("Recent successes that needed a retry: {0}.", retries) : t("Its result keeps changing.");

export function warnings({ stuckRun, successOverdue, undeliveredAlerts, slow, flaky }) {
  return [
    stuckRun && t("Run {0} seems stuck.", stuckRun.runId.slice(0, 8)),
    successOverdue && t("A success is overdue: none since {0}.", clock(successOverdue.sinceMs)),
    undeliveredAlerts && t("Alerts not delivered: {0}.", undeliveredAlerts),
    slow && slowness(slow),
    flaky && flakiness(flaky),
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
