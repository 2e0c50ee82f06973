// A link's earlier states, each of which can be restored.

/** @import { EarlierLink, Link } from "../../shapes.js" */
/** @import { Column } from "../ui/table.js" */
import { actorName } from "../accounts/names.js";
import { get, send } from "../api.js";
import { mayWrite } from "../session.js";
import { button } from "../ui/buttons.js";
import { warnings } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { badge, card, clipped, dayAndTime } from "../ui/parts.js";
import { region } from "../ui/states.js";
import { byCursor, pagedTable } from "../ui/table.js";
import { toast } from "../ui/toast.js";
import { conflict } from "./changes.js";
import { nameOf, routeOf, stateBadge } from "./naming.js";

const PAGE_STATES = 10;

/** Visits change the counts, which is no conflict. @param {Link} link */
const settingsOf = (link) => JSON.stringify({ ...link, clicks: undefined, spent_clicks: undefined });

/** With no earlier state, it undeletes. @param {Link} link @param {EarlierLink | null} earlier @param {() => void} done */
export function restore(link, earlier, done) {
  const query = { domain: link.domain, revision: earlier?.revision };
  const warn = warnings();
  async function submit() {
    /** @type {Link} */
    const present = await get(routeOf(link), { domain: link.domain });
    warn(settingsOf(present) !== settingsOf(link) && conflict(link, present));
    return send("POST", `${routeOf(link)}/restore`, { query });
  }
  ask({
    title: `Restore ${nameOf(link)}?`,
    body: [
      h("p", { class: "subject" }, clipped((earlier?.link ?? link).long_url)),
      h("p", {}, `It gets the target and all the settings that it had ${earlier ? "then" : "before it was deleted"}.`),
    ],
    verb: "Restore",
    submit,
    done: () => {
      toast(`Restored ${nameOf(link)}`);
      done();
    },
  });
}

/** It is empty for a link that was never changed. @param {Link} link @param {AbortSignal} pageSignal @param {() => void} onRestored */
export function historyCard(link, pageSignal, onRestored) {
  const mayRestore = (/** @type {EarlierLink} */ earlier) => mayWrite() && !link.takedown && !earlier.link.takedown;
  /** @type {Column<EarlierLink>[]} */
  const columns = [
    { name: "Until", kind: "bare", cell: ({ changed_at: at }) => dayAndTime(at) },
    { name: "Led to", kind: "wide", cell: (earlier) => clipped(earlier.link.long_url) },
    { name: "State", kind: "bare", cell: (earlier) => stateBadge(earlier.link) },
    { name: "Then", kind: "bare", cell: ({ action }) => badge(action) },
    { name: "By", cell: ({ changed_by, person }) => actorName(changed_by, person) },
    {
      name: "Actions",
      kind: "buttons",
      cell: (earlier) => mayRestore(earlier) && button("Restore", () => restore(link, earlier, onRestored)),
    },
  ];
  return region(pageSignal, async (signal) => {
    const query = { domain: link.domain, limit: PAGE_STATES };
    const page = await byCursor((cursor) => get(`${routeOf(link)}/history`, { ...query, cursor }, signal), "history");
    return page.rows.length > 0 && card("History", pagedTable("History", columns, page));
  }).element;
}
