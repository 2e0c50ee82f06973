// Remembers how far the reader had come on each page, so that going back returns there.

import { currentAddress, href } from "./address.js";

/**
 * @typedef {object} Place
 * @property {number} scrollY
 * @property {Map<string, number>} pages How many pages each table showed, by its label.
 */

/** @type {Map<string, Place>} */
const places = new Map();
/** The latest address of each page, with its filters. @type {Map<string, string>} */
const addresses = new Map();
let isGoingBack = false;
let isRestoring = false;

history.scrollRestoration = "manual";
// A scroll event may come late, so the place is also noted just before anything can leave the page.
for (const type of ["scroll", "click", "keydown"]) addEventListener(type, notePlace, { capture: true, passive: true });

function notePlace() {
  // An entry is marked once its page is shown. Until then the old page is on the screen.
  if (isRestoring || !history.state) return;
  currentPlace().scrollY = scrollY;
  addresses.set(currentAddress().page, location.hash);
}

export function currentPlace() {
  const place = places.get(location.hash) ?? { scrollY: 0, pages: new Map() };
  places.set(location.hash, place);
  return place;
}

/** The attributes of a link that leads to a page as it was left. @param {string} page */
export function wayBack(page) {
  return { href: addresses.get(page) ?? href(page), onclick: () => (isGoingBack = true) };
}

/**
 * Shows a page from its top, or at its old place if the reader has come back to it.
 * @param {HTMLElement} main @param {AbortSignal} signal @param {() => void} show
 */
export function arrive(main, signal, show) {
  if (!history.state && !isGoingBack) places.delete(location.hash);
  isGoingBack = false;
  history.replaceState({ isShown: true }, "");
  const wanted = currentPlace().scrollY;
  isRestoring = wanted > 0;
  show();
  scrollTo(0, 0);
  if (!isRestoring) return;
  const observer = new MutationObserver(restoreOnceLoaded);
  function restoreOnceLoaded() {
    if (main.querySelector("[aria-busy], .loading")) return;
    observer.disconnect();
    scrollTo(0, wanted);
    isRestoring = false;
  }
  observer.observe(main, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
  signal.addEventListener("abort", () => observer.disconnect());
  restoreOnceLoaded();
}

/** The next user of this tab starts afresh. */
export function forgetPlaces() {
  places.clear();
  addresses.clear();
}
