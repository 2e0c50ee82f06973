// A real browser on the redirect port.

import assert from "node:assert/strict";
import test from "node:test";
import { open, sees } from "./support/browser.js";
import { selfSignedCertificate } from "./support/scratch.js";
import { serve } from "./support/server.js";

test("a browser follows a link and sends a password over HTTP/2", async (t) => {
  const server = await serve(t, ["--listen-tls", "127.0.0.1:0", "--certificate", await selfSignedCertificate(t)]);
  const site = `https://${server.ready.tls}`;
  await server.link("locked", { long_url: "/_/ready", password: "open sesame" });
  await server.link("a", { long_url: "/locked" });
  const page = await open(t, server, "links", { mayVisit: site, ignoreHTTPSErrors: true });
  await page.goto(`${site}/a`);
  await page.locator("[name=password]").fill("open sesame");
  await page.keyboard.press("Enter");
  await sees(page, "This node serves redirects.");
  assert.equal(await page.evaluate(() => performance.getEntriesByType("navigation")[0].nextHopProtocol), "h2");
});
