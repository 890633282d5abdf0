// The audit. Reading it adds to it, so it is read again only on request.

import { PAGE_SIZE, button, clock, get, h, heading, t, table } from "../parts/basics.js";
import { Filters, gather } from "../parts/filters.js";

export default function (page, _, query) {
  let found;
  const filters = new Filters(page, query, [], async () => {
    const [only, caller, taskId] = [filters.text("only"), filters.text("subject"), await filters.taskId()];
    const subject = caller && !/^(token|owner):/.test(caller) ? `token:${caller}` : caller;
    found = taskId !== undefined && await gather(filters.trail.cursor, async (cursor) => {
      const wanted = { changes: only === "changes", task_id: taskId, subject };
      const { records, next } = await get("audit", { ...wanted, limit: PAGE_SIZE, after_sequence: cursor });
      return [records.filter(({ outcome }) => only !== "refusals" || outcome !== "allowed"), next?.sequence];
    });
  });

  page.show(t("Audit"), () => [
    heading(t("Audit"), button(t("Reload"), filters.reload)),
    h("div.filters",
      filters.select("only", t("Show"), [
        ["", t("All")], ["changes", t("Only changes")], ["refusals", t("Only refusals")],
      ]),
      filters.searchBox("task_id", t("Task")),
      filters.searchBox("subject", t("Caller")),
    ),
    filters.taskChoices(),
    found && [
      table("audit", [t("Time"), t("Outcome"), t("Operation"), t("Target"), t("Caller"), t("Reasons")],
        found.items.map(row), found.none),
      filters.pager(found.next),
    ],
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
