// One script: edit it, and run it through a task.

import {
  Draft, ask, askButton, button, deleteButton, field, find, h, heading, ifMissing, isId, mayChange, mover, reopen,
  request, saveAs, startOnce, t,
} from "./basics.js";
import { conflictView, help, input, saveOver, source, taskId, words, wordsOfCommand } from "./forms.js";
import { keyOf } from "./script-files.js";

const EDITABLE_BYTES = 512 << 10;
const PROGRAMS = { py: "python3", js: "node", mjs: "node", cjs: "node", sh: "sh" };

export async function editScript(page, files, path, title) {
  async function read() {
    const { blob, etag, isText } = await files.read(path, EDITABLE_BYTES);
    if (!blob || !isText) return { etag };
    const raw = new TextDecoder("utf-8", { ignoreBOM: true }).decode(await blob.arrayBuffer());
    // A text box knows only \n. A file whose lines all end in CRLF gets that back.
    const lineEnd = /\r\n/.test(raw) && !/(?<!\r)\n/.test(raw) ? "\r\n" : "\n";
    return { etag, text: raw.replaceAll("\r\n", "\n"), lineEnd };
  }

  const kept = new Draft(`script ${files.subscription ?? ""}/${path}`);
  let isChanged = !!kept.load();
  const draft = kept.load() ?? (await read().catch(ifMissing)) ?? { text: "", lineEnd: "\n" };
  const { text: initial } = draft;
  const folder = files.address({ folder: path.replace(/\/?[^/]*$/, "") });
  let conflict, saving;

  function oninput({ target }) {
    [draft.text, isChanged] = [target.value, true];
    page.attempt(() => kept.save(draft), "draft");
  }

  async function store(etag) {
    const write = (headers) => files.write(path, new Blob([draft.text.replaceAll("\n", draft.lineEnd)]), headers);
    if ((conflict = await saveOver(etag, draft.text, write, read))) return;
    kept.drop();
    isChanged = false;
    const stored = await read();
    // Taking the ETag of somebody else's later version would let the next save replace it unseen.
    if (stored.text === draft.text) draft.etag = stored.etag;
  }

  const save = (etag, andRun) => page.act(async () => {
    if (isChanged || conflict || !etag) {
      saving = true;
      page.draw();
      await store(etag).finally(() => (saving = false));
    }
    if (andRun && !conflict) await run(page, files.subscription, path);
  });

  const download = async () => saveAs(path.split("/").at(-1), (await files.read(path)).blob);
  const warning = t("Tasks that name it will fail.");
  const rename = askButton(page, t("Rename"), {
    content: [field(t("Path"), input("to", { value: path, required: true })), help(warning)],
    submit: async ({ to }) => leave(files.address({ file: (await files.rename(path, to.value.trim())).path })),
  });

  function leave(address) {
    kept.drop();
    if (address) page.leadTo(address);
    else reopen();
  }

  const writable = mayChange("task.write");
  page.show(path, () => [
    heading(title, writable && initial !== undefined && [
      button(t("Save and run"), () => save(draft.etag, true), "primary"),
      mover(t("Save"), (isChanged || !draft.etag) && (() => save(draft.etag))),
      mover(t("Discard"), isChanged && (() => leave())),
    ]),
    conflict && conflictView(conflict, save),
    initial === undefined
      ? h("p.empty", t("Only UTF-8 text up to 512 KiB opens here."))
      : source(draft.text, null, { value: initial, oninput, readonly: saving || !writable, "aria-label": path }),
    draft.etag && h("div.actions",
      button(t("Download"), () => page.act(download)),
      writable && !isChanged && rename,
      writable && deleteButton(page, path, warning, () => files.remove(path).then(() => leave(folder))),
    ),
  ]);
}

/** Start the task that is named after the script. If that does not run it, ask for one. */
async function run(page, subscription, path) {
  const [, name, stem, ending] = path.match(/(([^/]*?)(?:\.(\w+))?)$/);
  const own = isId(stem) ? stem : `script-${keyOf(path).slice(-16)}`;
  const usualId = subscription ? `${subscription}.${own}` : own;
  const start = async (id) => page.leadTo(`/runs/${await startOnce(`tasks/${id}/runs`)}`);
  const root = subscription ? `@subscription/${subscription}` : "@project";

  async function runsIt(id) {
    const { run = "", workdir = "" } = (await find(`tasks/${id}/definition`)) ?? {};
    // An imported task with hooks runs its script within bash -c.
    return wordsOfCommand(run[1] === "-c" ? run[2] : run).some((word) => `${workdir}/${word}` === `${root}/${path}`);
  }

  if (await runsIt(usualId)) return start(usualId);
  const quoted = /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
  ask(page, {
    title: t("Start {0}", name),
    content: [
      help(t("Name a task that runs it, or a new one.")),
      field(t("Task ID"), input("task", { value: usualId })),
      field(t("Command"),
        input("command", { value: ending in PROGRAMS ? `${PROGRAMS[ending]} ${quoted}` : `./${quoted}` })),
      field(t("Secrets"), input("secrets", { value: subscription ? `${subscription}:*` : "" })),
    ],
    action: t("Start"),
    async submit({ task, command, secrets }) {
      const id = taskId(task.value);
      const body = { run: command.value, secrets: words(secrets.value), workdir: root, sandbox: true };
      if (!(await runsIt(id))) {
        await request("PUT", `tasks/${id}/definition`, { body, headers: { "If-None-Match": "*" } }).catch((error) => {
          throw error.status === 412 ? new Error(t("A task with this ID already exists.")) : error;
        });
      }
      await start(id);
    },
  });
}
