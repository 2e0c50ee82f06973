// The figures of a link or an account: totals, clicks over time, and where they came from.

/** @import { Stats } from "../../shapes.js" */
/** @import { Period } from "./period.js" */
import { capitalised, number } from "../format.js";
import { me } from "../session.js";
import { h } from "../ui/dom.js";
import { card, clipped, figures } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { ranking } from "./ranking.js";
import { timeline } from "./timeline.js";

/** A reload keeps the page within this time of the clicks. */
export const REFRESH_MS = 10_000;

const regions = new Intl.DisplayNames(undefined, { type: "region" });
const SYSTEMS = new Map([
  ["ios", "iOS"],
  ["macos", "macOS"],
]);
const NO_HOST = new Set(["direct", "unknown", "other"]);

/** @param {string} code */
const isCountry = (code) => /^[A-Z]{2}$/.test(code);

/** @param {string} code */
const countryName = (code) => (isCountry(code) ? (regions.of(code) ?? code) : capitalised(code));

/** @param {string} host */
const referrerName = (host) => (NO_HOST.has(host) ? capitalised(host) : host);

/** @param {Stats} stats @param {Period} period @param {AbortSignal} signal */
export function overTime({ clicks, uniques, bots, imported_clicks, series }, period, signal) {
  return card(null, [
    figures([
      ["Clicks", number(clicks)],
      ["Visitors", number(uniques)],
      ["Bots", number(bots)],
      ["Clicks before import", imported_clicks ? number(imported_clicks) : null],
    ]),
    clicks > 0
      ? timeline(series, period.interval, signal)
      : empty(
          "chart",
          `No clicks in the last ${period.name}`,
          me.server?.counts_clicks !== false &&
            "This updates by itself. Crawlers and tools such as curl count as bots.",
        ),
  ]);
}

/** @param {Stats} stats */
export function sources({ clicks, by_country, by_referrer, by_device, by_browser, by_os, by_target }) {
  /** @param {string} title @param {Record<string, number>} counts @param {(name: string) => string} nameOf */
  function breakdown(title, counts, nameOf) {
    const ranks = Object.entries(counts).map(([name, count]) => ({ name: clipped(nameOf(name)), count }));
    return card(
      title,
      ranking(
        ranks.sort((a, b) => b.count - a.count),
        clicks,
      ),
    );
  }

  // Other nodes may have a database that this one lacks.
  const lacksCountries = me.server?.counts_countries === false && !Object.keys(by_country).some(isCountry);
  const noCountries = h(
    "p",
    { class: "padded muted" },
    "Countries are not counted, as this server has no database of them.",
  );
  return (
    clicks > 0 &&
    h(
      "div",
      { class: "columns" },
      lacksCountries ? card("Countries", noCountries) : breakdown("Countries", by_country, countryName),
      breakdown("Referrers", by_referrer, referrerName),
      breakdown("Devices", by_device, capitalised),
      by_browser && breakdown("Browsers", by_browser, capitalised),
      by_os && breakdown("Systems", by_os, (name) => SYSTEMS.get(name) ?? capitalised(name)),
      by_target && Object.keys(by_target).length > 1 && breakdown("Targets", by_target, referrerName),
    )
  );
}
