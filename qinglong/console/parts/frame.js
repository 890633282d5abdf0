// The bar at the top of every page, and the line at its foot.

import { request } from "./api.js";
import { h, render } from "./dom.js";
import { clock } from "./format.js";
import { locale, setLanguage, t, translated } from "./language.js";
import { end, isStaying, may, reopen, session, stay } from "./session.js";

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";

export function notLoaded() {
  throw new Error(t("Part of the console did not load. Reload once the server is back."));
}

/** `routes` are those of main.js. The ones with a `tab` make the navigation. */
export function drawFrame(page, routes, address) {
  const { access } = session;
  const tab = (route) => {
    const current = address.split(/[/?]/)[1] === route.page;
    return h("a", { href: `#/${route.page}`, "aria-current": current && "page" }, route.tab());
  };
  const role = access && translated(`role.${access.role}`, access.role);
  render(document.getElementById("bar"),
    h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), h("span", "qinglong")),
    access && [
      h("nav", routes.filter((route) => route.tab && may(route.needs)).map(tab)),
      h("span.who", `${access.projectId} · ${role}`, access.archived && ` · ${t("archived")}`),
    ],
    h("div.tools",
      h("button.plain", { onclick: () => page.act(switchLanguage) }, locale === "en" ? "中文" : "English"),
      h("button.plain", { onclick: switchTheme, "aria-label": t("Light or dark"), title: t("Light or dark") }, "◐"),
      (access || session.token)
        && h("button.plain", { key: "out", onclick: () => page.attempt(signOut) }, t("Sign out")),
    ),
  );
  const onchange = ({ target }) => stay(target.checked);
  render(document.querySelector("footer"), access && h("label.check", { key: isStaying() },
    h("input", { type: "checkbox", checked: isStaying(), onchange }),
    t("Stay signed in on this device"),
    access.expiresAtMs && ` ${t("(until {0})", clock(access.expiresAtMs))}`,
  ));
}

/** A token from `token create` may be in use elsewhere, so only a link's is revoked. */
async function signOut() {
  const revoking = session.link && session.token && request("DELETE", "access");
  end();
  if (!revoking) return;
  await revoking.catch((error) => {
    if (error.status !== 401) throw new Error(t("The link could not be revoked. Use qinglong token revoke."));
  });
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
