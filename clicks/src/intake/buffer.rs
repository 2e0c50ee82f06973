//! The buffers that a worker fills and the aggregator reads. Their bytes never leave the process.

use bytes::BytesMut;
use serde::{Deserialize, Serialize};
use shunt_engine::UnixSeconds;

use crate::batch::{LinkName, serialize_bytes};

/// A longer `User-Agent` is cut to this, for routes and stats alike.
pub const MAX_AGENT_BYTES: usize = 512;
/// A worker sends an agent's text once, and from then on refers to it by its index in a cache of this size.
pub(super) const AGENT_CACHE_SIZE: usize = 256;

/// This byte starts a click, and the serial of the link follows it. No [`Record`] starts with it.
pub(super) const CLICK_TAG: u8 = u8::MAX;
pub(super) const CLICK_BYTES: usize = 9;

/// What a buffer holds besides clicks.
#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    /// Describes the clicks that follow it in its buffer.
    Visit {
        second: UnixSeconds,
        account: u64,
        agent_index: u8,
        /// It is `None` when it was shed.
        #[serde(borrow)]
        detail: Option<RawDetail<'a>>,
    },
    /// Fills an entry of the agent cache. The entry outlasts the buffer.
    Agent {
        index: u8,
        hash: [u8; 8],
        #[serde(serialize_with = "serialize_bytes")]
        text: &'a [u8],
    },
    /// Names the link of the next click.
    Name(LinkName<'a>),
    /// The next click went to this target of a smart link.
    Target([u8; 4]),
    /// A request that found no link.
    Miss {
        #[serde(serialize_with = "serialize_bytes")]
        host: &'a [u8],
        #[serde(serialize_with = "serialize_bytes")]
        path: &'a [u8],
        #[serde(serialize_with = "serialize_bytes")]
        query: &'a [u8],
        #[serde(serialize_with = "serialize_bytes")]
        referrer: &'a [u8],
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct RawDetail<'a> {
    /// The 16 bytes of an IPv6 address. An IPv4 address is mapped to one.
    #[serde(serialize_with = "serialize_bytes")]
    pub address: &'a [u8],
    #[serde(serialize_with = "serialize_bytes")]
    pub referrer: &'a [u8],
}

/// A buffer never grows. Its writer checks [`Buffer::free_bytes`] before it pushes.
pub(super) struct Buffer {
    memory: BytesMut,
    length: usize,
}

impl Buffer {
    pub fn new(memory: BytesMut) -> Self {
        Self { memory, length: 0 }
    }

    pub fn records(&self) -> &[u8] {
        &self.memory[..self.length]
    }

    #[inline(always)]
    pub fn free_bytes(&self) -> usize {
        self.memory.len() - self.length
    }

    #[inline(always)]
    pub fn push_click(&mut self, serial: u64) {
        let [tag, rest @ ..] = self.memory[self.length..].first_chunk_mut::<CLICK_BYTES>().expect("there is space");
        *tag = CLICK_TAG;
        *rest = serial.to_le_bytes();
        self.length += CLICK_BYTES;
    }

    pub fn push(&mut self, record: &Record<'_>) {
        self.length += postcard::to_slice(record, &mut self.memory[self.length..]).expect("there is space").len();
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }
}
