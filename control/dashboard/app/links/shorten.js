// The form that makes a link.

/** @import { Domain, Link } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { remember } from "../address.js";
import { get, send } from "../api.js";
import { me } from "../session.js";
import { warnings } from "../ui/confirming.js";
import { copyButton } from "../ui/copy.js";
import { fill, h, newId } from "../ui/dom.js";
import { VERBATIM, field, form, input, select, textIn } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { card, disclosure, notice } from "../ui/parts.js";
import { optionFields } from "./fields.js";
import { nameOf, pageOf } from "./naming.js";
import { linkAt } from "./search.js";
import { targetIn, targetInput } from "./target.js";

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

/**
 * Says what making a link under this alias would do, if that is more than its user may expect.
 * @param {string | null} code @param {string | null} domain @param {AbortSignal} signal
 */
async function surpriseOf(code, domain, signal) {
  if (!code) return null;
  const name = nameOf({ code, domain });
  if (!me.account && /(^|\/)(:\p{L}|\*$)/u.test(code))
    return `${name} is a pattern, and will answer for every path that fits it.`;
  const ended = await linkAt({ code, domain }, signal);
  const hasEnded = ended?.state === "expired" || ended?.state === "deleted";
  return hasEnded ? `${name} is ${ended.state}. A new link takes its place, and counts its clicks from zero.` : null;
}

/**
 * @param {Visit} visit Its `alias` and `domain_for_alias` fill the form.
 * @param {() => string} chosenOwner The account that the admin is looking at, which gets the link.
 * @param {() => void} onCreated
 */
export function shortenCard({ params, signal }, chosenOwner, onCreated) {
  const [target, domain, warn] = [targetInput(), domainField(signal), warnings()];
  let options = optionFields(target);
  const alias = input("alias", { ...VERBATIM, placeholder: "Optional" });
  alias.value = params.get("alias") ?? "";
  domain.control.value = params.get("domain_for_alias") ?? "";
  const result = h("div", { role: "status" });
  let attempt = { text: "", key: "" };

  const read = () => ({
    long_url: targetIn(target),
    alias: textIn(alias),
    domain: textIn(domain.control),
    ...options.read(),
  });

  /** It keeps the domain, which the next link is likely to share. */
  function clear() {
    target.value = alias.value = "";
    const fresh = optionFields(target);
    options.element.replaceWith(fresh.element);
    options = fresh;
    remember({ alias: null, domain_for_alias: null });
  }

  async function submit() {
    const [body, owner] = [read(), chosenOwner()];
    warn(await surpriseOf(body.alias, body.domain, signal));
    // Sent again after a lost answer, the same request makes no second link.
    if (attempt.text !== JSON.stringify(body)) attempt = { text: JSON.stringify(body), key: randomKey() };
    fill(result);
    /** @type {Link} */
    const link = await send("POST", "links", { body, headers: { "Idempotency-Key": attempt.key } });
    const transfer = { to: owner, codes: [link.code], domain: link.domain };
    const staysAdmins = owner !== "" && (await send("POST", "transfers", { body: transfer })).skipped > 0;
    if (signal.aborted) return;
    // The user may have begun the next link while this one was on its way.
    const isUntouched = JSON.stringify(read()) === attempt.text;
    attempt.text = "";
    if (isUntouched) clear();
    const copy = copyButton(link.short_url);
    fill(result, h("div", { class: "created" }, icon("check"), h("a", { href: pageOf(link) }, link.short_url), copy));
    if (staysAdmins) result.append(notice("warn", "It is the admin's, since no account can own a pattern or a query."));
    if (isUntouched) copy.focus();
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
