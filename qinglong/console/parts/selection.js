// Choosing many tasks, and doing one thing to each. That is a request for each task, and an audit record too.

import { ask, button, h, ifMissing, mayChange, request, startOnce, t } from "./basics.js";

const NAMED = 8;

const start = (id) => startOnce(`tasks/${id}/runs`);
const turn = (enabled) => (id) => request("PUT", `tasks/${id}/enabled`, { body: { enabled } });
const remove = (id) => request("DELETE", `tasks/${id}/definition`).catch(ifMissing);

export class Selection {
  /** Names by id. */
  #tasks = new Map();

  constructor(page, reload) {
    Object.assign(this, { page, reload });
  }

  clear() {
    this.#tasks = new Map();
    this.page.draw();
  }

  checkbox({ taskId, name }) {
    const onchange = ({ target }) => {
      if (target.checked) this.#tasks.set(taskId, name);
      else this.#tasks.delete(taskId);
      this.page.draw();
    };
    const props = { type: "checkbox", checked: this.#tasks.has(taskId), "aria-label": name, onchange };
    return mayChange("run.start") && h("label", h("input", props));
  }

  /** `everyMatch` gives all the `total` tasks of the list, beyond the page that shows. */
  view(total, everyMatch) {
    const selectAll = () => this.page.act(async () => {
      this.#tasks = new Map((await everyMatch()).map(({ taskId, name }) => [taskId, name]));
    });
    const offer = (action, work, kind) => button(action, () => this.#ask(action, work, kind), kind);
    return this.#tasks.size && h("div.card.selection",
      h("b", t("{0} selected", this.#tasks.size)),
      this.#tasks.size < total && button(t("Select all {0}", total), selectAll, "link"),
      button(t("Clear"), () => this.clear(), "link"),
      h("div.actions",
        offer(t("Start"), start),
        mayChange("task.write")
          && [offer(t("Enable"), turn(true)), offer(t("Disable"), turn(false)), offer(t("Delete"), remove, "danger")],
      ),
    );
  }

  #ask(action, work, kind) {
    const tasks = this.#tasks;
    const progress = Object.assign(document.createElement("progress"), { max: tasks.size, value: 0 });
    ask(this.page, {
      title: `${action}: ${t("{0} selected", tasks.size)}`,
      content: [h("p", [...tasks.values()].slice(0, NAMED).join(", "), tasks.size > NAMED && " …"), progress],
      action,
      kind,
      submit: () => doEach(tasks, work, progress).finally(this.reload),
    });
  }
}

/** A task leaves the selection once it is done, so another try takes only what is left. */
async function doEach(tasks, work, progress) {
  let problem = "";
  for (const [id, name] of [...tasks]) {
    // Closing the dialog, or leaving the page, stops it.
    if (!progress.isConnected) break;
    try {
      await work(id);
      tasks.delete(id);
      progress.value += 1;
    } catch (error) {
      problem ||= `${name}: ${error.message}`;
      // The rest would fail in the same way.
      if (error.status === 401 || error.status >= 500) break;
    }
  }
  if (tasks.size) throw new Error(`${t("{0} not done.", tasks.size)} ${problem}`);
}
