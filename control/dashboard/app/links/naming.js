// How a link is named: to people, to the API, and in the dashboard's addresses.

/** @import { Link, Place } from "../../shapes.js" */
/** @import { Tone } from "../ui/parts.js" */
import { href } from "../address.js";
import { capitalised } from "../format.js";
import { isAdmin, me } from "../session.js";
import { h } from "../ui/dom.js";
import { badge } from "../ui/parts.js";

/** @type {Record<Link["state"], Tone>} */
export const STATE_TONES = { active: "good", scheduled: "warn", expired: "plain", disabled: "bad", deleted: "plain" };

/** The code of the root, or of a path such as `//a`, comes with its slash. @param {Place} place */
export const nameOf = ({ code, domain }) => (domain ?? "") + (code.startsWith("/") ? code : `/${code}`);

/** @param {Place} place */
export const routeOf = ({ code }) => `links/${encodeURIComponent(code)}`;

/** @param {Place} place */
export const pageOf = ({ code, domain }) => href("link", { code, domain });

/** @param {Link} link */
export function stateBadge({ state, takedown, domain }) {
  if (state === "active" && !domain && me.server?.base_host_isolated) return badge("Not reachable", "warn");
  return badge(takedown && state === "disabled" ? "Taken down" : capitalised(state), STATE_TONES[state]);
}

/** It leads to the links of the same owner that have the tag. @param {string} tag @param {Link} link */
export function tagLink(tag, { account }) {
  const owner = isAdmin() && account !== "admin" ? account : null;
  return h("a", { class: "badge plain", href: href("links", { tag, account: owner }) }, tag);
}
