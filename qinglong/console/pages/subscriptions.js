// Other people's repositories: subscribe after a preview, grant secrets, and sync.

import {
  askButton, badge, button, card, checkbox, deleteButton, exchange, facts, field, form, get, getAll, h, heading,
  mayChange, relative, request, resultLink, said, session, t, table, translated,
} from "../parts/basics.js";
import { diagnosisView } from "../parts/diagnosis.js";
import { area, help, input, words } from "../parts/forms.js";

const PREVIEW_MS = 150_000;
const SETTINGS = {
  name: () => t("Name"),
  secrets: () => t("Granted secrets"),
  pip: () => "Python (pip)",
  npm: () => "Node (npm)",
  schedule: () => t("Sync schedule"),
  branch: () => t("Branch"),
  include: () => t("Only paths that match"),
  exclude: () => t("No paths that match"),
  proxy: () => t("Proxy"),
  credential: () => t("Login secret"),
};
const LISTS = ["secrets", "pip", "npm"];
const shown = (value = "") => [value].flat().join(" ");
const settingFields = (keys, now = {}) =>
  keys.map((key) => field(SETTINGS[key](), input(key, { value: shown(now[key]) })));
const ticked = (sent) => [...sent.querySelectorAll("[name=grant]:checked")].map((box) => box.value);
const put = (body) => request("POST", "subscriptions", { body });

/** Only what was changed is sent, so that a pasted line or another person's change stays as it is. */
function changedSettings(fields, before = {}) {
  const changed = Object.keys(SETTINGS).filter((key) => fields[key] && fields[key].value !== shown(before[key]));
  const valueOf = (key) => (LISTS.includes(key) ? words(fields[key].value) : fields[key].value.trim());
  return Object.fromEntries(changed.map((key) => [key, valueOf(key)]));
}

export default (page, name) => (name ? showOne(page, name) : showAll(page));

function showAll(page) {
  let all, report, fetching, isStale;

  function asked(sent) {
    const { secrets = [], ...settings } = changedSettings(sent.elements);
    const added = [...secrets, ...ticked(sent)].map((name) => `+${name}`);
    return { url: sent.elements.url.value, ...settings, ...(added.length && { secrets: added }) };
  }

  const preview = (sent) => page.act(async () => {
    const body = asked(sent);
    [report, fetching, isStale] = [null, true, false];
    page.draw();
    // A fetch can take minutes, so it does not hold the queue of requests.
    const reply = exchange(session, "POST", "subscription-preview", { body, timeoutMs: PREVIEW_MS });
    const { body: found } = await reply.finally(() => (fetching = false));
    if (!isStale) report = found;
  });

  const subscribe = ({ target }) =>
    page.act(async () => page.leadTo(`/subscriptions/${(await put(asked(target.form))).body.name}`));

  function oninput({ target }) {
    if (!["url", "branch", "include", "exclude"].includes(target.name)) return;
    [report, isStale] = [null, true];
    page.draw();
  }

  const row = ({ name, url, tasks, failing, updatedAtMs }) => [
    name,
    [h("a.name", { href: `#/subscriptions/${name}` }, name), failing && badge("failed"), h("small.quiet", url)],
    [t("Tasks: {0}", tasks), updatedAtMs && [" · ", relative(updatedAtMs)]],
  ];
  const view = () => [
    heading(t("Subscriptions")),
    all.length && table("list", [t("Name"), t("Updated")], all.map(row)),
    mayChange("task.write") && form("card", preview,
      field(t("A repository's URL, or a ql repo line"), area("url", { required: true, oninput })),
      h("details", { oninput },
        h("summary", t("More settings")), h("div.fields", settingFields(Object.keys(SETTINGS)))),
      report && [reportView(report), grants(report)],
      h("div.actions",
        h("button", { class: !report && "primary" }, fetching ? t("Fetching…") : t("Preview")),
        report && button(t("Subscribe"), subscribe, "primary"),
      ),
    ),
  ];
  page.follow(["subscriptions", "tasks"], async () => {
    all = await getAll("subscriptions", "subscriptions");
    page.show(t("Subscriptions"), view);
  });
}

function grants({ notGranted }) {
  return notGranted.length && h("div.grants.spaced",
    help(t("Its scripts read these, but get only what you grant:")),
    notGranted.map((name) => h("div", { key: name }, checkbox(name, { name: "grant", value: name }))),
  );
}

function reportView({ tasks, notes, omitted }, isStored) {
  const task = (each) => h("li.spaced",
    isStored && each.change !== "removed"
      ? h("a", { href: `#/tasks/${each.taskId}` }, each.name ?? each.taskId)
      : h("b", each.name ?? each.taskId),
    each.schedule ? h("code", each.schedule) : t("By hand"),
    each.change !== "unchanged" && h("span.tag", translated(`change.${each.change}`, each.change)),
    h("span.quiet", each.script, " ", said(each.note)),
  );
  return [
    tasks.length ? h("ul.report", tasks.map(task)) : help(t("No script gets a task.")),
    notes.map((note) => h("p.notice.wait", said(note))),
    omitted && help(t("Left out of this report: {0}", omitted)),
  ];
}

function showOne(page, name) {
  const path = `subscriptions/${name}`;
  let subscription, report, diagnosis;
  const reload = page.follow(["subscriptions", "tasks", "runs"], async () => {
    ({ subscription, report } = await get(path));
    diagnosis = await get(`tasks/${name}/diagnosis`);
    page.show(name, view);
  });
  const sync = () => page.act(() => request("POST", `${path}/sync`).then(reload));

  const settings = (before) => askButton(page, t("Settings"), {
    content: settingFields(Object.keys(SETTINGS).slice(1), before),
    action: t("Save"),
    submit: (fields) => put({ name, ...changedSettings(fields, before) }).then(reload),
  });

  function grant({ target }) {
    const secrets = ticked(target.form).map((each) => `+${each}`);
    if (secrets.length) page.act(() => put({ name, secrets }).then(reload));
  }

  function view() {
    const { url, branch, commit, pinned, nextSyncAtMs, secrets, pip, npm, sandbox, failing } = subscription;
    const last = diagnosis.task?.activeRun ?? diagnosis.task?.recent[0];
    const writable = mayChange("task.write");
    const secretLink = (each) => h("a.mono", { href: !each.includes("*") && `#/accounts/${each}` }, each);
    const unsubscribe = () => request("DELETE", path).then(() => page.leadTo("/subscriptions"));
    return [
      heading(name,
        writable && [button(t("Sync"), sync, "primary"), settings(subscription)],
        h("a.button", { href: `#/scripts?subscription=${name}` }, t("Scripts")),
        writable && deleteButton(page, name, t("Its tasks and files go too."), unsubscribe),
      ),
      facts(
        ["URL", url],
        [t("Branch"), branch],
        [t("Commit"), commit && [h("code", commit.slice(0, 10)), pinned && t("pinned until you sync")]],
        [t("Last sync"), last && resultLink(last)],
        [t("Next firing"), nextSyncAtMs && relative(nextSyncAtMs)],
        [SETTINGS.secrets(), secrets.length ? secrets.map(secretLink) : "–"],
        [t("Packages"), shown([...pip, ...npm])],
      ),
      !sandbox && h("p.notice.wait", t("Its scripts run with no sandbox.")),
      failing && diagnosis.runId && diagnosisView(diagnosis),
      writable && report?.notGranted.length && h("form.card", grants(report), h("p", button(t("Grant"), grant))),
      report && card("changes", t("Last update"), reportView(report, true)),
    ];
  }
}
