//! The number of an account's links that have each tag.
//!
//! A count costs a write for each tag of each new link. An account's tags are therefore counted only once it has asked
//! for them, and its earlier links are added then.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shunt_engine::Key;
use xxhash_rust::xxh3::xxh3_64;

use super::facet::{Facet, ListingItem};
use super::scan::read_list;
use crate::caller::Id;
use crate::changes::Changes;
use crate::error::Error;
use crate::links::link::StoredLink;
use crate::metadata::{MetadataKey, Space};
use crate::reads::Reads;
use crate::stored::{Stored, decode_run};

/// One write counts this many earlier links. It bounds the time for which other requests wait.
const LINKS_PER_STEP: usize = 2048;
/// Tags are sorted by this much of their start, in lower case.
const SORTED_BYTES: usize = 30;
/// A tag's other spellings are looked for among this many tags with the same start.
const MAX_SIMILAR_TAGS: usize = 10_000;
/// The progress is the serial below which the account's links are counted. This one means all.
const COMPLETE: u64 = u64::MAX;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TagCount {
    pub tag: String,
    pub links: u64,
}

impl Stored for TagCount {
    const VERSION: u8 = 1;
}

fn progress_key(owner: Id) -> MetadataKey {
    Space::TagProgress.key().id(owner)
}

/// Tags are listed in the order of these keys.
pub fn tag_key(owner: Id, tag: &str) -> MetadataKey {
    sorted_start(owner, tag).number(xxh3_64(tag.as_bytes()))
}

fn sorted_start(owner: Id, tag: &str) -> MetadataKey {
    let mut start = tag.to_lowercase().into_bytes();
    start.resize(SORTED_BYTES, 0);
    Space::TagCount.key().id(owner).bytes(start)
}

pub fn are_tags_counted(reads: &Reads, owner: Id) -> Result<bool, Error> {
    Ok(reads.metadata.get(&progress_key(owner))? == Some(COMPLETE))
}

/// Returns up to `limit` tags that come after the one given.
pub fn list_tags(reads: &Reads, owner: Id, after: Option<&str>, limit: usize) -> Result<Vec<TagCount>, Error> {
    let all = Space::TagCount.key().id(owner).all();
    reads.metadata.values(after.map_or(all.start, |tag| tag_key(owner, tag).successor())..all.end, limit)
}

/// Returns the tags that differ from this one in letter case at most.
pub fn tag_spellings(reads: &Reads, owner: Id, tag: &str) -> Result<Vec<TagCount>, Error> {
    let mut similar: Vec<TagCount> = reads.metadata.values(sorted_start(owner, tag).all(), MAX_SIMILAR_TAGS)?;
    similar.retain(|count| count.tag.to_lowercase() == tag.to_lowercase());
    Ok(similar)
}

/// Counts the next few of an account's earlier links.
pub fn count_earlier_tags(changes: &mut Changes<'_>, owner: Id) -> Result<(), Error> {
    changes.require_second_level("a list of tags")?;
    let from = changes.entries.get(&progress_key(owner))?.unwrap_or(0);
    if from == COMPLETE {
        return Ok(());
    }
    let listed = read_list(changes.entries.committed(), Facet::Undeleted, owner, from, LINKS_PER_STEP)?;
    let to = listed.last().filter(|_| listed.len() >= LINKS_PER_STEP).map_or(COMPLETE, |(serial, _)| serial + 1);
    let mut keys: BTreeSet<Key> = listed.into_iter().map(|(_, key)| key).collect();
    // The committed lists lack the links that have come earlier in this batch.
    for run in changes.entries.written_in(Facet::Undeleted.prefix().id(owner).all()) {
        keys.extend(decode_run::<ListingItem>(run)?.into_iter().map(|item| item.key));
    }
    for key in keys {
        // A damaged link must not hold up the others.
        if let Ok(Some(link)) = changes.link(&key)
            && link.details.owner == owner
            && (from..to).contains(&link.serial)
        {
            tags_of(&link).into_iter().try_for_each(|tag| add(changes, owner, tag, 1))?;
        }
    }
    changes.entries.set(progress_key(owner), &to);
    Ok(())
}

/// Follows the change of a link from `old` to `new`.
#[inline]
pub(super) fn update_counts(
    changes: &mut Changes<'_>,
    old: Option<&StoredLink>,
    new: Option<&StoredLink>,
) -> Result<(), Error> {
    if old.into_iter().chain(new).all(|link| link.details.tags.is_empty()) {
        return Ok(());
    }
    let before = counted_tags(changes, old)?;
    let after = counted_tags(changes, new)?;
    before.difference(&after).try_for_each(|&(owner, tag)| add(changes, owner, tag, -1))?;
    after.difference(&before).try_for_each(|&(owner, tag)| add(changes, owner, tag, 1))
}

fn tags_of(link: &StoredLink) -> BTreeSet<&str> {
    link.details.tags.iter().filter(|_| link.rules.deleted_at.is_none()).map(String::as_str).collect()
}

fn counted_tags<'a>(changes: &mut Changes<'_>, link: Option<&'a StoredLink>) -> Result<BTreeSet<(Id, &'a str)>, Error> {
    let Some(link) = link else { return Ok(BTreeSet::new()) };
    let owner = link.details.owner;
    if link.serial >= changes.entries.get(&progress_key(owner))?.unwrap_or(0) {
        return Ok(BTreeSet::new());
    }
    Ok(tags_of(link).into_iter().map(|tag| (owner, tag)).collect())
}

fn add(changes: &mut Changes<'_>, owner: Id, tag: &str, more: i64) -> Result<(), Error> {
    let key = tag_key(owner, tag);
    match changes.entries.get::<TagCount>(&key)?.map_or(0, |count| count.links).saturating_add_signed(more) {
        0 => changes.entries.remove(key),
        links => changes.entries.set(key, &TagCount { tag: tag.to_owned(), links }),
    }
    Ok(())
}
