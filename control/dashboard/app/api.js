// Requests to the control port. Addresses are relative, so a proxy may serve it under a prefix.

import { storedKey } from "./key-store.js";

/**
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty values are left out.
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {unknown} [body] A Blob is sent as it is, and anything else as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [key] One to try, in place of the stored key.
 */

/** An RFC 9457 problem document. Its status is 0 if no answer came. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string, field?: string}} problem */
  constructor({ status, detail, code, field }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.field = field;
  }
}

let onKeyRefused = () => {};

/** @param {() => void} listener */
export function whenKeyIsRefused(listener) {
  onKeyRefused = listener;
}

/** @type {(names: string[]) => void} */
let onGroupsMissing = () => {};

/** @param {(names: string[]) => void} listener */
export function whenGroupsAreMissing(listener) {
  onGroupsMissing = listener;
}

/** @param {string} path @param {Query} [query] */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/**
 * Gives an answer of 2xx, or throws a Problem.
 * @param {string} method
 * @param {string} route What follows `/v1/`.
 * @param {Options} [options]
 */
export async function request(method, route, { query, body, headers, signal, key } = {}) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(withQuery(`v1/${route}`, query), {
    method,
    signal,
    cache: "no-store",
    headers: {
      ...headers,
      ...(isJson && { "Content-Type": "application/json" }),
      Authorization: `Bearer ${key ?? storedKey()}`,
    },
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
  }).catch((error) => {
    throw signal?.aborted ? error : new Problem({ status: 0, detail: "the server cannot be reached" });
  });
  if (response.ok) return response;
  if (response.status === 401 && key === undefined && storedKey() !== null) onKeyRefused();
  // A proxy's error page is no problem document.
  const problem = await response.json().catch(() => ({}));
  throw new Problem({ detail: `the server answered ${response.status}`, ...problem, status: response.status });
}

/**
 * @param {string} method @param {string} route @param {Options} [options]
 * @returns {Promise<any>} The answer's JSON.
 */
export async function send(method, route, options) {
  const response = await request(method, route, options);
  const answer = response.status === 204 ? null : await response.json();
  if (answer?.missing_groups) onGroupsMissing(answer.missing_groups);
  return answer;
}

/** @param {string} route @param {Query} [query] @param {AbortSignal} [signal] */
export function get(route, query, signal) {
  return send("GET", route, { query, signal });
}
