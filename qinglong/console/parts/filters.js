// The filters above a list, and the place in it. Both come back with Back and reload.

import { Trail, find, get, h, isId, select, t } from "./basics.js";

const PAUSE_MS = 300;
const MOST_REQUESTS = 8;

export class Filters {
  trail = new Trail();
  #timers = {};
  #lookup = {};

  /** `load` is called as by page.follow, and also when a filter or the place changes. */
  constructor(page, query, kinds, load) {
    Object.assign(this, { page, values: Object.fromEntries(query), reload: page.follow(kinds, load) });
  }

  text(name) {
    return this.values[name]?.trim() ?? "";
  }

  set(name, value) {
    if (this.page.signal.aborted || value === (this.values[name] ?? "")) return;
    this.values[name] = value;
    this.trail.moveTo([]);
    this.page.remember(this.values);
    this.page.draw();
    this.reload();
  }

  /** It searches at a pause in typing, but never for the half-made letters of an input method. */
  searchBox(name, label) {
    const oninput = ({ target, isComposing }) => {
      clearTimeout(this.#timers[name]);
      if (!isComposing) this.#timers[name] = setTimeout(() => this.set(name, target.value), PAUSE_MS);
    };
    const props = { value: this.values[name] ?? "", placeholder: label, "aria-label": label };
    return h("input", { type: "search", maxlength: 80, oninput, oncompositionend: oninput, ...props });
  }

  /** The first option stands for no filter. */
  select(name, label, options) {
    const onchange = ({ target }) => this.set(name, target.value);
    return select({ value: this.text(name), onchange, "aria-label": label }, options);
  }

  period() {
    return this.select("since", t("Time"), [
      ["", t("Any time")], ["1h", t("Last hour")], ["24h", t("Last 24 hours")], ["7d", t("Last 7 days")],
    ]);
  }

  /** The id of the task that the reader has named: "" for all tasks, and undefined while it is not clear which. */
  async taskId() {
    const text = this.text("task_id");
    if (text !== this.#lookup.text || !this.#lookup.id) this.#lookup = { text, ...(await findTask(text)) };
    return this.#lookup.id;
  }

  taskChoices() {
    const { id, tasks } = this.#lookup;
    const choice = ({ taskId, name }) =>
      h("button", { "aria-pressed": `${taskId === id}`, onclick: () => this.set("task_id", taskId) }, name);
    return tasks && (tasks.length ? h("div.filters", tasks.map(choice)) : h("p.empty", t("No task matches.")));
  }

  pager(next) {
    return this.trail.view(next, this.reload);
  }
}

async function findTask(text) {
  // Unlike a search, this also knows a task that has been deleted.
  if (!text || (isId(text) && await find(`tasks/${text}/diagnosis`))) return { id: text };
  const { tasks } = await get("overview", { search: text, limit: 12 });
  const named = tasks.length > 1 ? tasks.filter(({ name }) => name === text) : tasks;
  return { tasks, id: named.length === 1 ? named[0].taskId : undefined };
}

/** For searches whose pages can be empty and still have more. `read` gives one page's items and the next cursor. */
export async function gather(cursor, read) {
  const found = { items: [], next: cursor };
  for (let count = 0; count < MOST_REQUESTS && found.items.length < 16; count += 1) {
    const [items, next] = await read(found.next);
    found.items.push(...items);
    found.next = next;
    if (!next) break;
  }
  return { ...found, none: found.next ? t("Nothing so far. Next searches further back.") : t("Nothing found.") };
}
