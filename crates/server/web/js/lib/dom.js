// Builds and updates elements. A string is always text: nothing in this program parses markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly (Leaf | readonly (Leaf | readonly Leaf[])[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const EVENTS = /** @type {const} */ (["onclick", "onchange", "oninput", "onkeydown", "onsubmit"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] A function is the handler of the event, such as `onclick`.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what an element holds.
 * @param {Element} element
 * @param {Child[]} children
 */
export function put(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/**
 * As `put`, but by changing what is there, so that focus, scrolling, selection and open sections stay.
 * @param {Element} element
 * @param {Child[]} children
 */
export function update(element, ...children) {
  const wanted = nodes(children);
  const present = [...element.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  for (const [place, next] of wanted.entries()) {
    const node = present[place];
    if (!node) element.append(next);
    else if (node.nodeName !== next.nodeName || keyOf(node) !== keyOf(next)) node.replaceWith(next);
    else if (node instanceof Element && next instanceof Element) become(node, next);
    else if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
  }
}

/**
 * @param {Element} element
 * @param {Element} next
 */
function become(element, next) {
  for (const name of new Set([...element.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    // These two are set by what the user does.
    if (name === "open" || name === "aria-busy" || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  if (element instanceof HTMLElement && next instanceof HTMLElement) {
    for (const event of EVENTS) Object.assign(element, { [event]: next[event] });
  }
  update(element, [...next.childNodes]);
}

/**
 * An element with a `data-key` never turns into another's: a focused button must not come to mean another row.
 * @param {Node} node
 */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  const leaves = /** @type {Leaf[]} */ (children.flat(4));
  return leaves
    .filter((leaf) => leaf !== false && leaf !== null && leaf !== undefined && leaf !== "")
    .map((leaf) => (leaf instanceof Node ? leaf : new Text(String(leaf))));
}
