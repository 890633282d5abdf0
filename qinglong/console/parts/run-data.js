// All that is known of one run, renewed with as few requests as possible: what has ended is never read again.

import { find, get, getAll, may } from "./basics.js";

const afterStep = (step) => ({ after_step_key: step?.stepKey, after_step_run_id: step?.id });
const afterNode = (node) => ({ after_step_key: node.stepKey });
const afterAttempt = (attempt) => ({ after_attempt_id: attempt?.id });

const parentKey = (key) => key.slice(0, Math.max(key.lastIndexOf("."), 0));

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
    this.runId = runId;
    this.path = `runs/${runId}`;
  }

  get isRead() {
    return this.#readAt !== undefined;
  }

  /** `diagnosed` is called as soon as the cause can be shown, which on a huge run is long before its steps. */
  async renew(diagnosed) {
    const run = this.run?.finishedAtMs ? this.run : (await get(this.path)).run;
    const changed = run.eventSequence !== this.#readAt;
    // What a run waits for, and what has happened since it failed, change with no event of its own.
    if (changed || run.status !== "succeeded") this.diagnosis = await get(`${this.path}/diagnosis`);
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

  /** The label of a step, or else of the nearest step that it is a part of. */
  itemOf(key) {
    return key && (this.steps.get(key)?.label ?? this.itemOf(parentKey(key)));
  }

  /** The last attempt of a step that was carried over, from the earlier run that did the work, if that is kept. */
  async carriedAttempt(stepKey) {
    for (let runId = this.diagnosis.retryOf; runId; ) {
      const found = await find(`runs/${runId}/excerpt`, { step_key: stepKey });
      if (found) return { id: found.attemptId, runId, stepKey };
      runId = (await find(`runs/${runId}/diagnosis`))?.retryOf;
    }
  }

  async #renewed(items, name, after) {
    const open = items.findIndex((item) => !item.finishedAtMs);
    const ended = open < 0 ? items : items.slice(0, open);
    return [...ended, ...(await getAll(`${this.path}/${name}`, name, after, after(ended.at(-1))))];
  }

  #arrange() {
    const attempts = Map.groupBy(this.#attempts, (attempt) => attempt.stepKey);
    const steps = this.#listed.map((step) => {
      const own = (attempts.get(step.stepKey) ?? []).map((attempt) => ({ ...attempt, runId: this.runId }));
      // The server restarts a step's clock at each retry.
      const startedAtMs = own[0]?.startedAtMs ?? step.startedAtMs;
      const carried = step.status === "succeeded" && !step.readyAtMs;
      return { ...step, ...this.#nodes.get(step.stepKey), attempts: own, startedAtMs, carried };
    });
    this.children = Map.groupBy(steps.sort((a, b) => a.position - b.position), (step) => parentKey(step.stepKey));
    const below = (key) => (this.children.get(key) ?? []).flatMap((step) => [step, ...below(step.stepKey)]);
    this.steps = new Map(below("").map((step) => [step.stepKey, step]));
  }
}
