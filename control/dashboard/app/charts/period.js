// The span of time that figures are shown for, in the browser's time zone.

/** @import { Query } from "../api.js" */
import { remember } from "../address.js";
import { Problem, get } from "../api.js";
import { localTime } from "../format.js";
import { h, newId } from "../ui/dom.js";

/**
 * @typedef {"minute" | "hour" | "day" | "month"} Interval
 * @typedef {{id: string, name: string, interval: Interval, buckets: number}} Period
 */

/** @type {Period[]} */
const PERIODS = [
  { id: "1h", name: "60 minutes", interval: "minute", buckets: 60 },
  { id: "24h", name: "24 hours", interval: "hour", buckets: 24 },
  { id: "7d", name: "7 days", interval: "day", buckets: 7 },
  { id: "30d", name: "30 days", interval: "day", buckets: 30 },
  { id: "90d", name: "90 days", interval: "day", buckets: 90 },
  { id: "1y", name: "12 months", interval: "month", buckets: 12 },
];
/** A page whose address names no period shows the one that was chosen last. */
let latest = PERIODS[3];

let zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The start of the first bucket, so that the last is the current one. @param {Period} period */
function startOf({ interval, buckets }) {
  const [now, back] = [new Date(), buckets - 1];
  const [year, month, minute] = [now.getFullYear(), now.getMonth(), Math.floor(now.getTime() / 60_000)];
  if (interval === "minute") return new Date((minute - back) * 60_000).toISOString();
  if (interval === "hour") return new Date((minute - now.getMinutes() - back * 60) * 60_000).toISOString();
  const first =
    interval === "day" ? new Date(year, month, now.getDate() - back, 12) : new Date(year, month - back, 1, 12);
  return localTime(first).slice(0, "2030-01-31".length);
}

function currentOffset() {
  const minutes = -new Date().getTimezoneOffset();
  return (minutes < 0 ? "-" : "+") + new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
}

/** @param {string} route @param {Period} period @param {Query} query @param {AbortSignal} signal */
export async function getFigures(route, period, query, signal) {
  const ask = () => get(route, { ...query, interval: period.interval, from: startOf(period), tz: zone }, signal);
  return ask().catch((error) => {
    // A server in a bare container may not know the zone's name.
    if (!(error instanceof Problem && error.field === "tz")) throw error;
    zone = currentOffset();
    return ask();
  });
}

/** @param {URLSearchParams} params @param {() => void} onChange */
export function periodPicker(params, onChange) {
  let chosen = PERIODS.find(({ id }) => id === params.get("period")) ?? latest;
  const group = newId();

  /** @param {Period} period */
  function option(period) {
    const onchange = () => {
      latest = chosen = period;
      remember({ period: period.id });
      onChange();
    };
    const label = `${period.id}, the last ${period.name}`;
    const radio = h("input", { type: "radio", name: group, checked: period === chosen, "aria-label": label, onchange });
    return h("label", { title: `The last ${period.name}` }, radio, period.id);
  }

  const element = h("div", { class: "segments", role: "radiogroup", "aria-label": "Period" }, PERIODS.map(option));
  return { element, chosen: () => chosen };
}
