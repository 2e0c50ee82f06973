// Making, finding and changing links.

import assert from "node:assert/strict";
import test from "node:test";
import {
  PLAIN_HOST,
  answerFrom,
  button,
  confirm,
  dialog,
  go,
  hasFocus,
  hasTexts,
  labelled,
  open,
  sees,
} from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { serve } from "./support/server.js";

const listed = (page) => page.getByRole("table", { name: "Links" }).locator("a.strong");
const row = (page, name) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });

async function pasted(page) {
  await labelled(page, "Long address").clear();
  await page.keyboard.press("Control+V");
  return labelled(page, "Long address").inputValue();
}

for (const [host, hasClipboard] of [
  ["127.0.0.1", true],
  [PLAIN_HOST, false],
]) {
  test(`an address is shortened and copied on ${host}`, async (t) => {
    const server = await serve(t);
    const page = await open(t, server, "links", { root: server.url.replace("127.0.0.1", host) });
    assert.equal(await page.evaluate(() => "clipboard" in navigator), hasClipboard);
    await labelled(page, "Long address").fill("t.example/long?a=1");
    await page.keyboard.press("Enter");
    await hasFocus(button(page, "Copy"));
    await page.keyboard.press("Enter");
    await sees(page, "Copied");
    await hasFocus(button(page, "Copy"));
    const { links } = await server.api("GET links");
    assert.equal(await pasted(page), links[0].short_url);
    assert.equal(await server.visit(`/${links[0].code}`), "302 https://t.example/long?a=1");
    await hasTexts(listed(page), [`/${links[0].code}`]);
  });
}

test("options are sent, with times in the browser's zone, and a refusal stands at its field", async (t) => {
  const server = await serve(t);
  await server.link("taken");
  const page = await open(t, server, "links", { timezoneId: "America/New_York" });
  const typed = {
    "Long address": "https://t.example/",
    Alias: "taken",
    Title: "A",
    Tags: "x, y z,",
    Expires: "2001-01-01T00:00",
    "Cache for": "60",
  };
  await page.getByText("More options").click();
  for (const [label, text] of Object.entries(typed)) await labelled(page, label).fill(text);
  await labelled(page, "Redirect").selectOption("308");
  await labelled(page, "Pass the query on").check();
  await page.getByText("More options").click();

  for (const [label, message, mended] of [
    ["Expires", "This is in the past.", "2099-07-01T09:30"],
    ["Alias", "/taken is taken.", "free"],
  ]) {
    await button(page, "Shorten").click();
    await hasTexts(page.getByRole("alert"), [message]);
    await hasFocus(labelled(page, label).and(page.locator("[aria-invalid=true]")));
    await labelled(page, label).fill(mended);
  }
  await button(page, "Shorten").click();
  await button(page, "Copy").waitFor();
  const { title, tags, expires_at, max_age, redirect_status, forward_query } = await server.api("GET links/free");
  assert.deepEqual(
    [title, tags, expires_at, max_age, redirect_status, forward_query],
    ["A", ["x", "y z"], "2099-07-01T13:30:00Z", 60, 308, true],
  );
});

test("a create that is sent again after a lost answer makes one link", async (t) => {
  const server = await serve(t);
  const { root, loseAnswer } = await startProxy(t, server);
  const page = await open(t, server, "links", { root });
  loseAnswer(/^POST/);
  await labelled(page, "Long address").fill("https://t.example/");
  await button(page, "Shorten").click();
  await sees(page, "The server cannot be reached.");
  await button(page, "Shorten").click();
  await button(page, "Copy").waitFor();
  assert.equal((await server.api("GET links")).links.length, 1);
});

test("a link is edited, disabled, enabled and deleted, each after a confirmation", async (t) => {
  const server = await serve(t);
  const untouched = { title: "two\nlines", tags: ["a,b"], expires_at: "2099-01-01T00:00:30Z", metadata: { n: 1 } };
  await server.link("team/é 50%", { domain: "a.example", long_url: "https://t.example/old", ...untouched });
  const [name, visit] = ["a.example/team/é 50%", () => server.visit("/team/%C3%A9%2050%25", { Host: "a.example" })];
  const page = await open(t, server, "links");

  await button(page, `Edit ${name}`).click();
  await labelled(dialog(page), "Long address").fill("https://t.example/new");
  await confirm(page, "Save");
  await sees(row(page, name), "https://t.example/new");
  const [{ title, tags, expires_at, metadata }] = (await server.api("GET links")).links;
  assert.deepEqual({ title, tags, expires_at, metadata }, untouched);

  await button(page, `Delete ${name}`).click();
  await confirm(page, "Cancel");
  assert.equal(await visit(), "302 https://t.example/new");
  for (const [verb, state, answer] of [
    ["Disable", "Disabled", "410"],
    ["Enable", "Active", "302 https://t.example/new"],
    ["Delete", "Deleted", "410"],
  ]) {
    await button(page, `${verb} ${name}`).click();
    await confirm(page, verb);
    await sees(row(page, name), state);
    assert.equal(await visit(), answer);
  }
});

