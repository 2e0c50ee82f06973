// Who is signed in, and so what is offered. The server decides what is allowed.

/** @import { Me } from "../shapes.js" */
import { Problem, get, send } from "./api.js";

/** @type {Me} */
const ADMIN = { account: null, scope: "admin", key_id: null, person: null, monthly_quota: null };

/** @type {Me} */
export let me;

/** @param {string} key */
export async function identify(key) {
  me = await send("GET", "me", { key }).catch(async (error) => {
    if (!(error instanceof Problem && error.code === "no_quorum")) throw error;
    // A node that is cut off still shows the admin its cluster, which is when that matters most.
    await send("GET", "cluster", { key });
    return ADMIN;
  });
}

/** The plan, the domains and the server's settings may have changed since signing in. @param {AbortSignal} signal */
export async function refreshMe(signal) {
  me = await get("me", {}, signal);
}

export const isAdmin = () => me.account === null;
export const mayWrite = () => me.scope !== "read";
/** Keys, domains and webhooks. */
export const mayManage = () => me.scope === "admin";
