// Asking before a change.
// A refusal shows in the dialog, so that nothing typed is lost, or on the page once that is closed.

import { h, render } from "./dom.js";
import { t } from "./language.js";

/** `submit` gets the form's fields, and the dialog closes once it has succeeded. */
export function ask(page, { title, content, action, kind = "primary", submit }) {
  if (page.signal.aborted || document.querySelector("dialog[open]")) return;
  const dialog = document.body.appendChild(document.createElement("dialog"));
  let busy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      await submit(event.target.elements);
      dialog.close();
    } catch (error) {
      if (dialog.open) draw(error.message);
      else page.attempt(() => Promise.reject(error));
    }
    busy = false;
  }

  const draw = (problem) => render(dialog, h("form", { onsubmit, autocomplete: "off", spellcheck: "false" },
    h("h2", title),
    content,
    problem && h("p.notice.bad", { role: "alert" }, problem),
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
