// Signs in through the identity provider: sends the browser there, and takes what it brings back.

import { send } from "./api.js";
import { storeKey } from "./key-store.js";

const PENDING = "shunt.sign-in";
/** These routes need no key. An empty one also keeps a refusal from being taken for the end of a session. */
const KEYLESS = { key: "" };

const ownAddress = () => location.origin + location.pathname;

/** @returns {Promise<string | null>} Null if only keys work here. */
export async function providerName() {
  return (await send("GET", "sign-in", KEYLESS)).provider;
}

/** @param {boolean} outlastsTab */
export async function leaveForProvider(outlastsTab) {
  const options = { ...KEYLESS, body: { redirect_uri: ownAddress() }, changesNothing: true };
  const { url, state, verifier } = await send("POST", "sign-in/start", options);
  sessionStorage.setItem(PENDING, JSON.stringify({ state, verifier, outlastsTab, page: location.hash }));
  location.assign(url);
}

export const isBackFromProvider = () => new URLSearchParams(location.search).has("state");

/** Stores the person's key, or throws with the reason why there is none. */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  const pending = JSON.parse(sessionStorage.getItem(PENDING) ?? "null");
  sessionStorage.removeItem(PENDING);
  // The code works once, and belongs in no bookmark.
  history.replaceState(null, "", ownAddress() + (pending?.page ?? ""));
  // Anyone can make a link with these parameters, to sign its reader in as someone else or to put words on this page.
  if (pending?.state !== answer.get("state")) throw new Error("that sign-in was not begun in this tab. Sign in again");
  if (answer.has("error"))
    throw new Error(`the identity provider says: ${answer.get("error_description") ?? answer.get("error")}`);
  const body = { code: answer.get("code"), verifier: pending.verifier, redirect_uri: ownAddress() };
  const { key } = await send("POST", "sign-in/finish", { ...KEYLESS, body, changesNothing: true });
  storeKey(key, pending.outlastsTab);
}
