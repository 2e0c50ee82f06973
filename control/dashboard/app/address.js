// The dashboard's own addresses, such as `#/links?q=sale`.

/** @import { Query } from "./api.js" */
import { withQuery } from "./api.js";

/**
 * What a page is opened with. The signal is aborted when the page is left.
 * @typedef {{params: URLSearchParams, signal: AbortSignal}} Visit
 */

/** @param {string} page @param {Query} [query] */
export function href(page, query) {
  return withQuery(`#/${page}`, query);
}

export function currentAddress() {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, params: new URLSearchParams(query) };
}

/**
 * Puts a page's filters in its address, for a reload or a bookmark, without opening it anew.
 * @param {Query} query
 */
export function remember(query) {
  const { page, params } = currentAddress();
  history.replaceState(history.state, "", href(page, { ...Object.fromEntries(params), ...query }));
}
