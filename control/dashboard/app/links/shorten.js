// The form that makes a link.

/** @import { Domain, Link } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { remember } from "../address.js";
import { get, send } from "../api.js";
import { me } from "../session.js";
import { copyButton } from "../ui/copy.js";
import { fill, h, newId } from "../ui/dom.js";
import { VERBATIM, field, form, input, select, textIn } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { card, disclosure } from "../ui/parts.js";
import { optionFields, targetIn, targetInput } from "./fields.js";
import { pageOf } from "./naming.js";

/** `crypto.randomUUID` is missing on plain HTTP. */
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** An account chooses among its domains. The admin may name any host. @param {AbortSignal} signal */
function domainField(signal) {
  if (me.account) {
    const control = select("domain", [["", "Any"], ...me.account.domains.map((domain) => [domain, domain])]);
    return { control, element: me.account.domains.length > 0 && field("Domain", control) };
  }
  const suggestions = h("datalist", { id: newId() });
  const control = input("domain", { ...VERBATIM, placeholder: "Any", list: suggestions.id });
  get("domains", {}, signal).then(
    (/** @type {{domains: Domain[]}} */ { domains }) =>
      fill(
        suggestions,
        domains.map(({ domain }) => h("option", { value: domain })),
      ),
    () => suggestions.remove(),
  );
  return { control, element: [field("Domain", control), suggestions] };
}

/** @param {Visit} visit Its `alias` and `domain_for_alias` fill the form. @param {() => void} onCreated */
export function shortenCard({ params, signal }, onCreated) {
  const [target, domain, options] = [targetInput(), domainField(signal), optionFields()];
  const alias = input("alias", { ...VERBATIM, placeholder: "Optional" });
  alias.value = params.get("alias") ?? "";
  domain.control.value = params.get("domain_for_alias") ?? "";
  const result = h("div", { role: "status" });
  let attempt = { text: "", key: "" };

  async function submit() {
    const body = {
      long_url: targetIn(target),
      alias: textIn(alias),
      domain: textIn(domain.control),
      ...options.read(),
    };
    // Sent again after a lost answer, the same request makes no second link.
    if (attempt.text !== JSON.stringify(body)) attempt = { text: JSON.stringify(body), key: randomKey() };
    fill(result);
    /** @type {Link} */
    const link = await send("POST", "links", { body, headers: { "Idempotency-Key": attempt.key } });
    if (signal.aborted) return;
    attempt.text = "";
    element.reset();
    domain.control.value = body.domain ?? "";
    remember({ alias: null, domain_for_alias: null });
    const copy = copyButton(link.short_url);
    fill(result, h("div", { class: "created" }, icon("check"), h("a", { href: pageOf(link) }, link.short_url), copy));
    copy.focus();
    onCreated();
  }

  const element = form(
    [
      h(
        "div",
        { class: "field-row" },
        field("Long address", target),
        domain.element,
        field("Alias", alias),
        h("button", { class: "button primary" }, "Shorten"),
      ),
      disclosure("More options", options.element),
    ],
    submit,
  );
  return card(null, h("div", { class: "padded shorten" }, element, result));
}
