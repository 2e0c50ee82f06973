//! One cache line of a segment's index: ten tags, ten record offsets, an overflow byte and a checksum.

use xxhash_rust::xxh3::xxh3_64;

use crate::cpu;

pub(crate) const BYTES: usize = 64;
pub(crate) const SLOTS: usize = 10;
const OFFSETS_AT: usize = 2 * SLOTS;
const OVERFLOW_AT: usize = OFFSETS_AT + 4 * SLOTS;
const CHECK_AT: usize = OVERFLOW_AT + 1;
const EMPTY_TAG: u16 = 0;

// The low 32 bits of a hash pick the bucket, and the top ones pick the shard, so tags come from between.
#[inline]
fn tag(hash: u64) -> u16 {
    ((hash >> 32) as u16).max(EMPTY_TAG + 1)
}

#[inline]
fn overflow_bit(hash: u64) -> u8 {
    1 << (hash & 7)
}

/// The first bucket to look in, of `count`.
#[inline]
pub(crate) fn first(hash: u64, count: usize) -> usize {
    ((u64::from(hash as u32) * count as u64) >> 32) as usize
}

#[derive(Clone, Copy)]
pub(crate) struct Bucket<'a>(pub &'a [u8; BYTES]);

impl Bucket<'_> {
    /// The slots that may hold `hash`.
    #[inline]
    pub fn candidates(self, hash: u64) -> impl Iterator<Item = usize> {
        let mut slots = cpu::matching_slots(self.0, tag(hash));
        std::iter::from_fn(move || {
            let slot = (slots != 0).then(|| slots.trailing_zeros() as usize)?;
            slots &= slots - 1;
            Some(slot)
        })
    }

    #[inline]
    pub fn record_offset(self, slot: usize) -> usize {
        u32::from_le_bytes(self.0[OFFSETS_AT..].as_chunks().0[slot]) as usize
    }

    pub fn is_used(self, slot: usize) -> bool {
        self.0.as_chunks().0[slot] != EMPTY_TAG.to_le_bytes()
    }

    /// Whether a key like `hash` found this bucket full and went on to the next.
    #[inline]
    pub fn overflowed(self, hash: u64) -> bool {
        self.0[OVERFLOW_AT] & overflow_bit(hash) != 0
    }

    #[inline]
    pub fn is_intact(self, number: usize) -> bool {
        self.0[CHECK_AT..] == self.check(number)
    }

    #[inline]
    fn check(self, number: usize) -> [u8; 3] {
        let [a, b, c, ..] = (xxh3_64(&self.0[..CHECK_AT]) ^ number as u64).to_le_bytes();
        [a, b, c]
    }
}

/// Files `offset` under `hash` and returns its slot, counted over all buckets. There must be a free one.
pub(crate) fn insert(buckets: &mut [[u8; BYTES]], hash: u64, offset: u32) -> usize {
    let mut number = first(hash, buckets.len());
    loop {
        let bucket = &mut buckets[number];
        let slot = cpu::matching_slots(bucket, EMPTY_TAG).trailing_zeros() as usize;
        if slot < SLOTS {
            bucket.as_chunks_mut().0[slot] = tag(hash).to_le_bytes();
            bucket[OFFSETS_AT..].as_chunks_mut().0[slot] = offset.to_le_bytes();
            return number * SLOTS + slot;
        }
        bucket[OVERFLOW_AT] |= overflow_bit(hash);
        number = (number + 1) % buckets.len();
    }
}

pub(crate) fn seal(buckets: &mut [[u8; BYTES]]) {
    for (number, bucket) in buckets.iter_mut().enumerate() {
        let check = Bucket(bucket).check(number);
        bucket[CHECK_AT..].copy_from_slice(&check);
    }
}
