// Users' text stays text, wherever it is shown, and does not break the layout of a phone.

import assert from "node:assert/strict";
import test from "node:test";
import { PHONE, button, dialog, go, labelled, open, sees } from "./support/browser.js";
import { eventually, serve } from "./support/server.js";

const MARKUP = `"'><img/src=x/onerror=alert(1)><script>alert(2)</script>`;
const LONG = "W".repeat(120);
const NAME = `${MARKUP} ${LONG}`.slice(0, 100);

async function addHostileText(server) {
  const domain = `${"w".repeat(60)}.${"w".repeat(60)}.example`;
  await server.api("POST domains", { domain, fallback_url: `https://t.example/${LONG}` });
  await server.api("POST rules", { domain: `bad.${domain}`, action: "deny" });
  await server.api("POST plans", { name: NAME });
  const account = await server.api("POST accounts", { name: NAME, plan: NAME, domains: [domain] });
  await server.api(`POST accounts/${account.id}/keys`, { name: NAME });
  const tags = [MARKUP, LONG, "__proto__", "\u202Ereversed"];
  const link = await server.link(`${MARKUP}?#&%${LONG}`, {
    long_url: `https://t.example/${MARKUP}${LONG}`,
    title: MARKUP + LONG,
    tags,
  });
  await server.link("mail", { long_url: "mailto:a@t.example" });
  const path = link.short_url.slice(server.redirects.length);
  for (const Referer of [`https://${MARKUP}/`, MARKUP, "https://__proto__/", `https://${domain}/`]) {
    assert.match(await server.visit(path, { Referer }), /^302/);
  }
  await server.visit(`/missed${MARKUP}${LONG}%ff`);
  await eventually(async () => assert.equal((await server.api("GET stats")).clicks, 4));
  await eventually(async () => assert.equal((await server.api("GET stats/misses")).misses.length, 1));
  return { account, link, domain };
}

async function assertHarmless(page, where) {
  const found = await page.evaluate(() => ({
    injected: document.querySelectorAll(
      "body script, main :is(b, u), img:not(.brand img), [onerror], a[href]:not([href^='#/'], [href^='https://'])",
    ).length,
    overflowing: [document.documentElement, ...document.querySelectorAll("dialog, .card")]
      .filter((element) => element.scrollWidth > element.clientWidth)
      .map((element) => element.textContent.slice(0, 40)),
  }));
  assert.deepEqual(found, { injected: 0, overflowing: [] }, where);
}

for (const [screen, options] of Object.entries({
  phone: PHONE,
  tablet: { viewport: { width: 768, height: 900 } },
  desktop: {},
})) {
  test(`hostile and long text is shown as it is, and nothing overflows on a ${screen}`, async (t) => {
    const server = await serve(t, ["--allow-scheme", "mailto"]);
    const { account, link, domain } = await addHostileText(server);
    const page = await open(t, server, "nodes", options);
    const shown = {
      clicks: [`/${link.code}`, `/missed${MARKUP}`, domain],
      accounts: [NAME],
      [`account?id=${account.id}`]: [NAME, domain],
      domains: [domain],
      rules: [domain],
      audit: [MARKUP],
      changes: [`bad.${domain}`],
      nodes: ["Up to date"],
      "link?code=mail": ["mailto:a@t.example"],
      [`link?code=${encodeURIComponent(NAME)}`]: [NAME, "There is no such link"],
      [`links?q=${encodeURIComponent(MARKUP)}`]: [`/${link.code}`, link.title, link.long_url.slice(0, 90)],
    };
    for (const [address, texts] of Object.entries(shown)) {
      await go(page, address);
      for (const text of texts) await sees(page, text);
      await assertHarmless(page, address);
    }

    await page.getByRole("link", { name: `/${link.code}` }).click();
    await page.getByText("Show as a table").click();
    for (const text of [link.title, ...link.tags, domain]) await sees(page, text);
    await assertHarmless(page, "the link");
    for (const verb of ["Edit", "Disable", "Delete"]) {
      await button(page, verb).click();
      await sees(dialog(page), link.code);
      await assertHarmless(page, verb);
      await page.keyboard.press("Escape");
    }

    await go(page, "import");
    const list = `source\ttarget\t${LONG}<b>\n/<i>${LONG}\thttps://t.example/${LONG}\t1\n/bad\t<u>${LONG}\t2\n`;
    await labelled(page, "File to import").setInputFiles({
      name: NAME.replaceAll("/", ""),
      mimeType: "text/csv",
      buffer: Buffer.from(list),
    });
    for (const text of [NAME.replaceAll("/", ""), `/<i>${LONG}`, "Skipped lines", "Warnings"]) await sees(page, text);
    await assertHarmless(page, "a preview");
  });
}

test("the policy stops markup, inline script and requests to other origins", async (t) => {
  const [server, other] = await Promise.all([serve(t), serve(t)]);
  const page = await open(t, server, "links");
  const outcomes = await page.evaluate(async (elsewhere) => {
    const attempts = [
      () => (document.body.innerHTML = "<b>markup</b>"),
      () => (document.createElement("script").text = "1"),
      () => window.trustedTypes.createPolicy("default", {}),
      () => fetch(`${elsewhere}/healthz`, { mode: "no-cors" }),
    ];
    return (await Promise.allSettled(attempts.map(async (attempt) => attempt()))).map(({ status }) => status);
  }, other.url);
  assert.deepEqual(outcomes, Array(4).fill("rejected"));
  // This also shows that the harness would notice a violation in any other test.
  const noticed = [
    "broke connect-src",
    "broke require-trusted-types-for",
    "broke require-trusted-types-for",
    "broke trusted-types",
  ];
  await eventually(() => assert.deepEqual(page.faults.toSorted(), noticed));
  page.faults.length = 0;
});
