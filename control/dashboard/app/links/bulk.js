// Changes many links at once: those that are selected, or all that the list's filter finds.

/** @import { Link } from "../../shapes.js" */
/** @import { Filter } from "./search.js" */
import { href } from "../address.js";
import { LONG_TIMEOUT_MS, send } from "../api.js";
import { counted } from "../format.js";
import { isAdmin } from "../session.js";
import { warnings } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, select } from "../ui/form.js";
import { notice } from "../ui/parts.js";
import { toast } from "../ui/toast.js";
import { queryOf } from "./search.js";

/** The API takes this many names in one request. */
export const MOST_SELECTED = 1000;

/** @type {Record<string, {name: string, body: object}>} */
const ACTIONS = {
  disable: { name: "Disable them", body: { change: { disabled: true } } },
  enable: { name: "Enable them", body: { change: { disabled: false } } },
  delete: { name: "Delete them", body: { delete: true } },
};

/** @param {object} body */
async function sendAll(body) {
  const totals = { matched: 0, changed: 0, leftAlone: 0 };
  let cursor = null;
  do {
    const answer = await send("POST", "bulk", { body: { ...body, cursor }, timeoutMs: LONG_TIMEOUT_MS });
    totals.matched += answer.matched;
    totals.changed += answer.changed;
    totals.leftAlone += answer.left_alone.length;
    cursor = answer.next_cursor;
  } while (cursor);
  return totals;
}

/** @param {Filter} chosen @param {AbortSignal} signal @param {() => void} done */
export async function changeAll(chosen, signal, done) {
  const { q, tag, domain, state, account } = await queryOf(chosen, signal);
  const filter = Object.fromEntries(Object.entries({ q, tag, domain, state, account }).filter(([, value]) => value));
  const recount = async () => (await sendAll({ filter, delete: true, dry_run: true })).matched;
  const count = await recount();
  if (signal.aborted) return;
  if (count === 0) return toast("The filter finds no link of this owner.", "bad");
  const scope = "This takes all of this owner's links that the filter finds.";
  askWhatToDo({ which: { filter }, count, recount, scope, hasAccountsLinks: Boolean(account) }, done);
}

/** @param {Link[]} selected @param {() => void} done */
export function changeSelected(selected, done) {
  const links = selected.map(({ code, domain }) => ({ code, domain }));
  const hasAccountsLinks = selected.some(({ account }) => account !== "admin");
  askWhatToDo({ which: { links }, count: links.length, scope: "This takes no other link.", hasAccountsLinks }, done);
}

/**
 * @param {{which: object, count: number, recount?: () => Promise<number>, scope: string, hasAccountsLinks: boolean}} links
 * @param {() => void} done
 */
function askWhatToDo({ which, count, recount, scope, hasAccountsLinks }, done) {
  const action = select(
    "action",
    Object.entries(ACTIONS).map(([id, { name }]) => [id, name]),
  );
  const takedown = notice("warn", "Disabling an account's link is a takedown: its owner cannot enable it again.");
  const showTakedown = () => (takedown.hidden = !(isAdmin() && hasAccountsLinks && action.value === "disable"));
  action.addEventListener("change", showTakedown);
  showTakedown();

  const warn = warnings();
  async function submit() {
    const present = (await recount?.()) ?? count;
    warn(present > count && `The filter now finds ${counted(present, "link")}, so nothing was done.`);
    return sendAll({ ...which, ...ACTIONS[action.value].body });
  }

  ask({
    title: `Change ${counted(count, "link")}?`,
    body: [
      field("What to do", action),
      h("p", {}, `${scope} `, h("a", { href: href("changes") }, "Changes"), " can undo it."),
      takedown,
    ],
    verb: "Change them",
    isDestructive: true,
    submit,
    done: ({ changed, leftAlone }) => {
      const refused = leftAlone > 0 ? `, and could not change ${counted(leftAlone, "other")}` : "";
      toast(`Changed ${counted(changed, "link")}${refused}`, refused ? "bad" : "good");
      done();
    },
  });
}
