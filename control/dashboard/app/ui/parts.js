// The pieces that pages are laid out with.

/** @import { Child } from "./dom.js" */
import { date, dateTime } from "../format.js";
import { wayBack } from "../place.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** So many characters are kept of each end of an address. */
const WRAPPED_END = 100;

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "dashboard/logo.svg", alt: "" }), "shunt");
}

/** It takes the focus when its page opens. @param {Child} text */
export function heading(text) {
  return h("h1", { tabindex: -1 }, text);
}

/** @param {string | HTMLElement} title @param {Child} [summary] @param {Child} [actions] */
export function pageHeader(title, summary, actions) {
  return h(
    "div",
    { class: "page-header" },
    h("div", {}, typeof title === "string" ? heading(title) : title, summary && h("p", {}, summary)),
    actions && h("div", { class: "actions" }, actions),
  );
}

/** @param {string} text @param {string} page */
export function backLink(text, page) {
  return h("a", { class: "back", ...wayBack(page) }, icon("back"), text);
}

/** @param {string | null} title @param {Child} content @param {Child} [actions] */
export function card(title, content, actions) {
  const header =
    title && h("div", { class: "card-header" }, h("h2", {}, title), actions && h("div", { class: "actions" }, actions));
  return h("section", { class: "card" }, header, content);
}

/** @param {Child} text @param {Tone} [tone] */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Tone} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}` }, icon(tone === "good" ? "check" : "alert"), h("div", {}, content));
}

/** @param {string} label @param {Child} content */
export function disclosure(label, content) {
  return h("details", {}, h("summary", {}, label), content);
}

/** Pairs with no value are left out. @param {[string, Child][]} pairs @param {string} [kind] */
export function facts(pairs, kind = "facts") {
  const pair = (/** @type {[string, Child]} */ [name, value]) =>
    value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: kind }, pairs.map(pair));
}

/** A row of headline figures. @param {[string, Child][]} pairs */
export function figures(pairs) {
  return facts(pairs, "figures");
}

/** @param {string} time */
export function day(time) {
  return h("time", { datetime: time, title: dateTime(time) }, date(time));
}

/** @param {string} time */
export function dayAndTime(time) {
  return h("time", { datetime: time }, dateTime(time));
}

/** Someone's text, cut to one line. @param {string} text @param {string} [kind] */
export function clipped(text, kind = "") {
  return h("span", { class: `clip ${kind}`, title: text }, text);
}

/**
 * An address, of which any part may be what tells it from the next. It wraps, and only a very long one loses its middle.
 * @param {string} text @param {string} [kind]
 */
export function wrapped(text, kind = "") {
  const characters = [...text];
  const ends = [characters.slice(0, WRAPPED_END), characters.slice(-WRAPPED_END)].map((end) => end.join(""));
  const isLong = characters.length > 2 * WRAPPED_END;
  return h("span", { class: `wrap ${kind}`, title: isLong && text }, isLong ? ends.join("…") : text);
}

/** @param {Child} text */
export function muted(text) {
  return h("span", { class: "muted" }, text);
}
