// The groups and their slots.

/** @import { Cluster, Group, Rebalance } from "../../shapes.js" */
/** @import { Tone } from "../ui/parts.js" */
import { counted, number, sentence } from "../format.js";
import { h } from "../ui/dom.js";
import { badge, card, clipped, muted, notice } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @type {Record<Group["state"], [string, Tone]>} */
const STATES = {
  ready: ["Ready", "good"],
  no_leader: ["No primary", "bad"],
  unreachable: ["Unreachable", "bad"],
  drained: ["Drained", "plain"],
};

/** @param {Group} group @param {Cluster} cluster */
function describe({ name, urls, problem }, cluster) {
  return [
    h("span", { class: "clip" }, h("strong", {}, name), name === cluster.group && muted(" (this node's)")),
    clipped(urls.join(", "), "muted"),
    problem && h("small", { class: "error" }, sentence(problem)),
  ];
}

/** @param {Rebalance} rebalance */
function progress({ slots_left: left, move }) {
  const present = move && ` Now from ${move.from} to ${move.to}: ${counted(move.links_sent, "link")} sent.`;
  return notice("warn", `A rebalance has ${counted(left, "slot")} left to move.`, present);
}

/** Nothing while there is one group. @param {Cluster} cluster */
export function groupsCard(cluster) {
  if (cluster.groups.length === 0) return null;
  return [
    cluster.rebalance && progress(cluster.rebalance),
    card(
      "Groups",
      table(
        "Groups",
        [
          { name: "Group", kind: "wide", cell: (group) => describe(group, cluster) },
          { name: "State", kind: "bare", cell: ({ state }) => badge(...STATES[state]) },
          { name: "Held here", cell: ({ held }) => (held === "whole" ? "All links" : "A cache") },
          { name: "Slots", kind: "number", cell: ({ slots }) => number(slots) },
          { name: "Links", kind: "number", cell: ({ links }) => (links === null ? muted("–") : number(links)) },
        ],
        cluster.groups,
      ),
    ),
  ];
}
