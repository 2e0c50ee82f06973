//! Reads the lists from their oldest end, for stats and for background work.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use shunt_clicks::LinkId;
use shunt_engine::{Host, Key};

use super::facet::{Facet, ListingItem, serials_and_keys};
use crate::caller::{Caller, Id};
use crate::error::Error;
use crate::links::link::StoredLink;
use crate::metadata::{Metadata, MetadataKey};
use crate::reads::Reads;

const ENTRIES_PER_STEP: usize = 16;

/// Where a walk over the links of all owners goes on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WalkCursor(MetadataKey);

/// The next few links of a walk.
pub(crate) struct WalkStep {
    pub links: Vec<StoredLink>,
    /// It is `None`, and there are no links, once the walk has ended.
    pub next: Option<WalkCursor>,
}

pub(crate) fn walk_undeleted(reads: &Reads, from: Option<&WalkCursor>) -> Result<WalkStep, Error> {
    walk(reads, Facet::Undeleted, from)
}

pub(crate) fn walk_disabled(reads: &Reads, from: Option<&WalkCursor>) -> Result<WalkStep, Error> {
    walk(reads, Facet::Disabled, from)
}

fn walk(reads: &Reads, facet: Facet, from: Option<&WalkCursor>) -> Result<WalkStep, Error> {
    let all = facet.prefix().all();
    let start = from.map_or(all.start, |cursor| cursor.0.clone());
    let mut step = WalkStep { links: Vec::new(), next: None };
    for entry in reads.metadata.scan_runs(start..all.end).take(ENTRIES_PER_STEP) {
        let (entry_key, run) = entry?;
        for (_, key) in serials_and_keys(&entry_key, run) {
            // A damaged link answers 503, so it needs no verdict, and must not hold up the others.
            step.links.extend(reads.link(&Caller::LOCAL, &key).ok().flatten());
        }
        step.next = Some(WalkCursor(entry_key.successor()));
    }
    Ok(step)
}

/// Finds the link that clicks were counted for. Returns `None` once its code has gone to another link.
pub fn link_by_id(reads: &Reads, id: LinkId) -> Result<Option<StoredLink>, Error> {
    let Some((_, key)) = oldest_links(reads, Id(id.account), id.serial, 1)?.pop() else { return Ok(None) };
    Ok(reads.held_link(&key)?.filter(|link| link.serial == id.serial))
}

/// Returns the serials and keys of up to `limit` of an owner's links in any state, from the serial `from` on.
pub fn oldest_links(reads: &Reads, owner: Id, from: u64, limit: usize) -> Result<Vec<(u64, Key)>, Error> {
    let mut links = Vec::new();
    for facet in Facet::PARTITION {
        links.extend(read_list(&reads.metadata, facet, owner, from, limit)?);
    }
    links.sort_unstable();
    links.dedup();
    links.truncate(limit);
    Ok(links)
}

/// Returns the serials and keys of about `limit` links that `dedupe` may find, from the serial `from` on.
pub(crate) fn links_with_fingerprint(
    metadata: &Metadata,
    owner: Id,
    from: u64,
    limit: usize,
) -> Result<Vec<(u64, Key)>, Error> {
    read_list(metadata, Facet::Fingerprinted, owner, from, limit)
}

/// Scans listing entries that together name every link once, and gives each entry's key with its serials and link keys.
///
/// The entries lie in a few ascending ranges. `narrow` picks the part of each that is wanted.
pub fn scan_all_listed(
    metadata: &Metadata,
    narrow: impl Fn(Range<MetadataKey>) -> Range<MetadataKey>,
) -> impl Iterator<Item = Result<(MetadataKey, Vec<(u64, Key)>), Error>> {
    let ranges = Facet::PARTITION.map(|facet| narrow(facet.prefix().all()));
    ranges.into_iter().flat_map(|keys| metadata.scan_runs(keys)).map(|entry| {
        let (entry_key, run) = entry?;
        let links = serials_and_keys(&entry_key, run);
        Ok((entry_key, links))
    })
}

/// How many links have no domain.
#[derive(Default, Serialize, Deserialize)]
pub struct HostlessCount {
    pub links: u64,
    /// Whether there were too many links to look at all.
    pub is_partial: bool,
}

/// Counts the undeleted links of all owners that have no domain, among a bounded number of links.
pub fn count_hostless(reads: &Reads) -> Result<HostlessCount, Error> {
    const EXAMINED_LINKS: usize = 1_000_000;
    let mut count = HostlessCount::default();
    let mut examined = 0;
    for entry in reads.metadata.scan_runs(Facet::Undeleted.prefix().all()) {
        if examined >= EXAMINED_LINKS {
            return Ok(HostlessCount { is_partial: true, ..count });
        }
        let (entry_key, run) = entry?;
        let listed = serials_and_keys(&entry_key, run);
        examined += listed.len();
        count.links += listed.iter().filter(|(_, key)| key.host.is_none() && reads.holds(key)).count() as u64;
    }
    Ok(count)
}

/// Returns the keys of a domain's files, whoever has stored them.
pub(crate) fn file_keys(metadata: &Metadata, host: &Host) -> Result<Vec<Key>, Error> {
    let mut keys = Vec::new();
    for entry in metadata.scan_runs::<ListingItem>(Facet::file(host).prefix().all()) {
        keys.extend(entry?.1.into_iter().map(|item| item.key).filter(|key| key.host.as_ref() == Some(host)));
    }
    Ok(keys)
}

/// Reads whole entries, so it may return more than `limit` links.
pub(super) fn read_list(
    metadata: &Metadata,
    facet: Facet,
    owner: Id,
    from: u64,
    limit: usize,
) -> Result<Vec<(u64, Key)>, Error> {
    let mut links = Vec::new();
    for entry in metadata.scan_runs(facet.entry_key(owner, from)..facet.entry_key(owner, u64::MAX)) {
        let (entry_key, run) = entry?;
        links.extend(serials_and_keys(&entry_key, run).into_iter().filter(|(serial, _)| *serial >= from));
        if links.len() >= limit {
            break;
        }
    }
    Ok(links)
}
