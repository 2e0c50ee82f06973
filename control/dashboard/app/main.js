// Shows the sign-in page or the dashboard, whichever the stored key calls for.

import { Problem, send, whenGroupsAreMissing, whenKeyIsRefused } from "./api.js";
import { messageOf } from "./format.js";
import { forgetKey, storedKey, whenForgottenElsewhere } from "./key-store.js";
import { signInPage } from "./pages/sign-in.js";
import { forgetPlaces } from "./place.js";
import { finishSignIn, isBackFromProvider } from "./provider.js";
import { identify, me } from "./session.js";
import { showShell } from "./shell.js";
import { button } from "./ui/buttons.js";
import { closeDialogs } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { brand, card } from "./ui/parts.js";
import { failure, loading } from "./ui/states.js";
import { toast } from "./ui/toast.js";

const keyRefused = () =>
  storedKey()?.startsWith("shunt_person_")
    ? "Your sign-in has expired or was revoked. Sign in again."
    : "Your key is no longer accepted. Sign in with another.";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let signedIn = new AbortController();

function enter() {
  signedIn = new AbortController();
  showShell(root, signedIn.signal, signOut);
}

async function signOut() {
  try {
    if (me.person) await send("POST", "sign-out", { key: storedKey() ?? "", changesNothing: true });
    leave();
  } catch (error) {
    const hasEnded = error instanceof Problem && error.status === 401;
    leave(hasEnded ? undefined : `This browser is signed out, but the server was not told. ${messageOf(error)}`);
  }
  forgetPlaces();
}

/** @param {string} [why] */
function leave(why) {
  signedIn.abort();
  forgetKey();
  closeDialogs();
  document.title = "Sign in · shunt";
  root.replaceChildren(signInPage(enter, why));
  root.querySelector("input")?.focus();
}

async function resume() {
  root.replaceChildren(h("main", { class: "lobby" }, brand(), card(null, loading())));
  const refusal = isBackFromProvider() ? await finishSignIn().catch(messageOf) : undefined;
  const key = storedKey();
  if (key === null) return leave(refusal ?? undefined);
  try {
    await identify(key);
    enter();
  } catch (error) {
    if (error instanceof Problem && error.status === 401) return leave(keyRefused());
    if (error instanceof Problem && error.status === 403) return leave(messageOf(error));
    const anotherKey = button("Use another key", () => leave(), { kind: "plain" });
    root.replaceChildren(h("main", { class: "lobby" }, brand(), card(null, failure(error, resume)), anotherKey));
  }
}

whenKeyIsRefused(() => leave(keyRefused()));
whenGroupsAreMissing((names) => toast(`This lacks what is in ${names.join(" and ")}, which cannot be reached.`, "bad"));
whenForgottenElsewhere(() => leave());
resume();
