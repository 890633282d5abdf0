// Runs, newest first.

import { get } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { clock, elapsed } from "../parts/format.js";
import { t } from "../parts/language.js";
import { RUN_STATUSES, badge, label, origin } from "../parts/status.js";
import { ID_PATTERN, Trail, heading, hint, runLink, table } from "../parts/widgets.js";

export class RunList {
  trail = new Trail();

  constructor(filters) {
    this.filters = filters;
  }

  async load() {
    const { createdAtMs, runId } = this.trail.cursor ?? {};
    this.reply = await get("history", { ...this.filters, after_created_at_ms: createdAtMs, after_run_id: runId });
  }

  view(reload) {
    const rows = this.reply?.runs.map((run) => [
      run.id,
      h("a.latest", { href: `#/runs/${run.id}` }, badge(run.status)),
      h("a.name", { href: `#/tasks/${run.taskId}` }, run.taskId),
      clock(run.createdAtMs),
      elapsed(run),
      origin(run),
      runLink(run.id),
    ]);
    const headings = [t("Status"), t("Task"), t("Created"), t("Duration"), t("Trigger"), t("Run")];
    return rows && [table("runs", headings, rows, t("No runs.")), this.trail.view(this.reply.next, reload)];
  }
}

export default function (page, _, query) {
  const initial = { task_id: query.get("task_id") ?? "", status: query.get("status") ?? "" };
  const list = new RunList(initial);
  const wake = page.follow(["runs"], () => list.load());

  function narrow(event) {
    event.preventDefault();
    const form = event.currentTarget;
    if (!form.reportValidity()) return;
    list.filters = { task_id: form.task.value.trim(), status: form.status.value };
    list.trail.cursors = [];
    page.remember(list.filters);
    wake();
  }

  page.show(t("Runs"), () => [
    heading(t("Runs")),
    h("form.filters", { onchange: narrow, onsubmit: narrow },
      h("input", { name: "task", value: initial.task_id, pattern: ID_PATTERN, ...hint(t("Task ID")) }),
      h("select", { name: "status", value: initial.status, "aria-label": t("Status") },
        h("option", { value: "" }, t("Any status")),
        RUN_STATUSES.map((value) => h("option", { value }, label(value))),
      ),
    ),
    list.view(wake),
  ]);
}
