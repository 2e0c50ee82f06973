// One account and its keys: any for the admin, and otherwise one's own.

/** @import { Account, Me } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { editAccount } from "../accounts/editor.js";
import { keysCard } from "../accounts/keys.js";
import { href } from "../address.js";
import { get, send } from "../api.js";
import { date, number } from "../format.js";
import { isAdmin, mayManage, me } from "../session.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { fill, h, refill } from "../ui/dom.js";
import { backLink, card, facts, heading, notice, pageHeader } from "../ui/parts.js";
import { region } from "../ui/states.js";
import { toast } from "../ui/toast.js";

/** @param {Account} account @param {() => void} done */
function toggleSuspension({ id, suspended }, done) {
  const verb = suspended ? "Reinstate" : "Suspend";
  ask({
    title: `${verb} this account?`,
    body: h(
      "p",
      {},
      suspended ? "Its keys will work again." : "Its keys will be refused. Its links go on redirecting.",
    ),
    verb,
    isDestructive: !suspended,
    submit: () => send("PATCH", `accounts/${id}`, { body: { suspended: !suspended } }),
    done,
  });
}

/** @param {Account} account @param {() => void} reload */
function adminActions(account, reload) {
  const done = () => {
    toast("Saved the account");
    reload();
  };
  return [
    h("a", { class: "button", href: href("links", { account: account.id }) }, "Its links"),
    h("a", { class: "button", href: href("clicks", { account: account.id }) }, "Its clicks"),
    button("Edit", () => editAccount(account, done), { icon: "pencil" }),
    button(account.suspended ? "Reinstate" : "Suspend", () => toggleSuspension(account, done), {
      icon: account.suspended ? "play" : "ban",
    }),
  ];
}

/** @param {number} made @param {number | null} quota */
function usage(made, quota) {
  if (quota === null) return number(made);
  return made > quota
    ? `${number(made)}, and the plan now allows ${number(quota)}`
    : `${number(made)} of ${number(quota)}`;
}

/** @param {Visit} visit */
export function accountPage({ params, signal: pageSignal }) {
  const route = `accounts/${encodeURIComponent(me.account?.id ?? params.get("id") ?? "me")}`;
  const [title, actions] = [heading(me.account?.name ?? "Account"), h("div", { class: "actions" })];
  const keys = mayManage()
    ? keysCard(route, pageSignal)
    : h("p", { class: "muted" }, "Making and revoking keys needs full access to the account.");
  const details = region(pageSignal, async (signal) => {
    // The plan may have changed since signing in.
    /** @type {[Account, Me]} */
    const [account, { monthly_quota }] = await Promise.all([get(route, {}, signal), get("me", {}, signal)]);
    fill(title, account.name);
    refill(actions, isAdmin() && adminActions(account, () => details.reload()));
    return [
      account.suspended &&
        notice("bad", "This account is suspended. Its keys are refused, and its links go on redirecting."),
      card(
        null,
        facts([
          ["Plan", account.plan ?? "None"],
          ["Links this month", usage(account.links_this_month, monthly_quota)],
          ["Domains", account.domains.join(", ") || "None"],
          ["Created", date(account.created_at)],
          ["ID", h("code", {}, account.id)],
        ]),
      ),
      keys,
    ];
  });
  return [isAdmin() && backLink("Accounts", "accounts"), pageHeader(title, null, actions), details.element];
}
