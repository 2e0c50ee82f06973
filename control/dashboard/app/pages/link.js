// One link: where it leads, its settings and its clicks.

/** @import { Link } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { accountName } from "../accounts/names.js";
import { get, nullIfMissing } from "../api.js";
import { getFigures, periodPicker } from "../charts/period.js";
import { REFRESH_MS, overTime, sources } from "../charts/report.js";
import { counted, dateTime, number, percent } from "../format.js";
import { offeredChanges } from "../links/changes.js";
import { historyCard, restore } from "../links/history.js";
import { nameOf, routeOf, stateBadge, tagLink } from "../links/naming.js";
import { showQrCode } from "../links/qr.js";
import { describeConditions } from "../links/smart-fields.js";
import { countingNotice, isolationNotice } from "../server-notices.js";
import { isAdmin, mayWrite } from "../session.js";
import { button } from "../ui/buttons.js";
import { copyButton } from "../ui/copy.js";
import { fill, h, refill } from "../ui/dom.js";
import { backLink, card, facts, heading, notice, pageHeader } from "../ui/parts.js";
import { empty, keepFresh, region } from "../ui/states.js";

/** Only a web address is offered for a click, and not one that was judged unsafe. @param {Link} link */
function target({ long_url, pattern, disabled }) {
  const isOffered = /^https?:\/\//i.test(long_url) && !pattern && !disabled;
  return isOffered ? h("a", { href: long_url, target: "_blank", rel: "noreferrer" }, long_url) : long_url;
}

/** @param {Link} link @returns {[string, string][]} */
function otherTargets({ routes, split }) {
  const weights = (split ?? []).reduce((sum, { weight }) => sum + weight, 0);
  return [
    ...(routes ?? []).map(
      ({ when, long_url }) => /** @type {[string, string]} */ ([describeConditions(when), long_url]),
    ),
    ...(split ?? []).map(
      ({ weight, long_url }) => /** @type {[string, string]} */ ([`Share of ${percent(weight, weights)}`, long_url]),
    ),
  ];
}

/** @param {Link} link */
function settings(link) {
  const account = isAdmin() && link.account !== "admin" ? link.account : null;
  const traits = [
    String(link.redirect_status),
    link.max_age !== null && `cached for ${counted(link.max_age, "second")}`,
    link.pattern && "a pattern",
    link.has_password && "asks for a password",
    link.forward_query && "passes the query on",
    link.ignore_case && "ignores letter case",
  ];
  const tags = link.tags.map((tag) => tagLink(tag, link));
  return card(null, [
    facts(
      [
        ["Short link", link.short_url],
        ["Leads to", target(link)],
        ...otherTargets(link),
        ["After it has expired", link.expired_url],
      ],
      "facts addresses",
    ),
    facts([
      ["State", stateBadge(link)],
      ["Redirect", traits.filter(Boolean).join(", ")],
      ["Created", dateTime(link.created_at)],
      ["Starts", link.starts_at && dateTime(link.starts_at)],
      ["Expires", link.expires_at && dateTime(link.expires_at)],
      ["Click limit", link.max_clicks ? `${number(link.spent_clicks ?? 0)} of ${number(link.max_clicks)} used` : null],
      ["Synced list", link.sync],
      ["Owner", account && accountName(account)],
      ["Tags", tags.length > 0 && h("div", { class: "tags" }, tags)],
    ]),
  ]);
}

/** @param {Visit} visit */
export function linkPage({ params, signal: pageSignal }) {
  const place = { code: params.get("code") || "/", domain: params.get("domain") };
  const [title, actions] = [h("span"), h("div", { class: "actions" })];
  document.title = `${nameOf(place)} · shunt`;

  const period = periodPicker(params, () => report.reload());
  const report = region(pageSignal, async (signal) => {
    const chosen = period.chosen();
    const stats = await getFigures(`${routeOf(place)}/stats`, chosen, { domain: place.domain }, signal);
    return [overTime(stats, chosen, signal), sources(stats)];
  });

  keepFresh(report, pageSignal, REFRESH_MS);

  const details = region(pageSignal, async (signal) => {
    /** @type {Link | null} */
    const link = await get(routeOf(place), { domain: place.domain }, signal).catch(nullIfMissing);
    if (!link)
      return card(
        null,
        empty("search", "There is no such link", "It never existed, has ended long ago, or is another account's."),
      );
    const changes = offeredChanges(link, () => details.reload()).map(({ verb, icon, start }) =>
      button(verb, start, { icon }),
    );
    fill(title, link.title);
    const isDeleted = link.state === "deleted";
    refill(
      actions,
      copyButton(link.short_url, "primary"),
      !link.pattern && !isDeleted && button("QR code", () => showQrCode(link), { icon: "qr" }),
      changes,
      isDeleted &&
        mayWrite() &&
        !link.takedown &&
        button("Undelete", () => restore(link, null, details.reload), { icon: "undo" }),
    );
    return [
      link.takedown &&
        notice("bad", h("strong", {}, "Taken down: "), `${link.takedown}. Only the admin can enable it.`),
      !link.domain && isolationNotice(),
      settings(link),
      h("div", { class: "section-header" }, h("h2", {}, "Clicks"), period.element),
      link.track ? countingNotice() : notice("warn", "Clicks on this link are not being counted."),
      report.element,
      historyCard(link, signal, details.reload),
    ];
  });

  return [backLink("Links", "links"), pageHeader(heading(nameOf(place)), title, actions), details.element];
}
