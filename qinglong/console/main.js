// Start-up, and which page an address opens. Pages load on first use, a few files at a time.

import { signIn } from "./parts/api.js";
import { h } from "./parts/dom.js";
import { drawFrame, notLoaded } from "./parts/frame.js";
import { setLanguage, t } from "./parts/language.js";
import { Page } from "./parts/page.js";
import { expire, may, parseLink, reopen, session } from "./parts/session.js";

const ROUTES = [
  { path: "/(?:home)?", page: "home", needs: "task.read", tab: () => t("Home") },
  { path: "/tasks", page: "tasks", needs: "task.read", tab: () => t("Tasks") },
  { path: "/tasks/ID", page: "task", needs: "task.read" },
  { path: "/tasks/ID/edit", page: "editor", needs: "task.write" },
  { path: "/new", page: "editor", needs: "task.write" },
  { path: "/runs", page: "runs", needs: "run.read", tab: () => t("Runs") },
  { path: "/runs/ID", page: "run", needs: "run.read" },
  { path: "/logs", page: "logs", needs: "artifact.read" },
  { path: "/accounts(?:/ID)?", page: "accounts", needs: "secret.manage", tab: () => t("Accounts") },
  { path: "/subscriptions(?:/ID)?", page: "subscriptions", needs: "task.write", tab: () => t("Subscriptions") },
  { path: "/scripts", page: "scripts", needs: "task.write", tab: () => t("Scripts") },
  { path: "/alerts", page: "alerts", needs: "secret.manage", tab: () => t("Alerts") },
  { path: "/audit", page: "audit", needs: "audit.read", tab: () => t("Audit") },
];
const matches = (route, path) => path.match(`^${route.path.replace("ID", "(\\w[\\w.-]*)")}$`);

let page;
let address = "#/home";
/** A link that has been opened, until the server has answered for it. */
let link;
/** Whom the open page was drawn for. */
let drawnFor;
const identity = () => `${session.project} ${session.access?.role}`;

function open(event) {
  const opened = parseLink(location.hash);
  if (location.hash.startsWith("#/")) address = location.hash;
  history.replaceState(history.state, "", address);
  if (opened && session.access) return page.attempt(() => signIn(opened));
  link = opened || link;
  if (event?.newURL) document.querySelector("main").focus({ preventScroll: true });
  page?.close();
  const opening = (page = new Page());
  drawnFor = null;
  opening.follow([], () => load(opening).catch((error) => {
    // A browser tries a failed import again only after a reload.
    const onclick = () => (error.status ? reopen() : location.reload());
    opening.show(t("Reload"), () => h("p", h("button", { onclick }, t("Reload"))));
    throw error;
  }));
}

async function load(opening) {
  const [path, query] = address.slice(1).split("?");
  drawFrame(opening, ROUTES, address);
  await enter(opening);
  if (!session.token) session.access = null;
  drawFrame(opening, ROUTES, address);
  drawnFor = identity();
  if (!session.token) return (await import("./pages/signin.js").catch(notLoaded)).default(opening);
  const route = ROUTES.find((each) => matches(each, path));
  if (!route || !may(route.needs)) {
    const refusal = route ? t("Your role does not allow this page.") : t("There is no such page.");
    return opening.show(refusal, () => h("p.empty", refusal));
  }
  const module = await import(`./pages/${route.page}.js`).catch(notLoaded);
  if (!opening.signal.aborted) await module.default(opening, matches(route, path)[1], new URLSearchParams(query));
}

/** With the link if there is one and it works, and otherwise with the token that the browser has kept. */
async function enter(opening) {
  if (session.access) return;
  const refusalOf = (credentials) => signIn(credentials).catch((error) => {
    if (error.status >= 500) throw error;
    return error;
  });
  const refusal = link && await refusalOf(link);
  link = null;
  if (session.token && !session.access && await refusalOf({ ...session })) expire();
  if (refusal && session.token) opening.attempt(() => Promise.reject(refusal));
  else if (refusal) session.expired = true;
}

addEventListener("signedin", () => {
  drawFrame(page, ROUTES, address);
  if (drawnFor && drawnFor !== identity()) reopen();
});
addEventListener("expired", async () => session.access && (await import("./pages/signin.js")).signInAgain(page));
addEventListener("hashchange", open);
history.scrollRestoration = "manual";
// If the Chinese does not load, English is better than an empty page.
await setLanguage(localStorage.getItem("language") ?? navigator.language).catch(console.error);
open();
