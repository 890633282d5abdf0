// The HTTP API, one request at a time: a router has few threads, and every request writes an audit record.

import { t, translated } from "./language.js";
import { session, signOut } from "./session.js";

export const PAGE_SIZE = 64;
const TIMEOUT_MS = 30_000;

let queue = Promise.resolve();
let reads = new AbortController();
let clockSkew = 0;

/** The server's clock, which on a router may be far from the browser's. */
export const now = () => Date.now() + clockSkew;

/** Reads for the page being left end with an AbortError. One already sent still holds the queue. */
export function abandonReads() {
  reads.abort();
  reads = new AbortController();
}

export async function get(path, query = {}) {
  const { signal } = reads;
  while (document.hidden) await new Promise((go) => document.addEventListener("visibilitychange", go, { once: true }));
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return (await request("GET", search ? `${path}?${search}` : path, { signal })).body;
}

/** Every item from `cursor` on. `after` gives the cursor that follows an item. */
export async function getAll(path, name, after, cursor = {}) {
  const items = [];
  for (;;) {
    const page = await get(path, { limit: PAGE_SIZE, ...cursor });
    items.push(...page[name]);
    if (!page.hasMore) return items;
    cursor = after(items.at(-1));
  }
}

/** Sent again after a lost reply, a change with the same id finds the run that it made. */
export const newMutationId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

export function request(method, path, { body, headers, signal } = {}) {
  // A change that waits its turn still goes to the project in which it was asked for.
  const asker = { ...session };
  const reply = queue.then(() => {
    signal?.throwIfAborted();
    return exchange(asker, method, path, body, headers).finally(() => signal?.throwIfAborted());
  });
  queue = reply.catch(() => {});
  return reply;
}

async function exchange({ token, project }, method, path, body, headers) {
  let response, reply;
  try {
    response = await fetch(`api/v3/projects/${encodeURIComponent(project)}/${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    reply = await response.json();
  } catch {
    throw Object.assign(new Error(t("The server cannot be reached.")), { status: 503 });
  }
  const skew = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(skew) > 3000 ? skew : 0;
  // A proxy that compresses replies marks their ETags as weak.
  if (response.ok) return { body: reply, etag: response.headers.get("ETag")?.replace("W/", "") };
  if (reply.code?.match(/^authentication_(required|rate_limited)/) && token === session.token) signOut(true);
  throw Object.assign(new Error(translated(`error.${reply.code}`, reply.message)), { status: response.status });
}
