// The form of a plain task. Its fields come from the schema, so a new key needs only its Chinese here.

import { checkbox, field, h, may, select, t, translated } from "./basics.js";
import { area, help, input, words } from "./forms.js";

const FIRST = ["name", "run", "schedule", "secrets", "for_each", "sandbox"];
const NOT_PLAIN = ["steps", "task", "approval"];
const isText = (value) => typeof value !== "object";
const lines = (text) => text.split("\n").filter((line) => line.trim());
const isOneLine = (value) => isText(value) && !/[\r\n]/.test(value);

// How a value becomes a field's text, and back. `show` gives false for a value that the field would damage.
const TEXT = { show: (value) => isText(value) && `${value}`, read: (text) => text };
const LINE = { show: (value) => isOneLine(value) && `${value}`, read: (text) => text.trim() };
const NUMBER = { ...LINE, read: (text) => (/^\s*\d{1,9}\s*$/.test(text) ? Number(text) : text) };
const LIST = { show: (value) => [value].flat().join(", "), read: words };
const VARIABLES = {
  rows: 2,
  example: "NAME=value",
  show: (table) =>
    Object.values(table).every(isOneLine) && Object.entries(table).map((pair) => pair.join("=")).join("\n"),
  read: (text) => Object.fromEntries(lines(text).map((line) => line.match(/([^=]*)=?(.*)/s).slice(1))),
};
const KINDS = {
  run: { ...TEXT, rows: 3, example: "python3 sign.py" },
  description: { ...TEXT, rows: 2 },
  schedule: {
    rows: 1,
    example: "30 8 * * *",
    show: (value) => [value].flat().join("\n"),
    read: (text) => (lines(text).length > 1 ? lines(text) : text.trim()),
  },
  // An empty field means the default, which here is not the same as an empty list.
  notify: { ...LIST, show: (value) => LIST.show(value) || false },
  for_each: {
    show: (value) => `${Object.keys(value)}` === "secret" && value.secret,
    read: (text) => ({ secret: text.trim() }),
  },
};

function kindOf(key, { type, anyOf }) {
  return KINDS[key] ?? { integer: NUMBER, object: VARIABLES, array: LIST }[type ?? anyOf?.[0].type] ?? LINE;
}

export const isPlain = (written) => !NOT_PLAIN.some((key) => key in written);
export const titleOf = (key, schema) => translated(`key.${key}`, schema.properties[key].title);

// In place of the schema's descriptions, where those are about TOML.
const ABOUT = {
  run: "It goes to /bin/sh.",
  schedule: "Minute, hour, day, month, weekday. One schedule a line; none to start it by hand.",
  for_each: "The name of a secret. The command then runs once for each of its accounts.",
  workdir: "By default the folder of Scripts, or with no sandbox the user's home.",
  notify: "Names from Alerts. By default, all of the project's.",
  env: "One a line. Keep passwords in Accounts.",
  sandbox: "On: it works in the folder of Scripts, and can change little else. Off: it has the service's rights.",
  confined: "An admin's task always has a sandbox, and works in the folder of Scripts. Only the owner can change that.",
};
const about = (key, description) => translated(`about.${key}`, ABOUT[key] ?? description);

/** `written` holds the keys as they were when the form opened. `set(key, value)` gets null for an empty field. */
export function taskForm({ schema, written, faultyKey, set, inWords }) {
  const isOwner = may("task.unconfine");

  function control(key, property, props) {
    const value = written[key];
    if (key === "sandbox" || property.type === "boolean") {
      const disabled = key === "sandbox" && !isOwner;
      const checked = value === undefined ? disabled || property.default : `${value}`.toLowerCase() !== "false";
      const onchange = ({ target }) => set(key, target.checked && typeof value === "object" ? value : target.checked);
      return checkbox(titleOf(key, schema), { ...props, checked, disabled, onchange });
    }
    const kind = kindOf(key, property);
    const text = value === undefined ? "" : kind.show(value);
    const oninput = ({ target }) => set(key, target.value.trim() ? kind.read(target.value) : null);
    const given = { ...props, oninput, value: text, placeholder: kind.example ?? property.default };
    const rows = Math.max(kind.rows, lines(text || "").length);
    let element = kind.rows ? area(key, { ...given, rows }) : input(key, given);
    if (text === false) element = input(key, { ...props, value: JSON.stringify(value), readonly: true });
    else if (property.enum) {
      const options = property.enum.map((each) => [each, translated(`choice.${each}`, each)]);
      element = select({ ...given, value: text.toLowerCase() || property.default }, options);
    }
    return field([titleOf(key, schema), text === false && t(" (change it in TOML)")], element);
  }

  const row = (key) => h("div", { key },
    control(key, schema.properties[key], { "aria-invalid": `${key === faultyKey}` }),
    key === "schedule" && h("div.in-words", inWords),
    help(about(key === "sandbox" && !isOwner ? "confined" : key, schema.properties[key].description)),
  );
  const isOffered = (key) => ![...FIRST, ...NOT_PLAIN, "required"].includes(key) && (key !== "user" || isOwner);
  const more = Object.keys(schema.properties).filter(isOffered);
  return h("div.card.fields",
    FIRST.map(row),
    h("details", h("summary", t("More settings")), h("div.fields", more.map(row))),
  );
}
