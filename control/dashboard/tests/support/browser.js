// Opens the dashboard in Chromium, or in Firefox if BROWSER says so. Any test fails if its page throws, breaks the policy
// or reaches outside.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium, firefox } from "playwright-core";
import { ADMIN_KEY, PATIENCE_MS, eventually } from "./server.js";

export const IS_FIREFOX = process.env.BROWSER === "firefox";
/** It stands for 127.0.0.1, but a browser does not trust it as it does that address. */
export const PLAIN_HOST = "plain.test";
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

const downloadsPath = await mkdtemp(join(tmpdir(), "shunt-downloads-"));

function onPath(...names) {
  const candidates = process.env.PATH.split(delimiter).flatMap((directory) =>
    names.map((name) => join(directory, name)),
  );
  return candidates.find(existsSync) ?? assert.fail(`there is no ${names[0]} on PATH`);
}

function launchChromium() {
  const resolver = `--host-resolver-rules=MAP ${PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`;
  const args = ["--disable-gpu", "--disable-quic", resolver];
  return chromium.launch({ executablePath: onPath("chromium", "chromium-browser"), args });
}

/** A stock Firefox is driven by WebDriver BiDi. From 1.65, Playwright sends a command that Debian's Firefox lacks. */
function launchFirefox() {
  const firefoxUserPrefs = { "network.dns.localDomains": PLAIN_HOST, "ui.prefersReducedMotion": 1 };
  const executablePath = onPath("firefox-esr", "firefox");
  return firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs, downloadsPath });
}

const browser = await (IS_FIREFOX ? launchFirefox() : launchChromium());
after(async () => {
  await browser.close();
  await rm(downloadsPath, { recursive: true, force: true });
});

/**
 * With `key: null` it is not signed in. `root` is the dashboard's address, if that is not the server's own, and
 * `mayVisit` one further origin. Other options are those of a browser context.
 */
export async function open(test, server, address, { key = ADMIN_KEY, root = server.url, mayVisit, ...options } = {}) {
  const origins = [new URL(root).origin, mayVisit];
  const motion = IS_FIREFOX ? {} : { reducedMotion: "reduce" };
  const context = await browser.newContext({ locale: "en-US", timezoneId: "UTC", ...motion, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  page.faults = [];
  // Firefox reports a violation as an error too.
  page.on("pageerror", ({ stack }) => stack.startsWith("Content-Security-Policy") || page.faults.push(stack));
  page.on(
    "request",
    (request) => origins.includes(new URL(request.url()).origin) || page.faults.push(`asked for ${request.url()}`),
  );
  await context.exposeFunction("reportViolation", (directive) => page.faults.push(`broke ${directive}`));
  await context.addInitScript((stored) => {
    addEventListener("securitypolicyviolation", (event) => window.reportViolation(event.effectiveDirective));
    // Firefox also runs this in the blank page that comes first, which has no storage.
    if (stored && location.host && !sessionStorage.getItem("seeded"))
      Object.assign(sessionStorage, { "shunt.key": stored, seeded: true });
  }, key);
  test.after(async () => {
    await context.close();
    assert.deepEqual(page.faults, []);
  });
  await page.goto(`${root}/#/${address}`);
  await settled(page);
  return page;
}

/** Waits until nothing on the page is loading. */
export async function settled(page) {
  await page.locator("main:not(:has([aria-busy], .loading))").waitFor();
}

export async function go(page, address) {
  await page.evaluate(async (hash) => {
    if (location.hash === hash) return;
    location.hash = hash;
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  }, `#/${address}`);
  await settled(page);
}

/** Returns the name and the text of the file that `start` saves. */
export async function download(page, start) {
  if (!IS_FIREFOX) {
    const [file] = await Promise.all([page.waitForEvent("download"), start()]);
    return { name: file.suggestedFilename(), text: await readFile(await file.path(), "utf8") };
  }
  // Playwright does not notice Firefox's download of a blob.
  const earlier = await readdir(downloadsPath);
  await start();
  return eventually(async () => {
    const name = (await readdir(downloadsPath)).find((each) => !earlier.includes(each) && !each.endsWith(".part"));
    const text = await readFile(join(downloadsPath, name), "utf8");
    assert.ok(text);
    return { name, text };
  });
}

/** Answers a request with what another address gives. Firefox cannot change a request's own address. */
export async function answerFrom(route, url) {
  return route.fulfill({ response: await route.fetch({ url }) });
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const labelled = (within, name) => within.getByLabel(name, { exact: true });
export const dialog = (page) => page.getByRole("dialog");
export const card = (page, name) => page.locator(".card", { has: page.getByRole("heading", { name, exact: true }) });
export const rows = (page, name) => page.getByRole("table", { name }).locator("tbody tr");
export const sees = (within, text) => within.getByText(text).first().waitFor();

/** Presses the dialog's button, and waits for that dialog to close. */
export async function confirm(page, verb) {
  const own = await dialog(page).elementHandle();
  await button(dialog(page), verb).click();
  await own.waitForElementState("hidden");
}

/** Waits until the elements hold these texts, with their white space folded. */
export function hasTexts(locator, expected) {
  const fold = (text) => text.replace(/\s+/g, " ").trim();
  return eventually(async () => assert.deepEqual((await locator.allInnerTexts()).map(fold), expected));
}

export function hasFocus(locator) {
  return locator.and(locator.page().locator(":focus")).waitFor();
}
