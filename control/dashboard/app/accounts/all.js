// All accounts, in the order of their names. The API gives them in the order of their ids.

/** @import { Account } from "../../shapes.js" */
import { get } from "../api.js";

const PAGE_ACCOUNTS = 1000;
const byName = new Intl.Collator(undefined, { numeric: true });

/** @param {AbortSignal} [signal] */
export async function allAccounts(signal) {
  /** @type {Account[]} */
  const accounts = [];
  let cursor = null;
  do {
    const page = await get("accounts", { cursor, limit: PAGE_ACCOUNTS }, signal);
    accounts.push(...page.accounts);
    cursor = page.next_cursor;
  } while (cursor);
  return accounts.sort((a, b) => byName.compare(a.name, b.name));
}
