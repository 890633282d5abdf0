// English is written in place, and is the key to its Chinese. docs/console.md describes the tables.

const SUBJECTS = ["frame", "tasks", "runs", "server", "editing", "managing"];

let dictionary = new Map();
let patterns = [];
export let locale = "en";

async function readTable(name) {
  const response = await fetch(`console/chinese/${name}.tsv`);
  if (!response.ok) throw new Error(response.statusText);
  const pairs = (text) => text.split("\n").map((line) => line.split("\t")).filter((pair) => pair[1]);
  return (await response.text()).split("# Sentences").map(pairs);
}

export async function setLanguage(language) {
  const chinese = language.startsWith("zh");
  const tables = await Promise.all(chinese ? SUBJECTS.map(readTable) : []);
  dictionary = new Map(tables.flatMap(([words]) => words));
  const sentences = tables.flatMap(([, each = []]) => each);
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

export function t(english, ...values) {
  const isShortFor = (key) => key.endsWith("…") && english.startsWith(key.slice(0, -1));
  const key = dictionary.has(english) ? english : [...dictionary.keys()].find(isShortFor);
  return fill(dictionary.get(key) ?? english, values);
}

/** What the server said, sentence by sentence. One that no pattern matches stays as it is. */
export function said(message) {
  if (!message || !patterns.length) return message;
  return message.split(/(?<=[.?]) (?=[A-Z']|git says)/).map((sentence) => {
    const words = sentence.replace(/[.?]$/, "");
    const [pattern, text] = patterns.find(([each]) => each.test(words)) ?? [];
    if (!pattern) return `${sentence} `;
    return fill(text, words.match(pattern).slice(1)) + ({ ".": "。", "?": "？" }[sentence.at(-1)] ?? "");
  }).join("").trimEnd();
}

/** The same for a message that has a code, which is the shorter key. */
export function translated(code, english, ...values) {
  return dictionary.has(code) ? fill(dictionary.get(code), values) : said(english);
}
