// Finds links, with a bounded amount of work for each press, however many there are.

/** @import { Link, Place, Step } from "../../shapes.js" */
/** @import { Page } from "../ui/table.js" */
import { Problem, get, send } from "../api.js";
import { baseHost } from "../server-notices.js";
import { nameOf, routeOf } from "./naming.js";

/** @typedef {Record<"q" | "state" | "tag" | "domain" | "account" | "sort", string>} Filter */

const PAGE_LINKS = 25;
/** The server looks at a bounded number of links for a request, and may find none among them. */
const REQUESTS_PER_PAGE = 5;
/** An account's first look at its tags counts them, and a search does not wait long for that. */
const TAG_TIMEOUT_MS = 3000;

/** For a `catch`. @param {unknown} error */
function nullIfNoLink(error) {
  if (error instanceof Problem && [404, 422].includes(error.status)) return null;
  throw error;
}

/**
 * Null if there is no such link, or no link can have that name.
 * @param {Place} place @param {AbortSignal} signal @returns {Promise<Link | null>}
 */
export function linkAt(place, signal) {
  return get(routeOf(place), { domain: place.domain }, signal).catch(nullIfNoLink);
}

/**
 * The link that a visit to a pasted address or path would get. The server knows the base path, patterns and letter case.
 * @param {string} text @param {AbortSignal} signal
 */
async function linkVisitedBy(text, signal) {
  const isPath = text.startsWith("/");
  if (!isPath && !/^(https?:\/\/)?[^/\s]+[.:][^/\s]+\//i.test(text)) return null;
  /** @type {Step | undefined} */
  const step = (await get("explain", { url: text }, signal).catch(nullIfNoLink))?.steps[0];
  if (!step || step.code === null) return null;
  // A link with no domain would answer on any host, but not every host leads here.
  const host = new URL(step.url).hostname;
  if (!isPath && !step.domain && host !== baseHost()) {
    if (!(await get(`domains/${encodeURIComponent(host)}`, {}, signal).catch(nullIfNoLink))) return null;
  }
  return linkAt({ code: step.code || "/", domain: step.domain }, signal);
}

/**
 * The link that the text names outright. It takes a look-up, not a scan, and for the admin it may be any account's.
 * @param {Filter} filter @param {AbortSignal} signal @returns {Promise<Link[]>}
 */
async function exactMatch({ q, tag, state, account, domain }, signal) {
  if (!q || tag) return [];
  const link = (await linkAt({ code: q, domain: domain || null }, signal)) ?? (await linkVisitedBy(q, signal));
  const fits =
    link &&
    [link.state, ""].includes(state) &&
    [link.account, ""].includes(account) &&
    [link.domain, ""].includes(domain);
  return fits ? [link] : [];
}

/**
 * Turns a filter into the API's, whose `tag` has one letter case.
 * @param {Filter} filter @param {AbortSignal} signal @returns {Promise<Filter>}
 */
export async function queryOf(filter, signal) {
  const { tag, account } = filter;
  const q = filter.q.replace(/^\//, "");
  if (!tag) return { ...filter, q };
  /** @type {{tags: {tag: string}[]} | null} */
  const known = await send("GET", "tags", { query: { tag, account }, signal, timeoutMs: TAG_TIMEOUT_MS }).catch(
    () => null,
  );
  // Only a single spelling has an index. The counts leave out deleted links.
  if (known && known.tags.length <= 1 && filter.state !== "deleted")
    return { ...filter, q, tag: known.tags[0]?.tag ?? tag };
  return tag.includes('"') ? { ...filter, q } : { ...filter, q: `tag:"${tag}" ${q}`, tag: "" };
}

/** @param {Filter} filter @param {AbortSignal} signal @returns {Promise<Page<Link>>} */
export async function findLinks(filter, signal) {
  const [exact, wanted] = await Promise.all([exactMatch(filter, signal), queryOf(filter, signal)]);

  /** @param {Link[]} rows @param {string} state @param {string | null} cursor @returns {Promise<Page<Link>>} */
  async function scan(rows, state, cursor) {
    let requests = 0;
    do {
      /** @type {{links: Link[], next_cursor: string | null}} */
      const page = await get("links", { ...wanted, state, cursor, with_clicks: true, limit: PAGE_LINKS }, signal);
      rows.push(...page.links.filter((link) => !exact.some((shown) => nameOf(shown) === nameOf(link))));
      cursor = page.next_cursor;
    } while (cursor && rows.length === 0 && ++requests < REQUESTS_PER_PAGE);
    // A list leaves out the deleted links, but a search ends with them.
    if (!cursor) return filter.q && !state ? scan(rows, "deleted", null) : { rows };
    const note = rows.length < PAGE_LINKS ? "Older links have not been searched yet." : undefined;
    const next = () => scan([], state, cursor);
    return { rows, note: rows.length === 0 ? `No match in this stretch. ${note}` : note, next };
  }

  return scan([...exact], filter.state, null);
}
