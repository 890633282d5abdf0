// Signing in with a pasted token, for those who have no link.

import { h } from "./dom.js";
import { t } from "./language.js";
import { reopen, session, signIn } from "./session.js";
import { ID_PATTERN, field } from "./widgets.js";

export default function (page) {
  function onsubmit(event) {
    event.preventDefault();
    const { token, project } = event.target.elements;
    signIn(token.value.trim(), project.value.trim());
    reopen();
  }
  page.show(t("Sign in"), () => h("form.card.signin", { onsubmit, autocomplete: "off" },
    h("h1", t("Sign in")),
    session.expired
      && h("p.notice.bad", { role: "alert" }, t("That token has expired, or is not valid for this project.")),
    h("p", t("Run this on the server and open the link that it prints, or paste a token.")),
    h("pre.output", "qinglong console"),
    field(t("Token"), h("input", { name: "token", type: "password", required: true, pattern: " *ql3c_[!-~]+ *" })),
    field(t("Project"), h("input", { name: "project", value: session.project, required: true, pattern: ID_PATTERN })),
    h("button.primary", t("Sign in")),
  ));
}
