// Takes docs/dashboard.png anew: SHUNT_BINARY=$PWD/../../target/debug/shunt node tests/screenshot.js

import assert from "node:assert/strict";
import test from "node:test";
import { open } from "./support/browser.js";
import { addSample } from "./support/sample.js";
import { serve } from "./support/server.js";

test("the screenshot is small enough for the README", async (t) => {
  const server = await serve(t, ["--base-url", "https://go.example.com"]);
  await addSample(server, 900);
  const options = { viewport: { width: 1280, height: 1070 }, deviceScaleFactor: 1.25 };
  const page = await open(t, server, "link?code=launch", options);
  await page.locator("rect.clicks").first().waitFor();
  const picture = await page.screenshot({ path: `${import.meta.dirname}/../../../docs/dashboard.png` });
  assert.ok(picture.length < 200_000);
});
