// English is written in place, and is the key to its Chinese.

let dictionary = {};
export let locale = "en";

export async function setLanguage(language) {
  const chinese = language.startsWith("zh");
  dictionary = chinese ? (await import("./chinese.js")).default : {};
  locale = document.documentElement.lang = chinese ? "zh-CN" : "en";
}

const fill = (text, values) => text.replace(/\{(\d)\}/g, (_, index) => values[index]);

export const t = (english, ...values) => fill(dictionary[english] ?? english, values);

/** For what the server words in English: its Chinese is found by code. */
export const translated = (code, english, ...values) => (dictionary[code] ? fill(dictionary[code], values) : english);
