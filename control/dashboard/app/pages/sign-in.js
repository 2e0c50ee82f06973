// Asks for a key.

import { Problem } from "../api.js";
import { storeKey } from "../key-store.js";
import { identify } from "../session.js";
import { h } from "../ui/dom.js";
import { checkbox, field, form, input } from "../ui/form.js";
import { brand, card, heading, notice } from "../ui/parts.js";

/** @param {() => void} onSignedIn @param {string} [why] Why the last session ended. */
export function signInPage(onSignedIn, why) {
  const key = input("key", { type: "password", required: true, autocomplete: "current-password" });
  const stays = checkbox("stays", false);

  async function submit() {
    const secret = key.value.trim();
    const unknown = new Problem({ status: 401, field: "key", detail: "this key is not known" });
    // A header cannot carry anything else.
    if (!/^[ -~]+$/.test(secret)) throw unknown;
    await identify(secret).catch((error) => Promise.reject(error.status === 401 ? unknown : error));
    storeKey(secret, stays.checked);
    onSignedIn();
  }

  const hint = ["An account's key, or the admin key from ", h("code", {}, "admin.key"), " in the data directory."];
  const fields = [
    why && notice("warn", why),
    field("Key", key, hint),
    field("Stay signed in on this device", stays),
    h("button", { class: "button primary" }, "Sign in"),
  ];
  return h(
    "main",
    { class: "lobby" },
    brand(),
    card(null, h("div", { class: "padded stack" }, heading("Sign in"), form(fields, submit))),
  );
}
