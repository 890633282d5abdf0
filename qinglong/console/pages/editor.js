// Edit a task as TOML. The server checks each pause in typing, and a save never overwrites a change made meanwhile.

import { request } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { clock, relative } from "../parts/format.js";
import { t } from "../parts/language.js";
import { mayChange, reopen, session } from "../parts/session.js";
import { ID_PATTERN, button, card, field, heading, mover } from "../parts/widgets.js";

const EXAMPLE = 'schedule = "30 3 * * *"\nrun = "echo hello"\n';
const PAUSE_MS = 700;

// Unsaved work outlasts a visit to another page, and an expired token.
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export default async function (page, taskId) {
  const check = async (body) => (await request("POST", `tasks/${taskId ?? "new"}/definition/check`, { body })).body;
  const draftKey = `${session.project} ${taskId ?? ""}`;
  const draft = drafts.get(draftKey) ?? (await stored(taskId, check));
  const initial = { ...draft };
  let checked, timer, conflict, saving;

  async function recheck() {
    clearTimeout(timer);
    const { toml } = draft;
    const result = await check({ toml });
    if (toml === draft.toml) checked = result;
    return result;
  }

  function oninput({ target }) {
    draft[target.name] = target.value;
    drafts.set(draftKey, draft);
    clearTimeout(timer);
    timer = setTimeout(() => page.signal.aborted || page.attempt(recheck, "check"), PAUSE_MS);
    page.draw();
  }

  async function save(etag) {
    const { valid, definition } = await recheck();
    if (!valid) return showLine(lineOf(checked.problem, draft.toml));
    if (!definition) throw new Error(t("This task is too large for the editor. Use qinglong apply."));
    const id = taskId ?? draft.id.trim();
    const headers = taskId ? etag && { "If-Match": etag } : { "If-None-Match": "*" };
    try {
      await request("PUT", `tasks/${id}/definition`, { body: definition, headers });
    } catch (error) {
      if (error.status !== 412) throw error;
      return void (conflict = true);
    }
    drafts.delete(draftKey);
    page.leadTo(`/tasks/${id}`);
  }

  async function submit(etag) {
    if (saving) return;
    // The text is locked meanwhile, since what was typed now would be neither saved nor kept.
    [saving, conflict] = [true, false];
    page.draw();
    await page.attempt(() => save(etag).finally(() => (saving = false)));
  }

  function onsubmit(event) {
    event.preventDefault();
    submit(draft.etag);
  }

  function discard() {
    drafts.delete(draftKey);
    reopen();
  }

  const title = taskId ? t("Edit {0}", taskId) : t("New task");
  page.show(title, () => h("form", { onsubmit, oninput, spellcheck: "false", autocapitalize: "off" },
    heading(title,
      mayChange("task.write") && h("button.primary", t("Save")),
      mover(t("Discard changes"), drafts.has(draftKey) && discard),
    ),
    conflict && h("p.notice.bad.spaced", { role: "alert" }, taskId
      ? [t("This task has changed since you opened it."), button(t("Overwrite it"), () => submit(null), "danger")]
      : t("A task with this ID already exists.")),
    !taskId && field(t("Task ID"),
      h("input.mono", { name: "id", value: initial.id, readonly: saving, required: true, pattern: ID_PATTERN })),
    h("div.editing", source(initial.toml, draft.toml, checked?.problem, saving), preview(checked)),
  ));
  await page.attempt(recheck, "check");
}

async function stored(taskId, check) {
  if (!taskId) return { id: "", toml: EXAMPLE };
  const { body: definition, etag } = await request("GET", `tasks/${taskId}/definition`);
  const { toml, problem } = await check({ definition });
  if (!toml) throw new Error(problem?.message ?? t("This task is too large for the editor. Use qinglong apply."));
  return { toml, etag };
}

function source(value, toml, problem, readonly) {
  const count = toml.split("\n").length;
  const line = problem && lineOf(problem, toml);
  const described = { "aria-label": t("Definition"), "aria-invalid": `${!!problem}`, "aria-describedby": "problem" };
  return h("div.source",
    h("div.lines",
      h("pre", { "aria-hidden": "true" }, Array.from({ length: count }, (_, index) => index + 1).join("\n")),
      line && h("mark", { css: { top: `${line - 1}lh` } }),
      h("textarea", { name: "toml", value, readonly, wrap: "off", rows: Math.max(count + 1, 14), ...described }),
    ),
    h("div", { id: "problem", role: "status" }, problem && h("p.notice.bad.spaced",
      line && button(t("Line {0}", line), () => showLine(line), "link"),
      problem.key && h("code", problem.key),
      problem.message,
    )),
  );
}

function preview(checked) {
  const { firings = [], timezone, valid } = checked ?? {};
  const none = valid ? t("None by the clock.") : t("Fix the error first.");
  return card("preview", t("Next firings"),
    h("ol", firings.map((ms) => h("li", clock(ms, timezone), relative(ms)))),
    h("p.quiet", firings.length ? timezone : checked && none),
  );
}

/** The line of a problem. For a key, that which spells out most of its path: a guide for the eye, not a parser. */
function lineOf({ line, key }, toml) {
  if (line || !key) return line;
  let [table, best, longest] = ["", undefined, 0];
  toml.split("\n").forEach((text, index) => {
    const [, header, name] = text.replace(/["'\s]/g, "").match(/^(?:\[([^\]]+)\](?:#.*)?$|([^#=]+)=)/) ?? [];
    if (header) table = `${header}.`;
    const path = name ? `${table}${name}.` : table;
    const leadsThere = `${key}.`.toLowerCase().startsWith(path.toLowerCase());
    if (leadsThere && path.length > longest) [best, longest] = [index + 1, path.length];
  });
  return best;
}

function showLine(line = 1) {
  const area = document.querySelector(".source textarea");
  const end = area.value.split("\n", line).join("\n").length;
  area.setSelectionRange(end, end);
  area.focus();
}
