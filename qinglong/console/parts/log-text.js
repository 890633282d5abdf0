// What a terminal would show of a job's bytes. model/screen.py has the same rule, and explains it.

const HEIGHT = 100;
const WIDTH = 256;
const LONGEST_ROW = 8192;
const CONTROL = /(\r(?!\n)|\x08|\x1b\[\d{0,4}[A-GJK])/;
const ESCAPES = /(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)?|\x1b[ -/]*[0-~]/g;
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;
// A sequence that the next bytes may complete.
const UNFINISHED = /\x1b(\[[0-?]{0,64}[ -/]*|[\]PX^_][^\x07\x1b\n]{0,1024}\x1b?|[ -/]*)$/;
const WIDE = new RegExp(
  "[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6"
    + "\u{1f300}-\u{1faff}\u{20000}-\u{3fffd}]",
  "gu",
);

const textOf = (cells) => cells.join("").replaceAll("\0", "");

export class LogText {
  #decoder = new TextDecoder();
  #held = "";
  #settled = "";
  /** Each row is a list of cells. A wide character is followed by a cell that holds \0. */
  #rows = [[]];
  #row = 0;
  #column = 0;

  /** The text that these bytes settle: nothing can draw over it any more. */
  add(bytes) {
    const output = this.#held + this.#decoder.decode(bytes, { stream: true });
    this.#held = output.match(UNFINISHED)?.[0] ?? "";
    const pieces = output.slice(0, output.length - this.#held.length).split(CONTROL);
    pieces.forEach((piece, index) => (index % 2 ? this.#obey(piece) : this.#print(piece)));
    const settled = this.#settled;
    this.#settled = "";
    return settled;
  }

  get unfinished() {
    return this.#rows.map(textOf).join("\n");
  }

  #print(text) {
    text.replace(ESCAPES, "").replace(UNSEEN, "").replace(WIDE, "$&\0").split("\n").forEach((line, index) => {
      if (index) this.#move(this.#row + 1, 0);
      if (!line) return;
      const cells = this.#rows[this.#row];
      while (cells.length < this.#column) cells.push(" ");
      for (const character of line) cells[this.#column++] = character;
      if (this.#column > LONGEST_ROW) {
        this.#settled += this.unfinished;
        [this.#rows, this.#row, this.#column] = [[[]], 0, 0];
      }
    });
  }

  #obey(control) {
    const [rows, row, column] = [this.#rows, this.#row, this.#column];
    const [letter, number] = [control.at(-1), Number(control.slice(2, -1))];
    const count = number || 1;
    if (letter === "\r") this.#column = 0;
    else if ("\bD".includes(letter)) this.#move(row, column - count);
    else if (letter === "C") this.#move(row, column + count);
    else if (letter === "G") this.#move(row, count - 1);
    else if ("AF".includes(letter)) this.#move(row - count, letter === "A" ? column : 0);
    else if ("BE".includes(letter)) this.#move(row + Math.min(count, HEIGHT), letter === "B" ? column : 0);
    else if (letter === "K" && number === 1) rows[row] = [..." ".repeat(column + 1), ...rows[row].slice(column + 1)];
    else if (letter === "K") rows[row].splice(number ? 0 : column);
    else if (!number) rows.splice(row, Infinity, rows[row].slice(0, column));
  }

  #move(row, column) {
    this.#row = Math.max(row, 0);
    while (this.#rows.length <= this.#row) this.#rows.push([]);
    this.#column = Math.max(0, Math.min(column, Math.max(this.#rows[this.#row].length, WIDTH)));
    for (; this.#rows.length > HEIGHT + 1; this.#row -= 1) this.#settled += `${textOf(this.#rows.shift())}\n`;
  }
}
