// Pieces that the editing pages share.

import { button, h, ifMissing, isId, t } from "./basics.js";

/** A phone must not capitalise or correct what is typed here. */
const LITERAL = { spellcheck: "false", autocapitalize: "off", autocorrect: "off" };
export const input = (name, props) => h("input.mono", { name, ...LITERAL, ...props });
export const area = (name, props) => h("textarea.mono", { name, rows: 3, ...LITERAL, ...props });
export const help = (...text) => h("p.quiet", text);
/** A Chinese keyboard gives the wide comma. The one in a range of versions, like a>1,<2, parts nothing. */
export const words = (text) => text.split(/[\s，、]|,(?![<>=!~])/).filter(Boolean);

/** The words of a command, without their quotes or a leading ./ */
export function wordsOfCommand(run) {
  const parts = Array.isArray(run) ? run : `${run}`.match(/'.*?'|".*?"|[^\s;&|]+/g) ?? [];
  return parts.map((part) => part.replace(/^(['"])(.*)\1$/, "$2").replace(/^\.\//, ""));
}

export const scriptIn = (run) => wordsOfCommand(run).find((word) => /^[^/$~].*\.(py|[cm]?js|sh)$/.test(word));

export function secretName({ value }) {
  if (/^[A-Za-z_]\w{0,127}$/.test(value.trim())) return value.trim();
  throw new Error(t("A name holds A–Z, digits and _, and starts with no digit."));
}

export function taskId(text) {
  if (isId(text.trim())) return text.trim();
  throw new Error(t("An ID holds A–Z, digits, . - and _, and starts with a letter or digit."));
}

/** Text with line numbers. `props.value` must not follow the typing: setting it would end a composition. */
export function source(text, markedLine, props) {
  const count = text.split("\n").length;
  return h("div.lines",
    h("pre", { "aria-hidden": "true" }, Array.from({ length: count }, (_, index) => index + 1).join("\n")),
    markedLine && h("mark", { css: { top: `${markedLine - 1}lh` } }),
    h("textarea", { wrap: "off", rows: Math.max(count + 1, 14), ...LITERAL, ...props }),
  );
}

/**
 * Store `text` over the version `etag`, or as new with none. If another version is there, return its {text, etag}.
 * Both are missing if it was deleted.
 */
export async function saveOver(etag, text, write, read) {
  try {
    await write(etag ? { "If-Match": etag } : { "If-None-Match": "*" });
  } catch (error) {
    if (error.status !== 412) throw error;
    const other = (await read().catch(ifMissing)) ?? {};
    // After a lost reply, the other version is our own.
    if (other.text !== text) return other;
  }
}

/** Overwriting replaces only the version that is shown. */
export function conflictView({ text, etag }, save) {
  return h("div.notice.bad.conflict", { role: "alert" },
    h("p", etag ? t("Another version has been stored:") : t("It was deleted after you opened it.")),
    text && h("pre.output", text),
    h("p", button(etag ? t("Overwrite it") : t("Create it again"), () => save(etag), "danger")),
  );
}
