// The people who have signed in through the identity provider.

/** @import { Person } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
/** @import { Column } from "../ui/table.js" */
import { accountName } from "../accounts/names.js";
import { get, send } from "../api.js";
import { dateTime } from "../format.js";
import { me } from "../session.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { badge, card, dayAndTime, muted, notice, pageHeader, wrapped } from "../ui/parts.js";
import { empty, region } from "../ui/states.js";
import { pagedTable, slices } from "../ui/table.js";
import { toast } from "../ui/toast.js";

/** @param {Person} person @param {() => void} reload */
function revoke({ id, name }, reload) {
  ask({
    title: "Sign this person out everywhere?",
    body: [
      h("p", { class: "subject" }, wrapped(name, "strong")),
      h(
        "p",
        {},
        "They can sign in again while the identity provider lets them. Keys that they have made go on working.",
      ),
      id === me.key_id && notice("warn", "This is you, so you will be signed out here too."),
    ],
    verb: "Sign them out",
    isDestructive: true,
    submit: () => send("DELETE", `people/${id}/sign-ins`),
    done: () => {
      toast(`Signed ${name} out`);
      reload();
    },
  });
}

/** @param {Visit} visit */
export function peoplePage(visit) {
  /** @type {Column<Person>[]} */
  const columns = [
    { name: "Person", kind: "wide", cell: ({ name }) => wrapped(name, "strong") },
    {
      name: "Access",
      cell: ({ account, scope }) => [accountName(account), account !== "admin" && [" ", badge(scope)]],
    },
    { name: "Last sign-in", cell: (person) => dayAndTime(person.signed_in_at) },
    {
      name: "State",
      kind: "bare",
      cell: ({ expires_at: end }) => (end ? `Until ${dateTime(end)}` : muted("Signed out")),
    },
    {
      name: "Actions",
      kind: "buttons",
      cell: (person) =>
        person.sign_ins > 0 && button("Revoke", () => revoke(person, list.reload), { label: `Revoke ${person.name}` }),
    },
  ];
  const list = region(visit.signal, async (signal) => {
    const { people } = await get("people", {}, signal);
    return people.length > 0
      ? pagedTable("People", columns, slices(people))
      : empty("person", "Nobody yet", "People appear here once they have signed in through an identity provider.");
  });
  return [pageHeader("People", "Those who sign in by name, and not with a key."), card(null, list.element)];
}
