// Lets the admin choose whose links a page is about.

/** @import { Account } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { get } from "../api.js";
import { fill, h } from "../ui/dom.js";
import { select } from "../ui/form.js";

/** Any further account is reached from its own page. */
const LISTED_ACCOUNTS = 200;

/** It stays hidden while there is nothing to choose. @param {Visit} visit */
export function ownerSelect({ params, signal }) {
  const chosen = params.get("account") ?? "";
  const control = select("account", [["", "Admin's links"], ...(chosen ? [[chosen, chosen]] : [])], chosen);
  control.ariaLabel = "Owner";
  control.hidden = !chosen;

  async function list() {
    /** @type {{accounts: Account[]}} */
    const { accounts } = await get("accounts", { limit: LISTED_ACCOUNTS }, signal);
    if (chosen && !accounts.some(({ id }) => id === chosen))
      accounts.push(await get(`accounts/${encodeURIComponent(chosen)}`, {}, signal));
    accounts.sort((a, b) => a.name.localeCompare(b.name));
    const { value } = control;
    fill(
      control,
      control.options[0],
      accounts.map(({ id, name }) => h("option", { value: id }, name)),
    );
    control.value = value;
    control.hidden = accounts.length === 0;
  }

  // The page's own request fails in the same way, and reports it.
  list().catch(() => {});
  return control;
}
