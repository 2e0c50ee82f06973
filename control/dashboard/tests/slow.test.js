// Answers that are slow, lost, refused for now, or never come.

import assert from "node:assert/strict";
import test from "node:test";
import { IS_FIREFOX, button, confirm, dialog, go, labelled, open, sees } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { serve } from "./support/server.js";

/** Holds the next such request. The result has a promise of its arrival, and a function that lets it go on. */
async function hold(page, pattern) {
  const [arrival, release] = [signal(), signal()];
  const handler = async (route) => {
    arrival.give();
    await release.given;
    await route.fallback();
  };
  await page.route(pattern, handler, { times: 1 });
  return { arrived: arrival.given, release: release.give };
}

function signal() {
  let give;
  return { given: new Promise((resolve) => (give = resolve)), give };
}

test("after a lost answer, an edit and a new account are neither denied nor made twice", async (t) => {
  const server = await serve(t);
  await server.link("a");
  const { root, loseAnswer } = await startProxy(t, server);
  const page = await open(t, server, "link?code=a", { root });
  loseAnswer(/^PATCH/);
  await button(page, "Edit").click();
  await labelled(page, "Title").fill("Mine");
  await dialog(page).getByText("Routes, split").click();
  await labelled(page, "Password").fill("a secret");
  await button(page, "Save").click();
  await sees(page.getByRole("alert"), "This may have been done all the same.");
  await confirm(page, "Save");
  await sees(page, "Saved /a");

  await go(page, "accounts");
  loseAnswer(/^POST/);
  await button(page, "New account").click();
  await labelled(page, "Name").fill("Acme");
  for (const message of ["This may have been done", "The account Acme exists now."]) {
    await button(page, "Create").click();
    await sees(page.getByRole("alert"), message);
  }
  assert.equal((await server.api("GET accounts")).accounts.length, 1);
});

test("an import cannot be cancelled once it is sent, and one whose answer is lost is not called a preview", async (t) => {
  const server = await serve(t);
  const { root, loseAnswer } = await startProxy(t, server);
  const page = await open(t, server, "import", { root });
  const file = { name: "links.tsv", mimeType: "text/plain", buffer: Buffer.from("/a\thttps://t.example/\n") };
  await labelled(page, "File to import").setInputFiles(file);
  await button(page, "Import 1 link").click();
  loseAnswer(/dry_run=false/);
  const request = await hold(page, /dry_run=false/);
  await button(dialog(page), "Import").click();
  await request.arrived;
  await page.keyboard.press("Escape");
  assert.ok(await button(page, "Cancel").isDisabled());
  request.release();
  await confirm(page, "Cancel");
  await button(page, "Preview again").click();
  await sees(page, "Preview: this file changes nothing");
});

test("what is typed while a link is being made stays", async (t) => {
  const page = await open(t, await serve(t), "links");
  const request = await hold(page, "**/v1/links");
  await labelled(page, "Long address").fill("https://t.example/first");
  await button(page, "Shorten").click();
  await request.arrived;
  await labelled(page, "Long address").fill("https://t.example/second");
  request.release();
  await button(page, "Copy").waitFor();
  assert.equal(await labelled(page, "Long address").inputValue(), "https://t.example/second");
});

test("a slow read ends with its page, so its dialog opens over no other", async (t) => {
  const server = await serve(t);
  await server.link("a");
  const page = await open(t, server, "links");
  const request = await hold(page, "**/v1/links/a");
  await button(page, "Edit /a").click();
  await request.arrived;
  // Firefox does not report that a held request was aborted.
  await Promise.all([IS_FIREFOX || page.waitForEvent("requestfailed"), go(page, "domains")]);
  request.release();
  // The held request would have been answered before a later one.
  await page.evaluate(() => fetch("v1/links/a").then((response) => response.text()));
  assert.equal(await page.locator("dialog, .toast").count(), 0);
});

test("a frozen server is reported, and not shown as up to date", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, "nodes");
  await sees(page, "Up to date");
  server.freeze();
  await sees(page.getByRole("alert"), "The server does not answer.");
  assert.equal(await page.getByText("Up to date", { exact: true }).count(), 0);
});

test("pages load under a plan of one request a second", async (t) => {
  const server = await serve(t);
  await server.api("POST plans", { name: "slow", rate: 1, burst: 1 });
  const { key } = await server.api("POST accounts", { name: "Acme", plan: "slow" });
  const page = await open(t, server, "account", { key });
  await sees(page, "In use here");
});
