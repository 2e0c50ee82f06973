// The navigation, and the page that the address names.

/** @import { Visit } from "./address.js" */
/** @import { Child } from "./ui/dom.js" */
/** @import { IconName } from "./ui/icons.js" */
import { currentAddress, href } from "./address.js";
import { endReadsWith } from "./api.js";
import { accountPage } from "./pages/account.js";
import { accountsPage } from "./pages/accounts.js";
import { auditPage } from "./pages/audit.js";
import { changesPage } from "./pages/changes.js";
import { clicksPage } from "./pages/clicks.js";
import { domainsPage } from "./pages/domains.js";
import { explainPage } from "./pages/explain.js";
import { importPage } from "./pages/import.js";
import { linkPage } from "./pages/link.js";
import { linksPage } from "./pages/links.js";
import { nodesPage } from "./pages/nodes.js";
import { peoplePage } from "./pages/people.js";
import { rulesPage } from "./pages/rules.js";
import { rulesetsPage } from "./pages/rulesets.js";
import { webhooksPage } from "./pages/webhooks.js";
import { arrive } from "./place.js";
import { isAdmin, mayManage, mayWrite, me } from "./session.js";
import { button, iconButton } from "./ui/buttons.js";
import { closeDialogs } from "./ui/dialog.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { brand, pageHeader } from "./ui/parts.js";

/**
 * A page has either an icon, and so an entry in the navigation, or the page that it belongs under.
 * @typedef {{title: string, show: (visit: Visit) => Child, icon?: IconName, under?: string, isOffered?: () => boolean}} Page
 * @returns {Map<string, Page>}
 */
function offeredPages() {
  /** @type {Record<string, Page>} */
  const pages = {
    links: { title: "Links", show: linksPage, icon: "link" },
    link: { title: "Link", show: linkPage, under: "links" },
    clicks: { title: "Clicks", show: clicksPage, icon: "chart" },
    explain: { title: "Explain", show: explainPage, icon: "search" },
    import: { title: "Import", show: importPage, icon: "upload", isOffered: mayWrite },
    changes: { title: "Changes", show: changesPage, icon: "undo" },
    rulesets: { title: "Rulesets", show: rulesetsPage, icon: "list", isOffered: isAdmin },
    accounts: { title: "Accounts", show: accountsPage, icon: "person", isOffered: isAdmin },
    account: { title: "Account", show: accountPage, ...(isAdmin() ? { under: "accounts" } : { icon: "person" }) },
    people: { title: "People", show: peoplePage, icon: "key", isOffered: mayManage },
    domains: { title: "Domains", show: domainsPage, icon: "globe", isOffered: mayManage },
    webhooks: { title: "Webhooks", show: webhooksPage, icon: "send", isOffered: mayManage },
    rules: { title: "Rules", show: rulesPage, icon: "shield", isOffered: isAdmin },
    nodes: { title: "Nodes", show: nodesPage, icon: "servers", isOffered: isAdmin },
    audit: { title: "Audit log", show: auditPage, icon: "clock", isOffered: isAdmin },
  };
  return new Map(Object.entries(pages).filter(([, { isOffered }]) => isOffered?.() ?? true));
}

/** @type {Page} */
const NO_PAGE = {
  title: "No such page",
  show: () => [
    pageHeader("No such page", "The address is wrong, or you have no access to the page."),
    h("p", {}, h("a", { href: href("links") }, "Go to your links")),
  ],
};

/** @param {HTMLElement} root @param {AbortSignal} signedIn @param {() => unknown} signOut */
export function showShell(root, signedIn, signOut) {
  const pages = offeredPages();
  const entries = [...pages].flatMap(([name, page]) =>
    page.icon ? [h("a", { href: href(name), onclick: () => setMenu(false) }, icon(page.icon), page.title)] : [],
  );
  const main = h("main");
  const menuButton = iconButton("menu", "Menu", () => setMenu(menuButton.ariaExpanded !== "true"));
  menuButton.classList.add("menu-button");
  const skip = button("Skip to content", focusHeading, { kind: "primary skip" });
  const menu = h("div", { class: "menu" }, h("nav", { "aria-label": "Pages" }, entries), identity(signOut));
  fill(root, h("div", { class: "shell" }, h("header", { class: "sidebar" }, skip, brand(), menuButton, menu), main));

  /** Only a narrow screen hides the menu. @param {boolean} isOpen */
  function setMenu(isOpen) {
    menuButton.ariaExpanded = String(isOpen);
  }

  function focusHeading() {
    main.querySelector("h1")?.focus({ preventScroll: true });
  }

  let visit = new AbortController();
  function showPage() {
    if (currentAddress().page === "") history.replaceState(null, "", href("links"));
    const { page: name, params } = currentAddress();
    const page = pages.get(name) ?? NO_PAGE;
    visit.abort();
    visit = new AbortController();
    endReadsWith(visit.signal);
    closeDialogs();
    setMenu(false);
    for (const entry of entries) entry.ariaCurrent = entry.hash === href(page.under ?? name) ? "page" : null;
    document.title = `${page.title} · shunt`;
    arrive(main, visit.signal, () => fill(main, page.show({ params, signal: visit.signal })));
    focusHeading();
  }

  addEventListener("hashchange", showPage, { signal: signedIn });
  signedIn.addEventListener("abort", () => visit.abort());
  showPage();
}

/** Returns the name of who is signed in, and a line on their rights. */
function whoAndHow() {
  const owner = me.account?.name ?? "Admin";
  if (me.person) {
    const rights = { read: "read only", write: "read and write", admin: "full access" };
    return [me.person, isAdmin() ? owner : `${owner}, ${rights[me.scope]}`];
  }
  const keys = { read: "Read-only key", write: "Read and write key", admin: "Full key" };
  return [owner, isAdmin() ? "Admin key" : keys[me.scope]];
}

/** @param {() => unknown} signOut */
function identity(signOut) {
  const [name, rights] = whoAndHow();
  return h(
    "div",
    { class: "identity" },
    h("div", {}, h("strong", { class: "clip", title: name }, name), h("small", { class: "clip" }, rights)),
    iconButton("exit", "Sign out", signOut),
  );
}
