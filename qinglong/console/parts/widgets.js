// Pieces that several pages share.

import { h } from "./dom.js";
import { t } from "./language.js";

export const isId = (text) => /^[A-Za-z0-9][\w.-]{0,127}$/.test(text);
export const field = (label, control) => h("label.field", h("span", label), control);
export const runHref = (id, step) => `#/runs/${id}${step ? `?step=${step}` : ""}`;
export const runLink = (id, step) => h("a.mono", { href: runHref(id, step) }, id.slice(0, 8));
export const stepName = ({ stepKey, label }) => (label ? `${stepKey} (${label})` : stepKey);
export const taskLink = ({ taskId, name }) => h("a.name", { href: `#/tasks/${taskId}` }, name ?? taskId);
export const heading = (title, ...actions) => h("div.heading", h("h1", title), h("div.actions", actions));
export const checkbox = (label, props) => h("label.check", h("input", { type: "checkbox", ...props }), label);
/** `options` are pairs of a value and its label. */
export const select = (props, options) =>
  h("select", props, options.map(([value, text]) => h("option", { value }, text)));

export const errorView = (text) => text && h("p.notice.bad", { role: "alert" }, text);

export function form(kind, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target);
  };
  return h("form", { class: kind, onsubmit, autocomplete: "off", spellcheck: "false" }, content);
}

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The second click of a double click is dropped: it may land on the button that has taken this one's place. */
export function button(label, act, kind) {
  const onclick = (event) => event.detail > 1 || act(event);
  return h("button", { key: label, type: "button", class: kind, onclick }, label);
}

export function card(kind, title, ...content) {
  return h(`section.card.${kind}`, { "aria-label": title }, h("h2", title), content);
}

/** Pairs of a name and its value. Those with no value are left out. */
export function facts(...pairs) {
  const fact = ([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value));
  return h("dl.facts", pairs.map(fact));
}

/** Each row is its key followed by its cells. */
export function table(kind, headings, rows, empty) {
  if (!rows.length) return h("p.empty", empty);
  return h(`table.${kind}`,
    h("thead", h("tr", headings.map((text) => h("th", text)))),
    h("tbody", rows.map(([key, ...cells]) => h("tr", { key }, cells.map((cell) => h("td", cell))))),
  );
}

/** With no `onclick` it is disabled, but keeps the focus that a real `disabled` would lose. */
export const mover = (label, onclick) =>
  h("button", { type: "button", "aria-disabled": !onclick, onclick }, label);

export function pager(back, forward) {
  return (back || forward) && h("div.pager", mover(t("Previous"), back), mover(t("Next"), forward));
}

/** The way back through a list that the API only pages forward. Back and reload return to the same place in it. */
export class Trail {
  cursors = history.state?.cursors ?? [];

  moveTo(cursors) {
    this.cursors = cursors;
    history.replaceState({ ...history.state, cursors }, "");
  }

  get cursor() {
    return this.cursors.at(-1);
  }

  /** `next` is the cursor of the page after this one, if there is one. */
  view(next, reload) {
    const go = (cursors) => () => {
      this.moveTo(cursors);
      scrollTo(0, 0);
      reload();
    };
    // A second click before the next page arrives must not add its cursor twice.
    const onward = [...this.cursors.filter((each) => JSON.stringify(each) !== JSON.stringify(next)), next];
    return pager(this.cursor && go(this.cursors.slice(0, -1)), next && go(onward));
  }
}
