//! Counts the misses of one batch.
//!
//! A scanner sends a flood of paths that each come once. So the names share one buffer, and only those that stay until
//! the end of the batch get strings of their own.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use compact_str::CompactString;
use hashbrown::{DefaultHashBuilder, HashTable};

use crate::miss_detail::{MissDetail, miss_id};
use crate::top_counts::NAMES_PER_KEPT;

/// A batch keeps this many paths, and as many details.
const LIMIT: usize = 200;
const CAPACITY: usize = NAMES_PER_KEPT * LIMIT;
const QUERY: u8 = 0;
const REFERRER: u8 = 1;

#[derive(Default)]
pub(super) struct Misses {
    addresses: BusiestNames,
    /// A name is the address's id, [`QUERY`] or [`REFERRER`], and the text.
    details: BusiestNames,
    address: Vec<u8>,
}

impl Misses {
    pub fn add(&mut self, host: &[u8], path: &[u8], query: &[u8], referrer: &[u8]) {
        // Browsers and crawlers ask every host for these, so they would crowd out the paths that people have missed.
        if matches!(path, b"favicon.ico" | b"robots.txt") {
            return;
        }
        self.address.clear();
        self.address.extend_from_slice(shunt_engine::host_of(host));
        self.address.make_ascii_lowercase();
        self.address.push(b'/');
        self.address.extend_from_slice(path);
        let address = String::from_utf8_lossy(&self.address);
        self.addresses.add(&[address.as_bytes()]);

        // The page's own query may hold what is private to the visitor.
        let page = &referrer[..memchr::memchr(b'?', referrer).unwrap_or(referrer.len())];
        let id = miss_id(&address).to_le_bytes();
        for (kind, text) in [(QUERY, query), (REFERRER, page)] {
            if !text.is_empty() {
                self.details.add(&[&id, &[kind], String::from_utf8_lossy(text).as_bytes()]);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.entries.is_empty()
    }

    pub fn addresses(&self) -> Vec<(CompactString, u64)> {
        self.addresses.top().map(|(name, count)| (CompactString::from_utf8_lossy(name), count)).collect()
    }

    /// The names are [`MissDetail`]s, encoded.
    pub fn details(&self) -> Vec<(CompactString, u64)> {
        let encode = |name: &[u8]| {
            let (id, rest) = name.split_first_chunk().expect("a name starts with an id");
            let text = String::from_utf8_lossy(&rest[1..]);
            let detail = if rest[0] == QUERY { MissDetail::Query(&text) } else { MissDetail::Referrer(&text) };
            detail.encode(u64::from_le_bytes(*id))
        };
        self.details.top().map(|(name, count)| (encode(name), count)).collect()
    }
}

/// Counts as [`crate::top_counts::TopCounts`] does, with all names in one buffer.
#[derive(Default)]
struct BusiestNames {
    entries: HashTable<Entry>,
    bytes: Vec<u8>,
    hasher: DefaultHashBuilder,
}

struct Entry {
    hash: u64,
    name: Range<usize>,
    count: u64,
}

impl BusiestNames {
    #[inline]
    fn add(&mut self, parts: &[&[u8]]) {
        let start = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        let name = &self.bytes[start..];
        let hash = self.hasher.hash_one(name);
        if let Some(entry) = self.entries.find_mut(hash, |entry| self.bytes[entry.name.clone()] == *name) {
            entry.count += 1;
            self.bytes.truncate(start);
            return;
        }
        self.entries.insert_unique(hash, Entry { hash, name: start..self.bytes.len(), count: 1 }, |entry| entry.hash);
        if self.entries.len() >= CAPACITY {
            self.drop_rarest();
        }
    }

    #[cold]
    fn drop_rarest(&mut self) {
        let mut kept: Vec<Entry> = self.entries.drain().collect();
        kept.select_nth_unstable_by_key(LIMIT, |entry| Reverse(entry.count));
        kept.truncate(LIMIT);
        // In this order, no name is moved over one that has yet to be.
        kept.sort_unstable_by_key(|entry| entry.name.start);
        let mut end = 0;
        for entry in kept {
            let name = end..end + entry.name.len();
            self.bytes.copy_within(entry.name, end);
            end = name.end;
            self.entries.insert_unique(entry.hash, Entry { name, ..entry }, |entry| entry.hash);
        }
        self.bytes.truncate(end);
    }

    /// Returns up to [`LIMIT`] names, the highest count first.
    fn top(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut counts =
            Vec::from_iter(self.entries.iter().map(|entry| (&self.bytes[entry.name.clone()], entry.count)));
        counts.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
        counts.into_iter().take(LIMIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn referrers_that_read_the_same_are_counted_together() {
        let mut misses = Misses::default();
        for number in 0..1000_u16 {
            let [high, low] = [number / 50, number % 50].map(|digit| 0x80 + digit as u8);
            misses.add(b"s.example", b"wide", b"", &[b'r', high, low]);
        }
        assert_eq!(Vec::from_iter(misses.details().into_iter().map(|(_, count)| count)), [1000]);
    }

    #[test]
    fn a_flood_of_paths_neither_grows_it_nor_hides_a_busy_one_that_comes_late() {
        let mut misses = Misses::default();
        for number in 1..100_000 {
            misses.add(b"s.example", format!("scan/{number}").as_bytes(), b"", b"https://scanner.example/");
            if number > 50_000 && number % 4 == 0 {
                misses.add(b"S.Example:80", b"caf\xE9", b"a=1", b"https://n.example/page?who=me");
            }
            assert!(misses.addresses.bytes.len().max(misses.details.bytes.len()) < 50 * CAPACITY);
        }
        let addresses = misses.addresses();
        assert_eq!(addresses.len(), LIMIT);
        assert_eq!(addresses[0].0, "s.example/caf\u{FFFD}");
        assert!((12_490..12_500).contains(&addresses[0].1), "{}", addresses[0].1);
        assert!(addresses[1..].iter().all(|(name, count)| name.starts_with("s.example/scan/") && *count == 1));

        let details = misses.details();
        let id = miss_id(&addresses[0].0);
        for expected in [MissDetail::Query("a=1"), MissDetail::Referrer("https://n.example/page")] {
            assert!(details[..2].iter().any(|(name, _)| MissDetail::decode(name) == Some((id, expected))));
        }
    }
}