test("a change made meanwhile is not overwritten unknowingly", async (t) => {
  const server = await serve(t);
  await server.link("a");
  const page = await open(t, server, "link?code=a");
  await button(page, "Edit").click();
  await labelled(page, "Title").fill("Mine");
  await server.api("PATCH links/a", { long_url: "https://t.example/theirs" });
  await button(page, "Save").click();
  await sees(page.getByRole("alert"), /Someone changed this link.*https:\/\/t.example\/theirs/);
  assert.equal((await server.api("GET links/a")).title, null);
  await confirm(page, "Save");
  await sees(page.getByRole("main"), "Mine");
  assert.equal(await server.visit("/a"), "302 https://t.example/theirs");

  await button(page, "Delete").click();
  await dialog(page).waitFor();
  await server.api("PATCH links/a", { title: "Still needed" });
  await button(dialog(page), "Delete").click();
  await sees(page.getByRole("alert"), "Someone changed this link");
  assert.equal((await server.api("GET links/a")).state, "active");
});

test("links are paged, searched and filtered, and the filters outlast a reload", async (t) => {
  const server = await serve(t);
  const numbered = (_, at) => ({
    alias: `n${at}`,
    long_url: `https://t.example/${at}`,
    tags: at % 20 === 0 ? ["round"] : [],
  });
  await server.api("POST links/batch", { links: Array.from({ length: 41 }, numbered) });
  await server.api("PATCH links/n20", { disabled: true });
  const account = await server.api("POST accounts", { name: "Acme" });
  const theirs = await server.link("thé/irs", {}, account.key);
  const newestFirst = Array.from({ length: 41 }, (_, at) => `/n${40 - at}`);
  const page = await open(t, server, "links");

  await hasTexts(listed(page), newestFirst.slice(0, 25));
  await server.link("meanwhile");
  await button(page, "Show more").click();
  await hasTexts(listed(page), newestFirst);
  await hasFocus(labelled(page, `Select ${newestFirst[25]}`));

  for (const [text, found] of [
    ["n4", ["/n4", "/n40"]],
    [theirs.short_url, ["/thé/irs"]],
    ["/n4", ["/n4", "/n40"]],
    [`${theirs.short_url}/).`, ["/thé/irs"]],
    ["ROUND", ["/n40", "/n20", "/n0"]],
  ]) {
    await labelled(page, "Search").fill(text);
    await hasTexts(listed(page), found);
  }
  await labelled(page, "State").selectOption("disabled");
  await hasTexts(listed(page), ["/n20"]);
  await page.reload();
  await hasTexts(listed(page), ["/n20"]);
  await labelled(page, "Filter by tag").fill("other");
  await button(page, "Clear the filters").click();
  await labelled(page, "Owner").selectOption({ label: "Acme" });
  await hasTexts(listed(page), ["/thé/irs"]);
  await go(page, "link?code=n0");
  await page.getByRole("link", { name: "round" }).click();
  await hasTexts(listed(page), ["/n40", "/n20", "/n0"]);
});

test("a search that finds nothing stops after a few requests, and goes on when asked", async (t) => {
  const server = await serve(t);
  await server.link("old-needle");
  const page = await open(t, server, "links");
  // This is how a table of millions answers: a stretch with no match, and a cursor.
  const cursors = [];
  await page.route(/v1\/links\?(?!.*state=deleted).*q=needle/, (route) => {
    cursors.push(new URL(route.request().url()).searchParams.get("cursor"));
    if (cursors.length <= 6) return route.fulfill({ json: { links: [], next_cursor: `c${cursors.length}` } });
    return answerFrom(route, `${server.url}/v1/links?q=needle`);
  });
  await labelled(page, "Search").fill("needle");
  await sees(page, "Older links have not been searched yet.");
  assert.deepEqual(cursors, [null, "c1", "c2", "c3", "c4"]);
  await button(page, "Search older links").click();
  await hasTexts(listed(page), ["/old-needle"]);
  assert.deepEqual(cursors.slice(5), ["c5", "c6"]);
});
