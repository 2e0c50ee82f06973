//! The people who have signed in through an identity provider, and their sign-ins.
//!
//! A sign-in is a key that expires. All of a person's sign-ins are in one entry, which outlasts them, so that the audit
//! log can go on naming the person.

use std::net::IpAddr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shunt_engine::UnixSeconds;

use super::account;
use crate::caller::{Caller, Id, Scope, random_bytes};
use crate::changes::Changes;
use crate::error::{Error, Refusal, Resource};
use crate::metadata::{MetadataKey, Space};
use crate::reads::Reads;
use crate::stored::Stored;

/// A further sign-in ends the oldest.
const MAX_SIGN_INS: usize = 20;
/// The person's id and a secret follow, with a dot between them.
const KEY_PREFIX: &str = "shunt_person_";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Person {
    /// It stands as the key's id in the audit log.
    pub id: Id,
    /// The name that the provider gave at the latest sign-in.
    pub name: String,
    pub account: Id,
    pub scope: Scope,
    pub signed_in_at: UnixSeconds,
    /// The oldest comes first. Some may have expired.
    sign_ins: Vec<SignIn>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SignIn {
    key_hash: [u8; 32],
    expires_at: UnixSeconds,
}

impl Stored for Person {
    const VERSION: u8 = 1;
}

/// Someone whom the provider has vouched for, and what they are to get.
pub struct NewSignIn {
    pub person: Id,
    pub name: String,
    pub account: Id,
    pub scope: Scope,
    pub address: IpAddr,
    pub lifetime_seconds: u64,
}

impl Person {
    /// Returns when each of the sign-ins that still work will expire.
    pub fn expiries(&self, now: UnixSeconds) -> impl Iterator<Item = UnixSeconds> {
        self.sign_ins.iter().map(|sign_in| sign_in.expires_at).filter(move |&expires_at| now < expires_at)
    }
}

/// Only the issuer and the subject together name a person for good. A name or an address may pass to someone else.
pub fn person_id(issuer: &str, subject: &str) -> Id {
    let hash = Sha256::new().chain_update(issuer).chain_update([0]).chain_update(subject).finalize();
    Id::from_bytes(hash.as_chunks().0[0])
}

/// Whether the text has the form of a sign-in's key.
pub fn is_sign_in_key(key: &str) -> bool {
    owner_of_key(key).is_some()
}

fn owner_of_key(key: &str) -> Option<Id> {
    key.strip_prefix(KEY_PREFIX)?.split_once('.')?.0.parse().ok()
}

fn hash_of(key: &str) -> [u8; 32] {
    Sha256::digest(key).into()
}

fn person_key(id: Id) -> MetadataKey {
    Space::Person.key().id(id)
}

/// Returns the person whom the key belongs to, unless the sign-in has expired or has been revoked.
pub fn signed_in_person(reads: &Reads, key: &str, now: UnixSeconds) -> Result<Option<Person>, Error> {
    let Some(id) = owner_of_key(key) else { return Ok(None) };
    let key_hash = hash_of(key);
    let works = |sign_in: &SignIn| sign_in.key_hash == key_hash && now < sign_in.expires_at;
    Ok(reads.metadata.get::<Person>(&person_key(id))?.filter(|person| person.sign_ins.iter().any(works)))
}

/// Returns the name of the person who made a request, or `None` if it came with an API key.
pub fn person_name(reads: &Reads, caller: &Caller) -> Result<Option<String>, Error> {
    let Some(id) = caller.key else { return Ok(None) };
    Ok(reads.metadata.get::<Person>(&person_key(id))?.map(|person| person.name))
}

/// Returns the people whom the caller may see, in the order of their names.
pub fn list_people(reads: &Reads, caller: &Caller) -> Result<Vec<Person>, Error> {
    let mut people: Vec<Person> = reads.metadata.values(Space::Person.key().all(), usize::MAX)?;
    people.retain(|person| caller.may_see(person.account));
    people.sort_by_cached_key(|person| person.name.to_lowercase());
    Ok(people)
}

/// Returns the sign-in's key, which is not stored, and when it expires.
pub fn sign_in(changes: &mut Changes<'_>, new: NewSignIn) -> Result<(String, UnixSeconds), Error> {
    let NewSignIn { person: id, name, account, scope, address, lifetime_seconds } = new;
    changes.require_second_level("signing in through a provider")?;
    if account != Id::ADMIN && account::load(changes, account)?.suspended {
        return Err(Refusal::Forbidden("the account is suspended".into()).into());
    }
    let now = changes.now();
    // An open page must not start to act for another account, nor keep rights that the person has lost.
    let earlier = changes.entries.get::<Person>(&person_key(id))?;
    let earlier = earlier.filter(|person| person.account == account && person.scope == scope);
    let mut sign_ins = earlier.map_or_else(Vec::new, |person| person.sign_ins);
    sign_ins.retain(|sign_in| now < sign_in.expires_at);
    if sign_ins.len() >= MAX_SIGN_INS {
        sign_ins.remove(0);
    }
    let key = format!("{KEY_PREFIX}{id}.{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()));
    let expires_at = now + lifetime_seconds;
    sign_ins.push(SignIn { key_hash: hash_of(&key), expires_at });

    let caller = Caller { account, key: Some(id), scope, address: Some(address) };
    changes.audit(&caller, "person.sign_in", &name, &format!("scope {scope:?}").to_lowercase())?;
    changes.entries.set(person_key(id), &Person { id, name, account, scope, signed_in_at: now, sign_ins });
    Ok((key, expires_at))
}

/// Ends the one sign-in that has this key.
pub fn sign_out(changes: &mut Changes<'_>, caller: &Caller, key: &str) -> Result<(), Error> {
    let id = owner_of_key(key).ok_or_else(|| Refusal::Conflict("the key is not that of a sign-in".into()))?;
    let key_hash = hash_of(key);
    end_sign_ins(changes, caller, id, "person.sign_out", |sign_in| sign_in.key_hash == key_hash)
}

/// Ends all of a person's sign-ins. Only the provider can keep them from signing in again.
pub fn revoke_sign_ins(changes: &mut Changes<'_>, caller: &Caller, person: Id) -> Result<(), Error> {
    end_sign_ins(changes, caller, person, "person.revoke", |_| true)
}

fn end_sign_ins(
    changes: &mut Changes<'_>,
    caller: &Caller,
    id: Id,
    action: &str,
    ends: impl Fn(&SignIn) -> bool,
) -> Result<(), Error> {
    let person = changes.entries.get::<Person>(&person_key(id))?.filter(|person| caller.may_see(person.account));
    let mut person = person.ok_or(Refusal::NotFound(Resource::Person))?;
    person.sign_ins.retain(|sign_in| !ends(sign_in));
    changes.entries.set(person_key(id), &person);
    changes.audit(caller, action, &person.name, "")
}

/// Whether the caller is a person who is still signed in, with the same rights.
pub(super) fn is_signed_in(changes: &mut Changes<'_>, caller: &Caller, id: Id) -> Result<bool, Error> {
    let Some(person) = changes.entries.get::<Person>(&person_key(id))? else { return Ok(false) };
    let has_same_rights = person.account == caller.account && person.scope == caller.scope;
    Ok(has_same_rights && person.expiries(changes.now()).next().is_some())
}

pub(super) fn remove_all_people(changes: &mut Changes<'_>, account: Id) -> Result<(), Error> {
    let all = Space::Person.key().all();
    let mut keys: Vec<_> = changes.entries.written_keys().filter(|key| all.contains(key)).cloned().collect();
    for entry in changes.entries.committed().scan_bytes(all) {
        keys.push(entry?.0);
    }
    for key in keys {
        if changes.entries.get::<Person>(&key)?.is_some_and(|person| person.account == account) {
            changes.entries.remove(key);
        }
    }
    Ok(())
}
