//! The keys of the metadata store. `docs/internals/formats.md` lists them.

use std::ops::Range;

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::caller::Id;
use crate::stored::{Stored, encode};

/// The first byte of a key, which says what kind of entry it names. All are listed here, so that no two share a byte.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Space {
    Account = b'A',
    AccountWebhooks = b'B',
    WaitingWebhook = b'b',
    Counter = b'C',
    Change = b'c',
    Dedupe = b'D',
    DedupeProgress = b'd',
    Event = b'E',
    RevisionSet = b'F',
    SetsOfChange = b'f',
    Person = b'e',
    TagCount = b'H',
    TagProgress = b'h',
    Idempotency = b'I',
    KeyByHash = b'K',
    KeysOfAccount = b'k',
    Listing = b'L',
    SetsOfLink = b'l',
    LastRuleChange = b'N',
    ClickOrigin = b'O',
    Plan = b'P',
    AccountsOnPlan = b'p',
    SinkPosition = b'Q',
    Registry = b'R',
    Progress = b'S',
    Audit = b'T',
    Usage = b'U',
    Credential = b'V',
    CredentialEdition = b'v',
    RemovedWebhook = b'W',
    Due = b'X',
    StagedSync = b'Y',
    ErasedAccount = b'Z',

    // These are reserved for the writer's hooks. This crate neither reads nor writes them.
    ConfigJournal = b'G',
    ConfigItemEdition = b'g',
    ForwardedClicks = b'J',
    DirtyItem = b'M',
    /// No entry is stored here. These keys name the table's rules in messages between groups.
    SharedRules = b'r',
    SharedUsage = b'u',
    UnreportedUsage = b'y',
}

impl Space {
    /// Returns the key that consists of this space's byte, for the other parts to be appended to.
    pub fn key(self) -> MetadataKey {
        MetadataKey::from(&[self as u8][..])
    }

    pub fn contains(self, key: &MetadataKey) -> bool {
        key.0.first() == Some(&(self as u8))
    }

    /// Returns the key in this space that has the same parts as `key`.
    pub fn counterpart_of(self, key: &MetadataKey) -> MetadataKey {
        self.key().bytes(&key.0[1..])
    }
}

/// The key of an entry. Numbers in it are big-endian, so that keys sort by them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MetadataKey(ArrayVec<u8, 48>);

impl From<&[u8]> for MetadataKey {
    fn from(bytes: &[u8]) -> Self {
        Self(ArrayVec::new()).bytes(bytes)
    }
}

impl MetadataKey {
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Appends bytes. A name that a user chose may be too long, so its hash goes in its place.
    #[inline]
    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.try_extend_from_slice(bytes.as_ref()).expect("a key holds hashes in place of names");
        self
    }

    pub fn number(self, number: u64) -> Self {
        self.bytes(number.to_be_bytes())
    }

    pub fn id(self, id: Id) -> Self {
        self.number(id.0)
    }

    /// Appends the hash of a value's encoding, which gives equal values the same key.
    pub fn hash_of(self, value: &(impl Stored + Serialize)) -> Self {
        self.bytes(xxh3_128(&encode(value)).to_be_bytes())
    }

    /// Returns the number that was appended last.
    pub fn last_number(&self) -> u64 {
        self.0.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    /// Returns the range of the keys that start with this one.
    pub fn all(self) -> Range<Self> {
        let mut end = self.0.clone();
        while end.last() == Some(&u8::MAX) {
            end.pop();
        }
        *end.last_mut().expect("no space is 255") += 1;
        self..Self(end)
    }

    /// Returns the range of the keys that consist of this one and a number above `number`.
    pub fn all_after(self, number: u64) -> Range<Self> {
        let start = self.clone().number(number).successor();
        start..self.all().end
    }

    /// Returns the key that sorts right after this one.
    pub fn successor(self) -> Self {
        self.bytes([0])
    }
}
