//! What the cells of one day are sorted by.

use std::ops::Range;

use shunt_engine::UnixSeconds;

use super::DAY_SECONDS;

const MINUTE_BITS: u32 = 11;
const QUARTER_MINUTES: u128 = 15;
/// What the second of the day leaves of 64 bits.
const LINE_HASH_BITS: u32 = 47;

/// Days since 1970, in UTC.
pub(super) type Day = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Series {
    Link(u64),
    Account(u64),
    Misses,
    /// A line of a CDN's log that has been counted. Those of one second lie together.
    Line(UnixSeconds, u64),
}

/// A series, and a minute of the day.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub u128);

impl Series {
    #[inline]
    pub fn at(self, second: UnixSeconds) -> Key {
        let (kind, id) = match self {
            Self::Link(serial) => (0, serial),
            Self::Account(id) => (1, id),
            Self::Misses => (2, 0),
            Self::Line(second, hash) => (3, (second % DAY_SECONDS) << LINE_HASH_BITS | hash >> (64 - LINE_HASH_BITS)),
        };
        Key((kind << 64 | u128::from(id)) << MINUTE_BITS | u128::from(second % DAY_SECONDS / 60))
    }

    pub fn keys(self) -> Range<Key> {
        self.at(0)..Key(self.at(0).0 + (1 << MINUTE_BITS))
    }
}

impl Key {
    pub const ALL: Range<Self> = Self(0)..Self(u128::MAX);

    /// The serial or the account.
    pub fn id(self) -> u64 {
        (self.0 >> MINUTE_BITS) as u64
    }

    fn minute(self) -> u128 {
        self.0 % (1 << MINUTE_BITS)
    }

    pub fn second(self, day: Day) -> UnixSeconds {
        day * DAY_SECONDS + 60 * self.minute() as u64
    }

    pub fn series_start(self) -> Self {
        Self(self.0 - self.minute())
    }

    /// At the start of its quarter of an hour.
    pub fn rolled_up(self) -> Self {
        Self(self.0 - self.minute() % QUARTER_MINUTES)
    }
}

/// `ranges` ascend.
#[inline]
pub(super) fn is_within(ranges: &[Range<Key>], key: Key) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= key)).is_some_and(|range| range.start <= key)
}
