// What the dashboard says of errors and of the server's settings.

import assert from "node:assert/strict";
import test from "node:test";
import { button, card, confirm, dialog, go, hasTexts, labelled, open, rows, sees } from "./support/browser.js";
import { eventually, serve } from "./support/server.js";

const FOR_PROGRAMMERS = /--[a-z]|`|\bu(8|16|32|64)\b|shunt import/;

test("a skipped line is shown with its text, and no message names a flag or a type", async (t) => {
  const server = await serve(t);
  await server.link("old");
  const page = await open(t, server, "import");
  const lines = [
    "source,target,expires_at",
    "/old,https://t.example/changed,",
    "/date,https://t.example/,05/03/2099",
    "/caf\xe9,https://t.example/,",
    "/bad,nonsense,",
    "/fine,https://t.example/,",
    "/good,https://t.example/,",
  ];
  const file = { name: "links.csv", mimeType: "text/plain", buffer: Buffer.from(lines.join("\r\n"), "latin1") };
  await labelled(page, "File to import").setInputFiles(file);
  const skipped = rows(page, "Skipped lines");
  await hasTexts(
    skipped.locator(".muted"),
    lines.slice(1, 5).map((line) => line.replace("\xe9", "\ufffd")),
  );
  await sees(skipped, "the option “Replace links that differ” changes it");
  assert.doesNotMatch(await page.locator("main").innerText(), FOR_PROGRAMMERS);

  await go(page, "links");
  await labelled(page, "Long address").fill("mailto:a@t.example");
  await button(page, "Shorten").click();
  assert.doesNotMatch(await page.getByRole("alert").innerText(), FOR_PROGRAMMERS);
  await go(page, "accounts");
  await button(page, "New plan").click();
  await labelled(dialog(page), "Name").fill("huge");
  await dialog(page).locator("[name=rate]").fill("1");
  await dialog(page).locator("[name=burst]").fill("99999999999");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("alert"), "which is out of its range");
});

test("a link to its own path on another port is no loop, but one to shunt's own port is", async (t) => {
  const server = await serve(t);
  await server.api("POST domains", { domain: "127.0.0.1", isolated: false });
  const page = await open(t, server, "links");
  await labelled(page, "Alias").fill("spring");
  await labelled(page, "Long address").fill(`${server.redirects}/spring`);
  await button(page, "Shorten").click();
  await sees(page.getByRole("alert"), "leads back into shunt");
  await labelled(page, "Long address").fill("http://127.0.0.1:9/spring");
  await button(page, "Shorten").click();
  await button(page, "Copy").waitFor();
  const list = `/a\thttp://127.0.0.1:9/a\n/b\t${server.redirects}/b\n`;
  const { imported, problems } = await server.api("POST imports?domain=127.0.0.1", list);
  assert.deepEqual([imported, problems.map(({ line }) => line)], [1, [2]]);
});

test("the host of the base URL is not isolated unasked, and isolating it is warned of and shown", async (t) => {
  const server = await serve(t, ["--base-url", "https://go.example"]);
  for (const alias of ["a", "b"]) await server.link(alias);
  await server.link("own", { domain: "other.example" });
  const visit = () => server.visit("/a", { Host: "go.example" });
  const page = await open(t, server, "domains");
  await button(page, "Add a domain").click();
  await labelled(page, "Domain").fill("GO.example");
  await button(dialog(page), "Add").click();
  await sees(page.getByRole("alert"), /would break 2 links.*“Isolated” is now off/);
  await confirm(page, "Add");
  assert.equal(await visit(), "302 https://t.example/a");

  await button(page, "Edit go.example").click();
  await labelled(page, "Isolated").check();
  await button(page, "Save").click();
  await sees(page.getByRole("alert"), "would break 2 links");
  await confirm(page, "Save");
  assert.equal(await visit(), "404");
  await go(page, "links");
  await sees(page, "Links with no domain do not answer on go.example");
  await hasTexts(rows(page, "Links").locator("[data-label=State]"), ["Active", "Not reachable", "Not reachable"]);
});

test("the pages say when clicks or countries are not counted", async (t) => {
  const uncounting = await open(t, await serve(t, ["--clicks", "false"]), "clicks");
  await sees(uncounting, "This server does not count clicks.");
  assert.equal(await uncounting.getByText("This updates by itself").count(), 0);

  const server = await serve(t, [], { SHUNT_GEOIP: undefined });
  await server.link("a");
  await server.visit("/a");
  await eventually(async () => assert.equal((await server.api("GET stats")).clicks, 1));
  await sees(card(await open(t, server, "clicks"), "Countries"), "Countries are not counted");
});
