// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** The handlers that patch carries over to an element that stays. */
const handlers = /** @type {const} */ (["onclick", "onchange", "onkeydown", "onpointermove", "onpointerleave", "onblur", "ontoggle"]);

/**
 * @param {Content[]} content
 * @returns {Node[]}
 */
function nodes(content) {
  return content.flat(2).flatMap((leaf) => {
    if (leaf == null || leaf === false || leaf === "") return [];
    return leaf instanceof Node ? leaf : document.createTextNode(String(leaf));
  });
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function svg(tag, attributes, ...content) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * Replaces all of an element's content.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function show(parent, ...content) {
  parent.replaceChildren(...nodes(content));
}

/** @param {Node} node */
const kindOf = (node) => node.nodeName + (node instanceof Element ? (node.getAttribute("data-key") ?? "") : "");

/**
 * Makes an element's content like the given, keeping the nodes that are there, so that a refresh loses no focus,
 * selection or scroll position. Elements are told apart by tag and data-key. A handler must therefore find its element
 * in the event, and not by a variable.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function patch(parent, ...content) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(content));
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const old of parent.childNodes) {
    const kind = kindOf(old);
    if (!unused.get(kind)?.push(old)) unused.set(kind, [old]);
  }
  const kept = wanted.map((fresh) => {
    const old = unused.get(kindOf(fresh))?.shift();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const old of [...unused.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patchNode(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of handlers) Reflect.set(old, name, Reflect.get(fresh, name));
  patchChildren(old, [...fresh.childNodes]);
}
