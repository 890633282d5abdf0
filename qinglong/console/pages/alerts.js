// Where alerts go, and what has not arrived.

import {
  askButton, badge, button, checkbox, deleteButton, field, getAll, h, heading, mayChange, relative, request, said, t,
  table,
} from "../parts/basics.js";
import { area, help, input, secretName } from "../parts/forms.js";

// The reply comes once the receiver has answered.
const timeoutMs = 90_000;

export default function (page) {
  const writable = mayChange("secret.manage");
  let receivers, news;
  const reload = page.follow(["alerts", "secrets"], async () => {
    receivers = await getAll("alerts", "receivers");
    page.show(t("Alerts"), view);
  });

  const add = (label, known) => askButton(page, label, {
    title: known?.name ?? label,
    content: [
      !known && field(t("Name"), input("receiver", { required: true, value: receivers.length ? "" : "PHONE" })),
      field("URL", area("url", { required: true, placeholder: "https://api.day.app/KEY" })),
      help(t("From Bark, DingTalk, Telegram, ntfy or the like.")),
      checkbox(t("Add the end of the log to alerts"), { name: "output", checked: known?.withOutput }),
    ],
    action: t("Test and save"),
    async submit({ receiver, url, output }) {
      const name = known?.name ?? secretName(receiver);
      if (!known && receivers.some((each) => each.name === name)) throw new Error(t("{0} is already set.", name));
      await request("PUT", `alerts/${name}`, { body: { url: url.value, withOutput: output.checked }, timeoutMs });
      news = t("The test reached {0}.", name);
      await reload();
    },
  }, known ? undefined : "primary");

  const test = (name) => page.act(async () => {
    news = t("Sending…");
    page.draw();
    const { body } = await request("POST", `alerts/${name}/test`, { timeoutMs }).finally(() => (news = null));
    await reload();
    if (body.failure) throw new Error(said(body.failure));
    news = t("The test reached {0}.", name);
  });

  async function remove(name) {
    const { stillNamedBy } = (await request("DELETE", `alerts/${name}`)).body;
    news = stillNamedBy.length && t("Still used by: {0}", stillNamedBy.join(", "));
    await reload();
  }

  function row(receiver) {
    const { name, failing, failure, deliveredAtMs, failedAtMs, waiting, givenUp } = receiver;
    const lastMs = failing ? failedAtMs : deliveredAtMs;
    return [
      name,
      [
        h("span.name", name),
        h("span.tag", receiver.default ? t("All tasks") : t("Tasks that name it")),
        waiting + givenUp && h("small.wait", t("Undelivered: {0} waiting, {1} given up.", waiting, givenUp)),
        failing && h("small.bad", said(failure)),
      ],
      lastMs && h("span.latest", badge(failing ? "failed" : "succeeded"), relative(lastMs)),
      writable && h("div.actions",
        button(t("Test"), () => test(name)),
        receiver.default && [
          add(t("Replace"), receiver),
          deleteButton(page, name, t("Alerts will no longer go there."), () => remove(name)),
        ],
      ),
    ];
  }

  const view = () => [
    heading(t("Alerts"), writable && add(t("Add an alert URL"))),
    news && h("p.notice.busy", { role: "status" }, news),
    table("list", [t("Name"), t("Last delivery"), ""], receivers.map(row), t("Nobody is told yet when a task fails.")),
  ];
}
