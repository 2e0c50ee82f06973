//! The people who have signed in through an identity provider, and their sign-ins.
//!
//! A sign-in is a key that expires. All of a person's sign-ins are in one entry, which outlasts them, so that the audit
//! log can go on naming the person. The entry also has their earlier names, as many providers let people edit their own.

use std::net::IpAddr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shunt_engine::UnixSeconds;

use super::account;
use crate::audit::RETENTION_SECONDS;
use crate::caller::{Caller, Id, Scope, random_bytes};
use crate::changes::Changes;
use crate::error::{Error, Refusal, Resource};
use crate::metadata::{MetadataKey, Space};
use crate::reads::Reads;
use crate::stored::Stored;

/// A further sign-in ends the oldest.
const MAX_SIGN_INS: usize = 20;
/// Past this many within the audit log's time, a new name is not taken.
const MAX_EARLIER_ROLES: usize = 50;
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
    /// The oldest comes first.
    earlier_roles: Vec<EarlierRole>,
}

/// A name under which a person has acted for an account.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct EarlierRole {
    name: String,
    account: Id,
    scope: Scope,
    until: UnixSeconds,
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

    /// Moves the present name and account into the past, if they are to change.
    fn take_role(&mut self, name: String, account: Id, now: UnixSeconds) {
        self.earlier_roles.retain(|role| now < role.until + RETENTION_SECONDS);
        let is_renamed = name != self.name && self.earlier_roles.len() < MAX_EARLIER_ROLES;
        if is_renamed || account != self.account {
            let name = std::mem::replace(&mut self.name, name);
            self.earlier_roles.push(EarlierRole { name, account: self.account, scope: self.scope, until: now });
            self.account = account;
        }
    }

    /// Returns what is left of the person once the account is erased, which is what they were for other accounts.
    fn without(mut self, account: Id) -> Option<Self> {
        self.earlier_roles.retain(|role| role.account != account);
        if self.account != account {
            return Some(self);
        }
        let EarlierRole { name, account, scope, .. } = self.earlier_roles.pop()?;
        Some(Self { name, account, scope, sign_ins: Vec::new(), ..self })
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

/// Returns the name that the person had when they made a request, or `None` if it came with an API key.
pub fn person_name(reads: &Reads, caller: &Caller, at: UnixSeconds) -> Result<Option<String>, Error> {
    let Some(id) = caller.key else { return Ok(None) };
    let Some(person) = reads.metadata.get::<Person>(&person_key(id))? else { return Ok(None) };
    let earlier = person.earlier_roles.into_iter().find(|role| role.account == caller.account && at <= role.until);
    Ok(earlier.map(|role| role.name).or((person.account == caller.account).then_some(person.name)))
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
    let mut person = changes.entries.get::<Person>(&person_key(id))?.unwrap_or_else(|| Person {
        id,
        name: name.clone(),
        account,
        scope,
        signed_in_at: now,
        sign_ins: Vec::new(),
        earlier_roles: Vec::new(),
    });
    // An open page must not start to act for another account, nor keep rights that the person has lost.
    let has_same_rights = person.account == account && person.scope == scope;
    person.sign_ins.retain(|sign_in| has_same_rights && now < sign_in.expires_at);
    if person.sign_ins.len() >= MAX_SIGN_INS {
        person.sign_ins.remove(0);
    }
    person.take_role(name, account, now);

    let key = format!("{KEY_PREFIX}{id}.{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()));
    let expires_at = now + lifetime_seconds;
    person.sign_ins.push(SignIn { key_hash: hash_of(&key), expires_at });
    let caller = Caller { account, key: Some(id), scope, address: Some(address) };
    changes.audit(&caller, "person.sign_in", &person.name, &format!("scope {scope:?}").to_lowercase())?;
    changes.entries.set(person_key(id), &Person { scope, signed_in_at: now, ..person });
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

/// Ends the sign-ins of a person whose new one has been refused. They hold rights that the person has lost.
pub fn revoke_after_refusal(changes: &mut Changes<'_>, id: Id) -> Result<(), Error> {
    let person = changes.entries.get::<Person>(&person_key(id))?;
    let is_signed_in = person.is_some_and(|person| person.expiries(changes.now()).next().is_some());
    if is_signed_in { revoke_sign_ins(changes, &Caller::LOCAL, id) } else { Ok(()) }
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
        let has_acted_for_it = |person: &Person| {
            person.account == account || person.earlier_roles.iter().any(|role| role.account == account)
        };
        let Some(person) = changes.entries.get::<Person>(&key)?.filter(has_acted_for_it) else { continue };
        match person.without(account) {
            Some(rest) => changes.entries.set(key, &rest),
            None => changes.entries.remove(key),
        }
    }
    Ok(())
}
