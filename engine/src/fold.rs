//! Turns the delta into segments, one shard at a time.
//!
//! A shard's changes are merged only with segments of about their own size, and a shard that grows too large splits.
//! So the times that a link is rewritten are bounded by the size of a shard, whatever the size of the table.

use std::sync::Arc;

use hashbrown::HashTable;

use crate::key::Hashes;
use crate::segment::{Damage, Segment};
use crate::segment_writer::{self, Item};
use crate::shards::{MAX_DEPTH, Shard, Shards};
use crate::view::View;

/// Keeps offsets within 32 bits in a shard that cannot split because its oldest segment is damaged.
const MOST_MERGED_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, Copy)]
pub struct FoldLimits {
    /// A shard splits past this many bytes of uncompressed links. It bounds a fold's memory.
    pub shard_bytes: usize,
    /// Changes are merged with a segment that is at most about this many times larger. More means fewer segments to
    /// look in, and more rewriting.
    pub merge_ratio: usize,
}

impl Default for FoldLimits {
    fn default() -> Self {
        Self { shard_bytes: 64 << 20, merge_ratio: 4 }
    }
}

/// Where a fold's segments go.
pub trait SegmentSink {
    type Error;

    fn next_id(&mut self) -> u64;

    /// Stores the sections one after another, and opens the result.
    fn store(&mut self, id: u64, sections: &[Vec<u8>]) -> Result<Segment, Self::Error>;

    /// A damaged segment is left as it is, and newer ones are stacked above it.
    fn report(&mut self, damage: Damage);
}

impl View {
    /// The shards that hold all of this view, with no delta.
    pub fn fold<S: SegmentSink>(&self, limits: FoldLimits, sink: &mut S) -> Result<Shards, S::Error> {
        let old = self.shards.as_slice();
        let mut changes: Vec<Vec<Item<'_>>> = old.iter().map(|_| Vec::new()).collect();
        for (age, layer) in self.delta.newest_first().enumerate() {
            for entry in layer.entries() {
                let (put, hashes) = (entry.put(), entry.hashes);
                let mut newer = self.delta.newest_first().take(age);
                if newer.all(|layer| layer.get(hashes, put.record.domain, put.record.path).is_none()) {
                    let weight = entry.bytes.len();
                    let item = Item { body: put.body, symbols: None, details: put.details, hashes, weight };
                    changes[self.shards.number_of(hashes.home)].push(item);
                }
            }
        }

        let mut shards = Vec::with_capacity(old.len());
        for (number, (shard, mut items)) in old.iter().zip(changes).enumerate() {
            if items.is_empty() {
                shards.push(shard.clone());
                continue;
            }
            // In log order: the bytes are then read in sequence, and links made together share pages.
            items.sort_unstable_by_key(|item| item.body.as_ptr());
            // Shards fill at one pace. Different ratios keep them from all being rewritten in one checkpoint.
            let ratio_in_eighths = limits.merge_ratio.saturating_mul(8 + number % 8);
            let merged = self.merge(&mut items, &shard.segments, ratio_in_eighths, sink);
            if merged == shard.segments.len() {
                items.retain(|item| !item.record().is_erased());
                split(items, shard.depth, limits, sink, &mut shards)?;
            } else {
                let older = shard.segments[merged..].iter().cloned();
                let segments = [store(&items, sink)?].into_iter().chain(older).collect();
                shards.push(Shard { depth: shard.depth, segments });
            }
        }
        Ok(Shards::new(shards).expect("splitting in halves keeps the hash space covered"))
    }

    /// Adds the links of the newest segments to `items`, and returns how many segments that was.
    fn merge<'a>(
        &self,
        items: &mut Vec<Item<'a>>,
        segments: &'a [Arc<Segment>],
        ratio_in_eighths: usize,
        sink: &mut impl SegmentSink,
    ) -> usize {
        let mut newer: HashTable<usize> = HashTable::new();
        let (mut space, mut target) = (Vec::new(), Vec::new());
        for (merged, segment) in segments.iter().enumerate() {
            let weight = weight_of(items);
            if segment.weight() > weight.saturating_mul(ratio_in_eighths) / 8
                || weight + segment.weight() > MOST_MERGED_BYTES
            {
                return merged;
            }
            let before = items.len();
            for (at, item) in items.iter().enumerate().skip(newer.len()) {
                newer.insert_unique(item.hashes.exact, at, |&at| items[at].hashes.exact);
            }
            let read = segment.for_each(|record, body, details| {
                let hashes = Hashes::new(self.domains.seed(record.domain), record.path, &mut space);
                let replaces = |&at: &usize| items[at].record().has_key(record.domain, record.path);
                if newer.find(hashes.exact, replaces).is_none() {
                    target.clear();
                    record.write_target(&mut target);
                    let weight = body.len() - record.stored_target.len() + target.len() + details.len();
                    items.push(Item { body, symbols: segment.symbols(), details, hashes, weight });
                }
            });
            if let Err(damage) = read {
                sink.report(damage);
                items.truncate(before);
                return merged;
            }
        }
        segments.len()
    }
}

fn weight_of(items: &[Item<'_>]) -> usize {
    items.iter().map(|item| item.weight).sum()
}

fn split<S: SegmentSink>(
    items: Vec<Item<'_>>,
    depth: u8,
    limits: FoldLimits,
    sink: &mut S,
    shards: &mut Vec<Shard>,
) -> Result<(), S::Error> {
    // Spellings of one code share a home hash, and no split parts them.
    let divisible = items.windows(2).any(|pair| pair[0].hashes.home != pair[1].hashes.home);
    if weight_of(&items) > limits.shard_bytes && divisible && depth < MAX_DEPTH {
        let (low, high) = items.into_iter().partition(|item| item.hashes.home << depth >> 63 == 0);
        split(low, depth + 1, limits, sink, shards)?;
        return split(high, depth + 1, limits, sink, shards);
    }
    let segments = if items.is_empty() { Vec::new() } else { vec![store(&items, sink)?] };
    shards.push(Shard { depth, segments });
    Ok(())
}

fn store<S: SegmentSink>(items: &[Item<'_>], sink: &mut S) -> Result<Arc<Segment>, S::Error> {
    let id = sink.next_id();
    sink.store(id, &segment_writer::write(id, items)).map(Arc::new)
}
