// How long a task's runs took and how they ended: the latest ones, and week by week.

import { card, clock, duration, h, label, t, tone } from "./basics.js";

export function plots({ runs, weeks, usualMs }) {
  const ofRun = ({ finishedAtMs, durationMs, status }) =>
    ({ atMs: finishedAtMs, ms: durationMs, kind: tone(status), note: label(status) });
  const ofWeek = ({ startMs, meanMs, runs, failures }) =>
    ({ atMs: startMs, ms: meanMs, kind: failures ? "bad" : "good", note: t("{0} of {1} failed", failures, runs) });
  return runs.length > 1 && h("div.cards",
    plot(t("Durations"), runs.map(ofRun), usualMs >= 0 && t("Usually {0}", duration(usualMs))),
    weeks.length > 1 && plot(t("Mean duration by week"), weeks.map(ofWeek)),
  );
}

function plot(title, points, remark) {
  const longest = Math.max(...points.map(({ ms }) => ms), 1);
  const bar = ({ atMs, ms, kind, note }) => {
    const words = `${clock(atMs)} · ${duration(ms)} · ${note}`;
    return h("i", { class: kind, role: "img", title: words, css: { height: `${(ms / longest) * 100}%` } });
  };
  const remarks = [t("Since {0}", clock(points[0].atMs)), t("At most {0}", duration(longest)), remark];
  return card("plot", title, h("div.bars", points.map(bar)), h("small.quiet", remarks.filter(Boolean).join(" · ")));
}
