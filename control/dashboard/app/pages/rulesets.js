// The rulesets, and the clicks of each one's rules.

/** @import { RuleClicks, Ruleset } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { href } from "../address.js";
import { get, send } from "../api.js";
import { counted, number } from "../format.js";
import { iconButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { backLink, badge, card, clipped, pageHeader } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, slices } from "../ui/table.js";
import { toast } from "../ui/toast.js";

/** @param {string} name */
const routeOf = (name) => `rulesets/${encodeURIComponent(name)}`;

/** @param {Ruleset} ruleset @param {() => void} reload */
function remove({ name, rules, etag }, reload) {
  ask({
    title: `Delete the ruleset ${name}?`,
    body: h("p", {}, `Its ${counted(rules, "rule")} will stop answering. Changes can undo this.`),
    verb: "Delete",
    isDestructive: true,
    submit: () => send("DELETE", routeOf(name), { headers: { "If-Match": etag } }),
    done: () => {
      toast(`Deleted ${name}`);
      reload();
    },
  });
}

/** @param {string} name @param {AbortSignal} signal */
async function rulesTable(name, signal) {
  const [definition, stats] = await Promise.all([
    get(routeOf(name), {}, signal),
    get(`${routeOf(name)}/stats`, {}, signal),
  ]);
  /** A nested rule's number is such as 3.2. @param {RuleClicks} row */
  const ruleOf = ({ rule }) => rule.split(".").reduce((outer, at) => outer?.rules?.[Number(at) - 1], definition) ?? {};
  /** @param {RuleClicks} row */
  function matcher(row) {
    const { path, prefix, pattern, regex } = ruleOf(row);
    const place = [row.file, row.line && `line ${row.line}`].filter(Boolean).join(", ");
    return [clipped(path ?? prefix ?? pattern ?? regex ?? "Any path", "strong"), place && clipped(place, "muted")];
  }
  return pagedTable(
    "Rules",
    [
      { name: "Rule", cell: ({ rule }) => rule },
      { name: "Matches", kind: "wide", cell: matcher },
      {
        name: "Answer",
        kind: "wide",
        cell: (row) => clipped(String(ruleOf(row).redirect ?? ruleOf(row).respond ?? "")),
      },
      { name: "Clicks", kind: "number", cell: ({ clicks }) => number(clicks) },
      { name: "Bots", kind: "number", cell: ({ bots }) => number(bots) },
    ],
    slices(/** @type {RuleClicks[]} */ (stats.rules)),
  );
}

/** @param {Visit} visit */
export function rulesetsPage({ params, signal: pageSignal }) {
  const chosen = params.get("name");
  if (chosen) {
    return [
      backLink("Rulesets", "rulesets"),
      pageHeader(chosen, "The rules that answer, with their clicks of the last 30 days."),
      card(null, region(pageSignal, (signal) => rulesTable(chosen, signal)).element),
    ];
  }
  const list = region(pageSignal, async (signal) => {
    /** @type {{rulesets: Ruleset[]}} */
    const { rulesets } = await get("rulesets", {}, signal);
    if (rulesets.length === 0)
      return empty("list", "No rulesets", [
        h("a", { href: href("import") }, "Import"),
        " a server's redirect rules to get one.",
      ]);
    return pagedTable(
      "Rulesets",
      [
        {
          name: "Name",
          kind: "wide",
          cell: ({ name }) => h("a", { class: "clip strong", href: href("rulesets", { name }) }, name),
        },
        {
          name: "Tried",
          kind: "bare",
          cell: ({ stage }) => badge(stage === "before_links" ? "Before links" : "After links"),
        },
        { name: "Rules", kind: "number", cell: ({ rules }) => number(rules) },
        {
          name: "Actions",
          kind: "buttons",
          cell: (each) => iconButton("trash", "Delete", () => remove(each, list.reload), each.name),
        },
      ],
      slices(rulesets),
    );
  });
  return [pageHeader("Rulesets", "Redirects with expressions and conditions."), card(null, list.element)];
}
