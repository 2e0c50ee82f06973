// Shortens, and lists links with their search and filters.

/** @import { Link } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
/** @import { Filter } from "../links/search.js" */
/** @import { Column } from "../ui/table.js" */
import { accountName } from "../accounts/names.js";
import { href, remember } from "../address.js";
import { capitalised, number } from "../format.js";
import { changeAll, changeSelected } from "../links/bulk.js";
import { offeredChanges } from "../links/changes.js";
import { STATE_TONES, nameOf, pageOf, stateBadge, tagLink } from "../links/naming.js";
import { ownerSelect } from "../links/owner.js";
import { findLinks } from "../links/search.js";
import { linkSelection } from "../links/selection.js";
import { shortenCard } from "../links/shorten.js";
import { countingNotice, isolationNotice } from "../server-notices.js";
import { isAdmin, mayWrite, refreshMe } from "../session.js";
import { button, iconButton } from "../ui/buttons.js";
import { copyIconButton } from "../ui/copy.js";
import { fill, h, refill } from "../ui/dom.js";
import { TYPING_PAUSE_MS, VERBATIM, input, select } from "../ui/form.js";
import { badge, card, clipped, day, muted, pageHeader, wrapped } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, tableRow } from "../ui/table.js";

const TAGS_IN_ROW = 3;

/**
 * @param {((link: Link) => HTMLElement) | null} boxFor Makes the box that selects a link.
 * @param {string} owner Whose links the admin has asked for.
 */
function linkColumns(boxFor, owner) {
  /** @type {Column<Link>[]} */
  const columns = [
    {
      name: "Link",
      kind: "wide",
      cell: (link) => h("div", { class: "selectable" }, boxFor?.(link), nameAndTitle(link, owner)),
    },
    { name: "Leads to", kind: "wide", cell: (link) => [wrapped(link.long_url), tagsOf(link)] },
    { name: "State", kind: "bare", cell: stateBadge },
    { name: "Clicks", kind: "number", cell: ({ clicks }) => (clicks === undefined ? muted("–") : number(clicks)) },
    { name: "Created", kind: "bare", cell: (link) => day(link.created_at) },
    { name: "Actions", kind: "buttons", cell: (link) => buttonsOf(link, columns) },
  ];
  return columns;
}

/** @param {Link} link @param {string} owner */
function nameAndTitle(link, owner) {
  const name = h("a", { class: "wrap strong", href: pageOf(link) }, wrapped(nameOf(link)));
  const otherOwner = isAdmin() && link.account !== owner && h("div", {}, muted("Owned by "), accountName(link.account));
  return h("div", {}, name, link.title && clipped(link.title, "muted"), otherOwner);
}

/** @param {Link} link */
function tagsOf(link) {
  const { tags } = link;
  const rest = tags.length - TAGS_IN_ROW;
  const shown = tags.slice(0, TAGS_IN_ROW).map((tag) => tagLink(tag, link));
  return tags.length > 0 && h("div", { class: "tags" }, shown, rest > 0 && badge(`+${rest}`));
}

/**
 * A change redraws only its own row, so the reader keeps their place in a long list.
 * @param {Link} link @param {Column<Link>[]} columns
 */
function buttonsOf(link, columns) {
  const redraw = (/** @type {Link} */ changed) => {
    const row = buttons.closest("tr");
    if (row) refill(row, tableRow(columns, { ...changed, clicks: link.clicks }).children);
  };
  const changes = offeredChanges(link, redraw).map(({ icon, verb, start }) =>
    iconButton(icon, verb, start, nameOf(link)),
  );
  /** @type {HTMLElement} */
  const buttons = h("div", {}, copyIconButton(link.short_url, nameOf(link)), changes);
  return buttons;
}

