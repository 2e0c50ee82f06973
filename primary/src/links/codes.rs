//! Finds a free code for a new link, and checks a chosen one against the links that exist.

use shunt_engine::limits::PATTERNS;
use shunt_engine::{Code, Host, Key, Target};

use super::link::StoredLink;
use super::mint::CodeStyle;
use super::words;
use crate::caller::Id;
use crate::changes::Changes;
use crate::error::{Error, Refusal, RoutingError};
use crate::slots;

/// This many minted codes in a row may turn out to be taken. It bounds the time for which one create holds the writer.
const MINT_ATTEMPTS: usize = 10_000;
/// After skipping this many codes in slots that take no writes, minting checks that some slot does.
const SKIPS_BETWEEN_CHECKS: usize = 256;
/// This is more closing punctuation than a visit drops one mark at a time.
const MAX_MARKS_DROPPED: usize = 8;

/// The table has as many patterns as it can hold. The message continues a sentence about the code.
#[derive(Debug, thiserror::Error)]
#[error("is a pattern, and the table holds the most that it can, {PATTERNS}")]
pub(super) struct TooManyPatterns;

pub(super) fn mint(
    changes: &mut Changes<'_>,
    host: Option<Host>,
    style: CodeStyle,
    length: Option<u32>,
) -> Result<Key, Error> {
    for _ in 0..MINT_ATTEMPTS {
        let mut key = Key { host: host.clone(), code: changes.minter.next(style, length, &mut changes.draft) };
        // Every writer of a cluster walks the same sequence, and skips the codes outside its own slots.
        let mut skipped = 0;
        while !slots::is_key_writable(&mut changes.draft, &key) {
            skipped += 1;
            if skipped % SKIPS_BETWEEN_CHECKS == 0 && !slots::has_writable_slot(&changes.draft) {
                return Err(RoutingError::SlotMoved.into());
            }
            key.code = changes.minter.next(style, length, &mut changes.draft);
        }
        if is_mintable(changes, &key)? {
            return Ok(key);
        }
    }
    Err(Refusal::Conflict("no free code of this length was found; ask for a longer one".into()).into())
}

/// Whether a code that shunt picked is acceptable, and no link in any state has it or would answer for it.
pub(super) fn is_mintable(changes: &mut Changes<'_>, key: &Key) -> Result<bool, Error> {
    if !words::is_fit_to_mint(&key.code, &changes.policy.settings) {
        return Ok(false);
    }
    for host in key.host.iter().map(Some).chain([None]) {
        if changes.draft.holds_any_spelling(host, &key.code)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the target is the link's own address. A link with no domain also answers on any host that the table knows.
pub(super) fn would_loop(changes: &Changes<'_>, target: &Target, key: &Key) -> bool {
    let on_host_of_target = || {
        let host = Host::new(str::from_utf8(target.host()?).ok()?).ok()?;
        changes.draft.knows_host(host.as_str().as_bytes()).then(|| Key { host: Some(host), code: key.code.clone() })
    };
    let leads_back = target.leads_back_to(key)
        || key.host.is_none() && on_host_of_target().is_some_and(|key| target.leads_back_to(&key));
    leads_back && target.unusual_port().is_none_or(|port| changes.policy.own_ports().contains(&port))
}

/// Refuses a code that would take visits from another owner's link, or from a takedown, as another spelling of its
/// code.
pub(super) fn check_other_spellings(
    changes: &mut Changes<'_>,
    owner: Id,
    key: &Key,
    ignore_case: bool,
) -> Result<(), Error> {
    let mut rivals = changes.draft.case_variants(key)?;
    let case_variants = rivals.len();
    if owner != Id::ADMIN {
        // Links with no domain also answer on a domain that is not isolated.
        let domain = key.host.as_ref().and_then(|host| changes.policy.registry.domains.get(host.as_str()));
        let hostless = domain.filter(|domain| !domain.isolated).map(|_| Key { host: None, code: key.code.clone() });
        for spelling in [key].into_iter().chain(&hostless).flat_map(near_spellings).chain(hostless.clone()) {
            rivals.extend(changes.draft.get(&spelling)?);
            rivals.extend(changes.draft.case_variants(&spelling)?);
        }
    }
    for (index, rival) in rivals.into_iter().enumerate() {
        let rival = StoredLink::try_from(rival)?;
        let is_protected = owner != Id::ADMIN && (rival.details.owner != owner || rival.details.takedown.is_some());
        let collides_by_case = index < case_variants && ignore_case && !rival.has_ended(changes.now());
        if is_protected || collides_by_case {
            return Err(Refusal::Taken(key.clone()).into());
        }
    }
    Ok(())
}

/// Returns the keys whose links a visit to `key` would otherwise reach: its code without its closing punctuation, and
/// with or without a final slash.
fn near_spellings(key: &Key) -> impl Iterator<Item = Key> {
    let path = key.code.as_str();
    let bare_length = path.trim_end_matches(['.', ',', ';', ':', '!', ')']).len();
    let lengths = (bare_length..=path.len()).rev().take(MAX_MARKS_DROPPED).chain([bare_length]);
    let stems = lengths.map(|length| &path[..length]).map(|path| path.strip_suffix('/').unwrap_or(path));
    let spellings = stems.flat_map(|stem| [format!("/{stem}"), format!("/{stem}/")]);
    let codes = spellings.filter_map(|path| Code::from_path(&path).ok()).filter(|code| *code != key.code);
    codes.map(|code| Key { host: key.host.clone(), code })
}

pub(super) fn check_equivalent_pattern(changes: &mut Changes<'_>, key: &Key) -> Result<(), Error> {
    match equivalent_pattern(changes, key)? {
        Some(rival) if rival.key != *key => Err(Refusal::Taken(rival.key).into()),
        _ => Ok(()),
    }
}

/// Finds a pattern that has not ended, and differs from `key` only in the names of its placeholders.
pub(super) fn equivalent_pattern(changes: &mut Changes<'_>, key: &Key) -> Result<Option<StoredLink>, Error> {
    for link in changes.draft.patterns_like(key)? {
        let link = StoredLink::try_from(link)?;
        if !link.has_ended(changes.now()) {
            return Ok(Some(link));
        }
    }
    Ok(None)
}

/// Returns a rank that comes after every other pattern's.
pub(super) fn rank_new_pattern(changes: &mut Changes<'_>) -> Result<u64, TooManyPatterns> {
    if changes.draft.patterns() >= PATTERNS {
        return Err(TooManyPatterns);
    }
    Ok(changes.draft.next_serial())
}
