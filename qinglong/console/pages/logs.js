// Search in logs. One search may read megabytes, so it is not repeated as the logs grow.

import { button, clock, get, h, heading, t, table, taskLink, withQuery } from "../parts/basics.js";
import { Filters, gather } from "../parts/filters.js";

export default function (page, _, query) {
  let found, searching, text;
  const filters = new Filters(page, query, [], async () => {
    [found, text] = [null, filters.text("text")];
    const wanted = { text, task_id: await filters.taskId(), since: filters.text("since") };
    if (!text || wanted.task_id === undefined) return;
    searching = true;
    page.draw();
    found = await gather(filters.trail.cursor, async (cursor) => {
      const { matches, next } = await get("logs/search", { ...wanted, after_position: cursor });
      return [matches, next?.position];
    }).finally(() => (searching = false));
  });

  function row(match) {
    const { runId, stepKey: step, attemptId: attempt, offset, line } = match;
    const start = line.toLowerCase().indexOf(text.toLowerCase());
    const end = start + text.length;
    return [
      `${attempt} ${offset}`,
      [taskLink(match), step !== "main" && h("span.mono.quiet", ` ${step}`)],
      h("a", { href: withQuery(`#/runs/${runId}`, { step, attempt, offset: `${offset}` }) }, clock(match.startedAtMs)),
      h("span.mono", start < 0 ? line : [line.slice(0, start), h("mark", line.slice(start, end)), line.slice(end)]),
    ];
  }

  page.show(t("Search logs"), () => [
    heading(t("Search logs"), button(t("Reload"), filters.reload)),
    h("div.filters", filters.searchBox("text", t("Search")), filters.searchBox("task_id", t("Task")), filters.period()),
    filters.taskChoices(),
    searching && h("p.empty", t("Loading…")),
    found && [
      table("matches", [t("Task"), t("Time"), t("Log")], found.items.map(row), found.none),
      filters.pager(found.next),
    ],
  ]);
}
