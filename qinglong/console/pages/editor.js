// Edit a task in a form or as TOML. The text is what is stored: the server makes the form's changes in it.

import {
  Draft, button, card, clock, field, form, get, h, heading, may, mayChange, mover, relative, reopen, request, said, t,
} from "../parts/basics.js";
import { conflictView, input, saveOver, scriptIn, source, taskId } from "../parts/forms.js";
import { scheduleWords } from "../parts/schedule-words.js";
import { isPlain, taskForm, titleOf } from "../parts/task-form.js";

const PAUSE_MS = 500;

async function read(id) {
  const { body, etag } = await request("GET", `tasks/${id}/text`);
  return { text: body.toml, etag };
}

// Only a task with a sandbox works in the folder of Scripts. An admin's always has one.
const blank = () => ({ text: may("task.unconfine") ? "sandbox = true\n" : "" });

export default async function (page, storedId) {
  const kept = new Draft(`task ${storedId ?? ""}`);
  // `set` holds what the form has changed, and is not yet in `text`.
  const draft = kept.load() ?? { id: "", set: {}, inForm: true, ...(storedId ? await read(storedId) : blank()) };
  const schema = await get("task-schema");
  let isChanged = !!kept.load();
  // What the fields began with. They keep what is typed by themselves.
  let opened = {};
  let checked, timer, conflict, saving, wasRefused;

  const version = () => JSON.stringify([draft.text, draft.set]);

  // Save and run looks for the task that is named after its script.
  const usualId = () => scriptIn(checked.written?.run)?.match(/(?:^|\/)(\w[\w.-]*)\.\w+$/)?.[1] ?? "";

  async function check() {
    clearTimeout(timer);
    const [asked, body] = [version(), { toml: draft.text, set: draft.set }];
    const reply = (await request("POST", `tasks/${storedId ?? "new"}/definition/check`, { body })).body;
    if (asked !== version()) return check();
    if (reply.taskId && !storedId && !draft.id) opened.id = draft.id = reply.taskId;
    checked = reply;
  }

  /** Check the draft, and move the form's changes into its text. */
  async function settle() {
    await check();
    if (!Object.keys(draft.set).length) return;
    if (checked.toml === undefined) throw new Error(t("Too large. Use qinglong apply."));
    Object.assign(draft, { text: checked.toml, set: {} });
  }

  async function open(inForm) {
    await settle();
    draft.inForm = inForm && !!checked.written && isPlain(checked.written);
    opened = { ...draft, written: checked.written };
    if (isChanged) kept.save(draft);
  }

  const switchTo = (inForm) => inForm === draft.inForm || page.act(async () => {
    await open(inForm);
    if (inForm === draft.inForm) return;
    throw new Error(checked.written ? t("The form is for tasks that run one command.") : t("Fix the error first."));
  });

  function edit(changes) {
    Object.assign(draft, changes);
    isChanged = true;
    clearTimeout(timer);
    timer = setTimeout(() => page.signal.aborted || page.attempt(check, "check"), PAUSE_MS);
    page.attempt(() => kept.save(draft), "draft");
  }

  async function store(etag) {
    await settle();
    wasRefused = !checked.valid;
    if (wasRefused) return;
    const id = storedId ?? taskId(draft.id || usualId());
    const write = (headers) => request("PUT", `tasks/${id}/text`, { body: { toml: draft.text }, headers });
    const other = await saveOver(etag, draft.text, write, () => read(id));
    if (other && !storedId) throw new Error(t("A task with this ID already exists."));
    if ((conflict = other)) return;
    kept.drop();
    page.leadTo(`/tasks/${id}`);
  }

  async function save(etag) {
    if (saving) return;
    // The fields are locked meanwhile, since what was typed now would be neither saved nor kept.
    saving = true;
    page.draw();
    await page.attempt(() => store(etag).finally(() => (saving = false)));
    if (wasRefused) showProblem();
  }

  function showProblem() {
    const control = document.querySelector("main [aria-invalid=true]");
    control?.closest("details")?.setAttribute("open", "");
    if (!draft.inForm) {
      const end = draft.text.split("\n", checked.problem.line ?? 1).join("\n").length;
      control?.setSelectionRange(end, end);
    }
    control?.focus();
  }

  function discard() {
    kept.drop();
    reopen();
  }

  const tomlBox = (problem) => source(draft.text, problem?.line, {
    value: opened.text,
    oninput: (event) => edit({ text: event.target.value }),
    "aria-label": t("Definition"),
    "aria-invalid": `${!!problem}`,
    "aria-describedby": "problem",
  });

  function view() {
    // A new task has no command yet, which is no mistake until it is saved.
    const lacksCommand = !checked.valid && draft.inForm && !checked.written?.run && !checked.problem.key;
    const problem = lacksCommand ? wasRefused && { key: "run", message: t("Type a command.") } : checked.problem;
    const faultyKey = problem?.key?.split(".")[0];
    const place = draft.inForm ? schema.properties[faultyKey] && titleOf(faultyKey, schema) : problem?.key;
    const set = (key, value) => edit({ set: { ...draft.set, [key]: value } });
    const oninput = ({ target }) => edit({ id: target.value });
    const mode = (label, inForm) =>
      h("button", { type: "button", "aria-pressed": `${inForm === draft.inForm}`, onclick: () => switchTo(inForm) },
        label);
    return form("editor", () => save(draft.etag),
      heading(title,
        h("div.choices", mode(t("Form"), true), mode("TOML", false)),
        mover(t("Discard"), isChanged && discard),
        mayChange("task.write") && h("button.primary", t("Save")),
      ),
      conflict && conflictView(conflict, save),
      h("div.editing",
        h("fieldset", { disabled: saving },
          !storedId && field(t("Task ID"), input("id", { value: opened.id, placeholder: usualId(), oninput })),
          draft.inForm
            ? taskForm({ schema, written: opened.written, faultyKey, set, inWords: inWords(checked) })
            : tomlBox(problem),
          h("div", { id: "problem", role: "status" }, problem && h("p.notice.bad.spaced",
            !draft.inForm && problem.line && button(t("Line {0}", problem.line), showProblem, "link"),
            place && h("code", place),
            said(problem.message),
          )),
        ),
        checked.valid && preview(checked),
      ),
    );
  }

  const title = storedId ? t("Edit {0}", storedId) : t("New task");
  await open(draft.inForm);
  page.show(title, view);
}

const inWords = ({ schedule = [], timezone }) =>
  schedule.map((meaning) => h("div", h("b", scheduleWords(meaning)), ` (${timezone})`));

function preview(checked) {
  const { firings, timezone } = checked;
  return card("preview", t("Next firings"),
    inWords(checked),
    firings.length
      ? h("ol", firings.map((ms) => h("li.spaced", clock(ms, timezone), relative(ms))))
      : h("p.quiet", t("None by the clock.")),
  );
}
