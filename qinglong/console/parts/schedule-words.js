// A schedule in words, from the values that the server says it names.

import { locale, t } from "./language.js";

const join = (items) => items.join(t(", "));
const pad = (number) => `${number}`.padStart(2, "0");
const nameOf = (options, month, day) => new Date(2023, month, day).toLocaleDateString(locale, options);
// 2023 began on a Sunday.
const weekday = (day) => nameOf({ weekday: "short" }, 0, day + 1);

/** Three or more in a row become a range. */
function list(values, name = String) {
  const runs = [];
  values.forEach((value, index) => (value - 1 === values[index - 1] ? runs.at(-1).push(value) : runs.push([value])));
  return join(runs.flatMap((run) => (run.length > 2 ? `${name(run[0])}–${name(run.at(-1))}` : run.map(name))));
}

/** The gap between values that go round the whole cycle evenly from 0, or else false. */
function step(values, cycle) {
  const gap = cycle / values.length;
  return values.length > 1 && values.every((value, index) => value === index * gap) && gap;
}

function times({ hours, minutes, seconds }) {
  const onTheMinute = `${seconds}` === "0";
  if (hours.length * minutes.length * seconds.length <= 6) {
    const ends = onTheMinute ? [""] : seconds.map((second) => `:${pad(second)}`);
    const all = hours.flatMap((hour) => minutes.flatMap((at) => ends.map((end) => `${pad(hour)}:${pad(at)}${end}`)));
    return [t("at {0}", join(all))];
  }
  const [hourGap, minuteGap, secondGap] = [step(hours, 24), step(minutes, 60), step(seconds, 60)];
  const inHours = hourGap > 1 ? t("every {0} h", hourGap) : t("in hours {0}", list(hours));
  return [
    hourGap === 1 ? !minuteGap && t("every hour") : inHours,
    minuteGap ? !(minuteGap === 1 && secondGap) && t("every {0} min", minuteGap) : t("at minute {0}", list(minutes)),
    secondGap ? t("every {0} s", secondGap) : !onTheMinute && t("at second {0}", list(seconds)),
  ];
}

function dates({ days, weekdays, eitherDay }) {
  const numbered = days.filter((day) => day > 0);
  const weekly = weekdays.filter(([, nth]) => !nth).map(([day]) => day);
  const ofMonth = numbered.length < 31 && join([
    numbered.length && t("on day {0} of the month", list(numbered)),
    days.includes(-1) && t("on the month's last day"),
    days.includes(-2) && t("on the month's last working day"),
  ].filter(Boolean));
  const ofWeek = weekly.length < 7 && join([
    weekly.length && t("on {0}", list(weekly, weekday)),
    ...weekdays.map(([day, nth]) => nth && (nth < 0
      ? t("on the month's last {0}", weekday(day))
      : t("on {0} no. {1} of the month", weekday(day), nth))),
  ].filter(Boolean));
  if (ofMonth && ofWeek) return eitherDay ? t("{0} or {1}", ofMonth, ofWeek) : t("{0}, if {1}", ofMonth, ofWeek);
  return (!eitherDay && (ofMonth || ofWeek)) || t("every day");
}

export function scheduleWords(meaning) {
  if (meaning.boot) return t("At boot");
  const month = (number) => nameOf({ month: "short" }, number - 1, 1);
  const inMonths = meaning.months.length < 12 && t("in {0}", list(meaning.months, month));
  return [inMonths, dates(meaning), ...times(meaning)].filter(Boolean).join(t(" · "));
}
