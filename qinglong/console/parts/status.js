// A status differs from the others by its shape and its word as well as its colour.

import { h } from "./dom.js";
import { relative } from "./format.js";
import { t } from "./language.js";
import { runHref } from "./widgets.js";

const STATUSES = {
  queued: ["idle", "M4 8h.1M8 8h.1M12 8h.1", () => t("Queued")],
  running: ["busy", "M6 4.5v7L11.5 8z", () => t("Running")],
  retry_wait: ["wait", "M12 9a4 4 0 1 1-1-3.5M12 3.5v3H9", () => t("Waiting to retry")],
  waiting_approval: ["wait", "M6 4.5v7M10 4.5v7", () => t("Needs approval")],
  succeeded: ["good", "M4.5 8.5 7 11l4.5-6", () => t("Succeeded")],
  failed: ["bad", "m5 5 6 6m0-6-6 6", () => t("Failed")],
  timed_out: ["bad", "M5 4h6l-6 8h6z", () => t("Timed out")],
  cancelled: ["idle", "M5.5 5.5h5v5h-5z", () => t("Cancelled")],
  pending: ["idle", "M8 8h.1", () => t("Pending")],
  ready: ["busy", "M4 8h.1M8 8h.1M12 8h.1", () => t("Ready")],
  skipped: ["idle", "m4 5 3 3-3 3m5-6 3 3-3 3", () => t("Skipped")],
  lost: ["bad", "M8 4v5m0 3h.1", () => t("Lost")],
};

export const RUN_STATUSES = Object.keys(STATUSES).slice(0, 8);
export const tone = (status) => STATUSES[status][0];
export const label = (status) => STATUSES[status][2]();

export function mark(status) {
  const props = { class: tone(status), viewBox: "0 0 16 16", role: "img", "aria-label": label(status) };
  return h("svg.mark", props, h("path", { d: STATUSES[status][1] }));
}

export function badge(status) {
  return h("span.badge", { class: tone(status) }, h("span", { "aria-hidden": "true" }, mark(status)), label(status));
}

export function resultLink({ runId, stepKey, status, finishedAtMs }) {
  return h("a.latest", { href: runHref(runId, stepKey) }, badge(status), finishedAtMs && relative(finishedAtMs));
}

/** Recent results, oldest first. The run list is the keyboard's way to them. */
export function strip(recent) {
  const cell = ({ runId, status }) =>
    h("a", { key: runId, href: runHref(runId), title: label(status), tabindex: -1 }, mark(status));
  return h("span.strip", recent.toReversed().map(cell));
}

export function origin(run) {
  const origins = {
    manual: t("By hand"), scheduled_system: t("Schedule"), boot: t("At boot"), webhook: "Webhook",
    keep_alive: t("Kept alive"),
  };
  return origins[run.executionOrigin];
}
