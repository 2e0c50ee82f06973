// A bar chart of names. It is a list with real text, so the bars add nothing that a screen reader lacks.

/** @import { Child } from "../ui/dom.js" */
import { number, percent } from "../format.js";
import { button } from "../ui/buttons.js";
import { h, svg } from "../ui/dom.js";

/** @typedef {{name: Child, count: number, action?: Child}} Rank */

const SHOWN_AT_FIRST = 6;

/** @param {Rank[]} ranks The highest first. @param {number} [total] With it, each shows its share. */
export function ranking(ranks, total) {
  if (ranks.length === 0) return h("p", { class: "padded muted" }, "None in this period.");
  const highest = Math.max(1, ...ranks.map(({ count }) => count));
  const items = ranks.map(({ name, count, action }, at) =>
    h(
      "li",
      { hidden: at >= SHOWN_AT_FIRST },
      h(
        "div",
        { class: "rank" },
        svg(
          "svg",
          { "aria-hidden": "true" },
          svg("rect", { width: `${(100 * count) / highest}%`, height: "100%", rx: 5 }),
        ),
        name,
      ),
      h("span", { class: "count" }, number(count)),
      total ? h("span", { class: "share" }, percent(count, total)) : null,
      action,
    ),
  );
  const more = `Show ${number(ranks.length - SHOWN_AT_FIRST)} more`;
  const toggle = button(
    more,
    () => {
      const isOpening = toggle.ariaExpanded !== "true";
      for (const item of items.slice(SHOWN_AT_FIRST)) item.hidden = !isOpening;
      toggle.ariaExpanded = String(isOpening);
      toggle.textContent = isOpening ? "Show fewer" : more;
    },
    { kind: "plain" },
  );
  toggle.ariaExpanded = "false";
  return h("div", { class: "padded" }, h("ol", { class: "ranking" }, items), ranks.length > SHOWN_AT_FIRST && toggle);
}
