// A job's bytes as text: whole characters and lines, without what only a terminal would obey.

const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b]*(\x07|\x1b\\)?|\x1b[ -/]*[0-~]/g;
const CONTROLS = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const LONGEST_HELD = 8192;

/** After a carriage return, as in a progress bar, the later text stands. */
const visible = (line) => line.replace(ESCAPES, "").replace(CONTROLS, "").split("\r").findLast(Boolean) ?? "";

export class LogText {
  #decoder = new TextDecoder();
  #held = "";

  /** The lines that these bytes complete. */
  add(bytes) {
    const lines = (this.#held + this.#decoder.decode(bytes, { stream: true })).split("\n");
    this.#held = lines.pop();
    let text = lines.map((line) => `${visible(line)}\n`).join("");
    if (this.#held.length > LONGEST_HELD) [text, this.#held] = [text + this.unfinished, ""];
    return text;
  }

  get unfinished() {
    return visible(this.#held);
  }
}
