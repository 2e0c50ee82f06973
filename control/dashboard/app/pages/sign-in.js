// Asks for a key, and offers the identity provider if there is one.

import { Problem } from "../api.js";
import { storeKey } from "../key-store.js";
import { leaveForProvider, providerName } from "../provider.js";
import { identify } from "../session.js";
import { fill, h } from "../ui/dom.js";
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
  const confirm = h("button", { class: "button primary" }, "Sign in");
  const offer = h("div", { class: "stack", hidden: true });
  /** @param {string | null} name */
  function offerProvider(name) {
    if (!name) return;
    const start = h("button", { class: "button primary" }, `Sign in with ${name}`);
    fill(
      offer,
      form(start, () => leaveForProvider(stays.checked)),
      h("p", { class: "muted" }, "Or use a key."),
    );
    offer.hidden = false;
    confirm.classList.remove("primary");
  }
  // A key may still work where this fails, as the admin's does on a node that has lost its cluster.
  providerName().then(offerProvider, () => {});

  const keyForm = form([field("Key", key, hint), confirm], submit);
  const ways = [offer, keyForm, field("Stay signed in on this device", stays)];
  const content = h("div", { class: "padded stack" }, heading("Sign in"), why && notice("warn", why), ways);
  return h("main", { class: "lobby" }, brand(), card(null, content));
}
