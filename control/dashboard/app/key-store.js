// Keeps the key for this tab, or for this browser if its user asks.

const NAME = "shunt.key";
/** @type {string | null} */
let held = null;

/**
 * A browser that blocks site data throws on any use of storage. The key then lasts until a reload.
 * @template T
 * @param {() => T} use
 */
function ifAllowed(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

export function storedKey() {
  return (held ??= ifAllowed(() => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME)));
}

/** @param {string} key @param {boolean} outlastsTab */
export function storeKey(key, outlastsTab) {
  held = key;
  ifAllowed(() => (outlastsTab ? localStorage : sessionStorage).setItem(NAME, key));
}

export function forgetKey() {
  held = null;
  ifAllowed(() => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(NAME)));
}

/** Signing out in one tab ends every tab that shares the key. @param {() => void} listener */
export function whenForgottenElsewhere(listener) {
  addEventListener("storage", ({ key, oldValue, newValue }) => {
    if (key === NAME && newValue === null && oldValue === held) listener();
  });
}
