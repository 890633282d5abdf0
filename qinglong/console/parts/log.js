// A window on a log of any size. It opens at the end and follows it, unless the reader has scrolled or selected.

import { get } from "./api.js";
import { h } from "./dom.js";
import { size } from "./format.js";
import { t } from "./language.js";
import { LogText } from "./log-text.js";
import { mover } from "./widgets.js";

const READ = 32 * 1024;
const STRETCH = 2 * READ;
const MOST_SHOWN = 16 * READ;
// A stretch begins at a line's start if there is one this near, so the one before it overlaps by as much.
const OVERLAP = 1024;

export class Log {
  attempt;
  #box = Object.assign(document.createElement("pre"), { className: "output log", tabIndex: 0, ariaLabel: t("Log") });
  /** What is shown: the bytes between `from` and `end`. It reads on to `until`, which is Infinity to follow. */
  #window;
  #latest;
  #saved;
  #wake;

  /** A busy log is polled more often than its quiet run, so `onEnded` passes on the news. */
  constructor(page, runPath, onEnded) {
    Object.assign(this, { page, runPath, onEnded });
    this.#wake = page.follow(["runs", "logs"], () => this.#advance());
  }

  get isHeld() {
    const { scrollHeight, scrollTop, clientHeight } = this.#box;
    const selection = getSelection();
    const selected = !selection.isCollapsed && this.#box.contains(selection.anchorNode);
    return selected || scrollHeight - scrollTop - clientHeight > 24;
  }

  follow(attempt) {
    const before = this.attempt;
    this.attempt = attempt;
    if (attempt?.id !== before?.id) {
      this.#latest = null;
      this.#open(0, Infinity);
    } else if (attempt?.status !== before?.status) this.#wake();
  }

  #open(from, until, toTop = false) {
    this.#window = { from, end: from, until, toTop, pieces: [], text: new LogText(), last: new Text() };
    this.#box.replaceChildren(this.#window.last);
    this.#wake();
  }

  async #read(attemptId, offset) {
    const reply = await get(`${this.runPath}/attempts/${attemptId}/log`, { offset, length: READ });
    return { ...reply, ...reply.range, bytes: Uint8Array.from(atob(reply.content), (letter) => letter.charCodeAt(0)) };
  }

  /** One poll stops at the end that it first saw, or it would chase a fast job without rest. */
  async #advance() {
    if (!this.attempt) return;
    const shown = this.#window;
    let goal = shown.from && !shown.pieces.length ? shown.from + STRETCH : null;
    while (shown.end < shown.until) {
      const reply = await this.#read(this.attempt.id, shown.end).catch((error) => {
        if (error.status !== 410) throw error;
        shown.last.data = error.message;
      });
      if (!reply || shown !== this.#window) break;
      if (reply.complete && !this.#latest?.complete && this.attempt.status === "running") this.onEnded();
      this.#latest = reply;
      const following = shown.until === Infinity;
      goal ??= reply.totalBytes;
      if (following && goal - reply.start > (shown.pieces.length ? MOST_SHOWN : 2 * STRETCH)) {
        if (this.isHeld) shown.until = shown.end;
        else this.#open(goal - STRETCH, Infinity);
        break;
      }
      this.#append(reply);
      if (reply.endExclusive >= reply.totalBytes && (reply.complete || !following)) break;
      if (following && reply.endExclusive >= Math.min(goal, reply.totalBytes)) return;
    }
  }

  #append({ start, endExclusive, bytes }) {
    if (!bytes.length) return;
    const shown = this.#window;
    const held = this.isHeld;
    let text = "";
    if (start > shown.end) {
      const notice = t("{0} left out here: the log passed its cap", size(start - shown.end));
      text = `${shown.text.unfinished}\n⋯ ${notice} ⋯\n`;
      shown.text = new LogText();
      shown.until += start - shown.end;
    } else if (start && !shown.pieces.length) bytes = bytes.subarray(bytes.subarray(0, OVERLAP).indexOf(10) + 1);
    text += shown.text.add(bytes);
    const node = shown.last;
    rewrite(node, text + shown.text.unfinished);
    if (text) shown.last = node.splitText(text.length);
    shown.pieces.push({ start, node: text && node });
    shown.end = endExclusive;
    while (shown.pieces.length > 1 && this.#box.textContent.length > MOST_SHOWN) {
      if (held && shown.until === Infinity) return void (shown.until = shown.end);
      const { node: oldest } = shown.pieces.shift();
      if (oldest) oldest.remove();
      shown.from = shown.pieces[0].start;
    }
    this.page.draw();
    if (!held && !shown.toTop) this.#box.scrollTop = this.#box.scrollHeight;
  }

  #earlier() {
    const { omittedAtOffset: gap, omittedBytes } = this.#latest.truncation;
    const { from } = this.#window;
    // The bytes that were left out take no room in a stretch.
    const kept = from > gap ? Math.max(from - omittedBytes, gap) : from;
    const back = Math.max(kept + OVERLAP - STRETCH, 0);
    const start = back > gap ? back + omittedBytes : back;
    this.#open(start, start + STRETCH);
  }

  #later() {
    Object.assign(this.#window, { until: this.#window.end + STRETCH, toTop: true });
    this.#wake();
  }

  async #download() {
    const { id, stepKey } = this.attempt;
    const { totalBytes } = this.#latest;
    const parts = [];
    for (let offset = 0; offset < totalBytes; ) {
      this.#saved = `${Math.floor((offset / totalBytes) * 100)}%`;
      const { start, endExclusive, bytes } = await this.#read(id, offset);
      if (!bytes.length) break;
      parts.push(start > offset ? `\n[${start - offset} bytes left out]\n` : "", bytes);
      offset = endExclusive;
    }
    const href = URL.createObjectURL(new Blob(parts));
    Object.assign(document.createElement("a"), { href, download: `${stepKey}-${id}.log` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  view() {
    if (!this.attempt) return null;
    const { from, end, until } = this.#window;
    const { totalBytes: total = 0, complete = true } = this.#latest ?? {};
    const behind = until !== Infinity && (end < total || !complete);
    const whole = total ? size(total) : this.#latest && t("No output");
    const download = () => this.page.attempt(() => this.#download().finally(() => (this.#saved = null)));
    return [
      h("div.log-tools",
        !complete && !behind && h("span.tag.busy", t("Live")),
        h("span.quiet", from || behind ? t("{0} to {1} of {2}", size(from), size(end), size(total)) : whole),
        (from || behind) && [
          mover(t("Top"), from && (() => this.#open(0, STRETCH, true))),
          mover(t("Earlier"), from && (() => this.#earlier())),
          mover(t("Later"), behind && (() => this.#later())),
          mover(t("End"), () => this.#open(0, Infinity)),
        ],
        h("span", mover(this.#saved ?? t("Download"), total && !this.#saved && download)),
      ),
      this.#box,
    ];
  }
}

/** Only the part that differs is replaced, since replacing text ends a selection in it. */
function rewrite(node, text) {
  const { data } = node;
  let same = 0;
  while (same < data.length && data[same] === text[same]) same += 1;
  node.replaceData(same, data.length - same, text.slice(same));
}
