// Accounts, keys, plans, domains, rules and nodes.

import assert from "node:assert/strict";
import test from "node:test";
import { PLAIN_HOST, button, confirm, dialog, go, hasTexts, labelled, open, rows, sees } from "./support/browser.js";
import { serveVoters } from "./support/cluster.js";
import { eventually, serve } from "./support/server.js";

async function submit(page, opener, fields, verb) {
  await button(page, opener).click();
  for (const [label, text] of Object.entries(fields)) await labelled(dialog(page), label).fill(text);
  await confirm(page, verb);
}

test("a plan and an account are made, and its keys are shown once, copied and revoked", async (t) => {
  const server = await serve(t);
  await server.api("POST domains", { domain: "a.example" });
  const page = await open(t, server, "accounts", { root: server.url.replace("127.0.0.1", PLAIN_HOST) });
  await submit(page, "New plan", { Name: "small", "New links a month": "1500" }, "Create");
  await submit(page, "Edit small", { "Requests a second, for each key": "500" }, "Save");
  await hasTexts(rows(page, "Plans"), ["small 1,500 500/s, 500 at once No limit"]);
  await button(page, "New plan").click();
  await labelled(page, "Name").fill("small");
  await button(page, "Create").click();
  await sees(page, "There is a plan of this name.");
  await confirm(page, "Cancel");

  await button(page, "New account").click();
  await labelled(page, "Name").fill("Acme");
  await labelled(page, "Plan").selectOption("small");
  await labelled(page, "a.example").check();
  await confirm(page, "Create");
  const first = await page.locator(".secret").innerText();
  const { account } = await server.api("GET me", undefined, first);
  assert.deepEqual([account.name, account.plan, account.domains], ["Acme", "small", ["a.example"]]);
  await button(page, "Copy").click();
  await confirm(page, "Done");

  await page.getByRole("link", { name: "Acme" }).click();
  await button(page, "New key").click();
  await labelled(page, "Name").press("Control+V");
  assert.equal(await labelled(page, "Name").inputValue(), first);
  await labelled(page, "Name").fill("Reports");
  await labelled(page, "Scope").selectOption("read");
  await confirm(page, "Create");
  const second = await page.locator(".secret").innerText();
  await confirm(page, "Done");
  assert.equal((await server.api("GET me", undefined, second)).scope, "read");
  await submit(page, "Revoke Reports", {}, "Revoke");
  await assert.rejects(server.api("GET me", undefined, second), /unauthorized/);

  await submit(page, "Edit", { Name: "Acme Ltd" }, "Save");
  await hasTexts(page.locator("h1"), ["Acme Ltd"]);
  await submit(page, "Suspend", {}, "Suspend");
  await sees(page, "This account is suspended.");
  await assert.rejects(server.api("GET me", undefined, first), /suspended/);
  assert.ok(!(await page.content()).includes(first));
});

test("domains and rules take effect, and the audit log tells of it", async (t) => {
  const server = await serve(t);
  await server.link("bait", { long_url: "https://bad.example/" });
  const page = await open(t, server, "domains");
  await submit(page, "Add a domain", { Domain: "a.example" }, "Add");
  await hasTexts(rows(page, "Domains"), ["a.example The 404 page Its own links"]);
  await submit(page, "Edit a.example", { "Fallback address": "https://t.example/home" }, "Save");
  assert.equal(await server.visit("/bait", { Host: "a.example" }), "302 https://t.example/home");
  await submit(page, "Remove a.example", {}, "Remove");
  await sees(page, "No domains");

  await go(page, "rules");
  await button(page, "Deny a host").click();
  await labelled(page, "Host").fill("bad.example");
  await button(dialog(page), "Deny").click();
  await sees(page, "This takes down 1 link");
  await confirm(page, "Deny");
  await submit(page, "Allow a host", { Host: "good.example" }, "Allow");
  await labelled(page, "Search").fill("good");
  await hasTexts(rows(page, "Rules").locator(".badge"), ["Allow"]);
  await submit(page, "Delete good.example", {}, "Delete");
  assert.deepEqual(
    (await server.api("GET rules")).rules.map(({ domain }) => domain),
    ["bad.example"],
  );
  await eventually(async () => assert.equal(await server.visit("/bait"), "410"));
  await go(page, "link?code=bait");
  await sees(page, /Taken down: .*bad\.example/);
  assert.equal(await page.getByRole("link", { name: "https://bad.example/" }).count(), 0);

  await go(page, "audit");
  await hasTexts(rows(page, "Audit log").filter({ hasText: "a.example" }).locator(".badge"), [
    "domain.remove",
    "domain.edit",
    "domain.add",
  ]);
});

test("an edge serves the dashboard, and still shows the nodes once its primary is gone", async (t) => {
  const primary = await serve(t, ["--node", "main"]);
  const edge = await serve(t, ["--node", "far", "--follow", primary.url]);
  await eventually(() => edge.link("a"));
  const page = await open(t, edge, "links");
  await sees(page, "https://t.example/a");
  await go(page, "nodes");
  await sees(rows(page, "Nodes").filter({ hasText: "far (this node)" }), "Up to date");
  await primary.stop();
  await sees(page, "No primary can be reached.");
  await page.reload();
  await hasTexts(rows(page, "Nodes").locator(".badge"), ["No primary"]);
});

test("voters are shown with their roles, and one that stops as unreachable", async (t) => {
  const voters = await serveVoters(t);
  const edge = await serve(t, ["--node", "far", "--follow", voters[0].url]);
  await eventually(() => edge.api("POST links", { long_url: "https://t.example/" }));
  const page = await open(t, edge, "nodes");
  const roles = rows(page, "Nodes").locator("[data-label=Role]");
  await eventually(async () =>
    assert.deepEqual((await roles.allInnerTexts()).sort(), ["Edge", "Follower", "Follower", "Leader"]),
  );
  await sees(page, "3 of 3");
  await voters[2].stop();
  await sees(rows(page, "Nodes").filter({ hasText: voters[2].peerUrl }), /^Unreachable$/);
  await sees(page, "2 of 3");
});

test("groups are shown with their slots, and a page says when it lacks one", async (t) => {
  const first = await serve(t, ["--group", "us"]);
  const second = await serve(t, ["--group", "eu", "--join", first.url]);
  await eventually(() => second.api("POST cluster/rebalance", {}));
  const page = await open(t, first, "nodes");
  await sees(rows(page, "Groups").filter({ hasText: "us (this node's)" }), "2,048");
  await second.stop();
  await sees(rows(page, "Groups").filter({ hasText: second.url }), /^Unreachable$/);
  await go(page, "links");
  await sees(page, "This lacks what is in eu, which cannot be reached.");
});
