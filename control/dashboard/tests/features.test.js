// Smart links, bulk edits, undo, rulesets, files and webhooks.

import assert from "node:assert/strict";
import test from "node:test";
import {
  button,
  card,
  confirm,
  dialog,
  download,
  go,
  hasTexts,
  labelled,
  open,
  rows,
  sees,
} from "./support/browser.js";
import { MOBILE, eventually, serve } from "./support/server.js";

const listed = (page) => rows(page, "Links").locator("a.strong");

test("a link gets routes, a split, campaign parameters, a limit and a password, and loses them again", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, "links");
  await labelled(page, "Long address").fill("https://t.example/?a=%7E#top");
  await labelled(page, "Alias").fill("app");
  for (const section of ["More options", "Routes, split", "Campaign parameters"]) await page.getByText(section).click();
  await labelled(page, "Source").fill("news letter");
  await button(page, "Add a route").click();
  await labelled(page, "Is one of").fill("ios, android");
  await labelled(page, "Goes to").fill("store.example/app");
  await button(page, "Add a share").click();
  await labelled(page, "Share goes to").fill("https://t.example/b");
  await labelled(page, "Click limit").fill("5");
  await button(page, "Shorten").click();
  await button(page, "Copy").waitFor();
  assert.equal((await server.api("GET links/app")).long_url, "https://t.example/?a=%7E&utm_source=news%20letter#top");
  assert.equal(await server.visit("/app", { "User-Agent": MOBILE }), "302 https://store.example/app");
  assert.equal(await server.visit("/app"), "302 https://t.example/b");

  await go(page, "link?code=app");
  for (const text of ["System is ios, android", "Share of 100%", "2 of 5 used"]) await sees(page, text);
  async function edit(change) {
    await button(page, "Edit").click();
    await dialog(page).getByText("Routes, split").click();
    await change(dialog(page));
    await confirm(page, "Save");
  }
  await edit((form) => labelled(form, "Password").fill("open sesame"));
  await sees(page, "asks for a password");
  await edit((form) => button(form, "Remove this share").click());
  assert.equal(await server.visit("/app"), "200");
  await edit((form) => labelled(form, "Remove the password").check());
  assert.match(await server.visit("/app"), /^302 .*utm_source/);
});

test("a QR code is shown and saved", async (t) => {
  const server = await serve(t);
  const { short_url } = await server.link("a");
  const page = await open(t, server, "link?code=a");
  await button(page, "QR code").click();
  const shades = await page
    .getByRole("img", { name: `QR code of ${short_url}` })
    .evaluate((canvas) => [...new Set(canvas.getContext("2d").getImageData(0, 512, 1024, 1).data)].sort());
  assert.deepEqual(shades, [0, 255]);
  assert.match((await download(page, () => button(page, "SVG").click())).text, /<svg/);
});

test("links are sorted by clicks, found by a tag, changed together, and that is undone", async (t) => {
  const server = await serve(t);
  for (const alias of ["a", "b"]) await server.link(alias, { tags: ["spring"] });
  await server.link("c");
  for (const path of ["/a", "/a", "/c"]) await server.visit(path);
  await eventually(async () => assert.equal((await server.api("GET stats")).clicks, 3));
  const page = await open(t, server, "links");
  await labelled(page, "Order").selectOption("clicks");
  await hasTexts(listed(page), ["/a", "/c", "/b"]);
  await hasTexts(rows(page, "Links").locator(".number"), ["2", "1", "0"]);

  await page.getByRole("link", { name: "spring" }).first().click();
  await button(page, "Change all that match").click();
  await sees(dialog(page), "Change 2 links?");
  await labelled(page, "What to do").selectOption("delete");
  await confirm(page, "Change them");
  assert.deepEqual([await server.visit("/a"), await server.visit("/c")], ["410", "302 https://t.example/c"]);

  await server.link("b", { long_url: "https://t.example/new" });
  await go(page, "changes");
  await rows(page, "Changes").filter({ hasText: "2 links deleted" }).getByRole("button").click();
  await confirm(page, "Undo");
  await hasTexts(rows(page, "Left alone"), ["/b It has been changed since."]);
  assert.equal(await server.visit("/a"), "302 https://t.example/a");
});

