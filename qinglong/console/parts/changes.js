// The tab's one waiting request, which tells the open page what has changed.

import { exchange, visible } from "./api.js";
import { session } from "./session.js";

// nginx gives up on a reply after 60 s.
const WAIT_S = 55;
const TIMEOUT_MS = (WAIT_S + 10) * 1000;
// Each request is a write to the server's flash, so a busy project is asked only this often.
const PACE_MS = 1000;
const LONGEST_PAUSE_MS = 8000;

let project, cursor;
let withLogs = false;
let loop = new AbortController();
export let isLost = false;

export function hearOfLogs(wanted) {
  if (wanted === withLogs) return;
  withLogs = wanted;
  // If they are no longer wanted, the request under way can run its course.
  if (wanted) restart();
}

function restart() {
  loop.abort();
  loop = new AbortController();
  watch(loop.signal);
}

async function watch(signal) {
  await visible();
  for (let failures = 0; session.token && session.access && !signal.aborted; ) {
    const began = performance.now();
    try {
      // After a failure it does not wait, so that the first reply tells that the server is back.
      const path = `changes?after=${cursor}&wait=${isLost || failures ? 0 : WAIT_S}${withLogs ? "" : "&ignore=logs"}`;
      const { body } = await exchange(session, "GET", path, { signal, timeoutMs: TIMEOUT_MS });
      [cursor, failures] = [body.cursor, 0];
      report(body.changed, false);
    } catch (error) {
      if (signal.aborted || !session.token) return;
      failures += 1;
      report([], true);
    }
    const pause = Math.min(PACE_MS * 2 ** Math.max(failures - 1, 0), LONGEST_PAUSE_MS);
    await new Promise((go) => setTimeout(go, began + pause - performance.now()));
  }
}

function report(changed, lost) {
  const isBack = isLost && !lost;
  isLost = lost;
  dispatchEvent(new CustomEvent("changed", { detail: { changed, isBack } }));
}

// The first cursor comes before any page loads, so no change falls between the two.
addEventListener("signedin", () => {
  if (project !== session.project) [project, cursor] = [session.project, session.access.cursor];
  restart();
});
document.addEventListener("visibilitychange", restart);
addEventListener("online", restart);
addEventListener("offline", restart);
