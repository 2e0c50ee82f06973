// The dialog that makes or changes an account.

/** @import { Account, Domain, Plan } from "../../shapes.js" */
import { get, send } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, select } from "../ui/form.js";
import { muted } from "../ui/parts.js";

/** @param {Account | null} account @param {(saved: Account & {key: string}) => void} done A new account has a key. */
export async function editAccount(account, done) {
  /** @type {[{plans: Plan[]}, {domains: Domain[]}]} */
  const [{ plans }, { domains }] = await Promise.all([get("plans"), get("domains")]);
  const name = input("name", { required: true, value: account?.name });
  const plan = select("plan", [["", "None"], ...plans.map((each) => [each.name, each.name])], account?.plan);
  const hosts = [...new Set([...domains.map(({ domain }) => domain), ...(account?.domains ?? [])])];
  const boxes = hosts.map((host) => checkbox(`domain:${host}`, account?.domains.includes(host) ?? false));
  const choices = hosts.length > 0 ? boxes.map((box, at) => field(hosts[at], box)) : muted("None has been added.");
  const read = () => ({
    name: name.value.trim(),
    plan: plan.value || null,
    domains: hosts.filter((_, at) => boxes[at].checked),
  });
  ask({
    title: account ? "Edit the account" : "New account",
    body: [
      field("Name", name),
      field("Plan", plan, "With none: 100 requests a second, and no quota"),
      h("fieldset", {}, h("legend", {}, "Domains that it may use"), h("div", { class: "checks" }, choices)),
    ],
    verb: account ? "Save" : "Create",
    submit: () =>
      account ? send("PATCH", `accounts/${account.id}`, { body: read() }) : send("POST", "accounts", { body: read() }),
    done,
  });
}
