// Signing in with a pasted link or token.

import {
  checkbox, errorView, field, form, h, parseLink, refusal, render, session, signIn, t,
} from "../parts/basics.js";

export default function (page) {
  const box = Object.assign(document.createElement("div"), { className: "card signin" });
  drawForm(box, session.expired && refusal().message);
  page.show(t("Sign in"), () => box);
}

/** Over the open page and any dialog of its own, so that even a half-typed secret is still there afterwards. */
export function signInAgain(page) {
  if (page.signal.aborted || document.querySelector("dialog.signin")) return;
  const dialog = document.body.appendChild(document.createElement("dialog"));
  Object.assign(dialog, { className: "signin", ariaLabel: t("Sign in"), onclose: () => dialog.remove() });
  drawForm(dialog, t("Sign in again to go on. What you typed is still here."));
  page.on("signedin", () => dialog.close());
  page.signal.addEventListener("abort", () => dialog.close());
  dialog.showModal();
}

function drawForm(box, problem) {
  async function onsubmit({ elements: { token, project, staying } }) {
    try {
      const given = parseLink(token.value) || { token: token.value.trim(), project: project.value.trim(), link: "" };
      await signIn({ ...given, staying: staying.checked });
    } catch (error) {
      drawForm(box, error.message);
    }
  }
  render(box, form("", onsubmit,
    h("h1", t("Sign in")),
    errorView(problem),
    h("p", t("Run this on the server and open the link that it prints, or paste a token.")),
    h("pre.output", "qinglong console"),
    field(t("Token or link"), h("input", { name: "token", type: "password", required: true, pattern: " *[!-~]+ *" })),
    field(t("Project"), h("input", { name: "project", value: session.project, required: true })),
    checkbox(t("Stay signed in on this device"), { name: "staying" }),
    h("button.primary", t("Sign in")),
  ));
}
