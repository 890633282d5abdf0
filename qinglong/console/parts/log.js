// A window on a log of any size. It opens at the end and follows it, unless the reader has scrolled or selected.

import { fromBase64, get, h, mover, request, saveAs, size, t, withQuery } from "./basics.js";
import { hearOfLogs } from "./changes.js";
import { LogText } from "./log-text.js";

const READ = 32 * 1024;
const STRETCH = 2 * READ;
const MOST_SHOWN = 16 * READ;
// A stretch begins at a line's start if there is one this near, so the one before it overlaps by as much.
const OVERLAP = 1024;
// The end of a colour code or of a character, whose start is before the bytes that we have.
const REMNANT = /^(\[?[\d;]{0,32}m|[\x80-\xbf]+)/;

export class Log {
  attempt;
  #box = Object.assign(document.createElement("pre"), { className: "output log", tabIndex: 0, ariaLabel: t("Log") });
  /** What is shown: the bytes between `from` and `end`. It reads on to `until`, which is Infinity to follow. */
  #window;
  #latest;
  #saved;
  #wake;
  #boxSize;
  #scrolledUp = false;

  constructor(page) {
    this.page = page;
    this.#wake = page.follow(["runs", "logs"], () => this.#advance());
    this.#box.onscroll = () => this.#noteScroll();
    const observer = new ResizeObserver(() => {
      this.#boxSize = sizeOf(this.#box);
      this.#keepAtEnd(this.#scrolledUp);
    });
    observer.observe(this.#box);
    page.signal.addEventListener("abort", () => observer.disconnect());
  }

  /** A change of size also moves the end out of sight, and that is not the reader's doing. */
  #noteScroll() {
    const { scrollHeight, scrollTop, clientHeight } = this.#box;
    if (this.#boxSize === sizeOf(this.#box)) this.#scrolledUp = scrollHeight - scrollTop - clientHeight > 24;
  }

  #keepAtEnd(held) {
    if (!held && !this.#window?.toTop) this.#box.scrollTop = this.#box.scrollHeight;
  }

  get isHeld() {
    this.#noteScroll();
    const selection = getSelection();
    return this.#scrolledUp || (!selection.isCollapsed && this.#box.contains(selection.anchorNode));
  }

  /** `attempt` also has its `runId`. With an `offset`, the log opens at the line that starts there. */
  follow(attempt, offset) {
    const before = this.attempt;
    this.attempt = attempt;
    if (!this.page.signal.aborted) hearOfLogs(attempt?.status === "running");
    if (attempt?.id === before?.id) return;
    this.#latest = null;
    if (offset >= 0) this.#open(Math.max(offset - 1, 0), offset + STRETCH, true);
    else this.#open(0, Infinity);
  }

  #open(from, until, toTop = false) {
    this.#window = { from, end: from, until, toTop, pieces: [], text: new LogText(), last: new Text() };
    this.#scrolledUp = false;
    this.#box.replaceChildren(this.#window.last);
    this.#wake();
  }

  /** One call stops at the end that it first saw, or it would chase a fast job without rest. */
  async #advance() {
    const shown = this.#window;
    if (!this.attempt || shown.isWhole) return;
    let goal = shown.from && !shown.pieces.length ? shown.from + STRETCH : null;
    while (shown.end < shown.until) {
      const reply = await get(logPath(this.attempt, shown.end)).then(decoded, (error) => {
        if (error.status !== 410) throw error;
        [shown.last.data, shown.isWhole] = [error.message, true];
      });
      if (!reply || shown !== this.#window) break;
      this.#latest = reply;
      const following = shown.until === Infinity;
      goal ??= reply.totalBytes;
      if (following && goal - reply.start > (shown.pieces.length ? MOST_SHOWN : 2 * STRETCH)) {
        if (this.isHeld) shown.until = shown.end;
        else this.#open(goal - STRETCH, Infinity);
        break;
      }
      this.#append(reply);
      shown.isWhole = reply.complete && reply.endExclusive >= reply.totalBytes;
      if (reply.endExclusive >= Math.min(following ? goal : Infinity, reply.totalBytes)) break;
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
      bytes = withoutRemnant(bytes);
    } else if (start && !shown.pieces.length) {
      const lineStart = bytes.subarray(0, OVERLAP).indexOf(10) + 1;
      bytes = lineStart ? bytes.subarray(lineStart) : withoutRemnant(bytes);
    }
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
    this.#keepAtEnd(held);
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

  /** It goes on while the reader visits other pages, and the browser asks before the tab closes. */
  async #download() {
    const guard = (event) => event.preventDefault();
    addEventListener("beforeunload", guard);
    await this.page.attempt(() => this.#save(this.attempt));
    removeEventListener("beforeunload", guard);
    this.#saved = null;
    this.page.draw();
  }

  async #save(attempt) {
    const { totalBytes } = this.#latest;
    const parts = [];
    for (let offset = 0; offset < totalBytes; ) {
      this.#saved = `${Math.floor((offset / totalBytes) * 100)}%`;
      const { start, endExclusive, bytes } = decoded((await request("GET", logPath(attempt, offset))).body);
      if (!bytes.length) break;
      parts.push(start > offset ? `\n[${start - offset} bytes left out]\n` : "", bytes);
      offset = endExclusive;
    }
    saveAs(`${attempt.stepKey}-${attempt.id}.log`, new Blob(parts));
  }

  view() {
    if (!this.attempt) return null;
    const { from, end, until } = this.#window;
    const { totalBytes: total = 0, complete = true, truncation } = this.#latest ?? {};
    const behind = until !== Infinity && (end < total || !complete);
    const whole = total ? size(total) : this.#latest && t("No output");
    return [
      h("div.log-tools.spaced",
        !complete && !behind && h("span.tag.busy", t("Live")),
        truncation?.truncated && h("span.tag.wait", t("Capped: {0} left out", size(truncation.omittedBytes))),
        h("span.quiet", from || behind ? t("{0} to {1} of {2}", size(from), size(end), size(total)) : whole),
        (from || behind) && [
          mover(t("Top"), from && (() => this.#open(0, STRETCH, true))),
          mover(t("Earlier"), from && (() => this.#earlier())),
          mover(t("Later"), behind && (() => this.#later())),
          mover(t("End"), () => this.#open(0, Infinity)),
        ],
        h("span", mover(this.#saved ?? t("Download"), total && !this.#saved && (() => this.#download()))),
      ),
      this.#box,
    ];
  }
}

const sizeOf = (box) => `${box.clientWidth} ${box.clientHeight}`;
const logPath = ({ runId, id }, offset) => withQuery(`runs/${runId}/attempts/${id}/log`, { offset, length: READ });
const decoded = (reply) => ({ ...reply, ...reply.range, bytes: fromBase64(reply.content) });

function withoutRemnant(bytes) {
  return bytes.subarray(String.fromCharCode(...bytes.subarray(0, 40)).match(REMNANT)?.[0].length);
}

/** Only the part that differs is replaced, since replacing text ends a selection in it. */
function rewrite(node, text) {
  const { data } = node;
  let same = 0;
  while (same < data.length && data[same] === text[same]) same += 1;
  node.replaceData(same, data.length - same, text.slice(same));
}
