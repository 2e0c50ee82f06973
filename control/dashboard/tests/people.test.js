// Signing in through an identity provider.

import assert from "node:assert/strict";
import test from "node:test";
import { button, confirm, go, hasTexts, labelled, open, rows, sees } from "./support/browser.js";
import { byRole, serveVoters } from "./support/cluster.js";
import { startProvider } from "./support/provider.js";
import { eventually, serve } from "./support/server.js";

const ADA = "Ada Admin (ada@corp.example)";
const WES = "Wes Writer (wes@corp.example)";
const start = (page) => button(page, "Sign in with 127.0.0.1").click();
const keyOf = (page) => page.evaluate(() => sessionStorage.getItem("shunt.key"));
const statusOf = async (server, key) =>
  (await fetch(`${server.url}/v1/me`, { headers: { Authorization: `Bearer ${key}` } })).status;

async function serveWithProvider(t, flags = []) {
  const provider = await startProvider(t);
  const server = await serve(t, [...provider.flags, ...flags], provider.variables);
  provider.configure([server.url]);
  return { provider, server };
}

/** Opens a new browser, and sends it to the provider as this person. */
async function trySignIn(t, { provider, server }, person, address = "links") {
  provider.person = person;
  const page = await open(t, server, address, { key: null, mayVisit: provider.url });
  await start(page);
  return page;
}

async function signIn(...given) {
  const page = await trySignIn(...given);
  await button(page, "Sign out").waitFor();
  return page;
}

test("claims decide the account and the scope, and the audit log names the person", async (t) => {
  const site = await serveWithProvider(t);
  const acme = await site.server.api("POST accounts", { name: "Acme" });
  const writer = await signIn(t, site, "wes");
  await hasTexts(writer.locator(".identity"), [`${WES} Acme, read and write`]);
  await labelled(writer, "Long address").fill("https://t.example/");
  await labelled(writer, "Alias").fill("mine");
  await button(writer, "Shorten").click();
  await button(writer, "Delete /mine").click();
  await confirm(writer, "Delete");
  assert.equal((await site.server.api("GET links/mine", undefined, acme.key)).account, acme.id);
  await go(writer, "link?code=mine");
  await sees(writer.getByRole("table"), WES);

  const reader = await signIn(t, site, "rae");
  await sees(reader.locator(".identity"), "Acme, read only");
  await assert.rejects(site.server.link("no", {}, await keyOf(reader)), /scope `write`/);

  const admin = await signIn(t, site, "ada", "audit");
  assert.equal(admin.url(), `${site.server.url}/#/audit`);
  await sees(rows(admin, "Audit log").filter({ hasText: "link.create" }), WES);
  await site.server.api("POST links/mine/restore", undefined, await keyOf(admin));
  const latestBy = async (key) => (await site.server.api("GET links/mine/history", undefined, key)).history[0].person;
  assert.deepEqual([await latestBy(), await latestBy(acme.key)], [ADA, null]);
  const names = async (key) => (await site.server.api("GET people", undefined, key)).people.map(({ name }) => name);
  assert.deepEqual(await names(acme.key), ["Rae Reader (rae@corp.example)", WES]);

  await site.server.api(`PATCH accounts/${acme.id}`, { suspended: true });
  assert.equal(await statusOf(site.server, await keyOf(reader)), 403);
  await site.server.api(`DELETE accounts/${acme.id}`);
  assert.equal(await statusOf(site.server, await keyOf(reader)), 401);
  assert.deepEqual(await names(), [ADA]);
});

test("the log keeps the name that a person had, and a refused sign-in ends the earlier ones", async (t) => {
  const site = await serveWithProvider(t);
  const { server, provider } = site;
  const acme = await server.api("POST accounts", { name: "Acme" });
  const creators = async () => (await server.api("GET audit?action=link.create")).entries.map(({ person }) => person);
  const adminKey = await keyOf(await signIn(t, site, "ada"));
  await server.link("first", {}, adminKey);

  provider.changedClaims = { groups: [], email_verified: false };
  await sees(await trySignIn(t, site, "ada"), "has been given no access here");
  assert.equal(await statusOf(server, adminKey), 401);

  provider.changedClaims = { groups: ["Sales Team"], name: "Wes Writer" };
  const page = await signIn(t, site, "ada");
  const key = await keyOf(page);
  await server.link("second", {}, key);
  assert.deepEqual(await creators(), ["Wes Writer (ada@corp.example)", ADA]);

  await server.api(`PATCH accounts/${acme.id}`, { suspended: true });
  await button(page, "Sign out").click();
  await labelled(page, "Key").waitFor();
  assert.equal(await statusOf(server, key), 401);
  await server.api(`DELETE accounts/${acme.id}`);
  assert.equal((await creators()).at(-1), ADA);
  assert.ok(!(await creators()).includes("Wes Writer (ada@corp.example)"));
});

