// Edits, disables, enables and deletes. Each shows the link as it is now, and holds only if it is still so.

/** @import { Link, Place } from "../../shapes.js" */
/** @import { IconName } from "../ui/icons.js" */
import { Problem, request, send } from "../api.js";
import { counted } from "../format.js";
import { isAdmin, mayWrite } from "../session.js";
import { changedFields, differences, isSame } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/form.js";
import { clipped, notice } from "../ui/parts.js";
import { toast } from "../ui/toast.js";
import { optionFields } from "./fields.js";
import { nameOf, routeOf } from "./naming.js";
import { targetIn, targetInput } from "./target.js";

/**
 * @typedef {{link: Link, etag: string, isInDoubt?: boolean}} Version
 * @typedef {(link: Link) => void} Done
 * @typedef {{verb: string, icon: IconName, start: () => Promise<void>}} Change
 */

const LABELS = {
  state: "The state",
  long_url: "The target",
  title: "The title",
  tags: "The list of tags",
  starts_at: "The start",
  expires_at: "The expiry",
  redirect_status: "The status",
  max_age: "The time in caches",
  forward_query: "Passing the query on",
  ignore_case: "Ignoring letter case",
  track: "Counting clicks",
  routes: "The list of routes",
  split: "The split",
  has_password: "The password",
  max_clicks: "The click limit",
  expired_url: "The address after expiry",
  account: "The owner",
};

/** @param {Place} place @returns {Promise<Version>} */
async function currentVersion(place) {
  const response = await request("GET", routeOf(place), { query: { domain: place.domain } });
  // A proxy that compresses marks the tag as weak.
  return { link: await response.json(), etag: (response.headers.get("ETag") ?? "").replace(/^W\//, "") };
}

/**
 * After a conflict `version` is the newer one, so that the user may go ahead knowingly.
 * @param {string} method @param {Version} version @param {object} [body]
 * @returns {Promise<Link>}
 */
async function write(method, version, body) {
  const { link, etag } = version;
  try {
    return await send(method, routeOf(link), { query: { domain: link.domain }, headers: { "If-Match": etag }, body });
  } catch (error) {
    version.isInDoubt ||= error instanceof Problem && error.isInDoubt;
    if (!(error instanceof Problem && error.code === "link_changed")) throw error;
    Object.assign(version, await currentVersion(link));
    if (hasOutcome(version, body)) return version.link;
    throw new Error(`${conflict(link, version.link)} Confirm again to go ahead.`, { cause: error });
  }
}

/** @param {Link} seen @param {Link} present */
export function conflict(seen, present) {
  const now = differences(seen, present, LABELS) || "It may be the password or the metadata, which are not shown";
  return `Someone changed this link meanwhile, so nothing was done. ${now}.`;
}

/**
 * Whether the link is as a write would leave it, as it is after an earlier try whose answer was lost.
 * @param {{link: Record<string, any>, isInDoubt?: boolean}} version
 * @param {object} [body] With none, the write is a deletion.
 */
function hasOutcome({ link, isInDoubt }, body) {
  if (!body) return link.state === "deleted";
  return Object.entries(body).every(([name, value]) => {
    // A password is never shown, so it could also be someone else's.
    if (name === "password") return value ? link.has_password && isInDoubt : !link.has_password;
    if (name.endsWith("_at") && value) return Date.parse(value) === Date.parse(link[name]);
    return name in link && isSame(value, link[name]);
  });
}

/** @param {Link} link */
function cacheWarning({ max_age, redirect_status }) {
  if (max_age) return ` Browsers and CDNs that have it may go on using it for ${counted(max_age, "second")}.`;
  return max_age === null && [301, 308].includes(redirect_status)
    ? " Browsers that have cached it may go on using it."
    : "";
}

/** @param {Link} link */
function outlookWhenEnabled({ expires_at, starts_at, max_clicks, spent_clicks }) {
  if (expires_at && new Date(expires_at) <= new Date())
    return "It has expired, so it will not redirect until you change that.";
  if (max_clicks && (spent_clicks ?? 0) >= max_clicks)
    return "Its clicks are used up, so it will not redirect until you allow more.";
  return starts_at && new Date(starts_at) > new Date() ? "It will redirect once it starts." : "It will redirect again.";
}

/** @param {string} what @param {Done} done @returns {Done} */
const announcing = (what, done) => (link) => {
  toast(`${what} ${nameOf(link)}`);
  done(link);
};

/** @param {Link} link */
function syncWarning({ sync }) {
  return sync && notice("warn", `This link belongs to the list ${sync}, whose next sync can undo the change.`);
}

/** @param {Link} link */
function subject(link) {
  return [
    h("p", { class: "subject" }, clipped(nameOf(link), "strong"), clipped(link.long_url, "muted")),
    syncWarning(link),
  ];
}

/** @param {Version} version @param {Done} done */
function edit(version, done) {
  const target = targetInput(version.link.long_url);
  const options = optionFields(target, version.link);
  /** @returns {Record<string, unknown>} */
  const read = () => ({ long_url: targetIn(target), ...options.read() });
  const before = read();
  // Only what was touched is sent: a field cannot hold every value, and an expiry in the past would be refused.
  const touched = () => changedFields(before, read());
  ask({
    title: `Edit ${nameOf(version.link)}`,
    body: [syncWarning(version.link), field("Long address", target), options.element],
    verb: "Save",
    submit: () => write("PATCH", version, touched()),
    done: announcing("Saved", done),
  });
}

/** @param {Version} version @param {Done} done */
function disable(version, done) {
  const isTakedown = isAdmin() && version.link.account !== "admin";
  const outlook = isTakedown
    ? "Visitors will get a warning page. This is a takedown: its owner cannot enable it again."
    : "Visitors will get a page that says it is not available. You can enable it again.";
  ask({
    title: "Disable this link?",
    body: [subject(version.link), h("p", {}, outlook, cacheWarning(version.link))],
    verb: "Disable",
    isDestructive: true,
    submit: () => write("PATCH", version, { disabled: true }),
    done: announcing("Disabled", done),
  });
}

/** @param {Version} version @param {Done} done */
function enable(version, done) {
  const { takedown } = version.link;
  ask({
    title: "Enable this link?",
    body: [
      subject(version.link),
      h("p", {}, takedown && `It was taken down: ${takedown}. `, outlookWhenEnabled(version.link)),
    ],
    verb: "Enable",
    submit: () => write("PATCH", version, { disabled: false }),
    done: announcing("Enabled", done),
  });
}

/** @param {Version} version @param {Done} done */
function remove(version, done) {
  ask({
    title: "Delete this link?",
    body: [
      subject(version.link),
      h("p", {}, "It stops redirecting. Its page can restore it for some time.", cacheWarning(version.link)),
    ],
    verb: "Delete",
    isDestructive: true,
    submit: () => write("DELETE", version),
    done: () => announcing("Deleted", done)({ ...version.link, state: "deleted" }),
  });
}

/**
 * What this key may do to the link.
 * @param {Link} link @param {Done} done Gets the changed link.
 * @returns {Change[]}
 */
export function offeredChanges(link, done) {
  /** @param {string} verb @param {IconName} icon @param {typeof edit} open @returns {Change} */
  const change = (verb, icon, open) => ({ verb, icon, start: async () => open(await currentVersion(link), done) });
  if (!mayWrite() || link.state === "deleted") return [];
  const deletion = change("Delete", "trash", remove);
  if (link.takedown && !isAdmin()) return [deletion];
  const toggle = link.disabled ? change("Enable", "play", enable) : change("Disable", "ban", disable);
  return [change("Edit", "pencil", edit), toggle, deletion];
}
