// The life of one page: drawing it, and polling for it as seldom as will do.

import { abandonReads } from "./api.js";
import { h, render } from "./dom.js";
import { t } from "./language.js";

export const FINISHED = Symbol("nothing more can change");
const LONGEST_WAIT = 30;

export class Page {
  #root = document.querySelector("main");
  #closing = new AbortController();
  #problems = new Map();
  #view = () => !this.#problems.size && h("p.empty", t("Loading…"));
  signal = this.#closing.signal;

  constructor() {
    document.title = "qinglong";
    this.#root.replaceChildren();
    this.draw();
    // Keeps ages and durations moving without asking the server.
    const ticker = setInterval(() => document.hidden || this.draw(), 1000);
    this.signal.onabort = () => clearInterval(ticker);
  }

  close() {
    this.#closing.abort();
    abandonReads();
  }

  /** Move on after a change, unless the reader has gone elsewhere while it was made. */
  leadTo(path) {
    if (!this.signal.aborted) location.hash = path;
  }

  show(title, view) {
    if (this.signal.aborted) return;
    document.title = `${title} · qinglong`;
    this.#view = view;
    this.draw();
  }

  draw() {
    if (this.signal.aborted) return;
    const problems = [...new Set(this.#problems.values())];
    render(this.#root, problems.map((text) => h("p.notice.bad", { role: "alert" }, text)), this.#view());
  }

  /** Do `work` and redraw. Its failure shows until `source` next succeeds, and is returned. */
  async attempt(work, source = "action") {
    try {
      await work();
      this.#problems.delete(source);
    } catch (error) {
      // A mistake of ours also belongs in the browser's own log, with its stack.
      if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
      this.#problems.set(source, error.message);
      return error;
    } finally {
      this.draw();
    }
  }

  /**
   * Call `check` now, then after `shortest` ms, and twice as late each time that it returns what it did before.
   * It ends by returning FINISHED. The function returned here calls it at once.
   */
  poll(check, shortest) {
    let timer, busy, again, previous, finished, factor;
    const tick = async () => {
      clearTimeout(timer);
      if (this.signal.aborted) return;
      if (busy) return void (again = true);
      let state = previous;
      [busy, again] = [true, false];
      const began = performance.now();
      const error = await this.attempt(async () => (state = await check()), check);
      factor = state === previous ? Math.min(factor * 2, LONGEST_WAIT) : 1;
      [busy, previous, finished] = [false, state, state === FINISHED || error?.status < 500];
      // A check that takes long, as on a huge run, leaves the server at least twice as long alone.
      const rest = Math.min(2 * (performance.now() - began), 10_000);
      if (again) tick();
      else if (!finished) timer = setTimeout(tick, Math.max(shortest * factor, rest));
    };
    const wake = () => {
      factor = 0.5;
      return tick();
    };
    const resume = () => document.hidden || finished || busy || wake();
    document.addEventListener("visibilitychange", resume, { signal: this.signal });
    wake();
    return wake;
  }
}
