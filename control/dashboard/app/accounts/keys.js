// An account's keys.

/** @import { Key } from "../../shapes.js" */
import { get, send } from "../api.js";
import { me } from "../session.js";
import { button, iconButton } from "../ui/buttons.js";
import { copyButton } from "../ui/copy.js";
import { ask, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, select, textIn } from "../ui/form.js";
import { badge, card, clipped, day, notice } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const SCOPES = [
  ["read", "read: see links and clicks"],
  ["write", "write: also make and change links"],
  ["admin", "admin: also manage keys, domains and webhooks"],
];

/** @param {string} title @param {string} secret */
export function showSecret(title, secret) {
  openDialog(title, (close) => [
    h("p", {}, "Copy it now. It cannot be shown again."),
    h("code", { class: "secret" }, secret),
    h("div", { class: "actions end" }, copyButton(secret, "primary"), button("Done", close)),
  ]);
}

/** @param {string} route @param {() => void} reload */
function create(route, reload) {
  const [name, scope] = [input("name"), select("scope", SCOPES, "write")];
  ask({
    title: "New key",
    body: [field("Name", name, "Who or what will use it"), field("Scope", scope)],
    verb: "Create",
    // After a lost answer the list shows the key whose secret nobody has seen, so that it can be revoked.
    submit: () => send("POST", route, { body: { name: textIn(name), scope: scope.value } }).finally(reload),
    done: ({ key }) => showSecret("The new key", key),
  });
}

/** @param {string} route @param {Key} key @param {() => void} reload */
function revoke(route, key, reload) {
  ask({
    title: "Revoke this key?",
    body: [
      h("p", { class: "subject" }, clipped(key.name ?? key.id, "strong")),
      h("p", {}, "Its next request fails. This cannot be undone."),
      key.id === me.key_id && notice("warn", "You are signed in with this key, and will be signed out."),
    ],
    verb: "Revoke",
    isDestructive: true,
    submit: () => send("DELETE", `${route}/${key.id}`),
    done: () => {
      toast("Revoked the key");
      reload();
    },
  });
}

/** @param {Key} key */
function describe({ id, name }) {
  return [
    clipped(name ?? "No name", "strong"),
    h("code", { class: "muted" }, id),
    id === me.key_id && [" ", badge("In use here", "good")],
  ];
}

/** @param {string} accountRoute @param {AbortSignal} pageSignal */
export function keysCard(accountRoute, pageSignal) {
  const route = `${accountRoute}/keys`;
  const list = region(pageSignal, async (signal) => {
    /** @type {{keys: Key[]}} */
    const { keys } = await get(route, {}, signal);
    if (keys.length === 0) return empty("key", "No keys", "A program needs one to act for this account.");
    return table(
      "Keys",
      [
        { name: "Key", kind: "wide", cell: describe },
        { name: "Scope", kind: "bare", cell: ({ scope }) => badge(scope) },
        { name: "Created", kind: "bare", cell: (key) => day(key.created_at) },
        {
          name: "Actions",
          kind: "buttons",
          cell: (key) => iconButton("trash", "Revoke", () => revoke(route, key, list.reload), key.name ?? key.id),
        },
      ],
      keys,
    );
  });
  return card(
    "Keys",
    list.element,
    button("New key", () => create(route, list.reload), { icon: "plus" }),
  );
}
