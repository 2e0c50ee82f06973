// The links that the reader has ticked in a list, and the bar that acts on them.

/** @import { Link } from "../../shapes.js" */
import { counted } from "../format.js";
import { button } from "../ui/buttons.js";
import { h, refill } from "../ui/dom.js";
import { MOST_SELECTED, changeSelected } from "./bulk.js";
import { nameOf } from "./naming.js";

/** @param {() => void} onChanged It is called once the links have been changed. */
export function linkSelection(onChanged) {
  /** The box of each link that is shown, by its name. @type {Map<string, {box: HTMLInputElement, link: Link}>} */
  const shown = new Map();
  const bar = h("div", { class: "table-footer selection" });

  function showBar() {
    const ticked = [...shown.values()].filter(({ box }) => box.checked).map(({ link }) => link);
    if (ticked.length === 0) return refill(bar);
    refill(
      bar,
      h("span", { role: "status" }, `${counted(ticked.length, "link")} selected`),
      ticked.length <= MOST_SELECTED &&
        button("Change selected", () => changeSelected(ticked, onChanged), { icon: "pencil" }),
      ticked.length < shown.size && button("Select all shown", () => tickAll(true)),
      button("Select none", () => tickAll(false)),
    );
  }

  /** @param {boolean} isTicked */
  function tickAll(isTicked) {
    for (const { box } of shown.values()) box.checked = isTicked;
    showBar();
  }

  /** A row that is drawn again keeps its tick. @param {Link} link */
  function boxFor(link) {
    const name = nameOf(link);
    const checked = shown.get(name)?.box.checked;
    const box = h("input", { type: "checkbox", "aria-label": `Select ${name}`, checked, onchange: showBar });
    shown.set(name, { box, link });
    return box;
  }

  return { bar, boxFor };
}
