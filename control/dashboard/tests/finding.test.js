// Finding a link or an account, and finding one's way back.

import assert from "node:assert/strict";
import test from "node:test";
import { PHONE, button, confirm, go, hasTexts, labelled, open, rows, sees, settled } from "./support/browser.js";
import { eventually, serve } from "./support/server.js";

const names = (page) => rows(page, "Links").locator("a.strong");

async function search(page, query, expected) {
  await go(page, `links?${new URLSearchParams(query)}`);
  assert.deepEqual(await names(page).allInnerTexts(), expected, JSON.stringify(query));
}

test("a pasted address finds what a visit would get, but not on a host that does not lead here", async (t) => {
  const server = await serve(t, ["--base-url", "https://corp.example/go"]);
  await server.api("POST domains", { domain: "shared.example", isolated: false });
  for (const alias of ["spring", "gone"]) await server.link(alias, { long_url: "https://t.example/" });
  await server.link("docs/:page", { long_url: "https://t.example/:page" });
  await server.api("DELETE links/gone");
  const page = await open(t, server, "nodes");
  for (const [q, expected] of [
    ["https://corp.example/go/spring?utm_source=mail", ["/spring"]],
    ["corp.example/go/SPRING", ["/spring"]],
    ["https://corp.example/go/docs/intro", ["/docs/:page"]],
    ["https://corp.example/go/gone", ["/gone"]],
    ["GON", ["/gone"]],
    ["https://shared.example/spring", ["/spring"]],
    ["https://unrelated.example/spring", []],
  ]) {
    await search(page, { q }, expected);
  }
});

test("several words match in any order, and a tag in any letter case", async (t) => {
  const server = await serve(t);
  await server.link("a", { title: "Spring sale in Europe", tags: ["Sale", "Only One"] });
  await server.link("b", { title: "Europe", tags: ["SALE"] });
  await server.link("c", { tags: ["sales"] });
  const page = await open(t, server, "nodes");
  await search(page, { q: "europe spring" }, ["/a"]);
  await search(page, { q: '"in europe" spring' }, ["/a"]);
  await search(page, { q: '"europe spring"' }, []);
  await search(page, { tag: "only one" }, ["/a"]);
  await search(page, { tag: "sale" }, ["/b", "/a"]);
  await button(page, "Change all that match").click();
  await confirm(page, "Change them");
  await sees(page, "Changed 2 links");
  assert.equal(await server.visit("/c"), "302 https://t.example/c");
});

test("the selected links are changed as one change, and no others", async (t) => {
  const server = await serve(t);
  for (const alias of ["a", "b"]) await server.link(alias);
  await server.link("a", { domain: "go.example" });
  const page = await open(t, server, "links");
  await labelled(page, "Select /b").check();
  await button(page, "Select all shown").click();
  await labelled(page, "Select /a").uncheck();
  await sees(page, "2 links selected");
  await button(page, "Change selected").click();
  await labelled(page, "What to do").selectOption("delete");
  await confirm(page, "Change them");
  await hasTexts(names(page), ["/a"]);
  const { changes } = await server.api("GET changes");
  assert.deepEqual(
    changes.map(({ subject, counts }) => [subject, counts.deleted]),
    [["2 selected", 2]],
  );
});

test("going back returns to the list's filter, length and place, and the period stays", async (t) => {
  const server = await serve(t);
  const links = Array.from({ length: 60 }, (_, at) => ({ alias: `n${at}`, long_url: "https://t.example/" }));
  await server.api("POST links/batch", { links });
  const page = await open(t, server, "links?state=active");
  await button(page, "Show more").click();
  const link = page.getByRole("link", { name: "/n15", exact: true });
  const backLink = page.locator("main").getByRole("link", { name: "Links" });
  for (const goBack of [() => page.evaluate(() => history.back()), () => backLink.click()]) {
    await link.scrollIntoViewIfNeeded();
    const place = await page.evaluate(() => scrollY);
    assert.ok(place > 0);
    await link.click();
    await page.getByRole("radio", { name: "7d" }).check();
    await goBack();
    await link.waitFor();
    await settled(page);
    assert.deepEqual([await names(page).count(), await page.evaluate(() => scrollY)], [50, place]);
    assert.equal(await labelled(page, "State").inputValue(), "active");
  }
  await go(page, "clicks");
  await page.getByRole("radio", { name: "7d", checked: true }).waitFor();
});

test("accounts are in the order of their names, and can be searched", async (t) => {
  const server = await serve(t);
  for (const name of ["team 10", "Zeta", "Team 9", "acme"]) await server.api("POST accounts", { name });
  const page = await open(t, server, "accounts");
  const shown = rows(page, "Accounts").locator("a");
  await hasTexts(shown, ["acme", "Team 9", "team 10", "Zeta"]);
  await labelled(page, "Search").fill("10 TEAM");
  await hasTexts(shown, ["team 10"]);
  await go(page, "audit");
  await hasTexts(rows(page, "Audit log").filter({ hasText: "key.create" }).locator("a"), [
    "acme",
    "Team 9",
    "Zeta",
    "team 10",
  ]);
});

test("on a phone, the end of a long link and of a missed path can be read", async (t) => {
  const server = await serve(t);
  const start = "campaigns/2030/spring/newsletter/subscribers/europe";
  await server.link(`${start}/a`);
  await server.visit(`/${start}/b`);
  await eventually(async () => assert.equal((await server.api("GET stats/misses")).misses.length, 1));
  const page = await open(t, server, "links", PHONE);
  const isCut = (text) =>
    page
      .getByText(text)
      .first()
      .evaluate((element) => element.scrollWidth > element.clientWidth);
  assert.deepEqual([await isCut(`/${start}/a`), await isCut(`https://t.example/${start}/a`)], [false, false]);
  await go(page, "clicks");
  assert.equal(await isCut(`/${start}/b`), false);
});
