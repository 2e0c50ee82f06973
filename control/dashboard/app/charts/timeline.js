// Clicks over time as bars. The pointer or the arrow keys read each off, and a table has them all.

/** @import { Bucket } from "../../shapes.js" */
/** @import { Interval } from "./period.js" */
import { compact, counted, number } from "../format.js";
import { fill, h, svg } from "../ui/dom.js";
import { disclosure } from "../ui/parts.js";
import { table } from "../ui/table.js";

const HEIGHT = 220;
const MARGIN = { top: 10, bottom: 26, left: 40 };
const LABEL_WIDTH = 76;
const WIDEST_BAR = 56;

/** @type {Record<Interval, Record<"axis" | "full", Intl.DateTimeFormatOptions>>} */
const STYLES = {
  minute: { axis: { timeStyle: "short" }, full: { timeStyle: "short" } },
  hour: { axis: { hour: "numeric" }, full: { weekday: "short", hour: "numeric", minute: "2-digit" } },
  day: { axis: { month: "short", day: "numeric" }, full: { weekday: "short", month: "short", day: "numeric" } },
  month: { axis: { month: "short" }, full: { month: "long", year: "numeric" } },
};

/** @param {Intl.DateTimeFormatOptions} style */
function namer(style) {
  // The server has put each start in the viewer's zone, so it is shown as it is written.
  const format = new Intl.DateTimeFormat(undefined, { ...style, timeZone: "UTC" });
  return (/** @type {Bucket} */ { day, start }) => format.format(new Date(day ?? `${start?.slice(0, 19)}Z`));
}

/** Round, whole values from 0 to at least `highest`. @param {number} highest */
function gridValues(highest) {
  const rough = Math.max(1, highest / 4);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  return Array.from({ length: Math.max(1, Math.ceil(highest / step)) + 1 }, (_, at) => at * step);
}

/** @param {Bucket[]} series @param {number} width @param {(bucket: Bucket) => string} nameOf */
function draw(series, width, nameOf) {
  const grid = gridValues(Math.max(...series.map(({ clicks }) => clicks)));
  const [floor, slot] = [HEIGHT - MARGIN.bottom, (width - MARGIN.left) / series.length];
  const rise = (/** @type {number} */ value) => (value / grid[grid.length - 1]) * (floor - MARGIN.top);
  const [barWidth, labelEvery] = [Math.min(slot * 0.72, WIDEST_BAR), Math.ceil(LABEL_WIDTH / slot)];

  const lines = grid.map((value) => {
    const y = Math.round(floor - rise(value)) + 0.5;
    return [
      svg("line", { x1: MARGIN.left, x2: width, y1: y, y2: y }),
      svg("text", { x: MARGIN.left - 8, y: y + 4, "text-anchor": "end" }, compact(value)),
    ];
  });
  const columns = series.map((bucket, at) => {
    const middle = MARGIN.left + (at + 0.5) * slot;
    const bar = (/** @type {"clicks" | "uniques"} */ figure) => {
      const height = Math.max(2, rise(bucket[figure]));
      const box = { x: middle - barWidth / 2, y: floor - height, width: barWidth, height };
      return bucket[figure] > 0 && svg("rect", { class: figure, rx: Math.min(2, barWidth / 4), ...box });
    };
    const hasLabel = at % labelEvery === 0 && middle + LABEL_WIDTH / 4 < width;
    return svg(
      "g",
      { class: "column", "data-at": at },
      svg("rect", { class: "slot", x: middle - slot / 2, y: MARGIN.top, width: slot, height: floor - MARGIN.top }),
      bar("clicks"),
      bar("uniques"),
      hasLabel && svg("text", { x: middle, y: HEIGHT - 6, "text-anchor": "middle" }, nameOf(bucket)),
    );
  });
  return [lines, columns];
}

/** @param {Bucket[]} series @param {Interval} interval @param {AbortSignal} signal */
export function timeline(series, interval, signal) {
  const [axisName, fullName] = [namer(STYLES[interval].axis), namer(STYLES[interval].full)];
  const peak = series.reduce((best, bucket) => (bucket.clicks > best.clicks ? bucket : best));
  const summary = `Busiest ${interval}: ${fullName(peak)}, with ${counted(peak.clicks, "click")}`;
  const readout = h("span", { class: "readout", role: "status" }, summary);
  const label = `Clicks by ${interval}. ${summary}. The arrow keys read each ${interval}.`;
  const chart = svg("svg", { class: "timeline", height: HEIGHT, role: "img", "aria-label": label, tabindex: 0 });

  /** @type {number | null} */
  let pointed = null;
  /** @param {number | null} at */
  function point(at) {
    if (at === pointed) return;
    pointed = at;
    chart.querySelectorAll(".column").forEach((column, own) => column.classList.toggle("pointed", own === at));
    if (at === null) return fill(readout, summary);
    const { clicks, uniques, bots } = series[at];
    const counts = [counted(clicks, "click"), counted(uniques, "visitor"), counted(bots, "bot")].join(", ");
    fill(readout, h("strong", {}, fullName(series[at])), `: ${counts}`);
  }

  /** @param {PointerEvent} event */
  function followPointer({ target }) {
    const column = /** @type {Element} */ (target).closest(".column");
    point(column && Number(column.getAttribute("data-at")));
  }

  chart.addEventListener("pointerover", followPointer);
  chart.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || point(null));
  chart.addEventListener("blur", () => point(null));
  chart.addEventListener("keydown", (event) => {
    const [last, from] = [series.length - 1, pointed ?? series.length];
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    point(Math.max(0, Math.min(last, to)));
  });

  // It is drawn at its real width, since scaling it would scale its text.
  const resizes = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width > MARGIN.left) fill(chart, draw(series, contentRect.width, axisName));
  });
  const frame = h("div", {}, chart);
  resizes.observe(frame);
  signal.addEventListener("abort", () => resizes.disconnect());

  const legend = h(
    "span",
    { class: "legend" },
    h("span", { class: "clicks" }, "Clicks"),
    h("span", { class: "uniques" }, "Visitors"),
  );
  const asTable = table(
    `Clicks by ${interval}`,
    [
      { name: "When", kind: "bare", cell: fullName },
      { name: "Clicks", kind: "number", cell: ({ clicks }) => number(clicks) },
      { name: "Visitors", kind: "number", cell: ({ uniques }) => number(uniques) },
      { name: "Bots", kind: "number", cell: ({ bots }) => number(bots) },
    ],
    series,
  );
  return h(
    "div",
    { class: "padded chart" },
    h("div", { class: "chart-header" }, readout, legend),
    frame,
    disclosure("Show as a table", asTable),
  );
}
