// Who is signed in, and what the browser keeps for them. A token ends with its tab unless they ask to stay.

// Two servers behind one proxy share the browser's storage, and must not share a token.
const PLACE = location.pathname.slice(1);
const FIELDS = ["token", "project", "link"];

const stored = (storage) => Object.fromEntries(FIELDS.map((name) => [name, storage.getItem(PLACE + name)]));
const store = (storage) => FIELDS.forEach((name) => storage.setItem(PLACE + name, session[name] ?? ""));
const forget = (storage) => storage.removeItem(`${PLACE}token`);

/** `link` is set if the token came in a link. `access` is the server's word on what it may do. */
export const session = { ...stored(stored(sessionStorage).token ? sessionStorage : localStorage), expired: false };
session.project ??= "default";

export const may = (permission) => session.access.permissions.includes(permission);
export const mayChange = (permission) => may(permission) && !session.access.archived;
export const reopen = () => dispatchEvent(new Event("hashchange"));
export const isStaying = () => stored(localStorage).token === session.token;

export function stay(wanted) {
  if (wanted) store(localStorage);
  else if (isStaying()) forget(localStorage);
  store(sessionStorage);
}

export function parseLink(text) {
  const values = new URLSearchParams(text.trim().split("#")[1]);
  return values.get("token") && { token: values.get("token"), project: values.get("project") ?? "default", link: "1" };
}

export function begin({ staying, ...credentials }, access) {
  Object.assign(session, credentials, { access, expired: false });
  store(sessionStorage);
  if (staying) store(localStorage);
  dispatchEvent(new Event("signedin"));
}

/** The open page stays, with all that was typed into it. */
export function expire() {
  if (isStaying()) forget(localStorage);
  forget(sessionStorage);
  Object.assign(session, { token: null, expired: true });
  dispatchEvent(new Event("expired"));
}

export function end() {
  [sessionStorage, localStorage].forEach(forget);
  for (const key of Object.keys(localStorage)) if (key.startsWith(`${PLACE}draft `)) localStorage.removeItem(key);
  Object.assign(session, { token: null, access: null, expired: false });
  reopen();
}

// Signing out in one tab also ends the others that stayed signed in with it.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === `${PLACE}token` && !newValue && oldValue === session.token) expire();
});

/** Unsaved work, as any JSON value. It reaches the disk and other tabs, so it must never hold a secret. */
export class Draft {
  constructor(name) {
    this.key = `${PLACE}draft ${session.project} ${name}`;
  }

  load() {
    return JSON.parse(localStorage.getItem(this.key));
  }

  save(value) {
    localStorage.setItem(this.key, JSON.stringify(value));
  }

  drop() {
    localStorage.removeItem(this.key);
  }
}
