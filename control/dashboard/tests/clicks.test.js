// The charts.

import assert from "node:assert/strict";
import test from "node:test";
import { answerFrom, card, go, hasTexts, labelled, open, sees } from "./support/browser.js";
import { addressIn } from "./support/countries.js";
import { MOBILE, eventually, serve } from "./support/server.js";

const DAY_SECONDS = 86_400;
const midnight = Math.floor(Date.now() / 1000 / DAY_SECONDS - 4) * DAY_SECONDS;
const dayName = (second) =>
  new Date(second * 1000).toLocaleDateString("en-US", {
    weekday: "short",
    month: "short",
    day: "numeric",
    timeZone: "UTC",
  });
const ranks = (page, title) => card(page, title).getByRole("listitem");

/** Three clicks and a bot in an evening of UTC, which in Tokyo is the next day, and a click that morning. */
async function serveClicked(t) {
  const server = await serve(t);
  await server.link("a", { title: "First" });
  const evening = {
    path: "/a",
    time: midnight + 20 * 3600,
    address: addressIn("DE"),
    referrer: "https://news.example/x",
  };
  const morning = { path: "/a", time: midnight + 3600, address: addressIn("JP"), agent: MOBILE };
  await server.addClicks([evening, evening, evening, { ...evening, agent: "Googlebot/2.1" }, morning]);
  await eventually(async () => assert.equal((await server.api("GET links/a/stats")).clicks, 4));
  return server;
}

test("a link's page charts its clicks by the browser's days, with their sources", async (t) => {
  const page = await open(t, await serveClicked(t), "link?code=a", { timezoneId: "Asia/Tokyo" });
  await hasTexts(page.locator(".figures > *"), ["Clicks 4", "Visitors 2", "Bots 1"]);
  await hasTexts(ranks(page, "Countries"), ["Germany 3 75%", "Japan 1 25%"]);
  await hasTexts(ranks(page, "Referrers"), ["news.example 3 75%", "Direct 1 25%"]);
  await hasTexts(ranks(page, "Devices"), ["Desktop 3 75%", "Mobile 1 25%"]);

  const busiest = dayName(midnight + DAY_SECONDS);
  const bars = page.getByRole("img", { name: `Busiest day: ${busiest}, with 3 clicks` }).locator("rect.clicks");
  await bars.first().waitFor();
  const [low, high] = await bars.evaluateAll((all) => all.map((bar) => bar.height.baseVal.value));
  assert.equal(Math.round((100 * high) / low), 300);
  await bars.last().hover({ position: { x: 3, y: 3 } });
  await hasTexts(page.locator(".readout"), [`${busiest}: 3 clicks, 1 visitor, 1 bot`]);
  await page.locator(".timeline").press("ArrowLeft");
  await hasTexts(page.locator(".readout"), [`${dayName(midnight)}: 1 click, 1 visitor, 0 bots`]);
  await page.getByText("Show as a table").click();
  await hasTexts(page.getByRole("row", { name: new RegExp(`${busiest} `) }), [`${busiest} 3 1 1`]);
});

test("each period asks for its own buckets, and an unknown zone falls back to its offset", async (t) => {
  const server = await serveClicked(t);
  await server.addClicks([{ path: "/a", time: Math.floor(Date.now() / 1000) - 120 }]);
  await eventually(async () => assert.equal((await server.api("GET links/a/stats")).clicks, 5));
  const page = await open(t, server, "links", { timezoneId: "Asia/Kathmandu" });
  const zones = new Set();
  await page.route(/\/stats\?/, (route) => {
    zones.add(new URL(route.request().url()).searchParams.get("tz"));
    return answerFrom(route, route.request().url().replace("tz=Asia", "tz=Atlantis"));
  });
  await go(page, "link?code=a");
  assert.ok(zones.has("+05:45"));
  for (const [id, buckets, clicks] of [
    ["1h", 60, 1],
    ["24h", 24, 1],
    ["7d", 7, 5],
    ["90d", 90, 5],
    ["1y", 12, 5],
  ]) {
    await page.getByRole("radio", { name: id }).check();
    // The clock may enter a further bucket between the browser's look at it and the server's.
    await eventually(async () => assert.ok([buckets, buckets + 1].includes(await page.locator(".column").count()), id));
    await hasTexts(page.locator(".figures dd").first(), [String(clicks)]);
  }
  await page.reload();
  await page.getByRole("radio", { name: "1y", checked: true }).waitFor();
});

test("top links and missed paths are ranked, and a missed path can be given a link", async (t) => {
  const server = await serveClicked(t);
  await server.link("b");
  for (const path of ["/b", "/caf%C3%A9", "/caf%C3%A9", "/other"]) await server.visit(path, { Host: "go.example" });
  await eventually(async () => assert.equal((await server.api("GET stats/misses")).misses.length, 2));
  await eventually(async () => assert.equal((await server.api("GET stats")).clicks, 5));
  const page = await open(t, server, "clicks");
  await hasTexts(ranks(page, "Top links"), ["/a First 4 80%", "/b https://t.example/b 1 20%"]);
  await hasTexts(ranks(page, "Missed paths"), ["go.example/café 2", "go.example/other 1"]);

  await page.getByRole("link", { name: "Make a link for /café" }).click();
  await labelled(page, "Long address").fill("https://t.example/coffee");
  await page.keyboard.press("Enter");
  await sees(page, `${server.redirects}/caf%C3%A9`);
  assert.equal(await server.visit("/caf%C3%A9"), "302 https://t.example/coffee");
});

test("a link for a path that an isolated domain missed answers there", async (t) => {
  const server = await serve(t);
  await server.api("POST domains", { host: "own.example" });
  const visit = () => server.visit("/x%3Fy", { Host: "own.example" });
  await visit();
  await eventually(async () => assert.equal((await server.api("GET stats/misses")).misses.length, 1));
  const page = await open(t, server, "clicks");
  await page.getByRole("link", { name: "Make a link for /x?y" }).click();
  await labelled(page, "Long address").fill("https://t.example/found");
  await page.keyboard.press("Enter");
  await eventually(async () => assert.equal(await visit(), "302 https://t.example/found"));
});
