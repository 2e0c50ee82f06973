// The clicks of all an account's links, its top links, and for the admin the paths that had no link.

/** @import { Domain, Miss, Stats } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { href, remember } from "../address.js";
import { get } from "../api.js";
import { getFigures, periodPicker } from "../charts/period.js";
import { ranking } from "../charts/ranking.js";
import { REFRESH_MS, overTime, sources } from "../charts/report.js";
import { nameOf, pageOf } from "../links/naming.js";
import { ownerSelect } from "../links/owner.js";
import { countingNotice } from "../server-notices.js";
import { isAdmin, refreshMe } from "../session.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { card, clipped, pageHeader, wrapped } from "../ui/parts.js";
import { keepFresh, region } from "../ui/states.js";

const RANKED = 25;

/** @param {Stats} stats */
function topLinks({ top_links = [], clicks }) {
  const ranks = top_links
    .filter((link) => link.clicks > 0)
    .map((link) => ({
      name: h(
        "a",
        { class: "wrap", href: pageOf(link) },
        h("strong", {}, wrapped(nameOf(link))),
        clipped(link.title ?? link.long_url, "muted"),
      ),
      count: link.clicks,
    }));
  return card("Top links", ranking(ranks, clicks));
}

/** A reserved first segment, a segment of dots, or one that would make a pattern. */
const NO_PLAIN_ALIAS = /^\/(_|favicon\.ico|robots\.txt)(\/|$)|\/\.\.?(\/|$)|\/:\p{L}|\/\*$|\p{Cc}/u;

/** Null if no alias can stand for just that path. @param {string} path */
function aliasFor(path) {
  try {
    const alias = decodeURIComponent(path);
    return /%2f/i.test(path) || NO_PLAIN_ALIAS.test(alias) ? null : alias;
  } catch {
    return null;
  }
}

/** @param {Miss[]} misses @param {Domain[]} domains */
function missedPaths(misses, domains) {
  const ranks = misses.map(({ host, path, count }) => {
    const alias = aliasFor(path);
    if (alias === null) return { name: wrapped(host + path), count };
    const domain = domains.some((added) => added.domain === host) ? host : null;
    const link = {
      class: "button quiet",
      href: href("links", { alias, domain_for_alias: domain }),
      title: "Make a link",
    };
    const action = h("a", { ...link, "aria-label": `Make a link for ${alias}` }, icon("plus"));
    return { name: wrapped(host + alias), count, action };
  });
  return card("Missed paths", ranking(ranks));
}

/** @param {Visit} visit */
export function clicksPage(visit) {
  const owner = isAdmin() ? ownerSelect(visit) : null;
  const period = periodPicker(visit.params, () => report.reload());
  const report = region(visit.signal, async (signal) => {
    const chosen = period.chosen();
    const [stats, missed, added] = await Promise.all([
      getFigures("stats", chosen, { account: owner?.value, limit: RANKED }, signal),
      isAdmin() && getFigures("stats/misses", chosen, { limit: RANKED }, signal),
      isAdmin() && get("domains", {}, signal),
      refreshMe(signal),
    ]);
    const rankings = h(
      "div",
      { class: "columns" },
      topLinks(stats),
      missed && missedPaths(missed.misses, added.domains),
    );
    return [countingNotice(), overTime(stats, chosen, signal), rankings, sources(stats)];
  });
  keepFresh(report, visit.signal, REFRESH_MS);
  owner?.addEventListener("change", () => {
    remember({ account: owner.value });
    report.reload();
  });
  return [pageHeader("Clicks", "Days and hours are those of your time zone.", [owner, period.element]), report.element];
}
