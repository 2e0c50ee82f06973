// Copies text, also on plain HTTP, where browsers withhold `navigator.clipboard`.

import { button, iconButton } from "./buttons.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

const TICK_MS = 2000;

/** @param {string} text @param {HTMLElement} control */
function copyBySelection(text, control) {
  // It stands beside the control, since nothing outside an open dialog can be selected.
  const scratch = h("textarea", { class: "unseen", readonly: true }, text);
  control.after(scratch);
  scratch.select();
  const isCopied = document.execCommand("copy");
  scratch.remove();
  control.focus();
  return isCopied;
}

/** @param {string} text */
function offerToCopy(text) {
  const input = h("input", { readonly: true, value: text, "aria-label": "Text to copy" });
  openDialog("Copy it yourself", () => [h("p", {}, "This browser does not let the page copy."), input]);
  input.select();
}

/** @param {string} text @param {HTMLElement} control */
async function copy(text, control) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    if (!copyBySelection(text, control)) return offerToCopy(text);
  }
  toast("Copied");
  const showIcon = (/** @type {"check" | "copy"} */ name) => control.querySelector("svg")?.replaceWith(icon(name));
  showIcon("check");
  setTimeout(() => showIcon("copy"), TICK_MS);
}

/** @param {string} text @param {string} [kind] @returns {HTMLButtonElement} */
export function copyButton(text, kind) {
  const control = button("Copy", () => copy(text, control), { icon: "copy", kind });
  return control;
}

/** @param {string} text @param {string} subject @returns {HTMLButtonElement} */
export function copyIconButton(text, subject) {
  const control = iconButton("copy", "Copy", () => copy(text, control), subject);
  return control;
}
