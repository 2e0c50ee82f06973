// Tables, which a narrow screen shows as a list of cards, and their paging.

/** @import { Child } from "./dom.js" */
import { currentPlace } from "../place.js";
import { button } from "./buttons.js";
import { focusables, h, refill } from "./dom.js";
import { loading } from "./states.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => Child} cell
 * @property {"wide" | "number" | "buttons" | "bare"} [kind] On a card, a `bare` cell needs no label.
 */

/**
 * `next` is absent on the last page.
 * @template Row
 * @typedef {{rows: Row[], note?: string, next?: () => Promise<Page<Row>>}} Page
 */

const ROWS_AT_ONCE = 100;

/** @template Row @param {Column<Row>[]} columns @param {Row} row */
export function tableRow(columns, row) {
  return h(
    "tr",
    {},
    columns.map(({ name, kind, cell }) => h("td", { class: kind, "data-label": name }, cell(row))),
  );
}

/** @template Row @param {string} label @param {Column<Row>[]} columns @param {Row[]} rows */
export function table(label, columns, rows) {
  const header = (/** @type {Column<Row>} */ { name, kind }) =>
    h("th", { scope: "col", class: kind }, h("span", { class: kind === "buttons" && "unseen" }, name));
  return h(
    "table",
    { class: "rows", "aria-label": label },
    h("thead", {}, h("tr", {}, columns.map(header))),
    h(
      "tbody",
      {},
      rows.map((row) => tableRow(columns, row)),
    ),
  );
}

/** @template Row @param {string} label @param {Column<Row>[]} columns @param {Page<Row>} first @param {string} [more] */
export function pagedTable(label, columns, first, more = "Show more") {
  const [element, footer] = [table(label, columns, []), h("div", { class: "table-footer" })];

  const { pages } = currentPlace();
  let shown = 0;

  /** @param {Page<Row>} page */
  function add({ rows, note, next }) {
    const added = rows.map((row) => tableRow(columns, row));
    const hadFocus = footer.contains(document.activeElement);
    element.tBodies[0].append(...added);
    element.hidden = element.tBodies[0].rows.length === 0;
    const moreButton = next && button(more, async () => add(await next()));
    refill(footer, note && h("span", { role: "status" }, note), moreButton);
    if (hadFocus) added.flatMap(focusables)[0]?.focus();
    // A reader who comes back gets as many pages as they had.
    const hadMore = ++shown < (pages.get(label) ?? 0);
    if (!hadMore) pages.set(label, shown);
    if (!hadMore || !next) return;
    refill(footer, loading());
    next().then(add, () => refill(footer, moreButton));
  }

  add(first);
  return [element, footer];
}

/**
 * Pages of a list that the API gives whole.
 * @template Row @param {Row[]} all @returns {Page<Row>}
 */
export function slices(all) {
  const rest = all.slice(ROWS_AT_ONCE);
  return { rows: all.slice(0, ROWS_AT_ONCE), next: rest.length > 0 ? async () => slices(rest) : undefined };
}

/**
 * Pages of a list that the API gives by cursor.
 * @param {(cursor?: string) => Promise<any>} load @param {string} list The answer's field with the rows.
 * @param {string} [cursor]
 * @returns {Promise<Page<any>>}
 */
export async function byCursor(load, list, cursor) {
  const { [list]: rows, next_cursor } = await load(cursor);
  return { rows, next: next_cursor ? () => byCursor(load, list, next_cursor) : undefined };
}
