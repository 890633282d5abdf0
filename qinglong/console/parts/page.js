// The life of one page: drawing it, keeping it current, and acting on it.

import { abandonReads, withQuery } from "./api.js";
import { hearOfLogs, isLost } from "./changes.js";
import { h, render } from "./dom.js";
import { t } from "./language.js";
import { session } from "./session.js";

const LONGEST_RETRY_MS = 60_000;
let current;

export class Page {
  #root = document.querySelector("main");
  #closing = new AbortController();
  #problems = new Map();
  #view = () => !this.#problems.size && h("p.empty", t("Loading…"));
  #acting = false;
  #loading = 0;
  /** Where the reader was, if they have come back. It is used once the page has loaded. */
  #scrollTo = history.state?.scroll ?? 0;
  signal = this.#closing.signal;

  constructor() {
    current = this;
    document.title = "qinglong";
    this.#root.replaceChildren();
    this.draw();
    // Keeps ages and durations moving without asking the server.
    const ticker = setInterval(() => document.hidden || this.draw(), 1000);
    this.signal.onabort = () => clearInterval(ticker);
    this.on("changed", ({ detail }) => this.#forget((error) => detail.isBack && error.unreachable));
    this.on("signedin", () => this.#forget((error) => error.status === 401));
    this.on("click", () => this.#noteScroll(), true);
    let pause;
    this.on("scroll", () => {
      clearTimeout(pause);
      pause = setTimeout(() => this.#noteScroll(), 150);
    });
  }

  on(type, listener, capture) {
    addEventListener(type, listener, { signal: this.signal, capture });
  }

  #forget(isOver) {
    for (const [source, error] of this.#problems) if (isOver(error)) this.#problems.delete(source);
    this.draw();
  }

  #noteScroll() {
    if (this.signal.aborted || this.#scrollTo !== null) return;
    history.replaceState({ ...history.state, scroll: scrollY }, "");
  }

  close() {
    this.#closing.abort();
    abandonReads();
    hearOfLogs(false);
  }

  /** Move on after a change, unless the reader has gone elsewhere while it was made. */
  leadTo(path) {
    if (!this.signal.aborted) location.hash = path;
  }

  /** Put these values into the address, so that Back and reload find them. */
  remember(query) {
    if (!this.signal.aborted) history.replaceState(history.state, "", withQuery(location.hash.split("?")[0], query));
  }

  show(title, view) {
    if (this.signal.aborted) return;
    document.title = `${title} · qinglong`;
    this.#view = view;
    this.draw();
  }

  draw() {
    if (this.signal.aborted) return;
    const errors = [...this.#problems.values()].filter((error) => !(isLost && error.unreachable));
    const problems = new Set(errors.map((error) => error.message));
    if (isLost && session.token) problems.add(t("The connection is lost, so this page may be out of date. Retrying…"));
    render(this.#root, [...problems].map((text) => h("p.notice.bad", { role: "alert" }, text)), this.#view());
  }

  /** Do `work` and redraw. Its failure shows until `source` next succeeds, and is returned. */
  async attempt(work, source = "action") {
    try {
      await work();
      this.#problems.delete(source);
    } catch (error) {
      // A mistake of ours also belongs in the browser's own log, with its stack.
      if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
      // An action that fails after its page was left is reported on the page that is open.
      if (error.name !== "AbortError") (source === "action" ? current : this).#problems.set(source, error);
      return error;
    } finally {
      current.draw();
    }
  }

  /** The same for what a button does. A press is dropped while the one before it is under way. */
  async act(work) {
    if (this.#acting) return;
    this.#acting = true;
    const error = await this.attempt(work);
    this.#acting = false;
    return error;
  }

  /**
   * Call `load` now, whenever one of these kinds has changed, and again after a failure that may pass.
   * Calls never overlap. The function returned here asks for one more, and resolves once that has ended.
   */
  follow(kinds, load) {
    let last = Promise.resolve();
    let waiting, retry, failures = 0;
    const once = async () => {
      waiting = null;
      clearTimeout(retry);
      const error = this.signal.aborted || await this.attempt(load, load);
      failures = error ? failures + 1 : 0;
      if (error?.status >= 429) retry = setTimeout(reload, Math.min(500 * 2 ** failures, LONGEST_RETRY_MS));
      this.#loaded(!error);
    };
    const reload = () => {
      if (!waiting) this.#loading += 1;
      return (waiting ??= last = last.then(once));
    };
    this.on("changed", ({ detail: { changed, isBack } }) => {
      if ((isBack && failures) || kinds.some((kind) => changed.includes(kind))) reload();
    });
    this.on("signedin", () => failures && reload());
    reload();
    return reload;
  }

  #loaded(well) {
    this.#loading -= 1;
    if (this.#loading || !well || this.#scrollTo === null) return;
    if (this.#scrollTo) scrollTo(0, this.#scrollTo);
    this.#scrollTo = null;
  }
}
