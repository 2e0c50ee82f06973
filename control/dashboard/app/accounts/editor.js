// The dialog that makes or changes an account.

/** @import { Account, Domain, Plan } from "../../shapes.js" */
import { Problem, get, send } from "../api.js";
import { isSame, touchedFields, warnings } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, select } from "../ui/form.js";
import { muted } from "../ui/parts.js";
import { allAccounts } from "./all.js";

const LABELS = { name: "The name", plan: "The plan" };

/** @param {string} name @param {string} [exceptId] */
async function isNameTaken(name, exceptId) {
  return (await allAccounts()).some((other) => other.name === name && other.id !== exceptId);
}

/** @param {string} name */
const sharedName = (name) =>
  `There is an account named ${name} already, and a grant for sign-in cannot tell them apart.`;

/** @param {Account | null} account @param {(saved: Account & {key: string}) => void} done A new account has a key. */
export async function editAccount(account, done) {
  /** @type {[{plans: Plan[]}, {domains: Domain[]}]} */
  const [{ plans }, { domains }] = await Promise.all([get("plans"), get("domains")]);
  const name = input("name", { required: true, value: account?.name });
  const plan = select("plan", [["", "None"], ...plans.map((each) => [each.name, each.name])], account?.plan);
  const hosts = [...new Set([...domains.map(({ domain }) => domain), ...(account?.domains ?? [])])];
  const boxes = hosts.map((host) => checkbox(`domain:${host}`, account?.domains.includes(host) ?? false));
  const choices = hosts.length > 0 ? boxes.map((box, at) => field(hosts[at], box)) : muted("None has been added.");
  const read = () => ({ name: name.value.trim(), plan: plan.value || null });
  const ticked = () => hosts.filter((_, at) => boxes[at].checked);
  const [touched, warn] = [touchedFields({ opened: account ?? {}, read, labels: LABELS }), warnings()];
  let mayExist = false;

  async function create() {
    const body = { ...read(), domains: ticked() };
    const afterDoubt = `The account ${body.name} exists now. Its page can make a key for it.`;
    warn((await isNameTaken(body.name)) && (mayExist ? afterDoubt : sharedName(body.name)));
    return send("POST", "accounts", { body }).catch((error) => {
      mayExist ||= error instanceof Problem && error.isInDoubt;
      throw error;
    });
  }

  /** Only the boxes that were touched change the present list of domains. @param {Account} opened */
  async function save({ id, domains: before }) {
    /** @type {Account} */
    const present = await get(`accounts/${id}`);
    const body = touched(present);
    warn(body.name && (await isNameTaken(body.name, id)) && sharedName(body.name));
    const added = ticked().filter((host) => !before.includes(host));
    const kept = present.domains.filter((host) => !before.includes(host) || ticked().includes(host));
    const merged = [...new Set([...kept, ...added])];
    if (!isSame(merged, present.domains)) body.domains = merged;
    return send("PATCH", `accounts/${id}`, { body });
  }

  ask({
    title: account ? "Edit the account" : "New account",
    body: [
      field("Name", name),
      field("Plan", plan, "With none: 100 requests a second, and no quota"),
      h("fieldset", {}, h("legend", {}, "Domains that it may use"), h("div", { class: "checks" }, choices)),
    ],
    verb: account ? "Save" : "Create",
    submit: () => (account ? save(account) : create()),
    done,
  });
}
