// The domains that have been added.

/** @import { Domain } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { get, nullIfMissing, send } from "../api.js";
import { showFiles } from "../domains/files.js";
import { counted } from "../format.js";
import { isAdmin } from "../session.js";
import { button, iconButton } from "../ui/buttons.js";
import { touchedFields, warnings } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { VERBATIM, checkbox, field, input, textIn } from "../ui/form.js";
import { badge, card, clipped, facts, muted, pageHeader } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, slices } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const LABELS = { isolated: "Isolation", fallback_url: "The fallback address", root_url: "The home address" };

/** @param {{domain: string}} domain */
const routeOf = ({ domain }) => `domains/${encodeURIComponent(domain)}`;

/** @param {Domain | null} domain @param {() => void} reload */
function edit(domain, reload) {
  const host = input("domain", { ...VERBATIM, required: true, placeholder: "go.example.com" });
  const fallback = input("fallback_url", { ...VERBATIM, inputmode: "url", value: domain?.fallback_url });
  const isolated = checkbox("isolated", domain?.isolated ?? true);
  const root = input("root_url", { ...VERBATIM, inputmode: "url", value: domain?.root_url });
  const read = () => ({ isolated: isolated.checked, fallback_url: textIn(fallback), root_url: textIn(root) });
  const touched = touchedFields({ opened: domain ?? {}, read, labels: LABELS });
  const warn = warnings();
  let isIsolationChosen = Boolean(domain);
  isolated.addEventListener("change", () => (isIsolationChosen = true));

  /** Isolation is the default, but on the host of the base URL it would break the links with no domain. */
  async function checkIsolation() {
    const name = domain?.domain ?? host.value.trim();
    if (!isAdmin() || !isolated.checked || domain?.isolated) return;
    const preview = await get(`${routeOf({ domain: name })}/isolation`).catch(nullIfMissing);
    if (!preview?.base_host) return;
    const links = `${preview.at_least ? "at least " : ""}${counted(preview.links, "link")}`;
    const harm = `Short links with no domain are handed out on ${name}. Isolating it would break ${links}, and every new one.`;
    isolated.checked = isIsolationChosen;
    warn(isIsolationChosen ? harm : `${harm} So “Isolated” is now off.`);
  }

  async function submit() {
    await checkIsolation();
    return domain
      ? send("PATCH", routeOf(domain), { body: touched(await get(routeOf(domain))) })
      : send("POST", "domains", { body: { domain: textIn(host), ...read() } });
  }

  ask({
    title: domain ? `Edit ${domain.domain}` : "Add a domain",
    body: [
      !domain && field("Domain", host, "Point its DNS at the redirect port"),
      field("Fallback address", fallback, "Where a path with no link goes, in place of the 404 page"),
      field("Home address", root, "Where the bare domain leads"),
      isAdmin() && field("Isolated", isolated, "Links with no domain do not answer on it"),
    ],
    verb: domain ? "Save" : "Add",
    submit,
    done: (saved) => {
      toast(`Saved ${saved.domain}`);
      reload();
    },
  });
}

/** An account proves by a DNS record that the domain is its own. @param {() => void} reload */
function claim(reload) {
  const host = input("domain", { ...VERBATIM, required: true, placeholder: "go.example.com" });
  /** @param {string} domain @param {{name: string, type: string, value: string}} record */
  const askForProof = (domain, { name, type, value }) =>
    ask({
      title: `Prove that ${domain} is yours`,
      body: [
        h("p", {}, "Add this record to its DNS. You can remove it afterwards."),
        facts(
          [
            ["Type", type],
            ["Name", name],
            ["Value", value],
          ],
          "facts addresses",
        ),
      ],
      verb: "Check the record",
      submit: () => send("POST", "domains", { body: { domain } }),
      done: () => {
        toast(`Added ${domain}`);
        reload();
      },
    });
  ask({
    title: "Add a domain",
    body: field("Domain", host),
    verb: "Continue",
    submit: () => get(`${routeOf({ domain: host.value.trim() })}/challenge`),
    done: (record) => askForProof(host.value.trim(), record),
  });
}

/** @param {Domain} domain @param {() => void} reload */
function remove(domain, reload) {
  ask({
    title: `Remove ${domain.domain}?`,
    body: h(
      "p",
      {},
      "Every account loses it, and its files are deleted. Its links go on redirecting, and links with no domain will answer on it too.",
    ),
    verb: "Remove",
    isDestructive: true,
    submit: () => send("DELETE", routeOf(domain)),
    done: () => {
      toast(`Removed ${domain.domain}`);
      reload();
    },
  });
}

/** @param {Visit} visit */
export function domainsPage(visit) {
  const list = region(visit.signal, async (signal) => {
    /** @type {{domains: Domain[]}} */
    const { domains } = await get("domains", {}, signal);
    if (domains.length === 0)
      return empty(
        "globe",
        "No domains",
        isAdmin()
          ? "Links answer on any host that reaches shunt. Add a domain to keep its links apart, or to give it to an account."
          : "Add one to have links under your own name.",
      );
    const buttons = (/** @type {Domain} */ domain) => [
      iconButton("pencil", "Edit", async () => edit(await get(routeOf(domain)), list.reload), domain.domain),
      iconButton("list", "Files", () => showFiles(domain.domain), `of ${domain.domain}`),
      isAdmin() && iconButton("trash", "Remove", () => remove(domain, list.reload), domain.domain),
    ];
    return pagedTable(
      "Domains",
      [
        { name: "Domain", kind: "wide", cell: ({ domain }) => clipped(domain, "strong") },
        {
          name: "A miss goes to",
          kind: "wide",
          cell: ({ fallback_url: url }) => (url ? clipped(url) : muted("The 404 page")),
        },
        {
          name: "Answers for",
          kind: "bare",
          cell: ({ isolated }) => badge(isolated ? "Its own links" : "Also links with no domain"),
        },
        { name: "Actions", kind: "buttons", cell: buttons },
      ],
      slices(domains),
    );
  });
  const add = button("Add a domain", () => (isAdmin() ? edit(null, list.reload) : claim(list.reload)), {
    kind: "primary",
    icon: "plus",
  });
  return [pageHeader("Domains", "The hosts that short links live on.", add), card(null, list.element)];
}
