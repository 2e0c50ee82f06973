// Importing and exporting.

import assert from "node:assert/strict";
import test from "node:test";
import { button, confirm, dialog, download, go, hasTexts, labelled, open, rows, sees } from "./support/browser.js";
import { ADMIN_KEY, serve } from "./support/server.js";

const LIST = `source,target,clicks
/new,https://t.example/new,1200
/old,https://t.example/changed,
/bad,nonsense,
,https://t.example/minted,
`;

const totals = (page) => page.locator(".figures > *");
const choose = (page, name, content) =>
  labelled(page, "File to import").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(content) });

async function drop(page, name, content) {
  const dataTransfer = await page.evaluateHandle(
    ([fileName, text]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], fileName));
      return transfer;
    },
    [name, content],
  );
  await page.locator("h1").dispatchEvent("drop", { dataTransfer });
}

test("a dropped file is previewed, and changes nothing until its import is confirmed", async (t) => {
  const server = await serve(t);
  await server.link("old");
  const page = await open(t, server, "import");
  await drop(page, "links.csv", LIST);
  await hasTexts(totals(page), ["New 2", "Replaced 0", "Unchanged 0", "Skipped 2"]);
  await hasTexts(rows(page, "Skipped lines").locator(".number"), ["3", "4"]);

  await page.getByText("Options").click();
  await labelled(page, "Replace links that differ").check();
  await hasTexts(totals(page), ["New 2", "Replaced 1", "Unchanged 0", "Skipped 1"]);
  await hasTexts(rows(page, "Changes").filter({ hasText: "/old" }), [
    "3 Replace /old https://t.example/changed was https://t.example/old",
  ]);
  await button(page, "Import 3 links").click();
  await sees(dialog(page), "1 existing link will be replaced.");
  assert.deepEqual([await server.visit("/new"), await server.visit("/old")], ["404", "302 https://t.example/old"]);

  await confirm(page, "Import");
  const code = await rows(page, "New codes").locator(".strong").innerText();
  for (const [path, target] of [
    ["new", "new"],
    ["old", "changed"],
    [code, "minted"],
  ]) {
    assert.equal(await server.visit(`/${path}`), `302 https://t.example/${target}`);
  }
  await go(page, "link?code=new");
  await hasTexts(totals(page).last(), ["Clicks before import 1,200"]);
});

test("an export of over 16 MiB is imported as one change, with its progress shown", async (t) => {
  const source = await serve(t);
  const long_url = `https://t.example/${"x".repeat(20_000)}`;
  for (const batch of ["a", "b"]) {
    const links = Array.from({ length: 450 }, (_, at) => ({ alias: batch + at, long_url }));
    await source.api("POST links/batch", { links });
  }
  const exported = await fetch(`${source.url}/v1/export`, { headers: { Authorization: `Bearer ${ADMIN_KEY}` } });
  const content = `${await exported.text()}{"code": "bad"}\n`;
  assert.ok(content.length > 16 * 2 ** 20);

  const server = await serve(t);
  const page = await open(t, server, "import");
  await page.evaluate(() => {
    const note = (records) => (window.shares ??= []).push(...records.map(({ target }) => target.value));
    new MutationObserver(note).observe(document.body, { subtree: true, attributeFilter: ["value"] });
  });
  await drop(page, "links.jsonl", content);
  await sees(rows(page, "Skipped lines"), '{"code": "bad"}');
  await button(page, "Import 900 links").click();
  await confirm(page, "Import");
  assert.equal((await server.api("GET links/b449")).long_url, long_url);
  assert.equal((await server.api("GET changes")).changes.length, 1);
  assert.equal((await page.evaluate(() => window.shares)).at(-1), 1);
});

test("a file is imported with the options last typed", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, "import");
  await choose(page, "old.tsv", Buffer.from("/café\thttps://t.example/\n", "latin1"));
  await page.getByText("Options").click();
  await labelled(page, "Encoding").fill("klingon");
  await sees(page.getByRole("alert"), /cannot be imported.*encoding/);
  await labelled(page, "Encoding").fill("windows-1252");
  await labelled(page, "Domain").fill("a.example");
  await button(page, "Import 1 link").click();
  await confirm(page, "Import");
  assert.equal(await server.visit("/caf%C3%A9", { Host: "a.example" }), "302 https://t.example/");
  assert.equal(await server.visit("/caf%C3%A9"), "404");
});

test("all links are downloaded in the chosen format", async (t) => {
  const server = await serve(t);
  await server.link("a");
  await server.api("POST links", { long_url: "https://t.example/", starts_at: "2100-01-01" });
  const page = await open(t, server, "import");
  await button(page, "Export").click();
  await labelled(dialog(page), "Format").selectOption("netlify");
  const { name, text } = await download(page, () => confirm(page, "Download"));
  assert.equal(name, "_redirects");
  assert.match(text, /^\/a\s+https:\/\/t.example\/a\s+302/m);
  await sees(page, /cannot hold everything/);
});

test("a file is imported with the chosen status and query rule, and a foreign one is refused", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, "import");
  await choose(page, "redirects.yml", "redirects:\n  - from: /a\n    to: /b\n");
  await sees(page.getByRole("alert"), /cannot be imported.*YAML/);
  await choose(page, ".htaccess", "Redirect 301 /old /new\n");
  await button(page, "Import 2 rules").waitFor();

  await choose(page, "_redirects", "/a /b\n");
  await page.getByText("Options").click();
  await labelled(page, "Format").selectOption("cloudflare-pages");
  await labelled(page, "Redirect status").selectOption("308");
  await labelled(page, "Visitor's query").selectOption("false");
  await button(page, "Import 1 link").click();
  await confirm(page, "Import");
  assert.equal(await server.visit("/a?x=1"), "308 /b");
});

test("CSV is downloaded with a byte order mark for Excel", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, "import");
  await button(page, "Export").click();
  await labelled(dialog(page), "Format").selectOption("csv");
  await labelled(dialog(page), "Add a byte order mark").check();
  assert.match((await download(page, () => confirm(page, "Download"))).text, /^\ufeffcode,/);
});

test("a change to a synced link comes with a warning", async (t) => {
  const server = await serve(t);
  await server.api("POST imports?sync=website", "/a\thttps://t.example/a\n");
  const page = await open(t, server, "link?code=a");
  await button(page, "Edit").click();
  await sees(dialog(page), "belongs to the list website");
});
