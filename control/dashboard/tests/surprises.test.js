// No write does more than its user has seen, and no text says what is not so.

import assert from "node:assert/strict";
import test from "node:test";
import { button, confirm, dialog, go, hasTexts, labelled, open, rows, sees } from "./support/browser.js";
import { serve } from "./support/server.js";

/** Presses the button, expects the warning, and goes ahead. */
async function insist(page, verb, warning) {
  await button(dialog(page), verb).click();
  await sees(page.getByRole("alert"), warning);
  await confirm(page, verb);
}

test("an edit of an account, a plan or a domain keeps what another tab has changed, or shows it", async (t) => {
  const server = await serve(t);
  for (const domain of ["a.example", "b.example"]) await server.api("POST domains", { domain });
  await server.api("POST plans", { name: "small", monthly_quota: 5 });
  const { id } = await server.api("POST accounts", { name: "Acme" });

  const page = await open(t, server, `account?id=${id}`);
  await button(page, "Edit").click();
  await labelled(page, "Name").fill("Mine");
  await labelled(page, "a.example").check();
  await server.api(`PATCH accounts/${id}`, { name: "Theirs", plan: "small", domains: ["b.example"] });
  await insist(page, "Save", "The name is now Theirs.");
  const { name, plan, domains } = await server.api(`GET accounts/${id}`);
  assert.deepEqual([name, plan, domains.toSorted()], ["Mine", "small", ["a.example", "b.example"]]);

  await go(page, "accounts");
  await button(page, "Edit small").click();
  await labelled(page, "Requests a second, for each key").fill("50");
  await server.api("POST plans", { name: "small", monthly_quota: 9 });
  await confirm(page, "Save");
  await hasTexts(rows(page, "Plans"), ["small 9 50/s, 50 at once No limit"]);
  await button(page, "Edit small").click();
  await labelled(page, "Requests a second, for each key").fill("");
  await confirm(page, "Save");
  await button(page, "New account").click();
  await labelled(page, "Name").fill("Mine");
  await button(page, "Create").click();
  await sees(page.getByRole("alert"), "There is an account named Mine already");
  await confirm(page, "Cancel");

  await go(page, "domains");
  await button(page, "Edit a.example").click();
  await labelled(page, "Fallback address").fill("https://t.example/");
  await server.api("PATCH domains/a.example", { isolated: false });
  await confirm(page, "Save");
  assert.equal((await server.api("GET domains/a.example")).isolated, false);
});

test("a tag with a comma stays one, and a conflict names the tags", async (t) => {
  const server = await serve(t);
  await server.link("a", { tags: ["Smith, John", 'a "b"'] });
  const page = await open(t, server, "link?code=a");
  await button(page, "Edit").click();
  await labelled(page, "Tags").fill(`${await labelled(page, "Tags").inputValue()}, new`);
  await server.api("PATCH links/a", { tags: ["theirs"] });
  await insist(page, "Save", "The list of tags is now theirs.");
  assert.deepEqual((await server.api("GET links/a")).tags, ["Smith, John", 'a "b"', "new"]);
});

test("an alias that is a pattern, or that of an ended link, is confirmed first", async (t) => {
  const server = await serve(t);
  await server.link("old");
  await server.api("DELETE links/old");
  const page = await open(t, server, "links");
  for (const [alias, warning, path, before] of [
    ["old", "/old is deleted. A new link takes its place", "/old", "410"],
    [":x", "/:x is a pattern", "/anything", "404"],
  ]) {
    await labelled(page, "Long address").fill("https://t.example/new");
    await labelled(page, "Alias").fill(alias);
    await button(page, "Shorten").click();
    await sees(page.getByRole("alert"), warning);
    assert.equal(await server.visit(path), before);
    await button(page, "Shorten").click();
    await button(page, "Copy").waitFor();
    assert.equal(await server.visit(path), "302 https://t.example/new");
  }
});

test("a link that is made while viewing an account is that account's, and names it", async (t) => {
  const server = await serve(t);
  const { id } = await server.api("POST accounts", { name: "Acme" });
  const page = await open(t, server, `links?account=${id}`);
  await labelled(page, "Long address").fill("https://t.example/");
  await button(page, "Shorten").click();
  await rows(page, "Links").waitFor();
  await labelled(page, "Long address").fill("https://t.example/");
  await labelled(page, "Alias").fill("q/:id");
  for (const text of ["is a pattern", "It is the admin's"]) {
    await button(page, "Shorten").click();
    await sees(page, text);
  }
  await rows(page, "Links").getByRole("link").click();
  await page.getByRole("link", { name: "Acme" }).waitFor();
});

test("a restore, a bulk change and an import stop for what has changed since they were shown", async (t) => {
  const server = await serve(t);
  const { id, key } = await server.api("POST accounts", { name: "Acme" });
  await server.link("a", { tags: ["old"] }, key);
  await server.api("PATCH links/a", { title: "Second" });
  const page = await open(t, server, "link?code=a");
  await button(page, "Restore").click();
  await server.api("PATCH links/a", { password: "a secret" });
  await insist(page, "Restore", "The password is now on.");

  await go(page, `links?account=${id}&tag=old`);
  await button(page, "Change all that match").click();
  await sees(dialog(page), "is a takedown");
  await server.link("b", { tags: ["old"] }, key);
  await insist(page, "Change them", "The filter now finds 2 links");

  await go(page, "import");
  await page.getByText("Options").click();
  await labelled(page, "Replace links that differ").check();
  const file = { name: "links.tsv", mimeType: "text/plain", buffer: Buffer.from("/c\thttps://t.example/listed\n") };
  await labelled(page, "File to import").setInputFiles(file);
  await button(page, "Import 1 link").click();
  await server.link("c");
  await insist(page, "Import", "This would now replace 1 existing link.");
});

test("a rule says what it takes down and which rule it replaces", async (t) => {
  const server = await serve(t);
  await server.link("a");
  const page = await open(t, server, "rules");
  for (const [verb, warning] of [
    ["Deny", "This takes down 1 link, such as /a."],
    ["Allow", "This replaces the rule to deny t.example."],
  ]) {
    await button(page, `${verb} a host`).click();
    await labelled(page, "Host").fill("T.example");
    await insist(page, verb, warning);
  }
});

test("enabling, deleting and the quota are described as they are", async (t) => {
  const server = await serve(t);
  const ended = {
    code: "ended",
    long_url: "https://t.example/",
    expires_at: "2100-01-01",
    disabled: true,
    max_age: 600,
  };
  await server.api("POST imports", JSON.stringify(ended));
  const page = await open(t, server, "link?code=ended");
  await page.clock.setFixedTime(new Date("2100-02-01"));
  for (const [verb, text] of [
    ["Enable", "It has expired, so it will not redirect"],
    ["Delete", "may go on using it for 600 seconds"],
  ]) {
    await button(page, verb).click();
    await sees(dialog(page), text);
    await confirm(page, "Cancel");
  }

  await server.api("POST plans", { name: "small", monthly_quota: 5 });
  const { id, key } = await server.api("POST accounts", { name: "Acme", plan: "small" });
  const own = await open(t, server, "links", { key });
  for (const alias of ["a", "b"]) await server.link(alias, {}, key);
  await server.api("POST plans", { name: "small", monthly_quota: 1 });
  await go(own, "account");
  await sees(own, "2, and the plan now allows 1");
  await server.api(`PATCH accounts/${id}`, { suspended: true });
  await own.reload();
  await sees(own, /suspended/);
});
