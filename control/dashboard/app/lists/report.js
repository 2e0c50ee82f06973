// What an import would do, or has done.

/** @import { ImportReport, Remark } from "../../shapes.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Column } from "../ui/table.js" */
import { capitalised, counted, number, sentence } from "../format.js";
import { h } from "../ui/dom.js";
import { badge, card, clipped, figures, wrapped } from "../ui/parts.js";
import { pagedTable, slices } from "../ui/table.js";

/** @type {Record<string, string>} */
export const FORMAT_NAMES = {
  table: "Table",
  jsonl: "JSON Lines",
  kutt: "Kutt",
  netlify: "Netlify",
  "netlify-toml": "netlify.toml",
  nginx: "nginx",
  htaccess: "Apache",
  caddy: "Caddyfile",
  vercel: "Vercel",
  firebase: "Firebase",
  wordpress: "WordPress Redirection",
  rediraffe: "Sphinx rediraffe",
  map: "HAProxy or Apache map",
  cloudflare: "Cloudflare",
  "cloudflare-pages": "Cloudflare Pages",
};

/**
 * Returns what an import changes, such as "3 links and 12 rules", or nothing if it changes nothing.
 * @param {ImportReport} report
 */
export function changedBy({ imported, replaced, rulesets = [] }) {
  const links = imported + replaced;
  const rules = rulesets.filter(({ action }) => action).reduce((sum, ruleset) => sum + ruleset.rules, 0);
  return [links > 0 && counted(links, "link"), rules > 0 && counted(rules, "rule")].filter(Boolean).join(" and ");
}

/** The API quotes with backticks. @param {string} message */
function withCode(message) {
  return message.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? h("code", {}, part) : part));
}

/** @param {string} title @param {Remark[]} remarks @param {Map<number, string>} lines */
function remarksCard(title, remarks, lines) {
  /** @type {Column<Remark>[]} */
  const columns = [
    { name: "Line", kind: "number", cell: ({ line }) => number(line) },
    {
      name: "Why",
      kind: "wide",
      cell: ({ line, message }) => [withCode(sentence(message)), wrapped(lines.get(line) ?? "", "muted")],
    },
  ];
  return remarks.length > 0 && card(title, pagedTable(title, columns, slices(remarks)));
}

/** @type {Column<ImportReport["changes"][number]>[]} */
const CHANGE_COLUMNS = [
  { name: "Line", kind: "number", cell: ({ line }) => line !== null && number(line) },
  {
    name: "Change",
    kind: "bare",
    cell: ({ action }) => (action === "add" ? badge("New", "good") : badge(capitalised(action), "warn")),
  },
  { name: "Link", kind: "wide", cell: ({ source }) => wrapped(source, "strong") },
  {
    name: "Leads to",
    kind: "wide",
    cell: ({ target, old_target: old }) => [wrapped(target), old && wrapped(`was ${old}`, "muted")],
  },
];

/** @type {Column<ImportReport["codes"][number]>[]} */
const CODE_COLUMNS = [
  { name: "Code", kind: "wide", cell: ({ code }) => clipped(code, "strong") },
  { name: "Leads to", kind: "wide", cell: ({ target }) => clipped(target) },
];

/** @param {string} title @param {ImportReport} report @param {Map<number, string>} lines @param {Child} actions */
export function importReport(title, report, lines, actions) {
  const totals = figures([
    ["New", number(report.imported)],
    ["Replaced", number(report.replaced)],
    ["Unchanged", number(report.unchanged)],
    ["Skipped", number(report.skipped)],
  ]);
  return [
    card(title, totals, [badge(FORMAT_NAMES[report.format] ?? report.format), actions]),
    report.truncated && h("p", { class: "muted" }, "The lists below are cut short. The totals count the whole file."),
    remarksCard("Skipped lines", report.problems, lines),
    remarksCard("Warnings", report.warnings, lines),
    report.codes.length > 0 && card("New codes", pagedTable("New codes", CODE_COLUMNS, slices(report.codes))),
    report.changes.length > 0 && card("Changes", pagedTable("Changes", CHANGE_COLUMNS, slices(report.changes))),
  ];
}
