// The dashboard as it is deployed: over TLS, behind a proxy, in a failover, and as a month ends.

import assert from "node:assert/strict";
import { rename, writeFile } from "node:fs/promises";
import test from "node:test";
import { button, confirm, go, labelled, open, rows, sees } from "./support/browser.js";
import { byRole, serveVoters } from "./support/cluster.js";
import { startProvider } from "./support/provider.js";
import { startProxy } from "./support/proxy.js";
import { scratchFile, selfSignedCertificate } from "./support/scratch.js";
import { eventually, serve } from "./support/server.js";

async function shorten(page, alias) {
  await labelled(page, "Long address").fill(`https://t.example/${alias}`);
  await labelled(page, "Alias").fill(alias);
  await button(page, "Shorten").click();
}

/** Signs in through the provider, and uses each kind of request that the dashboard makes. */
async function signInAndWork(t, server, provider, options) {
  provider.configure([options.root]);
  const page = await open(t, server, "links", { key: null, mayVisit: provider.url, ...options });
  await button(page, "Sign in with 127.0.0.1").click();
  await shorten(page, "made");
  await sees(page.getByRole("table"), "https://t.example/made");
  await go(page, "link?code=made");
  await button(page, "QR code").click();
  await page.locator(".qr").waitFor();
  await go(page, "import");
  const file = { name: "links.tsv", mimeType: "text/plain", buffer: Buffer.from("/listed\thttps://t.example/\n") };
  await labelled(page, "File to import").setInputFiles(file);
  await button(page, "Import 1 link").click();
  await confirm(page, "Import");
  assert.equal(await server.visit("/listed"), "302 https://t.example/");
  assert.equal(page.url(), `${options.root}/#/import`);
}

test("it works over the control port's TLS", async (t) => {
  const provider = await startProvider(t);
  const tls = ["--control-tls", "127.0.0.1:0", "--certificate", await selfSignedCertificate(t)];
  const server = await serve(t, [...tls, ...provider.flags], provider.variables);
  await signInAndWork(t, server, provider, { root: `https://${server.ready.control_tls}`, ignoreHTTPSErrors: true });
});

test("it works behind a proxy that serves it under a prefix", async (t) => {
  const provider = await startProvider(t);
  const server = await serve(t, provider.flags, provider.variables);
  const { root, strays } = await startProxy(t, server, "/tools/links");
  await signInAndWork(t, server, provider, { root });
  assert.deepEqual(strays, []);
});

test("a link that is made as the leader freezes is made once, and the nodes are shown as they are", async (t) => {
  const voters = await serveVoters(t);
  const [leader, follower] = await eventually(() => byRole(voters));
  const page = await open(t, follower, "links");
  await labelled(page, "Long address").fill("https://t.example/once");
  leader.freeze();
  await eventually(async () => {
    await button(page, "Shorten").click();
    await page.locator(".created, [role=alert]").waitFor();
    assert.equal(await page.locator(".created").count(), 1);
  });
  assert.equal((await follower.api("GET links")).links.length, 1);
  await go(page, "nodes");
  await sees(page, "2 of 3");
  await sees(rows(page, "Nodes").filter({ hasText: leader.peerUrl }), /^Unreachable$/);
});

test("a quota that is used up is whole again in the next month", async (t) => {
  const clock = await scratchFile(t, "clock");
  async function setClock(time) {
    await writeFile(`${clock}.new`, `+${Math.round((Date.parse(time) - Date.now()) / 1000)}`);
    await rename(`${clock}.new`, clock);
  }
  const year = new Date().getUTCFullYear() + 1;
  await setClock(`${year}-01-31T23:00:00Z`);
  const server = await serve(t, [], {
    LD_PRELOAD: "/usr/$LIB/faketime/libfaketimeMT.so.1",
    FAKETIME_TIMESTAMP_FILE: clock,
    FAKETIME_CACHE_DURATION: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
  });
  await server.api("POST plans", { name: "one", monthly_quota: 1 });
  const { key } = await server.api("POST accounts", { name: "Acme", plan: "one" });
  await server.link("january", {}, key);
  const page = await open(t, server, "account", { key });
  await sees(page, "1 of 1");
  await go(page, "links");
  await shorten(page, "february");
  await sees(page.getByRole("alert"), "for this month");

  await setClock(`${year}-02-01T00:00:01Z`);
  await eventually(async () => assert.equal((await server.api("GET me", undefined, key)).account.links_this_month, 0));
  await button(page, "Shorten").click();
  await sees(page.getByRole("table"), "/february");
  assert.match((await server.api("GET links/february")).created_at, /-02-01T/);
  await go(page, "account");
  await sees(page, "1 of 1");
});
