// Views are plain descriptions, patched into the page so that a redraw keeps focus, scroll and selection.
// A string only ever becomes a text node or an attribute's value: nothing here parses markup.

const drawn = new WeakMap();

/** h("a.quiet", {href}, "text"). `key` tells siblings apart, and `css` sets styles in a way that the CSP allows. */
export function h(name, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new View(name, props, children);
}

class View {
  constructor(name, props, children) {
    Object.assign(this, { name, props, children, identity: `${name} ${props.key}` });
  }
}

/** Children are views, strings, ready-made elements, lists of them, or falsy for nothing. */
export function render(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identityOf);
  const nodes = children.flat(Infinity).filter(Boolean).map((child) => {
    if (child instanceof View) return patch(spare.get(child.identity)?.shift() ?? create(child.name), child);
    if (child instanceof Node) return spare.get(child)?.shift() ?? child;
    const text = spare.get("")?.shift() ?? new Text();
    if (text.data !== child) text.data = child;
    return text;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const identityOf = (node) => (node instanceof Text ? "" : (drawn.get(node)?.identity ?? node));

function create(name) {
  const [tag] = name.split(".");
  const isSvg = tag === "svg" || tag === "path";
  return isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function patch(element, view) {
  const before = drawn.get(element)?.props ?? {};
  const classes = [...view.name.split(".").slice(1), view.props.class].filter(Boolean);
  const props = { ...view.props, class: classes.join(" ") || null };
  render(element, view.children);
  for (const name of Object.keys({ ...before, ...props })) {
    if (name !== "key" && props[name] !== before[name]) assign(element, name, props[name], before[name]);
  }
  drawn.set(element, { identity: view.identity, props });
  return element;
}

function assign(element, name, value, before) {
  if (name === "css") Object.assign(element.style, value);
  else if (name.startsWith("on")) {
    element.removeEventListener(name.slice(2), before || null);
    element.addEventListener(name.slice(2), value || null);
  } else if (name === "value" || name === "checked") element[name] = value;
  else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value);
}
