// Why a run failed or waits: the cause, then its consequences, then what changed.

import { facts, h, mark, relative, runHref, runLink, said, stepName, t, tone, translated } from "./basics.js";

const TAIL_LINES = 8;
// Stands in a sentence for the place of a link.
const LINK = "\0";

/** On the run's own page, `choose` opens a step and `approval` gives what an approver needs. */
export function diagnosisView(diagnosis, { choose, approval } = {}) {
  const { status, causes, waiting, skipped, stuck, retriedBy, emptyFanOuts: empty } = diagnosis;
  if (!(causes.length || waiting || stuck || empty) && ["succeeded", "running", "queued"].includes(status)) return null;
  const step = (each) => (choose
    ? h("button.link.mono", { onclick: () => choose(each.stepKey) }, stepName(each))
    : h("a.mono", { href: runHref(diagnosis.runId, each.stepKey) }, stepName(each)));
  const failed = tone(status) === "bad";
  const others = causes.slice(1).map((cause) => h("div", step(cause), explanation(cause)));
  const consequences = skipped.map(step);
  return h("section.card.diagnosis", { class: failed ? "bad" : "wait", "aria-label": t("Diagnosis") },
    status === "cancelled" && h("h2", translated(`cancel.${diagnosis.cancelReason}`, diagnosis.summary)),
    stuck && h("h2", t("This run seems stuck. If it is, cancel it and give the task a timeout.")),
    empty && h("h2", t("Nothing ran for {0}: there were no items, or only disabled ones.", empty.join(", "))),
    waiting && waitingView(waiting, approval),
    causes.length
      ? causeView(causes[0], waiting, step(causes[0]))
      : failed && h("h2", translated("run.damaged", diagnosis.summary)),
    facts(
      [t("Latest run"), !choose && runLink(diagnosis.runId)],
      [t("Retried as"), retriedBy && runLink(retriedBy)],
      [t("Also at fault"), others.length && [others, diagnosis.moreCauses && "…"]],
      [t("Skipped as a consequence"), skipped.length && [consequences, diagnosis.moreSkipped && "…"]],
      ...(failed ? history(diagnosis) : []),
    ),
    failed && diagnosis.editedSince
      && h("p.quiet", t("The task has been edited since. A retry uses the old revision; a start, the new.")),
  );
}

export const explanation = (cause) => translated(`cause.${cause.resultCode}`, cause.explanation);

function causeView(cause, waiting, link) {
  const { attemptCount, logTail } = cause;
  const headline = cause.required
    ? t("Step {0} failed: {1}.", LINK, explanation(cause))
    : t("Optional step {0} failed: {1}.", LINK, explanation(cause));
  const [before, after] = headline.split(LINK);
  const tail = logTail?.text.trimEnd().split("\n").slice(-TAIL_LINES).join("\n");
  const remarks = [
    cause.rejectedBy && t("Rejected by {0}.", cause.rejectedBy),
    detail(cause),
    tail === "" && cause.exitCode && !logTail.retired && !logTail.truncated && t("It printed nothing."),
    attemptCount > 1 && t("It was tried {0} times.", attemptCount),
    cause.status === "ready" && waiting?.reason !== "retry" && t("It will be tried again."),
    translated(`advice.${cause.resultCode}`, cause.advice),
  ];
  return [
    h("h2", mark(cause.status === "timed_out" ? cause.status : "failed"), h("span", before, link, after)),
    h("p", remarks.filter(Boolean).join(" ").replaceAll("。 ", "。")),
    tail && h("pre.output", tail),
  ];
}

function detail({ detail, exitCode, signal }) {
  if (!/^(Exit code|Signal|It got signal) /.test(detail)) return said(detail);
  const meaning = translated(`exit.${exitCode}`, "") || translated(`signal.${signal ?? exitCode - 128}`, "");
  return translated(signal ? "ended.signal" : "ended.exit", detail, signal ?? exitCode, meaning);
}

function waitingView({ reason, message, steps, runIds, labels, untilMs, lock }, approval) {
  if (reason === "approval") {
    return steps.map((step) => h("div.question", { key: step.stepKey },
      h("h2", mark("waiting_approval"), t("Step {0} waits for approval.", step.stepKey)),
      h("p", step.question),
      approval?.(step),
    ));
  }
  const code = reason === "node" && labels?.length ? "label" : reason;
  const words = translated(`waiting.${code}`, message, steps[0]?.stepKey, labels?.join(", ") ?? lock);
  const [headline, ...remedy] = words.split(/(?<=\.) /);
  return [
    h("h2", headline),
    h("p.spaced", remedy.join(" "), runIds.map((id) => runLink(id)), untilMs && relative(untilMs)),
  ];
}

function history({ lastSuccess, changes = {}, definitionChanged, scriptChanged }) {
  if (!lastSuccess) return [[t("Last success"), t("Never")]];
  const when = [runLink(lastSuccess.runId), relative(lastSuccess.finishedAtMs)];
  if (lastSuccess.later) return [[t("Has succeeded since"), when]];
  const names = (title, list) => list?.length && h("div", title, list.map((name) => h("code", name)));
  const changed = [
    names(t("Definition"), changes.keys) || (definitionChanged && t("Definition")),
    names(t("Commit"), changes.commit && [`${changes.commit.from.slice(0, 7)} → ${changes.commit.to.slice(0, 7)}`]),
    names(t("Scripts"), changes.scripts) || (scriptChanged && h("div", t("Scripts"))),
    names(t("Parameters"), changes.params),
    names(t("Secrets"), changes.secrets),
  ];
  return [[t("Last success"), when], [t("Changed since"), changed.some(Boolean) ? changed : t("Not its definition")]];
}
