// Secrets: their names, and setting them. No value is ever read back.

import { PAGE_SIZE, get, getAll, request } from "../parts/api.js";
import { ask } from "../parts/dialog.js";
import { h } from "../parts/dom.js";
import { clock } from "../parts/format.js";
import { t } from "../parts/language.js";
import { mayChange } from "../parts/session.js";
import { Trail, button, field, heading, table } from "../parts/widgets.js";

export default async function (page) {
  const trail = new Trail();
  const load = () => get("secrets", { limit: PAGE_SIZE, after_name: trail.cursor });
  let reply = await load();
  const reload = () => page.attempt(async () => (reply = await load()));

  const set = (name) => ask(page, {
    title: name ? t("Replace {0}", name) : t("Set a secret"),
    content: [
      !name && field(t("Name"), h("input.mono", { name: "secret", required: true, pattern: " *[A-Za-z_]\\w* *" })),
      field(t("Value"), h("textarea.mono", { name: "content", rows: 3, required: true, autocapitalize: "off" })),
      name && field(t("Only this &-separated item (optional)"),
        h("input", { name: "position", type: "number", min: 1 })),
    ],
    action: t("Save"),
    async submit({ secret, content, position }) {
      const target = name ?? (await unused(secret.value.trim()));
      // A pasted value often brings its line ending along.
      const body = { value: content.value.replace(/\n$/, ""), item: position?.valueAsNumber || undefined };
      await request("PUT", `secrets/${target}`, { body });
      await reload();
    },
  });

  const remove = (name) => ask(page, {
    title: t("Delete {0}?", name),
    content: h("p", t("Steps that need it will fail until it is set again.")),
    action: t("Delete"),
    kind: "danger",
    submit: () => request("DELETE", `secrets/${name}`).then(reload),
  });

  const writable = mayChange("secret.manage");
  const row = ({ name, updatedAtMs }) => [
    name,
    h("span.mono", name),
    clock(updatedAtMs),
    writable && h("div.actions",
      button(t("Replace"), () => set(name)),
      button(t("Delete"), () => remove(name), "danger"),
    ),
  ];
  page.show(t("Secrets"), () => [
    heading(t("Secrets"), writable && button(t("Set a secret"), () => set(), "primary")),
    table("secrets", [t("Name"), t("Updated"), ""], reply.secrets.map(row), t("No secrets.")),
    trail.view(reply.next?.name, reload),
  ]);
}

/** A value that is overwritten cannot be had back, so only Replace may do that. */
async function unused(name) {
  const all = await getAll("secrets", "secrets", (last) => ({ after_name: last.name }));
  if (all.some((each) => each.name === name)) throw new Error(t("{0} is already set. Use Replace to change it.", name));
  return name;
}
