//! Creates and edits accounts.

use shunt_engine::Host;

use super::account::{Account, account_key, load};
use super::erased::check_not_erased;
use super::keys::create_key;
use super::name::check_name;
use super::plans::{find_plan, switch_plan};
use crate::caller::{Caller, Id, Scope};
use crate::changes::Changes;
use crate::error::Error;
use crate::metadata::Space;
use crate::slots;

/// A field that is `None` stays as it is.
#[derive(Debug, Default)]
pub struct AccountEdit {
    pub name: Option<String>,
    pub plan: Option<Option<String>>,
    pub domains: Option<Vec<Host>>,
    pub suspended: Option<bool>,
}

/// Returns the account and the secret of its first key.
pub fn create(changes: &mut Changes<'_>, caller: &Caller, edit: AccountEdit) -> Result<(Account, String), Error> {
    let blank = Account { id: Id::random(), created_at: changes.now(), ..Account::default() };
    let account = save(changes, caller, "account.create", blank, edit)?;
    let (_, secret) = create_key(changes, caller, account.id, Scope::Admin, None)?;
    Ok((account, secret))
}

pub fn edit(changes: &mut Changes<'_>, caller: &Caller, id: Id, edit: AccountEdit) -> Result<Account, Error> {
    let account = load(changes, id)?;
    save(changes, caller, "account.edit", account, edit)
}

/// Makes an account with no key for the owner of an imported link, unless it exists or another writer owns the
/// accounts.
pub fn ensure_exists(changes: &mut Changes<'_>, id: Id) -> Result<(), Error> {
    if id == Id::ADMIN || !slots::owns_accounts(&changes.draft) {
        return Ok(());
    }
    if changes.entries.get::<Account>(&account_key(id))?.is_none() && check_not_erased(changes, id).is_ok() {
        let account = Account { id, name: "imported".into(), created_at: changes.now(), ..Account::default() };
        changes.entries.set(account_key(id), &account);
    }
    Ok(())
}

/// Takes a domain from every account. Otherwise they would have it again if it were later added for someone else.
pub(crate) fn withdraw_domain(changes: &mut Changes<'_>, host: &Host) -> Result<(), Error> {
    for entry in changes.entries.committed().scan::<Account>(Space::Account.key().all()) {
        let (key, committed) = entry?;
        if committed.domains.contains(host) {
            // It may have been erased earlier in this batch.
            let Some(mut account) = changes.entries.get::<Account>(&key)? else { continue };
            account.domains.retain(|domain| domain != host);
            changes.entries.set(key, &account);
        }
    }
    Ok(())
}

fn save(
    changes: &mut Changes<'_>,
    caller: &Caller,
    action: &str,
    old: Account,
    edit: AccountEdit,
) -> Result<Account, Error> {
    if let Some(Some(plan)) = &edit.plan
        && find_plan(changes, plan)?.is_none()
    {
        return Err(Error::invalid("plan", "names no plan; make the plan first"));
    }
    let added_domains = &changes.policy.registry.domains;
    if let Some(host) = edit.domains.iter().flatten().find(|host| !added_domains.contains(host.as_str())) {
        return Err(Error::invalid("domains", format!("holds {}; add that domain first", host.as_str())));
    }
    let account = Account {
        name: edit.name.unwrap_or(old.name),
        plan: edit.plan.unwrap_or_else(|| old.plan.clone()),
        domains: edit.domains.unwrap_or(old.domains),
        suspended: edit.suspended.unwrap_or(old.suspended),
        ..old
    };
    check_name(&account.name)?;
    switch_plan(changes, old.plan.as_deref(), account.plan.as_deref())?;
    changes.entries.set(account_key(account.id), &account);
    let Account { name, plan, domains, suspended, .. } = &account;
    let detail = serde_json::json!({"name": name, "plan": plan, "domains": domains, "suspended": suspended});
    changes.audit(caller, action, account.id, &detail.to_string())?;
    Ok(account)
}
