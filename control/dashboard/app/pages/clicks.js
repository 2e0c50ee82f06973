// The clicks of all an account's links, its top links, and for the admin the paths that had no link.

/** @import { Miss, Stats } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { href, remember } from "../address.js";
import { getFigures, periodPicker } from "../charts/period.js";
import { ranking } from "../charts/ranking.js";
import { overTime, sources } from "../charts/report.js";
import { nameOf, pageOf } from "../links/naming.js";
import { ownerSelect } from "../links/owner.js";
import { isAdmin } from "../session.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { card, clipped, muted, pageHeader } from "../ui/parts.js";
import { region } from "../ui/states.js";

const RANKED = 25;

/** @param {Stats} stats */
function topLinks({ top_links = [], clicks }) {
  const ranks = top_links
    .filter((link) => link.clicks > 0)
    .map((link) => ({
      name: h(
        "a",
        { class: "clip", href: pageOf(link) },
        h("strong", {}, nameOf(link)),
        " ",
        muted(link.title ?? link.long_url),
      ),
      count: link.clicks,
    }));
  return card("Top links", ranking(ranks, clicks));
}

/** @param {string} path */
function unescaped(path) {
  try {
    return decodeURI(path);
  } catch {
    return path;
  }
}

/** @param {Miss[]} misses */
function missedPaths(misses) {
  const ranks = misses.map(({ host, path, count }) => {
    const text = unescaped(path);
    const link = { class: "button quiet", href: href("links", { alias: text }), title: "Make a link" };
    const action = h("a", { ...link, "aria-label": `Make a link for ${text}` }, icon("plus"));
    return { name: clipped(host + text), count, action };
  });
  return card("Missed paths", ranking(ranks));
}

/** @param {Visit} visit */
export function clicksPage(visit) {
  const owner = isAdmin() ? ownerSelect(visit) : null;
  const period = periodPicker(visit.params, () => report.reload());
  const report = region(visit.signal, async (signal) => {
    const chosen = period.chosen();
    const [stats, missed] = await Promise.all([
      getFigures("stats", chosen, { account: owner?.value, limit: RANKED }, signal),
      isAdmin() && getFigures("stats/misses", chosen, { limit: RANKED }, signal),
    ]);
    const rankings = h("div", { class: "columns" }, topLinks(stats), missed && missedPaths(missed.misses));
    return [overTime(stats, chosen, signal), rankings, sources(stats)];
  });
  owner?.addEventListener("change", () => {
    remember({ account: owner.value });
    report.reload();
  });
  return [pageHeader("Clicks", "Days and hours are those of your time zone.", [owner, period.element]), report.element];
}
