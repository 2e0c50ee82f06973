//! What one node asks of another. A change to any of it that is released needs a new version in the handshake.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shunt_clicks::Parcel;
use shunt_engine::groups::Group;
use shunt_snapshot::{Position, Record};

use super::Address;
use crate::groups::Watch;
use crate::standing::EdgeStanding;
use crate::voter::Call;

/// The error is for the caller's operator.
pub(crate) type Reply<T> = Result<T, String>;

/// Each says what its [`Reply`] holds.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// A [`crate::Standing`].
    Hello,
    /// `None` each second, until the `Listing` of a checkpoint that has record `at_least`. `whole` adds the notes and
    /// the clicks.
    List { whole: bool, at_least: u64 },
    /// The bytes of a listed file, in as many replies as it takes.
    Fetch { path: String, from: u64, to: u64 },
    /// Nothing. From then on the connection is HTTP, with requests for the API.
    Forward,
    /// [`Fed`], again and again. The edge sends a list of [`EdgeStanding`] each second, its own first.
    Follow { at: Position, edges: Vec<EdgeStanding> },
    /// Nothing, once it is in the log.
    Clicks { parcel: Parcel, hops: u8 },
    /// An [`crate::Awaited`], for the edges below that node.
    AwaitEdges { index: u64 },
    /// For the voter with this id alone.
    Raft { to: u64, call: Box<Call> },
    /// The next [`shunt_primary::Credential`]s after that edition.
    Credentials { edition: u64, hops: u8 },
    /// An [`crate::groups::Introduction`].
    Introduce,
    /// The first group's identity and the new one's map, or the primary's error.
    Join { group: Group, hops: u8 },
    /// The bytes of the primary's answer, or its error.
    Call { body: Bytes, hops: u8 },
    /// What `groups/watchers.rs` tells, again and again.
    Watch(Watch),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Fed {
    Records(Vec<Record>),
    Beat(Beat),
    /// The records that the edge needs are no longer kept.
    Resync,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Beat {
    pub name: String,
    /// The upstream's last record.
    pub index: u64,
    pub primary_index: u64,
    /// How long ago the upstream was known to have all that the primary had.
    pub lag_ms: Option<u64>,
    pub leader: Option<String>,
    /// The upstream's own run first.
    pub runs_above: Vec<u64>,
    pub addresses_above: Vec<Address>,
    /// Someone waits to hear that the edges serve this record.
    pub wanted: u64,
}
