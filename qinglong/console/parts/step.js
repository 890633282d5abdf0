// The chosen step: its attempts, and the log of one of them.

import { h } from "./dom.js";
import { duration, elapsed, size } from "./format.js";
import { t } from "./language.js";
import { Log } from "./log.js";
import { may } from "./session.js";
import { badge } from "./status.js";
import { card, facts, stepName, table } from "./widgets.js";

export class StepPanel {
  key;
  #chosenAttempt;

  constructor(page, data, onEnded) {
    Object.assign(this, { page, data, log: new Log(page, data.path, onEnded) });
  }

  get isHeld() {
    return this.log.isHeld || this.#chosenAttempt;
  }

  select(key, attemptId) {
    [this.key, this.#chosenAttempt] = [key, attemptId];
    this.renew();
  }

  renew() {
    const attempts = this.data.steps.get(this.key)?.attempts ?? [];
    const reading = this.log.isHeld && attempts.find(({ id }) => id === this.log.attempt?.id);
    this.log.follow(attempts.find(({ id }) => id === this.#chosenAttempt) ?? (reading || attempts.at(-1)));
  }

  view() {
    const step = this.data.steps.get(this.key);
    if (!step) return h("p.empty", t("Loading…"));
    const headings = [t("Attempt"), t("Status"), t("Duration"), t("Exit"), t("CPU time"), t("Peak memory"), t("Node")];
    const absence = may("artifact.read")
      ? t("This step has no log of its own.")
      : t("Your role cannot read attempts or logs.");
    const newestFirst = step.attempts.map((attempt) => this.#row(attempt)).reverse();
    return card("step", t("Step {0}", stepName(step)),
      !step.attempts.length && facts(
        [t("Status"), badge(step.status)],
        [t("Result"), step.resultCode && h("code", step.resultCode)],
        [t("Duration"), elapsed(step)],
        [t("Needs"), step.needs.slice(0, 16).join(", ")],
      ),
      h("div.scroll", table("attempts", headings, newestFirst, absence)),
      this.log.view(),
    );
  }

  #row(attempt) {
    const { id, signal, exitCode, cpuMs, peakMemoryBytes } = attempt;
    const onclick = () => this.select(this.key, id);
    return [
      id,
      h("button", { "aria-pressed": `${id === this.log.attempt?.id}`, onclick }, `#${attempt.attempt}`),
      h("span", { title: attempt.detail }, badge(attempt.status)),
      elapsed(attempt),
      signal ? t("signal {0}", signal) : `${exitCode ?? attempt.resultCode ?? "–"}`,
      cpuMs >= 0 ? duration(cpuMs) : "–",
      peakMemoryBytes ? size(peakMemoryBytes) : "–",
      attempt.node,
    ];
  }
}
