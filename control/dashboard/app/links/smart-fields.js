// A link's routes, split, password and click limit.

/** @import { Link, Route, Share } from "../../shapes.js" */
import { h } from "../ui/dom.js";
import { VERBATIM, checkbox, field, input, numberIn, select, textIn } from "../ui/form.js";
import { rowList } from "../ui/row-list.js";
import { targetIn } from "./target.js";

/** @type {Record<string, {name: string, example: string}>} */
const CONDITIONS = {
  os: { name: "System", example: "ios, android" },
  device: { name: "Device", example: "mobile, tablet" },
  country: { name: "Country", example: "DE, AT" },
  language: { name: "Language", example: "de" },
  referrer: { name: "Referrer", example: "news.example" },
};

/** @param {string | undefined} value */
const addressInput = (value) => input("", { ...VERBATIM, inputmode: "url", required: true, value });

/** Returns nothing for conditions that the form cannot show, which only the API makes. @param {Route["when"]} when */
function simpleCondition(when) {
  const [[kind, value] = [], ...others] = Object.entries(when);
  return kind && kind in CONDITIONS && others.length === 0 ? { kind, text: [value].flat().join(", ") } : null;
}

/** @param {Route["when"]} when */
export function describeConditions(when) {
  const simple = simpleCondition(when);
  return simple ? `${CONDITIONS[simple.kind].name} is ${simple.text}` : JSON.stringify(when);
}

/** @param {Route | undefined} route */
function routeRow(route) {
  const target = addressInput(route?.long_url);
  const condition = route && simpleCondition(route.when);
  if (route && !condition) {
    const fixed = input("", { readonly: true, value: describeConditions(route.when) });
    return {
      fields: [field("When", fixed), field("Goes to", target)],
      read: () => ({ ...route, long_url: targetIn(target) }),
    };
  }
  const kinds = Object.entries(CONDITIONS).map(([id, { name }]) => [id, name]);
  const kind = select("", kinds, condition?.kind);
  const values = input("", { ...VERBATIM, required: true, value: condition?.text });
  const showExample = () => (values.placeholder = CONDITIONS[kind.value].example);
  kind.addEventListener("change", showExample);
  showExample();
  // People write iOS and Android, and the API does not.
  const text = () => (["os", "device"].includes(kind.value) ? values.value.toLowerCase() : values.value);
  const read = () => ({
    when: {
      [kind.value]: text()
        .split(/[\s,]+/)
        .filter(Boolean),
    },
    long_url: targetIn(target),
  });
  return { fields: [field("When", kind), field("Is one of", values), field("Goes to", target)], read };
}

/** @param {Share | undefined} share */
function shareRow(share) {
  const weight = input("", { type: "number", min: 1, required: true, value: share?.weight ?? 1 });
  const target = addressInput(share?.long_url);
  const read = () => ({ weight: weight.valueAsNumber, long_url: targetIn(target) });
  return { fields: [field("Weight", weight), field("Share goes to", target)], read };
}

/** @param {Link} [link] */
export function smartFields(link) {
  const [routes, split] = [
    rowList("route", link?.routes ?? [], routeRow),
    rowList("share", link?.split ?? [], shareRow),
  ];
  const password = input("password", { type: "password", autocomplete: "new-password" });
  const dropsPassword = checkbox("drops_password", false);
  const maxClicks = input("max_clicks", { type: "number", min: 1, placeholder: "No limit", value: link?.max_clicks });
  const expiredUrl = input("expired_url", { ...VERBATIM, inputmode: "url", value: link?.expired_url });
  const element = h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "field-grid" },
      field("Password", password, link?.has_password && "Leave it empty to keep the present one"),
      field("Click limit", maxClicks),
      field("After it has expired", expiredUrl, "An address, in place of the page that says so"),
    ),
    link?.has_password && field("Remove the password", dropsPassword),
    h("fieldset", {}, h("legend", {}, "Routes: the first that fits a visitor decides"), routes.element),
    h("fieldset", {}, h("legend", {}, "Split: the other visitors are shared by weight"), split.element),
  );
  const read = () => ({
    routes: routes.read(),
    split: split.read(),
    // The present password is never known here. So in an edit, an empty one counts as untouched.
    password: dropsPassword.checked ? null : password.value || (link ? "" : null),
    max_clicks: numberIn(maxClicks),
    expired_url: textIn(expiredUrl) && targetIn(expiredUrl),
  });
  return { element, read };
}
