// Imports, bulk edits and changes of rules, each of which can be undone.

/** @import { Change, LeftAlone } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
/** @import { Tone } from "../ui/parts.js" */
import { actorName } from "../accounts/names.js";
import { LONG_TIMEOUT_MS, get, send } from "../api.js";
import { counted, number, quoted, sentence } from "../format.js";
import { mayWrite } from "../session.js";
import { button } from "../ui/buttons.js";
import { ask, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { badge, card, clipped, dayAndTime, pageHeader } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { byCursor, pagedTable, slices } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const PAGE_CHANGES = 50;

/** @type {Record<Change["state"], [string, Tone]>} */
const STATES = {
  done: ["Done", "good"],
  undoing: ["Partly undone", "warn"],
  undone: ["Undone", "plain"],
  expired: ["Too old to undo", "plain"],
};

/** @param {Change["counts"]} counts */
function describeCounts({ rules, ...links }) {
  const parts = Object.entries(links).map(([what, count]) => count > 0 && `${counted(count, "link")} ${what}`);
  return [...parts, rules > 0 && "rules changed"].filter(Boolean).join(", ") || "nothing changed";
}

/** @param {Change} change */
async function undoAll({ id }) {
  /** @type {LeftAlone[]} */
  const leftAlone = [];
  for (;;) {
    const answer = await send("POST", `changes/${id}/undo`, { timeoutMs: LONG_TIMEOUT_MS });
    leftAlone.push(...answer.left_alone);
    if (answer.done) return { counts: answer.counts, leftAlone, leftAloneCount: answer.left_alone_count };
  }
}

/** @param {number} count @param {LeftAlone[]} named */
function showLeftAlone(count, named) {
  openDialog(`${number(count)} left alone`, () => [
    h("p", {}, "The rest is undone. To take these back too, undo the later changes, and then this one again."),
    pagedTable(
      "Left alone",
      [
        { name: "What", kind: "wide", cell: ({ subject }) => clipped(subject, "strong") },
        { name: "Why", kind: "wide", cell: ({ reason }) => quoted(sentence(reason)) },
      ],
      slices(named),
    ),
  ]);
}

/** @param {Change} change @param {() => void} reload */
function undo(change, reload) {
  ask({
    title: "Undo this change?",
    body: [
      h("p", { class: "subject" }, clipped(change.subject, "strong"), clipped(describeCounts(change.counts), "muted")),
      h("p", {}, "What has been changed since is left alone. The undo can be undone too."),
    ],
    verb: "Undo",
    isDestructive: true,
    submit: () => undoAll(change),
    done: ({ counts, leftAlone, leftAloneCount }) => {
      reload();
      if (leftAloneCount > 0) showLeftAlone(leftAloneCount, leftAlone);
      else toast(`Undone: ${describeCounts(counts)}`);
    },
  });
}

/** @param {Change} change */
function describe({ action, subject, detail, counts }) {
  const name = action === "change.undo" ? `Undo of ${detail}` : subject;
  return [clipped(name, "strong"), clipped(describeCounts(counts), "muted")];
}

/** @param {Visit} visit */
export function changesPage(visit) {
  /** An undone change is offered again, as its undo may have left something alone. @param {Change} change */
  function undoButton(change) {
    const text = change.state === "undone" ? "Undo again" : "Undo";
    const look = { label: `${text} change ${change.id}` };
    return mayWrite() && change.state !== "expired" && button(text, () => undo(change, list.reload), look);
  }
  const list = region(visit.signal, async (signal) => {
    const page = await byCursor((cursor) => get("changes", { cursor, limit: PAGE_CHANGES }, signal), "changes");
    if (page.rows.length === 0 && !page.next) return empty("undo", "No changes yet");
    return pagedTable(
      "Changes",
      [
        { name: "When", kind: "bare", cell: ({ at }) => dayAndTime(at) },
        { name: "Action", kind: "bare", cell: ({ action }) => badge(action) },
        { name: "Subject", kind: "wide", cell: describe },
        { name: "By", cell: ({ account, person }) => actorName(account, person) },
        { name: "State", kind: "bare", cell: (/** @type {Change} */ { state }) => badge(...STATES[state]) },
        { name: "Actions", kind: "buttons", cell: undoButton },
      ],
      page,
    );
  });
  return [pageHeader("Changes", "Imports, bulk edits and changes of rules, newest first."), card(null, list.element)];
}