test("someone with no grant, no account, or no sign-in begun here is told why", async (t) => {
  const site = await serveWithProvider(t);
  await sees(await trySignIn(t, site, "una"), "Una Unverified has been given no access here");
  assert.match(site.server.log(), /`email` is \["una@corp.example"\], which is not verified/);
  await sees(await trySignIn(t, site, "wes"), "You are to get the account “Acme”, which does not exist");
  const page = await trySignIn(t, site, null);
  await sees(page, "The identity provider says: the person said no.");
  await page.goto(`${site.server.url}/?code=stolen&state=other`);
  await sees(page, "That sign-in was not begun in this tab.");
  assert.deepEqual(await site.server.api("GET people"), { people: [] });
});

test("a code works only once, and only with its own verifier", async (t) => {
  const site = await serveWithProvider(t);
  const page = await open(t, site.server, "links", { key: null, mayVisit: site.provider.url });
  const redirect_uri = `${site.server.url}/`;
  const begin = () => site.server.api("POST sign-in/start", { redirect_uri }, "");
  const [own, other] = [await begin(), await begin()];
  const arrival = page.waitForRequest(/[?&]code=/);
  await page.goto(own.url);
  const code = new URL((await arrival).url()).searchParams.get("code");
  const finish = ({ verifier }) => site.server.api("POST sign-in/finish", { code, verifier, redirect_uri }, "");
  await assert.rejects(finish(other), /sign_in_refused/);
  assert.equal(await statusOf(site.server, (await finish(own)).key), 200);
  await assert.rejects(finish(own), /sign_in_refused/);
});

test("a sign-in expires, and signing out ends it on the server", async (t) => {
  const site = await serveWithProvider(t);
  const page = await signIn(t, site, "ada");
  const key = await keyOf(page);
  await button(page, "Sign out").click();
  await labelled(page, "Key").waitFor();
  assert.equal(await statusOf(site.server, key), 401);

  const brief = await serveWithProvider(t, ["--sign-in-seconds", "5"]);
  const expiring = await signIn(t, brief, "ada", "nodes");
  await sees(expiring, "Your sign-in has expired or was revoked.");
  assert.equal((await brief.server.api("GET people")).people[0].sign_ins, 0);
});

test("keys and sign-ins go on working while the provider is down, and its new keys work at once", async (t) => {
  const site = await serveWithProvider(t);
  const { provider, server } = site;
  const earlier = await signIn(t, site, "ada");
  provider.stop();
  const page = await trySignIn(t, site, "ada");
  await sees(page.getByRole("alert"), "The identity provider cannot be reached");
  assert.equal(await statusOf(server, await keyOf(earlier)), 200);
  await server.link("by-key");

  await provider.restart();
  provider.intercept = (request) => request.url === "/token";
  await start(page);
  await sees(page, /The identity provider cannot be reached: timeout/);

  const oldKeys = await (await fetch(`${provider.url}/jwks`)).text();
  provider.configure([server.url], { algorithm: "ES256" });
  provider.intercept = (request, response) => request.url === "/jwks" && response.end(oldKeys);
  await start(page);
  await sees(page, "ID token is not signed by any key that the provider publishes");
  provider.intercept = null;
  await start(page);
  await sees(page, "/by-key");
});

test("a sign-in works on every node, outlives a leader, and is revoked on all", async (t) => {
  const provider = await startProvider(t);
  const voters = await serveVoters(t, provider.flags);
  const [leader, follower] = await eventually(() => byRole(voters));
  const second = await serve(t, ["--group", "eu", "--join", follower.url]);
  const edge = await serve(t, ["--node", "far", "--follow", follower.url]);
  await eventually(() => second.api("GET me"));
  await eventually(() => edge.api("GET me"));
  provider.configure([edge.url], { isPublic: true });
  const page = await signIn(t, { provider, server: edge }, "ada", "people");
  const key = await keyOf(page);
  for (const node of [...voters, second]) await eventually(async () => assert.equal(await statusOf(node, key), 200));

  await leader.stop();
  await eventually(() => edge.api("POST links", { long_url: "https://t.example/" }, key));
  await button(page, `Revoke ${ADA}`).click();
  await confirm(page, "Sign them out");
  await sees(page, "Your sign-in has expired or was revoked.");
  for (const node of [follower, second, edge])
    await eventually(async () => assert.equal(await statusOf(node, key), 401));
});
