// Use by keyboard, on a phone, and with a screen reader.

import assert from "node:assert/strict";
import test from "node:test";
import axe from "axe-core";
import { IS_FIREFOX, PHONE, button, dialog, go, hasFocus, labelled, open, sees } from "./support/browser.js";
import { addSample } from "./support/sample.js";
import { serve } from "./support/server.js";

const heading = (page, name) => page.getByRole("heading", { name, level: 1 });

async function tabTo(page, locator, key = "Tab") {
  await locator.waitFor();
  for (let presses = 0; presses < 30; presses++) {
    await page.keyboard.press(key);
    if (await locator.evaluate((element) => element === document.activeElement)) return;
  }
  assert.fail(`the keyboard does not reach ${locator}`);
}

async function assertAccessible(page, where) {
  const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
    [],
    where,
  );
}

test("a link is made, edited and deleted with the keyboard alone, and the focus is never lost", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, "nodes");
  const { keyboard } = page;
  await tabTo(page, button(page, "Skip to content"), "Shift+Tab");
  await keyboard.press("Enter");
  await hasFocus(heading(page, "Nodes"));
  await tabTo(page, page.getByRole("link", { name: "Links" }), "Shift+Tab");
  await keyboard.press("Enter");
  await hasFocus(heading(page, "Links"));
  assert.equal(await page.title(), "Links · shunt");

  await tabTo(page, labelled(page, "Long address"));
  await keyboard.type("t.example");
  await tabTo(page, labelled(page, "Alias"));
  await keyboard.type("k\n");
  await tabTo(page, button(page, "Edit /k"));
  await keyboard.press("Enter");
  await hasFocus(labelled(dialog(page), "Long address"));
  await keyboard.press("Escape");
  await hasFocus(button(page, "Edit /k"));
  await keyboard.press("Space");
  await tabTo(page, labelled(dialog(page), "Title"));
  await keyboard.type("By keys\n");
  await sees(page.getByRole("table"), "By keys");
  await hasFocus(button(page, "Edit /k"));

  await tabTo(page, button(page, "Delete /k"));
  await keyboard.press("Enter");
  await hasFocus(button(page, "Cancel"));
  await tabTo(page, button(dialog(page), "Delete"));
  await keyboard.press("Enter");
  await hasFocus(button(page, "Copy /k"));
  assert.equal(await server.visit("/k"), "410");
});

test("a phone's menu opens, leads to a page and closes", async (t) => {
  const page = await open(t, await serve(t), "links", PHONE);
  assert.equal(await page.getByRole("navigation").count(), 0);
  await button(page, "Menu").click();
  await page.getByRole("link", { name: "Domains" }).click();
  await hasFocus(heading(page, "Domains"));
  assert.equal(await page.getByRole("navigation").count(), 0);
});

// Firefox cannot be told the colour scheme of a single page.
const colorScheme = IS_FIREFOX ? "light" : "dark";
for (const [look, options] of Object.entries({
  "light, on a desktop": {},
  [`${colorScheme}, on a phone`]: { ...PHONE, colorScheme },
})) {
  test(`axe finds no fault in any page: ${look}`, async (t) => {
    const server = await serve(t);
    const account = await addSample(server, 3);
    const page = await open(t, server, "links", options);
    await page.evaluate(axe.source);
    const pages = ["clicks", "import", "accounts", `account?id=${account.id}`, "domains", "rules", "nodes", "audit"];
    pages.push("explain", "changes", "rulesets", "webhooks", "people");
    for (const address of ["links", ...pages, "link?code=prize", "link?code=launch"]) {
      await go(page, address);
      await assertAccessible(page, address);
    }
    await button(page, "Edit").click();
    await dialog(page).waitFor();
    await assertAccessible(page, "a dialog");
    await page.keyboard.press("Escape");
    if (options.isMobile) await button(page, "Menu").click();
    await button(page, "Sign out").click();
    await assertAccessible(page, "signing in");
  });
}
