//! Marks what is written in a slot while the slot is being copied, so that it is sent again.

use serde::{Deserialize, Serialize};
use shunt_engine::Key;
use shunt_engine::slots::{MoveStage, Slot};
use shunt_primary::metadata::{MetadataKey, Space, Stored};
use shunt_primary::{Changes, Error, StoredLink};

use super::delivery::{MovePayload, RawEntry};
use super::sending::{LINKS_PER_STEP, STEP_BYTES, weight};
use super::slot_map;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum DirtyItem {
    Link(Key),
    /// The stored response to an idempotent request.
    Response(MetadataKey),
}

impl Stored for DirtyItem {
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
pub(super) struct DirtyMark {
    /// This tells one write of the item from the next.
    pub version: u64,
    pub item: DirtyItem,
}

impl Stored for DirtyMark {
    const VERSION: u8 = 1;
}

/// The marks whose items one step carries.
pub struct SentMarks {
    versions: Vec<(MetadataKey, u64)>,
    /// Whether there was no other mark.
    pub is_last: bool,
}

impl SentMarks {
    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }
}

pub(super) fn is_being_copied(changes: &Changes<'_>, slot: Slot) -> bool {
    slot_map::current(changes).is_some_and(|map| {
        map.holds(slot) && map.move_involving(slot).is_some_and(|progress| progress.stage == MoveStage::Copying)
    })
}

pub(super) fn mark(changes: &mut Changes<'_>, item: DirtyItem) {
    let key = Space::DirtyItem.key().hash_of(&item);
    // No two records start from the same digest once either has changed a link, and a response never changes.
    let version = changes.draft.view().digest();
    changes.entries.set(key, &DirtyMark { version, item });
}

/// Returns the present state of some marked items. It runs in the writer, which alone sees marks and links at one
/// moment.
pub fn next_items(changes: &mut Changes<'_>) -> Result<(MovePayload, SentMarks), Error> {
    let committed = changes.entries.committed();
    let view = changes.draft.view();
    let mut links = Vec::new();
    let mut responses = Vec::new();
    let mut versions = Vec::new();
    let mut bytes = 0;
    let mut marks = committed.scan::<DirtyMark>(Space::DirtyItem.key().all()).peekable();
    while let Some(entry) = marks.next_if(|_| versions.len() < LINKS_PER_STEP && bytes < STEP_BYTES) {
        let (mark_key, mark) = entry?;
        versions.push((mark_key, mark.version));
        match mark.item {
            DirtyItem::Link(key) => {
                if let Some(link) = view.get(&key)? {
                    let link = StoredLink::try_from(link)?;
                    bytes += weight(&link);
                    links.push(link);
                }
            }
            DirtyItem::Response(key) => {
                let response = RawEntry::read(committed, key)?;
                bytes += response.value.len();
                responses.push(response);
            }
        }
    }
    Ok((MovePayload::Links(links, responses), SentMarks { versions, is_last: marks.peek().is_none() }))
}

/// Clears the marks whose items the receiver has taken. An item that has been written again stays marked.
pub fn clear(changes: &mut Changes<'_>, marks: SentMarks) -> Result<(), Error> {
    for (key, version) in marks.versions {
        if changes.entries.get::<DirtyMark>(&key)?.is_some_and(|mark| mark.version == version) {
            changes.entries.remove(key);
        }
    }
    Ok(())
}

/// Whether a committed record has frozen the moving slots, so that no write in them is still to be marked.
pub fn is_frozen(changes: &Changes<'_>) -> bool {
    let progress = changes.draft.view().map().and_then(|map| map.unfinished_move());
    progress.is_some_and(|progress| progress.stage >= MoveStage::Frozen)
}
