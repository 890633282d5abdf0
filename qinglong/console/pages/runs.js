// Runs, newest first.

import {
  RUN_STATUSES, clock, elapsed, get, h, heading, label, may, origin, resultLink, runLink, t, table, taskLink,
} from "../parts/basics.js";
import { Filters } from "../parts/filters.js";

export function loadRuns(wanted, { createdAtMs, runId } = {}) {
  return get("history", { ...wanted, names: true, after_created_at_ms: createdAtMs, after_run_id: runId });
}

export function runTable({ runs, taskNames }, kind = "runs") {
  const names = new Map(Object.entries(taskNames));
  const rows = runs.map((run) => [
    run.id,
    resultLink({ runId: run.id, status: run.status }),
    taskLink({ taskId: run.taskId, name: names.get(run.taskId) }),
    clock(run.createdAtMs),
    elapsed(run),
    origin(run),
    runLink(run.id),
  ]);
  const headings = [t("Status"), t("Task"), t("Created"), t("Duration"), t("Trigger"), t("Run")];
  return table(kind, headings, rows, t("No runs."));
}

export default function (page, _, query) {
  const statuses = RUN_STATUSES.map((status) => [status, label(status)]);
  let reply;
  const filters = new Filters(page, query, ["runs", "tasks"], async () => {
    const wanted = { task_id: await filters.taskId(), status: filters.text("status"), since: filters.text("since") };
    reply = wanted.task_id !== undefined && await loadRuns(wanted, filters.trail.cursor);
  });

  page.show(t("Runs"), () => [
    heading(t("Runs"), may("artifact.read") && h("a.button", { href: "#/logs" }, t("Search logs"))),
    h("div.filters",
      filters.searchBox("task_id", t("Task")),
      filters.select("status", t("Status"), [["", t("Any status")], ...statuses]),
      filters.period(),
    ),
    filters.taskChoices(),
    reply && [runTable(reply), filters.pager(reply.next)],
  ]);
}
