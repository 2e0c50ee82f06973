// All accounts, and the plans.

/** @import { Account } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
/** @import { Column } from "../ui/table.js" */
import { allAccounts } from "../accounts/all.js";
import { editAccount } from "../accounts/editor.js";
import { showSecret } from "../accounts/keys.js";
import { plansCard } from "../accounts/plans.js";
import { href, remember } from "../address.js";
import { number } from "../format.js";
import { button } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { VERBATIM, input } from "../ui/form.js";
import { badge, card, clipped, day, muted, pageHeader } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, slices } from "../ui/table.js";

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

/** @param {Account[]} accounts @param {string} search */
function matching(accounts, search) {
  const words = search.toLowerCase().split(/\s+/);
  const found = accounts.filter(({ id, name, plan, domains }) => {
    const text = [id, name, plan, ...domains].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  return found.length > 0
    ? pagedTable("Accounts", COLUMNS, slices(found))
    : empty("search", "No account matches", "The search looks at names, domains, plans and ids.");
}

/** @param {Visit} visit */
export function accountsPage(visit) {
  const search = input("q", { ...VERBATIM, type: "search", "aria-label": "Search", placeholder: "Search" });
  search.value = visit.params.get("q") ?? "";
  const list = region(visit.signal, async (signal) => {
    const accounts = await allAccounts(signal);
    if (accounts.length === 0)
      return empty(
        "person",
        "No accounts",
        "Give a team or a customer an account, and keep the admin key to yourself.",
      );
    const found = h("div", {}, matching(accounts, search.value));
    search.oninput = () => {
      remember({ q: search.value });
      fill(found, matching(accounts, search.value));
    };
    return [h("div", { class: "toolbar", role: "search" }, search), found];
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
