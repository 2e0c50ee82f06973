// Shows an account by its name, where the API gives only its id.

import { href } from "../address.js";
import { get } from "../api.js";
import { me } from "../session.js";
import { fill, h } from "../ui/dom.js";

/** Rows that are drawn together share one request for each account. @type {Map<string, Promise<{name: string}>>} */
const pending = new Map();

/** The id stays if there is no such account any more. @param {string} id */
export function accountName(id) {
  if (id === "admin") return "Admin";
  if (me.account) return id === me.account.id ? me.account.name : "Another account";
  const element = h("a", { class: "name", href: href("account", { id }) }, id);
  const account = pending.get(id) ?? get(`accounts/${encodeURIComponent(id)}`).finally(() => pending.delete(id));
  pending.set(id, account);
  account.then(
    ({ name }) => fill(element, name),
    () => element.removeAttribute("href"),
  );
  return element;
}

/** Who made a change. @param {string} account @param {string | null} person */
export function actorName(account, person) {
  return [person && h("span", { class: "name person", title: person }, person), accountName(account)];
}