test("a link is undeleted, and gets an earlier state back", async (t) => {
  const server = await serve(t);
  await server.link("a");
  await server.api("PATCH links/a", { long_url: "https://t.example/second" });
  await server.api("DELETE links/a");
  const page = await open(t, server, "links?q=a");
  await listed(page).click();
  await button(page, "Undelete").click();
  await confirm(page, "Restore");
  assert.equal(await server.visit("/a"), "302 https://t.example/second");
  await button(rows(page, "History").filter({ hasText: "link.edit" }), "Restore").click();
  await confirm(page, "Restore");
  assert.equal(await server.visit("/a"), "302 https://t.example/a");
});

test("an address is explained, down to its rule, whose clicks are shown", async (t) => {
  const server = await serve(t);
  await server.link("new");
  await server.api("POST imports?name=.htaccess", "RewriteEngine On\nRewriteRule ^old$ /new [R=301,L]\n");
  await server.visit("/old");
  await eventually(async () => assert.equal((await server.api("GET rulesets/htaccess/stats")).rules[0].clicks, 1));
  const page = await open(t, server, "explain");
  await labelled(page, "Address").fill("/old");
  await button(page, "Explain").click();
  await hasTexts(rows(page, "Steps").locator(".badge"), ["301", "302"]);
  await sees(page, "(.htaccess, line 2)");
  await page.getByRole("link", { name: "htaccess" }).click();
  await hasTexts(rows(page, "Rules").filter({ hasText: "^old$" }).locator(".number"), ["1", "0"]);
  await page.goBack();
  await sees(page, "(.htaccess, line 2)");
  await page.goForward();
  await page.getByRole("main").getByRole("link", { name: "Rulesets" }).click();
  await button(page, "Delete htaccess").click();
  await confirm(page, "Delete");
  assert.equal(await server.visit("/old"), "404");
});

test("an account stores its domain's files, has a webhook, imports, and is shown how to claim a domain", async (t) => {
  const server = await serve(t, ["--webhook-network", "127.0.0.1/32"]);
  await server.api("POST domains", { domain: "go.acme.example" });
  const { key } = await server.api("POST accounts", { name: "Acme", domains: ["go.acme.example"] });
  const file = (name, text) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  const page = await open(t, server, "domains", { key });
  await button(page, "Files of go.acme.example").click();
  await labelled(page, "Path").fill("robots.txt");
  await labelled(page, "File").setInputFiles(file("robots.txt", "User-agent: *"));
  await button(page, "Store").click();
  await hasTexts(rows(page, "Files").locator(".number"), ["13 bytes"]);
  assert.equal(await server.visit("/robots.txt", { Host: "go.acme.example" }), "200");
  await page.keyboard.press("Escape");
  await button(page, "Add a domain").click();
  await labelled(dialog(page), "Domain").fill("new.acme.example");
  await confirm(page, "Continue");
  await sees(dialog(page), "_shunt.new.acme.example");

  await go(page, "import");
  await labelled(page, "File to import").setInputFiles(file("links.tsv", "/ours\thttps://t.example/\n"));
  await button(page, "Import 1 link").click();
  await confirm(page, "Import");
  assert.equal((await server.api("GET links", undefined, key)).links[0].code, "ours");

  await go(page, "webhooks");
  await button(page, "Add a webhook").click();
  await labelled(page, "Address").fill(`${server.url}/hook`);
  await labelled(page, "Created").uncheck();
  await confirm(page, "Add");
  await sees(dialog(page), "whsec_");
  await confirm(page, "Done");
  await sees(rows(page, "Webhooks"), "edited, disabled, expired, deleted");
  await button(page, `Remove ${server.url}/hook`).click();
  await confirm(page, "Remove");
  await sees(page, "No webhooks");
});

test("a cluster's problem is shown with what to do next", async (t) => {
  const primary = await serve(t);
  const edge = await serve(t, ["--node", "far", "--follow", primary.url]);
  const page = await open(t, primary, "nodes");
  await sees(rows(page, "Nodes"), "far");
  await edge.stop();
  await sees(page, "The edge “far” has not been connected");
  await sees(page, "Next: start it");
});

test("clicks appear without a reload, and a path that no alias can stand for gets no offer", async (t) => {
  const server = await serve(t);
  await server.link("a");
  const page = await open(t, server, "clicks");
  for (const path of ["/a", "/:id", "/_/x", "/plain"]) await server.visit(path);
  await hasTexts(page.locator(".figures dd").first(), ["1"]);
  await sees(card(page, "Missed paths"), "/:id");
  await sees(card(page, "Missed paths"), "/plain");
  assert.equal(await page.getByRole("link", { name: "Make a link for" }).count(), 1);
});
