// Secrets, and the accounts in each. No value is ever read back.

import {
  PAGE_SIZE, Trail, askButton, button, checkbox, clock, deleteButton, field, find, get, h, heading, mayChange, now,
  relative, request, resultLink, select, t, table,
} from "../parts/basics.js";
import { area, help, input, secretName } from "../parts/forms.js";

export default (page, name) => (name ? showAccounts(page, name) : showSecrets(page));

const valueField = () => field(t("Value"), area("content", { required: true }));
const labelField = (value) => field(t("Label (optional)"), input("label", { value, maxlength: 64 }));

function valueOf({ content }) {
  if (!content.value.trim()) throw new Error(t("The value is empty."));
  // A pasted value often brings its line ending along.
  return content.value.replace(/\n$/, "");
}

function setButton(page, wanted = "") {
  return askButton(page, t("Set a secret"), {
    content: [
      field(t("Name"), input("secret", { value: wanted, required: true, placeholder: "JD_COOKIE" })),
      valueField(),
      help(t("Join several accounts with &.")),
      help(t("Then add its name to the secrets of each task that needs it.")),
    ],
    action: t("Save"),
    async submit(fields) {
      const [name, value] = [secretName(fields.secret), valueOf(fields)];
      if (await find(`secrets/${name}/items`)) throw new Error(t("{0} is already set.", name));
      await request("PUT", `secrets/${name}`, { body: { value } });
      page.leadTo(`/accounts/${name}`);
    },
  }, "primary");
}

function showSecrets(page) {
  const trail = new Trail();
  const row = ({ name, updatedAtMs }) =>
    [name, h("a.mono", { href: `#/accounts/${name}` }, name), relative(updatedAtMs)];
  const reload = page.follow(["secrets"], async () => {
    const { secrets, next } = await get("secrets", { limit: PAGE_SIZE, after_name: trail.cursor });
    page.show(t("Accounts"), () => [
      heading(t("Accounts"), mayChange("secret.manage") && setButton(page)),
      table("list", [t("Name"), t("Updated")], secrets.map(row), t("No secrets.")),
      trail.view(next?.name, reload),
    ]);
  });
}

function showAccounts(page, name) {
  const trail = new Trail();
  const writable = mayChange("secret.manage");
  let reply;
  const reload = page.follow(["secrets", "tasks", "runs"], async () => {
    reply = await find(`secrets/${name}/results`, { limit: PAGE_SIZE, after_number: trail.cursor });
    page.show(name, view);
  });
  const change = (method, path, body) => request(method, `secrets/${name}${path}`, { body }).then(reload);
  const dialog = (label, title, content, submit, kind) => askButton(page, label, { title, content, submit }, kind);

  function row({ number, label, enabled, disabledUntilMs, updatedAtMs, lastResult: last }) {
    const [path, called] = [`/items/${number}`, `${name} #${number} ${label ?? ""}`];
    // The server reports no change when a pause ends.
    enabled ||= disabledUntilMs <= now();
    const periods = [["", t("Until I enable it")], ["1d", t("For a day")], ["7d", t("For a week")]];
    return [
      number,
      [
        h("span.name", `#${number} ${label ?? ""}`),
        !enabled && h("span.tag", t("Disabled")),
        !enabled && disabledUntilMs && h("small", t("Until {0}", clock(disabledUntilMs))),
        h("small.quiet", t("Updated"), " ", relative(updatedAtMs)),
      ],
      last ? resultLink(last) : h("span.quiet", t("No result")),
      writable && h("div.actions",
        dialog(t("Replace"), called, valueField(),
          (fields) => change("PUT", "", { value: valueOf(fields), item: number })),
        dialog(t("Label"), called, labelField(label),
          (fields) => change("PUT", `${path}/label`, { label: fields.label.value })),
        enabled
          ? dialog(t("Disable"), called, field(t("Disable"), select({ name: "period" }, periods)),
            (fields) => change("PUT", `${path}/enabled`, { enabled: false, for: fields.period.value || undefined }))
          : button(t("Enable"), () => page.act(() => change("PUT", `${path}/enabled`, { enabled: true }))),
        deleteButton(page, called, t("Undo can bring it back."), () => change("DELETE", path)),
      ),
    ];
  }

  function view() {
    const undo = writable && dialog(t("Undo"), name,
      h("p", t("Take back the last change, whoever made it?")), () => change("POST", "/undo"));
    if (!reply) {
      return [heading(name, writable && setButton(page, name), undo), h("p.empty", t("This secret is not set."))];
    }
    const hasSeveral = reply.items.length > 1 || trail.cursor;
    const add = (fields) => change("POST", "/items", { value: valueOf(fields), label: fields.label.value.trim() });
    return [
      heading(name, writable && [
        dialog(t("Add"), t("Add an account"), [valueField(), labelField()], add, "primary"),
        undo,
        dialog(t("Replace all"), name, [
          valueField(),
          hasSeveral && checkbox(t("Remove every account that is not in this value"), { required: true }),
        ], (fields) => change("PUT", "", { value: valueOf(fields) })),
        deleteButton(page, name, t("Steps that need it will fail until it is set again."), () => change("DELETE", "")),
      ]),
      table("list", [t("Account"), t("Last result"), ""], reply.items.map(row), t("No accounts.")),
      trail.view(reply.next?.number, reload),
      help(t("Results come from tasks whose “For each” names this secret.")),
    ];
  }
}
