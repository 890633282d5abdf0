// The audit. Reading it adds to it, so it is never polled.

import { PAGE_SIZE, get } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { clock } from "../parts/format.js";
import { t } from "../parts/language.js";
import { Trail, button, heading, table } from "../parts/widgets.js";

const READS = /(^overview|\.(list|get|read|history|graph|diagnose|excerpt|check))$/;
const MOST_REQUESTS = 8;

export default async function (page) {
  const trail = new Trail();
  let withReads = true;
  let records, next;

  const wanted = ({ outcome, operationId }) => withReads || outcome !== "allowed" || !READS.test(operationId);

  async function load() {
    const found = [];
    let cursor = trail.cursor;
    for (let count = 0; count < MOST_REQUESTS && found.length < PAGE_SIZE / 2; count += 1) {
      const reply = await get("audit", { limit: PAGE_SIZE, after_sequence: cursor });
      found.push(...reply.records.filter(wanted));
      cursor = reply.next?.sequence;
      if (!cursor) break;
    }
    [records, next] = [found, cursor];
  }

  const reload = () => page.attempt(load);

  function onchange({ target }) {
    [withReads, trail.cursors] = [!target.checked, []];
    reload();
  }

  await load();
  page.show(t("Audit"), () => [
    heading(t("Audit"), button(t("Reload"), reload)),
    h("label.filters", h("input", { type: "checkbox", onchange }), t("Only changes and refusals")),
    table("audit", [t("Time"), t("Outcome"), t("Operation"), t("Target"), t("Caller"), t("Reasons")],
      records.map(row), t("No records here.")),
    trail.view(next, reload),
  ]);
}

function row({ sequence, occurredAtMs, outcome, operationId, target, subject, reasons, requestId, result, touched }) {
  const outcomes = { allowed: t("Allowed"), denied: t("Denied"), authentication_rejected: t("Not authenticated") };
  return [
    sequence,
    h("span", { title: requestId }, clock(occurredAtMs)),
    h("span.tag", { class: outcome !== "allowed" && "bad" }, outcomes[outcome]),
    h("span.mono", operationId),
    h("span.mono", target ?? touched?.join(" ")),
    subject,
    h("span.quiet", [...reasons, result !== "done" && result].filter(Boolean).join(", ")),
  ];
}
