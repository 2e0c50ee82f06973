// Requests to the control port. Addresses are relative, so a proxy may serve it under a prefix.

import { fetchWithProgress } from "./fetch-with-progress.js";
import { storedKey } from "./key-store.js";

/**
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty values are left out.
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {unknown} [body] A Blob is sent as it is, and anything else as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal] A read that has none ends when its page is left.
 * @property {number} [timeoutMs] Any progress starts it again.
 * @property {(share: number) => void} [onProgress] It hears how much of the body has been sent.
 * @property {boolean} [changesNothing] If its answer is lost, there is nothing to wonder about.
 * @property {string} [key] One to try, in place of the stored key.
 */

/** It is longer than any of the server's own waits. */
const TIMEOUT_MS = 15_000;
/** For a request whose work grows with the number of links. */
export const LONG_TIMEOUT_MS = 600_000;
/** A page makes a handful of requests at once, and a plan may allow one a second. */
const TRIES_WHEN_LIMITED = 10;
const LONGEST_PAUSE_SECONDS = 5;

/** An RFC 9457 problem document. Its status is 0 if no answer came. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string, field?: string, isInDoubt?: boolean}} problem */
  constructor({ status, detail, code, field, isInDoubt = false }) {
    super(isInDoubt ? `${detail}. This may have been done all the same` : detail);
    /** Whether it was a write that may have been made. */
    this.isInDoubt = isInDoubt;
    this.status = status;
    this.code = code;
    this.field = field;
  }
}

let pageSignal = new AbortController().signal;

/** So no dialog opens, over another page, for a read that was slow. @param {AbortSignal} signal */
export function endReadsWith(signal) {
  pageSignal = signal;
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
 * The answer's body has arrived when this returns, so the timeout covers that too.
 * @param {string} method @param {string} route @param {Options} options
 */
async function exchange(method, route, options) {
  const { query, body, headers, signal, key, onProgress, timeoutMs = TIMEOUT_MS } = options;
  const isJson = body !== undefined && !(body instanceof Blob);
  const timeout = new AbortController();
  let timer = 0;
  function restartTimer() {
    clearTimeout(timer);
    timer = setTimeout(() => timeout.abort(), timeoutMs);
  }
  const url = withQuery(`v1/${route}`, query);
  const init = {
    method,
    signal: signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal,
    headers: {
      ...headers,
      ...(isJson && { "Content-Type": "application/json" }),
      Authorization: `Bearer ${key ?? storedKey()}`,
    },
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
  };
  /** @param {number} share */
  function reportProgress(share) {
    restartTimer();
    onProgress?.(share);
  }
  try {
    restartTimer();
    const response = await (onProgress
      ? fetchWithProgress(url, init, reportProgress)
      : fetch(url, { ...init, cache: "no-store" }));
    const content = await response.blob();
    return new Response(content.size > 0 ? content : null, response);
  } catch (error) {
    if (signal?.aborted) throw error;
    const detail = timeout.signal.aborted ? "the server does not answer" : "the server cannot be reached";
    throw new Problem({ status: 0, detail, isInDoubt: isWrite(method, options) });
  } finally {
    clearTimeout(timer);
  }
}

/** @param {string} method @param {Options} options */
function isWrite(method, { query, body, changesNothing }) {
  return method !== "GET" && !changesNothing && !query?.dry_run && !Object(body).dry_run;
}

/** @param {Response} response Returns nothing unless a rate limit ends soon. */
function pauseMsAfter(response) {
  const seconds = Number(response.headers.get("Retry-After"));
  return response.status === 429 && seconds <= LONGEST_PAUSE_SECONDS ? 1000 * (seconds + Math.random()) : null;
}

/**
 * Gives an answer of 2xx, or throws a Problem.
 * @param {string} method
 * @param {string} route What follows `/v1/`.
 * @param {Options} [options]
 */
export async function request(method, route, options = {}) {
  const signal = options.signal ?? (method === "GET" && options.key === undefined ? pageSignal : undefined);
  let response = await exchange(method, route, { ...options, signal });
  for (let tries = 1; tries < TRIES_WHEN_LIMITED; tries++) {
    const pauseMs = pauseMsAfter(response);
    if (pauseMs === null) break;
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    response = await exchange(method, route, { ...options, signal });
  }
  if (response.ok) return response;
  if (response.status === 401 && options.key === undefined && storedKey() !== null) onKeyRefused();
  // A proxy's error page is no problem document.
  const problem = await response.json().catch(() => ({}));
  const { status } = response;
  const outcome = problem.write_outcome ?? (status >= 500 ? "unknown" : "not_applied");
  const isInDoubt = isWrite(method, options) && outcome !== "not_applied";
  throw new Problem({ detail: `the server answered ${status}`, ...problem, status, isInDoubt });
}

/** Whether a request has ended only because its page was left. @param {unknown} error */
export const isAbandoned = (error) => error instanceof DOMException && error.name === "AbortError";

/** For a `catch`. It turns 404 into null. @param {unknown} error */
export function nullIfMissing(error) {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

/**
 * @param {string} method @param {string} route @param {Options} [options]
 * @returns {Promise<any>} The answer's JSON.
 */
export async function send(method, route, options) {
  const response = await request(method, route, options);
  const text = await response.text();
  const answer = text ? JSON.parse(text) : null;
  if (answer?.missing_groups) onGroupsMissing(answer.missing_groups);
  return answer;
}

/** @param {string} route @param {Query} [query] @param {AbortSignal} [signal] */
export function get(route, query, signal) {
  return send("GET", route, { query, signal });
}
