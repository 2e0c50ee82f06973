// All accounts, and the plans.

/** @import { Account } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
/** @import { Column } from "../ui/table.js" */
import { editAccount } from "../accounts/editor.js";
import { showSecret } from "../accounts/keys.js";
import { plansCard } from "../accounts/plans.js";
import { href } from "../address.js";
import { get } from "../api.js";
import { number } from "../format.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { badge, card, clipped, day, muted, pageHeader } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { byCursor, pagedTable } from "../ui/table.js";

const PAGE_ACCOUNTS = 50;

/** @type {Column<Account>[]} */
const COLUMNS = [
  {
    name: "Account",
    kind: "wide",
    cell: ({ id, name, domains }) => [
      h("a", { class: "clip strong", href: href("account", { id }) }, name),
      domains.length > 0 && clipped(domains.join(", "), "muted"),
    ],
  },
  {
    name: "State",
    kind: "bare",
    cell: ({ suspended }) => (suspended ? badge("Suspended", "bad") : badge("Active", "good")),
  },
  { name: "Plan", cell: ({ plan }) => (plan ? badge(plan) : muted("None")) },
  { name: "Links this month", kind: "number", cell: (account) => number(account.links_this_month) },
  { name: "Created", cell: (account) => day(account.created_at) },
];

/** @param {Visit} visit */
export function accountsPage(visit) {
  const list = region(visit.signal, async (signal) => {
    const page = await byCursor((cursor) => get("accounts", { cursor, limit: PAGE_ACCOUNTS }, signal), "accounts");
    if (page.rows.length === 0)
      return empty(
        "person",
        "No accounts",
        "Give a team or a customer an account, and keep the admin key to yourself.",
      );
    return pagedTable("Accounts", COLUMNS, page);
  });
  const create = () =>
    editAccount(null, ({ key }) => {
      list.reload();
      showSecret("The account's first key", key);
    });
  return [
    pageHeader(
      "Accounts",
      "Each sees and changes only its own links.",
      button("New account", create, { kind: "primary", icon: "plus" }),
    ),
    card(null, list.element),
    plansCard(visit.signal),
  ];
}
