//! Erases an account. Its keys stop working at once, and a background job in each group then erases its links.

use super::account::{account_key, load};
use super::domains::own_domains_in;
use super::erased::{ErasedAccount, erased_key, erasure_count_key};
use super::keys::remove_all_keys;
use super::people::remove_all_people;
use super::plans::switch_plan;
use crate::caller::{Caller, Id};
use crate::changes::Changes;
use crate::error::Error;
use crate::policy;
use crate::webhooks::account_webhooks_key;

/// Erasing an account again changes nothing.
pub fn erase(changes: &mut Changes<'_>, caller: &Caller, id: Id) -> Result<(), Error> {
    changes.require_second_level("erasing an account")?;
    if id != Id::ADMIN && changes.entries.get::<ErasedAccount>(&erased_key(id))?.is_some() {
        return Ok(());
    }
    let account = load(changes, id)?;
    let own_domains = own_domains_in(changes.entries.committed(), &changes.policy, &account)?;
    for host in &own_domains {
        policy::remove_domain(changes, caller, host)?;
    }
    remove_all_keys(changes, id)?;
    remove_all_people(changes, id)?;
    switch_plan(changes, account.plan.as_deref(), None)?;
    changes.entries.remove(account_key(id));
    changes.entries.remove(account_webhooks_key(id));
    changes.entries.set(erased_key(id), &ErasedAccount::new(&own_domains));
    let erasures = changes.entries.get::<u64>(&erasure_count_key())?.unwrap_or(0);
    changes.entries.set(erasure_count_key(), &(erasures + 1));
    changes.audit(caller, "account.erase", id, "")
}
