//! The API keys of accounts.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shunt_engine::UnixSeconds;

use super::account::{self, Account};
use super::name::check_name;
use super::people::is_signed_in;
use super::plans::{Plan, plan_of};
use crate::caller::{Caller, Id, Scope, random_bytes};
use crate::changes::Changes;
use crate::error::{Error, Refusal, Resource};
use crate::metadata::{MetadataKey, Space};
use crate::reads::Reads;
use crate::stored::Stored;

const MAX_KEYS_PER_ACCOUNT: usize = 100;

/// All that is stored of an API key, besides the hash of its secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApiKey {
    pub id: Id,
    pub account: Id,
    pub scope: Scope,
    /// The lowest number that was free in its account. Rate limits go by it, so a key that is revoked and made anew
    /// does not get a full bucket.
    pub slot: u8,
    pub name: Option<String>,
    pub created_at: UnixSeconds,
}

impl Stored for ApiKey {
    const VERSION: u8 = 1;
}

/// What a request's API key gives access to.
pub struct Session {
    pub key: ApiKey,
    pub account: Account,
    pub plan: Plan,
}

/// The API keys of one account, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeyList(Vec<ListedKey>);

#[derive(Serialize, Deserialize)]
struct ListedKey {
    id: Id,
    stored_under: MetadataKey,
}

impl Stored for KeyList {
    const VERSION: u8 = 1;
}

/// A secret has 256 random bits, so a fast hash guards it as well as a slow one would.
fn entry_of_secret(secret: &str) -> MetadataKey {
    Space::KeyByHash.key().bytes(Sha256::digest(secret))
}

fn entry_of_list(account: Id) -> MetadataKey {
    Space::KeysOfAccount.key().id(account)
}

fn load_list(changes: &mut Changes<'_>, account: Id) -> Result<KeyList, Error> {
    Ok(changes.entries.get(&entry_of_list(account))?.unwrap_or_default())
}

/// Looks up the API key that has this secret.
pub fn session(reads: &Reads, secret: &str) -> Result<Option<Session>, Error> {
    let Some(key) = reads.metadata.get::<ApiKey>(&entry_of_secret(secret))? else { return Ok(None) };
    let account = account::get(reads, key.account)?;
    let plan = plan_of(reads, &account)?;
    Ok(Some(Session { key, account, plan }))
}

pub fn list_keys(reads: &Reads, account: Id) -> Result<Vec<ApiKey>, Error> {
    let list: KeyList = reads.metadata.get(&entry_of_list(account))?.unwrap_or_default();
    list.0.iter().filter_map(|listed| reads.metadata.get(&listed.stored_under).transpose()).collect()
}

/// Returns the key and its secret, which is not stored.
pub fn create_key(
    changes: &mut Changes<'_>,
    caller: &Caller,
    account: Id,
    scope: Scope,
    name: Option<String>,
) -> Result<(ApiKey, String), Error> {
    check_caller(changes, caller)?;
    account::load(changes, account)?;
    let mut list = load_list(changes, account)?;
    if list.0.len() >= MAX_KEYS_PER_ACCOUNT {
        return Err(Refusal::Conflict(format!("the account has {MAX_KEYS_PER_ACCOUNT} keys; revoke one first")).into());
    }
    if let Some(name) = &name {
        check_name(name)?;
    }
    let slot = lowest_free_slot(changes, &list)?;
    let key = ApiKey { id: Id::random(), account, scope, slot, name, created_at: changes.now() };
    let secret = format!("shunt_{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()));
    list.0.push(ListedKey { id: key.id, stored_under: entry_of_secret(&secret) });
    changes.entries.set(entry_of_list(account), &list);
    changes.entries.set(entry_of_secret(&secret), &key);
    changes.audit(caller, "key.create", key.id, &format!("account {account}, scope {scope:?}").to_lowercase())?;
    Ok((key, secret))
}

fn lowest_free_slot(changes: &mut Changes<'_>, list: &KeyList) -> Result<u8, Error> {
    let mut taken = Vec::new();
    for listed in &list.0 {
        taken.extend(changes.entries.get::<ApiKey>(&listed.stored_under)?.map(|key| key.slot));
    }
    Ok((0..=u8::MAX).find(|slot| !taken.contains(slot)).expect("an account has fewer than 256 keys"))
}

pub fn revoke_key(changes: &mut Changes<'_>, caller: &Caller, account: Id, id: Id) -> Result<(), Error> {
    check_caller(changes, caller)?;
    let mut list = load_list(changes, account)?;
    let position = list.0.iter().position(|listed| listed.id == id).ok_or(Refusal::NotFound(Resource::Key))?;
    let revoked = list.0.remove(position);
    changes.entries.set(entry_of_list(account), &list);
    changes.entries.remove(revoked.stored_under);
    changes.audit(caller, "key.revoke", id, &format!("account {account}"))
}

pub(super) fn remove_all_keys(changes: &mut Changes<'_>, account: Id) -> Result<(), Error> {
    for listed in load_list(changes, account)?.0 {
        changes.entries.remove(listed.stored_under);
    }
    changes.entries.remove(entry_of_list(account));
    Ok(())
}

/// Checks the caller's key again. It was checked when the request started, and may have been revoked while the body
/// came in.
pub(crate) fn check_caller(changes: &mut Changes<'_>, caller: &Caller) -> Result<(), Error> {
    let Some(key) = caller.key else { return Ok(()) };
    let is_listed = load_list(changes, caller.account)?.0.iter().any(|listed| listed.id == key);
    let works = is_listed || is_signed_in(changes, caller, key)?;
    if !works || !caller.is_admin() && account::load(changes, caller.account)?.suspended {
        return Err(Refusal::Forbidden("the key no longer works".into()).into());
    }
    Ok(())
}
