// Makes a form stop once to say what its user may not have seen, and go ahead when it is sent again.

/** Returns a function that throws for a warning, unless this form has shown that very one already. */
export function warnings() {
  const shown = new Set();
  return (/** @type {string | false | null | undefined} */ warning) => {
    if (!warning || shown.has(warning)) return;
    shown.add(warning);
    throw new Error(`${warning} Confirm again to go ahead.`);
  };
}

/** @param {unknown} one @param {unknown} other */
export const isSame = (one, other) => JSON.stringify(one ?? null) === JSON.stringify(other ?? null);

/**
 * Returns the fields of `now` that differ from `before`.
 * @param {Record<string, any>} before @param {Record<string, any>} now
 */
export function changedFields(before, now) {
  return Object.fromEntries(Object.entries(now).filter(([name, value]) => !isSame(value, before[name])));
}

/** @param {string} item */
const quotedIfNeeded = (item) => (item.includes(",") ? `“${item}”` : item);

/** @param {string} name @param {unknown} value */
function inWords(name, value) {
  if (name.endsWith("_at") && typeof value === "string") return new Date(value).toLocaleString();
  if (typeof value === "boolean") return value ? "on" : "off";
  if (Array.isArray(value) && value.every((item) => typeof item === "string"))
    return value.map(quotedIfNeeded).join(", ") || "none";
  return typeof value === "object" && value !== null ? "different" : String(value ?? "none");
}

/**
 * Says how the labelled fields differ, as in "Title is now Sale; Tags is now a, b". It is empty if none does.
 * @param {Record<string, any>} before @param {Record<string, any>} now @param {Record<string, string>} labels
 */
export function differences(before, now, labels) {
  const names = Object.keys(labels).filter((name) => !isSame(before[name], now[name]));
  return names.map((name) => `${labels[name]} is now ${inWords(name, now[name])}`).join("; ");
}

/**
 * Returns what to send for an edit, which is only the fields that its user has touched. It stops once if someone else
 * has changed one of those since the form was opened.
 * @param {object} edit
 * @param {Record<string, any>} edit.opened What the form was opened with.
 * @param {() => Record<string, any>} edit.read
 * @param {Record<string, string>} edit.labels
 */
export function touchedFields({ opened, read, labels }) {
  const [untouched, warn] = [read(), warnings()];
  return (/** @type {Record<string, any>} */ present) => {
    const touched = changedFields(untouched, read());
    const disputed = Object.entries(labels).filter(
      ([name]) => name in touched && !isSame(touched[name], present[name]),
    );
    const conflict = differences(opened, present, Object.fromEntries(disputed));
    warn(conflict && `Someone changed this meanwhile, so nothing was done. ${conflict}.`);
    return touched;
  };
}
