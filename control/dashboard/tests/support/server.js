// Starts the real binary, which SHUNT_BINARY names, and talks to it as a script or a visitor would.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { countryDatabase } from "./countries.js";

export const ADMIN_KEY = "test-admin-key";
export const DESKTOP = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
export const MOBILE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148";
export const TABLET = "Mozilla/5.0 (iPad; CPU OS 18_0 like Mac OS X) AppleWebKit/605.1.15";
/** Only a failing test waits this long. */
export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);

/** Repeats `check` until it stops throwing. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** It is stopped when `test` ends. */
export async function serve(test, flags = [], variables = {}) {
  const directory = await mkdtemp(join(tmpdir(), "shunt-dashboard-"));
  await writeFile(join(directory, "countries.mmdb"), countryDatabase());
  const usual = ["--listen", "127.0.0.1:0", "--control", "127.0.0.1:0", "--workers", "1"];
  const env = {
    SHUNT_ADMIN_KEY: ADMIN_KEY,
    SHUNT_CLUSTER_KEY: "test-cluster-key-of-some-length",
    SHUNT_GEOIP: "countries.mmdb",
    ...variables,
  };
  const child = spawn(process.env.SHUNT_BINARY, ["serve", ...usual, ...flags], { cwd: directory, env });
  const exited = once(child, "close");
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  async function stop() {
    child.kill("SIGKILL");
    await exited;
    await rm(directory, { recursive: true, force: true });
  }
  test.after(stop);

  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exited]);
  assert.match(String(line), /^ready /, log);
  const ready = Object.fromEntries(line.split(" ").map((word) => word.split("=")));
  const [url, redirects] = [`http://${ready.control}`, `http://${ready.redirects}`];

  /** `route` is such as `POST links`. A string is sent as it is. */
  async function api(route, body, key = ADMIN_KEY) {
    const [method, path] = route.split(" ");
    const headers = { Authorization: `Bearer ${key}` };
    const response = await fetch(`${url}/v1/${path}`, {
      method,
      headers,
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, `${route}: ${text}`);
    return text && JSON.parse(text);
  }

  /** Gives the status and the `Location`. The path is sent as it is written. */
  async function visit(path, headers = {}) {
    const request = http.get(redirects, { path, agent: false, headers: { "User-Agent": DESKTOP, ...headers } });
    const [response] = await once(request, "response");
    response.resume();
    return `${response.statusCode} ${response.headers.location ?? ""}`.trim();
  }

  let lastClick = 0;
  /** Adds clicks of the past, as from a CDN's log. */
  async function addClicks(clicks) {
    const body = { clicks: clicks.map((click) => ({ id: ++lastClick, agent: DESKTOP, ...click })) };
    assert.equal((await api("POST clicks", body)).counted, clicks.length);
  }

  const link = (alias, fields, key) =>
    api("POST links", { alias, long_url: `https://t.example/${alias}`, ...fields }, key);
  return {
    url,
    ready,
    log: () => log,
    redirects,
    api,
    visit,
    addClicks,
    link,
    stop,
    freeze: () => child.kill("SIGSTOP"),
  };
}
