// All that is known of one run, renewed with as few requests as possible: what has ended is never read again.

import { get, getAll } from "./api.js";
import { may } from "./session.js";

const afterStep = (step) => ({ after_step_key: step?.stepKey, after_step_run_id: step?.id });
const afterNode = (node) => ({ after_step_key: node.stepKey });
const afterAttempt = (attempt) => ({ after_attempt_id: attempt?.id });

export const parentKey = (key) => key.slice(0, Math.max(key.lastIndexOf("."), 0));

export class RunData {
  /** In the order of their keys. */
  #listed = [];
  #nodes = new Map();
  #attempts = [];
  #readAt;
  /** Steps by key, each with its `needs` and `attempts`, in the order of a tree. */
  steps = new Map();
  /** Steps by their parent's key; "" for the top. */
  children = new Map();

  constructor(runId) {
    this.path = `runs/${runId}`;
  }

  /** `diagnosed` is called as soon as the cause can be shown, which on a huge run is long before its steps. */
  async renew(diagnosed) {
    const { run } = await get(this.path);
    const changed = run.eventSequence !== this.#readAt;
    // What a run waits for can change with no event of its own.
    if (changed || (this.diagnosis.waiting && run.status !== "waiting_approval")) {
      this.diagnosis = await get(`${this.path}/diagnosis`);
    }
    this.run = run;
    diagnosed();
    if (!changed) return;
    this.#listed = await this.#renewed(this.#listed, "steps", afterStep);
    if (this.#listed.some((step) => !this.#nodes.has(step.stepKey))) {
      const nodes = await getAll(`${this.path}/graph`, "steps", afterNode);
      this.#nodes = new Map(nodes.map((node) => [node.stepKey, node]));
    }
    if (may("artifact.read")) this.#attempts = await this.#renewed(this.#attempts, "attempts", afterAttempt);
    this.#arrange();
    this.#readAt = run.eventSequence;
  }

  async #renewed(items, name, after) {
    const open = items.findIndex((item) => !item.finishedAtMs);
    const ended = open < 0 ? items : items.slice(0, open);
    return [...ended, ...(await getAll(`${this.path}/${name}`, name, after, after(ended.at(-1))))];
  }

  #arrange() {
    const attempts = Map.groupBy(this.#attempts, (attempt) => attempt.stepKey);
    const steps = this.#listed.map((step) => {
      const own = attempts.get(step.stepKey) ?? [];
      // The server restarts a step's clock at each retry.
      const startedAtMs = own[0]?.startedAtMs ?? step.startedAtMs;
      return { ...step, ...this.#nodes.get(step.stepKey), attempts: own, startedAtMs };
    });
    this.children = Map.groupBy(steps.sort((a, b) => a.position - b.position), (step) => parentKey(step.stepKey));
    const below = (key) => (this.children.get(key) ?? []).flatMap((step) => [step, ...below(step.stepKey)]);
    this.steps = new Map(below("").map((step) => [step.stepKey, step]));
  }
}
