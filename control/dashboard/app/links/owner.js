// Lets the admin choose whose links a page is about.

/** @import { Visit } from "../address.js" */
import { allAccounts } from "../accounts/all.js";
import { fill, h } from "../ui/dom.js";
import { select } from "../ui/form.js";

/** It stays hidden while there is nothing to choose. @param {Visit} visit */
export function ownerSelect({ params, signal }) {
  const chosen = params.get("account") ?? "";
  const control = select("account", [["", "Admin's links"], ...(chosen ? [[chosen, "This account"]] : [])], chosen);
  control.ariaLabel = "Owner";
  control.hidden = !chosen;

  async function list() {
    const accounts = await allAccounts(signal);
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
