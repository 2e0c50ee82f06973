// Edits, disables, enables and deletes. Each shows the link as it is now, and holds only if it is still so.

/** @import { Link, Place } from "../../shapes.js" */
/** @import { IconName } from "../ui/icons.js" */
import { Problem, request, send } from "../api.js";
import { isAdmin, mayWrite } from "../session.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/form.js";
import { clipped, notice } from "../ui/parts.js";
import { toast } from "../ui/toast.js";
import { optionFields, targetIn, targetInput } from "./fields.js";
import { nameOf, routeOf } from "./naming.js";

/**
 * @typedef {{link: Link, etag: string}} Version
 * @typedef {(link: Link) => void} Done
 * @typedef {{verb: string, icon: IconName, start: () => Promise<void>}} Change
 */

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
    if (!(error instanceof Problem && error.code === "link_changed")) throw error;
    Object.assign(version, await currentVersion(link));
    const now = `It is now ${version.link.state}, and leads to ${version.link.long_url}`;
    throw new Error(`Someone changed this link meanwhile, so nothing was done. ${now}. Confirm again to go ahead.`, {
      cause: error,
    });
  }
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
  const [target, options] = [targetInput(version.link.long_url), optionFields(version.link)];
  /** @returns {Record<string, unknown>} */
  const read = () => ({ long_url: targetIn(target), ...options.read() });
  const before = read();
  // Only what was touched is sent: a field cannot hold every value, and an expiry in the past would be refused.
  const touched = () =>
    Object.entries(read()).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]));
  ask({
    title: `Edit ${nameOf(version.link)}`,
    body: [syncWarning(version.link), field("Long address", target), options.element],
    verb: "Save",
    submit: () => write("PATCH", version, Object.fromEntries(touched())),
    done: announcing("Saved", done),
  });
}

/** @param {Version} version @param {Done} done */
function disable(version, done) {
  const isTakedown = isAdmin() && version.link.account !== "admin";
  const outlook = isTakedown ? "This is a takedown: its owner cannot enable it again." : "You can enable it again.";
  ask({
    title: "Disable this link?",
    body: [subject(version.link), h("p", {}, `Visitors will get a warning page. ${outlook}`)],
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
    body: [subject(version.link), h("p", {}, takedown ? `It was taken down: ${takedown}.` : "It will redirect again.")],
    verb: "Enable",
    submit: () => write("PATCH", version, { disabled: false }),
    done: announcing("Enabled", done),
  });
}

/** @param {Version} version @param {Done} done */
function remove(version, done) {
  ask({
    title: "Delete this link?",
    body: [subject(version.link), h("p", {}, "It stops redirecting at once. This cannot be undone.")],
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
