// Who changed what.

/** @import { AuditEntry } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
/** @import { Column } from "../ui/table.js" */
import { accountName, actorName } from "../accounts/names.js";
import { get } from "../api.js";
import { number } from "../format.js";
import { badge, card, clipped, dayAndTime, muted, pageHeader, wrapped } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { byCursor, pagedTable } from "../ui/table.js";

const PAGE_ENTRIES = 50;
const NAMED_SUBJECTS = 3;

/** @param {AuditEntry} entry */
function subjectsOf({ action, subjects, detail }) {
  if (/^account\.(create|edit)$/.test(action)) return [accountName(subjects[0]), wrapped(detail, "muted")];
  const ofAccount = /^account (\w{16})(.*)/.exec(detail);
  if (action.startsWith("key.") && ofAccount)
    return [`Key ${subjects[0]} of `, accountName(ofAccount[1]), ofAccount[2]];
  const rest = subjects.length - NAMED_SUBJECTS;
  const named = subjects.slice(0, NAMED_SUBJECTS).join(", ") + (rest > 0 ? ` and ${number(rest)} more` : "");
  return [named && clipped(named, "strong"), detail && clipped(detail, "muted")];
}

/** @param {AuditEntry} entry */
function actorOf({ account, person, address }) {
  if (account === "admin" && !address) return "shunt";
  return [actorName(account, person), address && [" ", muted(address)]];
}

/** @type {Column<AuditEntry>[]} */
const COLUMNS = [
  { name: "When", kind: "bare", cell: ({ at }) => dayAndTime(at) },
  { name: "Action", kind: "bare", cell: ({ action }) => badge(action) },
  { name: "Subject", kind: "wide", cell: subjectsOf },
  { name: "By", cell: actorOf },
];

/** @param {Visit} visit */
export function auditPage(visit) {
  const list = region(visit.signal, async (signal) => {
    const page = await byCursor((cursor) => get("audit", { cursor, limit: PAGE_ENTRIES }, signal), "entries");
    return page.rows.length > 0
      ? pagedTable("Audit log", COLUMNS, page)
      : empty("clock", "Nothing has been changed yet");
  });
  return [pageHeader("Audit log", "Every change, newest first."), card(null, list.element)];
}
