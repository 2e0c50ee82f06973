// Says where the server's settings keep a page from meaning what it seems to.

import { href } from "./address.js";
import { isAdmin, me } from "./session.js";
import { h } from "./ui/dom.js";
import { notice } from "./ui/parts.js";

export const baseHost = () => me.server && new URL(me.server.base_url).hostname;

export function isolationNotice() {
  if (!me.server?.base_host_isolated) return null;
  const remedy = isAdmin()
    ? ["Turn its isolation off under ", h("a", { href: href("domains") }, "Domains"), "."]
    : "Ask the admin to turn its isolation off.";
  return notice("warn", `Links with no domain do not answer on ${baseHost()}, as that is an isolated domain. `, remedy);
}

export function countingNotice() {
  return me.server?.counts_clicks === false && notice("warn", "This server does not count clicks.");
}
