// English is written in place, and is the key to its Chinese.

const SUBJECTS = ["frame", "tasks", "runs", "server", "editing", "managing"];

let dictionary = {};
let patterns = [];
export let locale = "en";

export async function setLanguage(language) {
  const chinese = language.startsWith("zh");
  const files = await Promise.all(chinese ? SUBJECTS.map((name) => import(`../chinese/${name}.js`)) : []);
  dictionary = Object.assign({}, ...files.map((file) => file.default));
  const sentences = files.flatMap((file) => Object.entries(file.sentences ?? {}));
  // The longest is tried first, since it is the most exact.
  patterns = sentences.sort(([a], [b]) => b.length - a.length).map(([english, text]) => [patternOf(english), text]);
  locale = document.documentElement.lang = chinese ? "zh-CN" : "en";
}

/** {0} stands for a value, and … for words that the key leaves out to stay short. */
function patternOf(english) {
  const literal = english.replace(/[$()*+.?[\\\]^|]|\{(?!\d\})/g, "\\$&");
  return new RegExp(`^${literal.replace(/\{\d\}/g, "(.*?)").replaceAll("…", ".*?")}$`, "s");
}

/** {0!} is a value that is itself in the server's words. */
function fill(text, values) {
  return text.replace(/\{(\d)(!?)\}/g, (_, index, nested) => (nested ? said(values[index]) : values[index]));
}

export const t = (english, ...values) => fill(dictionary[english] ?? english, values);

/** What the server said, sentence by sentence. One that no pattern matches stays as it is. */
export function said(message) {
  if (!message || !patterns.length) return message;
  return message.split(/(?<=[.?]) (?=[A-Z'])/).map((sentence) => {
    const words = sentence.replace(/[.?]$/, "");
    const [pattern, text] = patterns.find(([each]) => each.test(words)) ?? [];
    if (!pattern) return `${sentence} `;
    return fill(text, words.match(pattern).slice(1)) + ({ ".": "。", "?": "？" }[sentence.at(-1)] ?? "");
  }).join("").trimEnd();
}

/** The same for a message that has a code, which is the shorter key. */
export function translated(code, english, ...values) {
  return dictionary[code] ? fill(dictionary[code], values) : said(english);
}
