// The plans that limit accounts.

/** @import { Plan } from "../../shapes.js" */
import { Problem, get, send } from "../api.js";
import { number } from "../format.js";
import { button, iconButton } from "../ui/buttons.js";
import { touchedFields } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, numberIn } from "../ui/form.js";
import { card, clipped, muted } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";

/** @type {[Exclude<keyof Plan, "name">, string][]} */
const LIMITS = [
  ["monthly_quota", "New links a month"],
  ["rate", "Requests a second, for each key"],
  ["burst", "Requests at once, for each key"],
  ["address_rate", "Requests a second, for each address"],
  ["address_burst", "Requests at once, for each address"],
  ["max_domains", "Domains that it may claim"],
  ["max_webhooks", "Webhooks"],
];

/** What the server takes for an empty field, where that is a limit. @type {Record<string, string>} */
const DEFAULTS = { burst: "As the rate", address_burst: "As the rate", max_domains: "20", max_webhooks: "4" };

/** @param {number | null} perSecond @param {number | null} burst */
const rateOf = (perSecond, burst) =>
  perSecond === null ? muted("No limit") : `${perSecond}/s, ${number(burst ?? 0)} at once`;

/** @param {Plan | null} plan @param {() => void} reload */
function edit(plan, reload) {
  const name = input("name", { required: true, readonly: plan !== null, value: plan?.name });
  const limits = LIMITS.map(([limit]) =>
    input(limit, {
      type: "number",
      min: 0,
      step: limit.endsWith("rate") ? "any" : 1,
      placeholder: DEFAULTS[limit] ?? "No limit",
      value: plan?.[limit],
    }),
  );

  const read = () => Object.fromEntries(limits.map((limit) => [limit.name, numberIn(limit)]));
  const touched = touchedFields({ opened: plan ?? {}, read, labels: Object.fromEntries(LIMITS) });

  // The route replaces any plan of that name, whole.
  async function submit() {
    const wanted = plan?.name ?? name.value.trim();
    const present = (await get("plans")).plans.find((/** @type {Plan} */ other) => other.name === wanted);
    if (!plan && present) throw new Problem({ status: 409, field: "name", detail: "there is a plan of this name" });
    if (plan && !present) throw new Problem({ status: 404, detail: "someone has deleted this plan meanwhile" });
    const changed = touched(present ?? {});
    // A burst goes with its rate.
    if (changed.rate === null) changed.burst = null;
    if (changed.address_rate === null) changed.address_burst = null;
    return send("POST", "plans", { body: { name: wanted, ...present, ...changed } });
  }

  ask({
    title: plan ? "Edit the plan" : "New plan",
    body: h(
      "div",
      { class: "field-grid" },
      field("Name", name),
      limits.map((limit, at) => field(LIMITS[at][1], limit)),
    ),
    verb: plan ? "Save" : "Create",
    submit,
    done: (saved) => {
      toast(`Saved ${saved.name}`);
      reload();
    },
  });
}

/** @param {Plan} plan @param {() => void} reload */
function remove({ name }, reload) {
  ask({
    title: "Delete this plan?",
    body: [
      h("p", { class: "subject" }, clipped(name, "strong")),
      h("p", {}, "Only a plan that no account is on can be deleted."),
    ],
    verb: "Delete",
    isDestructive: true,
    submit: () => send("DELETE", `plans/${encodeURIComponent(name)}`),
    done: () => {
      toast(`Deleted ${name}`);
      reload();
    },
  });
}

/** @param {AbortSignal} pageSignal */
export function plansCard(pageSignal) {
  const list = region(pageSignal, async (signal) => {
    /** @type {{plans: Plan[]}} */
    const { plans } = await get("plans", {}, signal);
    if (plans.length === 0) return empty("shield", "No plans", "A plan limits an account's new links and requests.");
    const buttons = (/** @type {Plan} */ plan) => [
      iconButton("pencil", "Edit", () => edit(plan, list.reload), plan.name),
      iconButton("trash", "Delete", () => remove(plan, list.reload), plan.name),
    ];
    return table(
      "Plans",
      [
        { name: "Name", kind: "wide", cell: ({ name }) => clipped(name, "strong") },
        {
          name: "Links a month",
          kind: "number",
          cell: ({ monthly_quota: quota }) => (quota === null ? muted("No limit") : number(quota)),
        },
        { name: "Each key", cell: (plan) => rateOf(plan.rate, plan.burst) },
        { name: "Each address", cell: (plan) => rateOf(plan.address_rate, plan.address_burst) },
        { name: "Actions", kind: "buttons", cell: buttons },
      ],
      plans,
    );
  });
  return card(
    "Plans",
    list.element,
    button("New plan", () => edit(null, list.reload), { icon: "plus" }),
  );
}
