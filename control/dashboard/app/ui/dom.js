// Builds elements. A string always becomes text, and nothing is ever parsed as markup.

/**
 * @typedef {Node | string | false | null | undefined} Leaf
 * @typedef {Leaf | Iterable<Child>} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes
 */

const FOCUSABLE = "a[href], button, input, select, summary, [tabindex='0']";

/**
 * A function under a name such as `onclick` becomes a listener. False and null leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @template {Element} T @param {T} element @param {Attributes} attributes @param {Child} children */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if ((value ?? false) !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...leaves(children));
  return element;
}

/** @param {Child} child @returns {(Node | string)[]} */
function leaves(child) {
  if (!child) return [];
  return typeof child === "string" || child instanceof Node ? [child] : [...child].flatMap(leaves);
}

/** Replaces an element's content. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...leaves(children));
}

/**
 * As `fill`, but the focus stays at its place in the tab order, where it would fall back to the top of the page.
 * @param {HTMLElement} element @param {Child[]} children
 */
export function refill(element, ...children) {
  const hadFocus = element.contains(document.activeElement);
  const place = focusables(element).findIndex((control) => control === document.activeElement);
  fill(element, children);
  if (!hadFocus) return;
  const controls = focusables(element);
  element.tabIndex = -1;
  (controls[Math.min(place, controls.length - 1)] ?? element).focus({ preventScroll: true });
}

/** @param {Element} within */
export function focusables(within) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(FOCUSABLE)]);
}

let lastId = 0;

export function newId() {
  return `id-${++lastId}`;
}
