// Asking before a change. A refusal shows in the dialog, so that nothing typed is lost, or else on the page.

import { h, render } from "./dom.js";
import { t } from "./language.js";
import { button, errorView, form } from "./widgets.js";

/** A button that opens a dialog. Its label is also the dialog's title and action, unless those are given. */
export function askButton(page, label, dialog, kind) {
  return button(label, () => ask(page, { title: label, action: label, kind, ...dialog }), kind);
}

export function deleteButton(page, name, warning, submit) {
  return askButton(page, t("Delete"), { title: t("Delete {0}?", name), content: h("p", warning), submit }, "danger");
}

/** `submit` gets the form's fields, and the dialog closes once it has succeeded. */
export function ask(page, { title, content, action, kind = "primary", submit }) {
  if (page.signal.aborted || document.querySelector("dialog[open]")) return;
  const dialog = document.body.appendChild(document.createElement("dialog"));
  let busy = false;

  async function onsubmit({ elements }) {
    if (busy) return;
    busy = true;
    try {
      await submit(elements);
      dialog.close();
    } catch (error) {
      if (dialog.open) draw(error.message);
      else page.attempt(() => Promise.reject(error));
    }
    busy = false;
  }

  const draw = (problem) => render(dialog, form("", onsubmit,
    h("h2", title),
    content,
    errorView(problem),
    h("div.actions",
      h("button", { class: kind }, action),
      h("button", { type: "button", autofocus: kind === "danger", onclick: () => dialog.close() }, t("Close")),
    ),
  ));

  draw();
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  page.signal.addEventListener("abort", () => dialog.close());
  dialog.showModal();
}
