// Start-up, the bar at the top, and which page an address opens. Pages load on first use, a few files at a time.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { locale, setLanguage, t } from "./language.js";
import { Page } from "./page.js";
import { may, reopen, session, signIn, signOut } from "./session.js";

const ROUTES = [
  [/^\/tasks$/, "tasks", "task.read"],
  [/^\/tasks\/(\w[\w.-]*)$/, "task", "task.read"],
  [/^\/tasks\/(\w[\w.-]*)\/edit$/, "editor", "task.write"],
  [/^\/new$/, "editor", "task.write"],
  [/^\/runs$/, "runs", "run.read"],
  [/^\/runs\/(\w[\w.-]*)$/, "run", "run.read"],
  [/^\/secrets$/, "secrets", "secret.manage"],
  [/^\/audit$/, "audit", "audit.read"],
];
const root = document.documentElement;
let page;
let address = "#/tasks";

async function open(event) {
  const link = new URLSearchParams(location.hash.slice(1));
  if (link.has("token")) signIn(link.get("token"), link.get("project") ?? "default");
  if (location.hash.startsWith("#/")) address = location.hash;
  history.replaceState(null, "", address);
  if (event?.newURL) document.querySelector("main").focus({ preventScroll: true });
  page?.close();
  const opening = (page = new Page());
  const [path, query] = address.slice(1).split("?");
  drawBar(path);
  const error = await opening.attempt(() => load(opening, path, new URLSearchParams(query)));
  // A browser tries a failed import again only after a reload, which would cost any unsaved draft.
  const onclick = () => (error.status ? reopen() : location.reload());
  if (error) opening.show(t("Something went wrong"), () => h("p", h("button", { onclick }, t("Reload"))));
}

function notLoaded() {
  throw new Error(t("Part of the console did not load. Reload once the server is back."));
}

async function load(opening, path, query) {
  if (!session.token) return (await import("./signin.js").catch(notLoaded)).default(opening);
  session.access ??= await get("access").catch((error) => {
    if (error.status < 500) signOut(true);
    throw error;
  });
  drawBar(path);
  const [pattern, name, permission] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [];
  if (!name || !may(permission)) {
    const refusal = name ? t("Your role does not allow this page.") : t("There is no such page.");
    return opening.show(refusal, () => h("p.empty", refusal));
  }
  const module = await import(`./${name}.js`).catch(notLoaded);
  if (!opening.signal.aborted) await module.default(opening, path.match(pattern)[1], query);
}

function drawBar(path) {
  const { access } = session;
  const tab = (href, label) => h("a", { href: `#${href}`, "aria-current": path.startsWith(href) && "page" }, label);
  const roles = {
    observer: t("observer"), viewer: t("viewer"), operator: t("operator"), admin: t("admin"),
    owner: t("owner"),
  };
  render(
    document.getElementById("bar"),
    h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), "qinglong"),
    access && h("nav",
      tab("/tasks", t("Tasks")),
      tab("/runs", t("Runs")),
      may("secret.manage") && tab("/secrets", t("Secrets")),
      may("audit.read") && tab("/audit", t("Audit")),
      h("span.who", `${access.projectId} · ${roles[access.role]}`, access.archived && ` · ${t("archived")}`),
    ),
    h("div.tools",
      h("button.plain", { onclick: () => page.attempt(switchLanguage) }, locale === "en" ? "中文" : "English"),
      h("button.plain", { onclick: switchTheme, "aria-label": t("Light or dark"), title: t("Light or dark") }, "◐"),
      session.token && h("button.plain", { key: "out", onclick: () => signOut() }, t("Sign out")),
    ),
  );
}

async function switchLanguage() {
  await setLanguage(locale === "en" ? "zh" : "en").catch(notLoaded);
  localStorage.setItem("language", locale);
  reopen();
}

/** Away from the system's theme, and back to following it. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.style.colorScheme = root.style.colorScheme === other ? "" : other;
  localStorage.setItem("theme", root.style.colorScheme);
}

root.style.colorScheme = localStorage.getItem("theme") ?? "";
await setLanguage(localStorage.getItem("language") ?? navigator.language);
addEventListener("hashchange", open);
open();
