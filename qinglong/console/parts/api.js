// The HTTP API, one request at a time: a router has few threads, and every request writes an audit record.

import { t, translated } from "./language.js";
import { begin, expire, session } from "./session.js";

export const PAGE_SIZE = 64;
const TIMEOUT_MS = 30_000;
const REPEAT_WITHIN_MS = 600_000;

let queue = Promise.resolve();
let reads = new AbortController();
let clockSkew = 0;
const unanswered = new Map();

/** The server's clock, which on a router may be far from the browser's. */
export const now = () => Date.now() + clockSkew;

/** Reads for the page being left end with an AbortError. One already sent still holds the queue. */
export function abandonReads() {
  reads.abort();
  reads = new AbortController();
}

export async function visible() {
  while (document.hidden) await new Promise((go) => document.addEventListener("visibilitychange", go, { once: true }));
}

/** Empty values are left out. */
export function withQuery(path, query) {
  const pairs = Object.entries(query).filter(([, value]) => value);
  // The server takes no escape where none is needed, as for the colon in an id.
  const search = pairs.map(([name, value]) => `${name}=${encodeURIComponent(value).replaceAll("%3A", ":")}`).join("&");
  return search ? `${path}?${search}` : path;
}

export async function get(path, query = {}) {
  const { signal } = reads;
  await visible();
  return (await request("GET", withQuery(path, query), { signal })).body;
}

export const ifMissing = (error) => ([404, 410].includes(error.status) ? null : Promise.reject(error));
export const find = (path, query) => get(path, query).catch(ifMissing);
export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** Every item from `cursor` on. `after` gives the cursor that follows an item. */
export async function getAll(path, name, after = (last) => ({ after_name: last.name }), cursor = {}) {
  const items = [];
  for (;;) {
    const page = await get(path, { limit: PAGE_SIZE, ...cursor });
    items.push(...page[name]);
    if (!page.hasMore) return items;
    cursor = after(items.at(-1));
  }
}

/** Starts a run and gives its id. After a lost reply, the same request finds the run that the first one made. */
export async function startOnce(path, body = {}) {
  const key = JSON.stringify([session.project, path, body]);
  if (!(unanswered.get(key)?.until > Date.now())) {
    const mutationId = crypto.getRandomValues(new Uint32Array(3)).join("-");
    unanswered.set(key, { mutationId, until: Date.now() + REPEAT_WITHIN_MS });
  }
  const reply = await request("POST", path, { body: { ...body, mutationId: unanswered.get(key).mutationId } });
  unanswered.delete(key);
  return reply.body.runId;
}

/** The session changes only once the server has taken the token, so a bad link ends no good session. */
export async function signIn(credentials) {
  const { body } = await exchange(credentials, "GET", "access").catch((error) => {
    throw error.status < 500 ? refusal() : error;
  });
  begin(credentials, body);
}

export function request(method, path, { signal, ...options } = {}) {
  // A change that waits its turn still goes to the project in which it was asked for.
  const asker = { ...session };
  const reply = queue.then(() => {
    signal?.throwIfAborted();
    return exchange(asker, method, path, options).finally(() => signal?.throwIfAborted());
  });
  queue = reply.catch(() => {});
  return reply;
}

const failure = (message, details) => Object.assign(new Error(message), details);
export const refusal = () => failure(t("That token has expired, or is not valid for this project."), { status: 401 });

/** One request, outside the queue. An error has the reply's `status` and `code`, or `unreachable`. */
export async function exchange({ token, project }, method, path, options = {}) {
  const { body, headers, timeoutMs = TIMEOUT_MS, signal } = options;
  let response, reply;
  try {
    response = token && await fetch(`api/v3/projects/${encodeURIComponent(project)}/${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), signal].filter(Boolean)),
    });
    reply = await response?.json();
  } catch {
    if (method !== "GET") throw failure(t("No reply came, so this may or may not have been done."), { status: 503 });
    throw failure(t("The server cannot be reached."), { status: 503, unreachable: true });
  }
  if (!token || reply.code?.match(/^authentication_(required|rate_limited)/)) {
    if (token === session.token) expire();
    throw refusal();
  }
  const skew = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(skew) > 3000 ? skew : 0;
  // A proxy that compresses replies marks their ETags as weak.
  if (response.ok) return { body: reply, etag: response.headers.get("ETag")?.replace("W/", "") };
  throw failure(translated(`error.${reply.code}`, reply.message), { status: response.status, code: reply.code });
}
