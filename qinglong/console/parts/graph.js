// The steps and what each needs, left to right. Below them come the children of the chosen step and of its parents.

import { card, elapsed, h, label, mark, stepName, t, tone } from "./basics.js";

const [HEIGHT, ACROSS, DOWN, LANE] = [46, 44, 12, 14];
// Past this many siblings a drawing tells less than a grid of their results.
const MOST_DRAWN = 48;

export function graphView({ children }, chosen = "", choose) {
  const parents = chosen.split(".").map((_, index, parts) => parts.slice(0, index + 1).join("."));
  const scopes = [...new Set(["", ...parents])].filter((key) => children.has(key));
  const opens = (step) => ({
    key: step.stepKey,
    class: tone(step.status),
    title: `${stepName(step)}: ${label(step.status)}`,
    "aria-pressed": `${parents.includes(step.stepKey)}`,
    onclick: () => choose(step.stepKey),
  });
  return card("graph", t("Steps"), scopes.map((key) => {
    const steps = children.get(key);
    const hasShape = steps.some((step) => step.needs.length) || (!key && steps.length < 5);
    const picture = hasShape && steps.length <= MOST_DRAWN ? drawing(steps, children, opens) : grid(steps, opens);
    return h("div.scope", { key }, key && h("span.mono.quiet", key), picture);
  }));
}

/** A wide graph opens at the chosen step. */
export function centreGraph() {
  for (const node of document.querySelectorAll('.node[aria-pressed="true"]')) {
    node.parentNode.scrollLeft = node.offsetLeft - (node.parentNode.clientWidth - node.offsetWidth) / 2;
  }
}

/** The timeline is the keyboard's way to these. */
function grid(steps, opens) {
  const cell = (step) => h("button", { ...opens(step), tabindex: -1 }, mark(step.status));
  return h("div.grid", { class: steps.length > 200 && "fine" }, steps.map(cell));
}

function drawing(steps, children, opens) {
  const nameOf = (step) => stepName({ ...step, stepKey: step.stepKey.split(".").at(-1) });
  const nodeWidth = Math.min(Math.max(156, ...steps.map((step) => 50 + 10 * nameOf(step).length)), 300);
  const { places, edges, width, height } = layout(steps, nodeWidth);
  const node = (step) => {
    const { x, y } = places.get(step.stepKey);
    const items = children.get(step.stepKey);
    const tally = items && `${items.filter((item) => item.status === "succeeded").length}/${items.length}`;
    const state = step.carried ? t("Carried over") : elapsed(step) || label(step.status);
    const css = { left: `${x}px`, top: `${y - HEIGHT / 2}px`, width: `${nodeWidth}px`, height: `${HEIGHT}px` };
    return h("button.node", { ...opens(step), css },
      mark(step.status),
      h("b", nameOf(step)),
      h("small", [tally, state].filter(Boolean).join(" · ")),
    );
  };
  const curve = ([from, to]) => {
    const bend = to.x - ACROSS / 2;
    return h("path", { d: `M${from.x} ${from.y}h${nodeWidth}C${bend} ${from.y} ${bend} ${to.y} ${to.x} ${to.y}` });
  };
  return h("div.drawing", h("svg", { width, height, "aria-hidden": "true" }, edges.map(curve)), steps.map(node));
}

/** A step stands one column after the last that it needs. An edge gets a lane in each column that it crosses. */
function layout(steps, nodeWidth) {
  const needs = new Map(steps.map((step) => [step.stepKey, step.needs]));
  const places = new Map();
  const columns = [];
  const remember = (key, column, height, sources) => {
    places.set(key, { column, height, sources });
    (columns[column] ??= []).push(places.get(key));
    return places.get(key);
  };
  const carried = (key, column) => {
    if (place(key).column === column) return place(key);
    return places.get(`${key} ${column}`) ?? remember(`${key} ${column}`, column, LANE, [carried(key, column - 1)]);
  };
  const place = (key) => {
    if (places.has(key)) return places.get(key);
    const last = Math.max(-1, ...needs.get(key).map((need) => place(need).column));
    return remember(key, last + 1, HEIGHT + DOWN, needs.get(key).map((need) => carried(need, last)));
  };
  for (const key of needs.keys()) place(key);

  const heightOf = (column) => column.reduce((sum, each) => sum + each.height, 0);
  const pull = ({ sources }) => sources.reduce((sum, source) => sum + source.y / sources.length, 0);
  const height = Math.max(...columns.map(heightOf));
  columns.forEach((column, index) => {
    let top = (height - heightOf(column)) / 2;
    for (const each of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(each, { x: index * (nodeWidth + ACROSS), y: top + each.height / 2 });
      top += each.height;
    }
  });
  const edges = columns.flat().flatMap((to) => to.sources.map((from) => [from, to]));
  return { places, edges, width: columns.length * (nodeWidth + ACROSS) - ACROSS, height };
}
