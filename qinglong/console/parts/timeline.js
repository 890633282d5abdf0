// When each step waited and ran, a screenful at a time.

import { card, elapsed, h, mark, now, pager, stepName, t, tone } from "./basics.js";

const ROWS = 20;

export class Timeline {
  #first = 0;
  #chosen;

  constructor(page, data, choose) {
    Object.assign(this, { page, data, choose });
  }

  /** Turn back to the chosen step, also if it was chosen already. */
  reveal() {
    this.#chosen = null;
  }

  view(chosen) {
    const steps = [...this.data.steps.values()];
    if (chosen !== this.#chosen) {
      const index = Math.max(steps.findIndex((step) => step.stepKey === chosen), 0);
      [this.#chosen, this.#first] = [chosen, index - (index % ROWS)];
    }
    const turn = (first) => first >= 0 && first < steps.length && (() => {
      this.#first = first;
      this.page.draw();
    });
    return card("timeline", t("Timeline"),
      steps.slice(this.#first, this.#first + ROWS).map((step) => this.#row(step)),
      pager(turn(this.#first - ROWS), turn(this.#first + ROWS)),
    );
  }

  #row(step) {
    const { stepKey, attempts, readyAtMs, finishedAtMs } = step;
    const spells = attempts.length ? attempts : [step].filter((each) => each.startedAtMs);
    const waitedFrom = Math.min(readyAtMs, step.startedAtMs ?? Infinity);
    const indent = { paddingLeft: `${(stepKey.split(".").length - 1) * 12}px` };
    const onclick = () => this.choose(stepKey);
    return h("button.row", { key: stepKey, "aria-pressed": `${stepKey === this.#chosen}`, onclick },
      h("span.key", { css: indent, title: stepName(step) }, mark(step.status), h("span", stepName(step))),
      h("span.track",
        readyAtMs && this.#bar("waited", waitedFrom, finishedAtMs),
        spells.map((spell) => this.#bar(tone(spell.status), spell.startedAtMs, spell.finishedAtMs)),
      ),
      h("small", step.carried ? t("Carried over") : elapsed(step)),
    );
  }

  #bar(kind, from, to) {
    const { createdAtMs, startedAtMs: start = createdAtMs, finishedAtMs: end = now() } = this.data.run;
    const share = (ms) => Math.min(Math.max((ms - start) / (end - start || 1), 0), 1) * 100;
    return h("i", { class: kind, css: { left: `${share(from)}%`, width: `${share(to ?? end) - share(from)}%` } });
  }
}
