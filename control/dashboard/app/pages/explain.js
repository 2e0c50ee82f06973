// Says what an address gets, and why.

/** @import { Step } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { href, remember } from "../address.js";
import { get } from "../api.js";
import { nameOf, pageOf } from "../links/naming.js";
import { fill, h } from "../ui/dom.js";
import { VERBATIM, field, form, input, textIn } from "../ui/form.js";
import { badge, card, clipped, disclosure, notice, pageHeader } from "../ui/parts.js";
import { table } from "../ui/table.js";

const OTHER_SOURCES = {
  fallback: "The domain's fallback, as nothing else matches",
  miss: "No link and no rule matches",
  server: "The server itself",
};

/** @param {Step} step */
function source(step) {
  if (step.source === "link") {
    const place = { code: step.code ?? "", domain: step.domain };
    const state = step.state && step.state !== "active" && `, which is ${step.state}`;
    return ["The link ", h("a", { href: pageOf(place) }, nameOf(place)), state];
  }
  if (step.source !== "rule") return OTHER_SOURCES[step.source];
  const place = [step.file, step.line && `line ${step.line}`].filter(Boolean).join(", ");
  const ruleset = h("a", { href: href("rulesets", { name: step.ruleset }) }, step.ruleset);
  return [`Rule ${step.rule} of `, ruleset, place && ` (${place})`];
}

/** @param {{steps: Step[], is_loop: boolean}} explanation */
function journey({ steps, is_loop }) {
  return [
    is_loop && notice("bad", "These redirects form a loop, so a visitor never arrives."),
    card(
      null,
      table(
        "Steps",
        [
          { name: "Status", kind: "bare", cell: ({ status }) => badge(String(status), status < 400 ? "good" : "bad") },
          {
            name: "Address",
            kind: "wide",
            cell: ({ url, location }) => [clipped(url, "strong"), location && clipped(`→ ${location}`)],
          },
          { name: "Answered by", kind: "wide", cell: source },
        ],
        steps,
      ),
    ),
  ];
}

/** @param {Visit} visit */
export function explainPage({ params, signal }) {
  const address = input("url", { ...VERBATIM, inputmode: "url", required: true, value: params.get("url") });
  const header = input("header", { ...VERBATIM, placeholder: "Accept-Language: de" });
  const result = h("div", { class: "stack", role: "status" });

  async function submit() {
    fill(result);
    remember({ url: textIn(address) });
    fill(result, journey(await get("explain", { url: textIn(address), header: textIn(header) }, signal)));
  }

  const row = h(
    "div",
    { class: "field-row" },
    field("Address", address),
    h("button", { class: "button primary" }, "Explain"),
  );
  const question = form([row, disclosure("More options", field("A header of the visit", header))], submit);
  // A form can be sent only once it is in the page.
  if (address.value) requestAnimationFrame(() => question.isConnected && question.requestSubmit());
  return [
    pageHeader("Explain", "What a visit gets, and from which link or rule. It counts no click."),
    card(null, h("div", { class: "padded" }, question)),
    result,
  ];
}
