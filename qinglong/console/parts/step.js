// The chosen step: its attempts, and the log of one of them.

import { badge, card, duration, elapsed, facts, h, may, runLink, said, size, stepName, t, table } from "./basics.js";
import { Log } from "./log.js";

export class StepPanel {
  key;
  #chosenAttempt;
  /** For steps that were carried over: by key, the attempt in an earlier run. */
  #carried = new Map();

  constructor(page, data) {
    Object.assign(this, { page, data, log: new Log(page) });
  }

  get isHeld() {
    return this.log.isHeld || this.#chosenAttempt;
  }

  select(key, attemptId, offset) {
    [this.key, this.#chosenAttempt] = [key, attemptId];
    this.renew(offset);
  }

  renew(offset) {
    const step = this.data.steps.get(this.key);
    if (step?.carried) return this.#showCarried(step.stepKey);
    const attempts = step?.attempts ?? [];
    const reading = this.log.isHeld && attempts.find(({ id }) => id === this.log.attempt?.id);
    this.log.follow(attempts.find(({ id }) => id === this.#chosenAttempt) ?? (reading || attempts.at(-1)), offset);
  }

  #showCarried(key) {
    this.log.follow(this.#carried.get(key));
    if (this.#carried.has(key) || this.data.children.has(key) || !may("artifact.read")) return;
    this.page.attempt(async () => {
      this.#carried.set(key, await this.data.carriedAttempt(key));
      this.renew();
    }, "carried");
  }

  view() {
    const step = this.data.steps.get(this.key);
    if (!step) return !this.data.isRead && h("p.empty", t("Loading…"));
    const doneIn = step.carried && (this.log.attempt?.runId ?? this.data.diagnosis.retryOf);
    const headings = [t("Attempt"), t("Status"), t("Duration"), t("Exit"), t("CPU time"), t("Peak memory"), t("Node")];
    const absence = may("artifact.read") ? t("No log.") : t("Your role cannot read attempts or logs.");
    const newestFirst = step.attempts.map((attempt) => this.#row(attempt)).reverse();
    return card("step", t("Step {0}", stepName(step)),
      !step.attempts.length && facts(
        [t("Status"), badge(step.status)],
        [t("Carried over from"), doneIn && runLink(doneIn, step.stepKey)],
        [t("Result"), step.resultCode && h("code", step.resultCode)],
        [t("Duration"), elapsed(step)],
        [t("Needs"), step.needs.slice(0, 16).join(", ")],
      ),
      !doneIn && h("div.scroll", table("attempts", headings, newestFirst, absence)),
      this.log.view(),
    );
  }

  #row(attempt) {
    const { id, signal, exitCode, cpuMs, peakMemoryBytes } = attempt;
    const onclick = () => this.select(this.key, id);
    return [
      id,
      h("button", { "aria-pressed": `${id === this.log.attempt?.id}`, onclick }, `#${attempt.attempt}`),
      h("span", { title: said(attempt.detail) }, badge(attempt.status)),
      elapsed(attempt),
      signal ? t("signal {0}", signal) : `${exitCode ?? attempt.resultCode ?? "–"}`,
      cpuMs >= 0 ? duration(cpuMs) : "–",
      peakMemoryBytes ? size(peakMemoryBytes) : "–",
      attempt.node,
    ];
  }
}
