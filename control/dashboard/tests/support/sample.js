// Made-up links, accounts and a month of clicks, the same each time.

import { COUNTRIES, addressIn } from "./countries.js";
import { DESKTOP, MOBILE, TABLET } from "./server.js";

const DAY_SECONDS = 86_400;
const LINKS = [
  ["status", "https://status.example.com/", "Service status", []],
  ["jobs", "https://example.com/careers?team=engineering", "Open roles", ["hiring"]],
  ["webinar", "https://events.example.com/register/4812", "Webinar: moving off nginx maps", ["events"]],
  ["app", "https://example.com/download?ref=qr", "Get the app", ["print", "qr"]],
  ["docs/start", "https://docs.example.com/guides/getting-started", "Getting started", ["docs"]],
  ["pricing", "https://example.com/plans-and-pricing", "Plans and pricing", []],
  [
    "launch",
    "https://example.com/blog/announcing-version-3?utm_source=social",
    "Version 3 announcement",
    ["launch", "social"],
  ],
];
const REFERRERS = [
  null,
  "news.ycombinator.com",
  "www.google.com",
  "github.com",
  "www.reddit.com",
  "t.co",
  "lobste.rs",
  "duckduckgo.com",
];

export async function addSample(server, clicksPerDay) {
  let seed = 7;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const mostlyEarly = (choices) => choices[Math.floor(random() ** 2.2 * choices.length)];

  await server.api("POST domains", { domain: "go.acme.example", fallback_url: "https://acme.example/" });
  await server.api("POST domains", { domain: "l.example.org", isolated: false });
  await server.api("POST plans", { name: "starter", monthly_quota: 10_000, rate: 200, burst: 1000 });
  const account = await server.api("POST accounts", { name: "Acme", plan: "starter", domains: ["go.acme.example"] });
  await server.api("POST accounts", { name: "Marketing" });
  await server.api(`POST accounts/${account.id}/keys`, { name: "Deploy pipeline" });
  await server.link("offer", { domain: "go.acme.example" }, account.key);
  await server.link("prize", { long_url: "https://bad.example/claim" });
  await server.api("POST rules", { domain: "bad.example", action: "deny" });
  await server.api("POST rules", { domain: "docs.bad.example", action: "allow" });
  await server.link("spring", { title: "Spring sale", starts_at: "2099-03-01" });
  const created_at = new Date(Date.now() - 31 * DAY_SECONDS * 1000).toISOString();
  const lines = LINKS.map(([code, long_url, title, tags]) =>
    JSON.stringify({ code, long_url, title, tags, created_at }),
  );
  await server.api("POST imports", lines.join("\n"));

  const [now, paths] = [Math.floor(Date.now() / 1000), LINKS.map(([alias]) => `/${alias}`).reverse()];
  for (let age = 0; age < 30; age++) {
    const weekend = [0, 6].includes(new Date((now - age * DAY_SECONDS) * 1000).getUTCDay()) ? 0.6 : 1;
    const count = Math.round(
      clicksPerDay * weekend * (0.85 + 0.3 * random()) * (age > 11 ? 0.7 : 1 + 2.2 * 0.7 ** (11 - age)),
    );
    const midnight = now - (now % DAY_SECONDS) - age * DAY_SECONDS;
    const clicks = Array.from({ length: count }, () => {
      const referrer = mostlyEarly(REFERRERS);
      return {
        time: midnight + Math.floor(random() * Math.min(DAY_SECONDS, now - midnight)),
        path: mostlyEarly(paths),
        address: addressIn(mostlyEarly(COUNTRIES), age * 2000 + Math.floor(random() ** 3 * count * 0.2)),
        agent:
          random() < 0.04 ? "Googlebot/2.1" : mostlyEarly([DESKTOP, DESKTOP, MOBILE, MOBILE, MOBILE, MOBILE, TABLET]),
        referrer: referrer && `https://${referrer}/`,
      };
    });
    await server.addClicks(clicks);
  }
  for (const [path, count] of Object.entries({
    "/docs": 23,
    "/blog": 14,
    "/lauch": 9,
    "/careers": 6,
    "/press-kit": 4,
    "/v3": 2,
  })) {
    for (let visit = 0; visit < count; visit++) await server.visit(path, { Host: "go.example.com" });
  }
  return account;
}