/** @param {Visit} visit @param {() => void} onChange */
function filterBar(visit, onChange) {
  /** @param {string} name @param {string} label @param {string} placeholder */
  function box(name, label, placeholder) {
    const control = input(name, { ...VERBATIM, type: "search", "aria-label": label, placeholder });
    control.value = visit.params.get(name) ?? "";
    return control;
  }

  const q = box("q", "Search", "Search, or paste a short link");
  const [tag, domain] = [box("tag", "Filter by tag", "Tag"), box("domain", "Filter by domain", "Domain")];
  const states = Object.keys(STATE_TONES).map((name) => [name, capitalised(name)]);
  const state = select("state", [["", "Any state"], ...states], visit.params.get("state"));
  state.ariaLabel = "State";
  const sort = select(
    "sort",
    [
      ["", "Newest first"],
      ["clicks", "Most clicked first"],
    ],
    visit.params.get("sort"),
  );
  sort.ariaLabel = "Order";
  const owner = isAdmin() ? ownerSelect(visit) : null;

  /** @returns {Filter} */
  const read = () => ({
    q: q.value.trim(),
    tag: tag.value.trim(),
    domain: domain.value.trim(),
    state: state.value,
    account: owner?.value ?? "",
    sort: sort.value,
  });
  let pause = 0;
  function apply() {
    if (visit.signal.aborted) return;
    remember(read());
    onChange();
  }
  function oninput(/** @type {Event} */ { target }) {
    clearTimeout(pause);
    pause = setTimeout(apply, target instanceof HTMLSelectElement ? 0 : TYPING_PAUSE_MS);
  }
  function clear() {
    for (const control of [q, tag, domain, state]) control.value = "";
    q.focus();
    apply();
  }
  return {
    element: h("div", { class: "toolbar", role: "search", oninput }, q, tag, domain, state, sort, owner),
    read,
    clear,
  };
}

/** @param {Filter} filter */
const isNarrowed = ({ q, tag, domain, state }) => Boolean(q || tag || domain || state);

/** @param {Filter} filter @param {() => void} clear */
function nothingFound(filter, clear) {
  if (isNarrowed(filter)) {
    return empty(
      "search",
      "No link matches",
      "Each word must be in a link's code, target, title or tags.",
      button("Clear the filters", clear),
    );
  }
  if (filter.account || !mayWrite()) return empty("link", "No links yet", "This account has made none.");
  return empty("link", "No links yet", [
    "Shorten an address above, or ",
    h("a", { href: href("import") }, "import a list"),
    ".",
  ]);
}

/** @param {Visit} visit */
export function linksPage(visit) {
  const filters = filterBar(visit, () => list.reload());
  const notices = h("div", { class: "stack notices" });
  // The list's own request fails in the same way, and reports it.
  const refreshed = refreshMe(visit.signal).catch(() => {});
  const list = region(visit.signal, async (signal) => {
    const filter = filters.read();
    const [page] = await Promise.all([findLinks(filter, signal), refreshed]);
    fill(notices, isolationNotice(), countingNotice());
    if (page.rows.length === 0 && !page.next) return nothingFound(filter, filters.clear);
    // A search also shows the link that its text names outright, which no filter of the API finds.
    const live = page.rows.filter(({ state }) => state !== "deleted");
    const changeMatches = () =>
      filter.q && !page.next && live.length > 0
        ? changeSelected(live, list.reload)
        : changeAll(filter, signal, list.reload);
    const bulk = button("Change all that match", changeMatches, { icon: "pencil" });
    const selection = linkSelection(list.reload);
    const columns = linkColumns(mayWrite() ? selection.boxFor : null, filter.account || "admin");
    return [
      pagedTable("Links", columns, page, filter.q ? "Search older links" : "Show more"),
      selection.bar,
      mayWrite() && isNarrowed(filter) && filter.state !== "deleted" && h("div", { class: "table-footer" }, bulk),
    ];
  });
  return [
    pageHeader("Links", "Clicks are those of the last 30 days."),
    notices,
    mayWrite() && shortenCard(visit, () => filters.read().account, list.reload),
    card(null, [filters.element, list.element]),
  ];
}
