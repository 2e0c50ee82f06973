// The field for a link's target, and the fields that write a campaign's parameters into it.

import { h } from "../ui/dom.js";
import { VERBATIM, field, input } from "../ui/form.js";

const CAMPAIGN_PARTS = ["Source", "Medium", "Campaign", "Term", "Content"];

/** @param {string} [value] */
export function targetInput(value) {
  const placeholder = "https://example.com/a/long/address";
  return input("long_url", { ...VERBATIM, inputmode: "url", required: value !== "", placeholder, value });
}

/** What is pasted from an address bar may lack its scheme. @param {HTMLInputElement} control */
export function targetIn(control) {
  const text = control.value.trim();
  return /^[\p{L}\p{N}-]+(\.[\p{L}\p{N}-]+)+(:\d+)?([/?#]|$)/u.test(text) ? `https://${text}` : text;
}

/** @param {string} address */
function partsOf(address) {
  const [, start, query, fragment] = /^([^?#]*)\??([^#]*)(.*)$/s.exec(address) ?? [];
  return { start, query, fragment };
}

/** The rest of the address keeps its spelling. @param {string} address @param {string} name @param {string} value */
function withParameter(address, name, value) {
  const { start, query, fragment } = partsOf(address);
  const pairs = query.split("&").filter((pair) => pair && pair.split("=")[0] !== name);
  if (value) pairs.push(`${name}=${encodeURIComponent(value)}`);
  return start + (pairs.length > 0 ? `?${pairs.join("&")}` : "") + fragment;
}

/** Each field and the target show the same. @param {HTMLInputElement} target */
export function campaignFields(target) {
  const fields = CAMPAIGN_PARTS.map((label) => {
    const name = `utm_${label.toLowerCase()}`;
    const control = input("", { ...VERBATIM, placeholder: name });
    // What is typed before there is an address waits until that is whole.
    let isWaiting = false;
    function write() {
      isWaiting = target.value.trim() === "";
      if (!isWaiting) target.value = withParameter(target.value, name, control.value.trim());
    }
    function follow() {
      if (!isWaiting) control.value = new URLSearchParams(partsOf(target.value).query).get(name) ?? "";
    }
    control.addEventListener("input", write);
    target.addEventListener("change", () => isWaiting && write());
    target.addEventListener("input", follow);
    follow();
    return field(label, control);
  });
  return h("div", { class: "field-grid" }, fields);
}
