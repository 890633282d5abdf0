// Times, durations and sizes, in the reader's language and time zone.

import { now } from "./api.js";
import { h } from "./dom.js";
import { locale, t } from "./language.js";

const UNITS = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000], ["second", 1000]];
const formats = {};

/** A time in a zone other than the reader's names that zone. */
export function clock(ms, timeZone) {
  const options = { dateStyle: "medium", timeStyle: timeZone ? "long" : "medium", hourCycle: "h23", timeZone };
  try {
    return (formats[locale + timeZone] ??= new Intl.DateTimeFormat(locale, options)).format(ms);
  } catch {
    if (timeZone === "UTC") return `${ms}`;
    // The server may know a zone that this browser does not.
    return clock(ms, "UTC");
  }
}

export function relative(ms) {
  const distance = ms - now();
  const [unit, size] = UNITS.find(([, size]) => Math.abs(distance) >= size) ?? UNITS.at(-1);
  const format = (formats[locale] ??= new Intl.RelativeTimeFormat(locale, { style: "narrow" }));
  return h("time", { title: clock(ms) }, format.format(Math.round(distance / size), unit));
}

export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 1000) return t("{0} ms", Math.max(ms, 0));
  if (seconds < 60) return t("{0} s", seconds < 10 ? (ms / 1000).toFixed(1) : seconds);
  if (seconds < 3600) return t("{0} min {1} s", Math.floor(seconds / 60), seconds % 60);
  return t("{0} h {1} min", Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60);
}

/** How long a run, step or attempt took, or has taken so far. */
export function elapsed({ startedAtMs, finishedAtMs }) {
  return startedAtMs ? duration((finishedAtMs ?? now()) - startedAtMs) : "";
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
