// The task list. The API cannot search, so a filter reads on until the screen is full, and keeps what it has read.

import { PAGE_SIZE, get } from "../parts/api.js";
import { h } from "../parts/dom.js";
import { relative } from "../parts/format.js";
import { t } from "../parts/language.js";
import { mayChange } from "../parts/session.js";
import { badge, strip } from "../parts/status.js";
import { lastNotRun, nextFiring, schedule, startButton, warnings } from "../parts/task-parts.js";
import { Trail, heading, hint, table } from "../parts/widgets.js";

const FILTERS = {
  all: [() => t("All"), () => true],
  failing: [() => t("Failing"), (task) => task.failing],
  active: [() => t("Active"), (task) => task.activeRun],
  disabled: [() => t("Disabled"), (task) => !task.enabled],
};

export default function (page, _, query) {
  const trail = new Trail();
  let search = query.get("search") ?? "";
  let filter = Object.hasOwn(FILTERS, query.get("filter")) ? query.get("filter") : "all";
  let known = [];
  let complete = false;
  let swept = "";
  let changes = 0;
  let moved = false;

  function matches() {
    const words = search.trim().toLowerCase();
    const named = (task) => `${task.taskId} ${task.name}`.toLowerCase().includes(words);
    return known.filter((task) => task.taskId > (trail.cursor ?? "") && FILTERS[filter][1](task) && named(task));
  }

  /** Replace the stretch of the list that one request covers. Returns where it ends, or "" at the end of the list. */
  async function read(after) {
    const { tasks, next } = await get("overview", { limit: PAGE_SIZE, after_task_id: after });
    const end = next?.taskId ?? "";
    const stale = known.filter(({ taskId }) => taskId > after && (!end || taskId <= end));
    const first = known.findLastIndex(({ taskId }) => taskId <= after) + 1;
    known.splice(first, stale.length, ...tasks);
    if (JSON.stringify(stale) !== JSON.stringify(tasks)) changes += 1;
    if (first + tasks.length === known.length) complete = !end;
    return end;
  }

  const short = () => !complete && matches().length < PAGE_SIZE;

  // Once the screen is full, each poll renews one stretch of what it spans.
  const wake = page.follow(["tasks"], async () => {
    if (!short() && !moved) {
      const end = await read(swept || (trail.cursor ?? ""));
      swept = end >= matches()[PAGE_SIZE - 1]?.taskId ? "" : end;
    }
    moved = false;
    while (short()) {
      await read(known.at(-1)?.taskId ?? "");
      page.draw();
    }
  });

  function move() {
    [moved, swept] = [true, ""];
    page.draw();
    wake();
  }

  function narrow(newSearch, newFilter) {
    [search, filter, trail.cursors] = [newSearch, newFilter, []];
    page.remember({ search, filter });
    move();
  }

  page.show(t("Tasks"), () => {
    const found = matches();
    const more = found.length > PAGE_SIZE || (found.length === PAGE_SIZE && !complete);
    const none = known.length ? t("No task matches.") : t("No tasks yet. Add some with: qinglong apply FILE");
    const choice = ([name, [text]]) =>
      h("button", { "aria-pressed": `${name === filter}`, onclick: () => narrow(search, name) }, text());
    const oninput = (event) => narrow(event.target.value, filter);
    return [
      heading(t("Tasks"), mayChange("task.write") && h("a.button.primary", { href: "#/new" }, t("New task"))),
      h("div.filters",
        h("input", { type: "search", value: query.get("search"), oninput, ...hint(t("Search")) }),
        h("div.choices", Object.entries(FILTERS).map(choice)),
        short() && h("span.quiet", t("{0} read so far…", known.length)),
      ),
      table("tasks", [t("Task"), t("Latest run"), t("Recent results"), t("Schedule"), t("Next firing"), ""],
        found.slice(0, PAGE_SIZE).map((task) => row(page, task)), complete ? none : t("Loading…")),
      trail.view(more && found[PAGE_SIZE - 1].taskId, move),
    ];
  });
}

function row(page, task) {
  const latest = task.activeRun ?? task.recent[0];
  const ended = latest?.finishedAtMs && relative(latest.finishedAtMs);
  return [
    task.taskId,
    [
      h("a.name", { href: `#/tasks/${task.taskId}` }, task.name),
      task.name !== task.taskId && h("span.mono.quiet", task.taskId),
      [lastNotRun(task), ...warnings(task)].filter(Boolean).map((text) => h("small.wait", text)),
    ],
    latest
      ? h("a.latest", { href: `#/runs/${latest.runId}` }, badge(latest.status), ended)
      : h("span.quiet", t("Never run")),
    strip(task.recent),
    schedule(task),
    nextFiring(task),
    startButton(page, task),
  ];
}
