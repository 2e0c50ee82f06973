//! The interface between a driver's connections and the protocol that they speak.

use std::net::IpAddr;

use crate::time::Now;
use crate::wait::{WaitToken, Wakeups};

/// Turns a client's bytes into answers, without any I/O. One value serves all the connections of a worker.
pub trait Protocol {
    /// What one connection remembers between reads.
    type State;

    /// A round is the work that one wake-up brought. [`Protocol::answer`] is only called inside one.
    fn begin_round(&mut self, now: Now, drain: Option<Drain>);

    /// The arguments are for the protocol's metrics.
    fn end_round(&mut self, _connections: usize, _clock: fn() -> Now) {}

    /// Whether it needs another round soon, even if nothing arrives.
    fn awaits_round(&self) -> bool {
        false
    }

    /// Says when parked connections may go on. A protocol that ever returns [`Then::Park`] must have this.
    fn wakeups(&self) -> Option<&Wakeups> {
        None
    }

    fn new_state(&self, arrival: Arrival) -> Self::State;

    /// Shows the bytes that several connections are about to be answered for, so that memory can be fetched early.
    fn anticipate<'a>(&mut self, _inputs: impl Iterator<Item = &'a [u8]>) {}

    /// While this is set, the input is TLS early data, which someone on the path may be sending a second time.
    fn set_early_data(&mut self, _is_early: bool) {}

    /// The connection is overdue. If this returns true, it gets one more turn, to tell the client that it ends.
    fn prepare_to_close(&mut self, _state: &mut Self::State) -> bool {
        false
    }

    /// Appends answers to `out`, which has [`crate::limits::TURN_ROOM_BYTES`] to spare. Bytes that it does not
    /// consume come again, at the start of the next `input`.
    fn answer(&mut self, state: &mut Self::State, input: &[u8], out: &mut Vec<u8>) -> Progress;
}

/// Why a worker ends its connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    Stop,
    /// A successor serves the same sockets.
    Handover,
}

/// A new connection.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub peer: IpAddr,
    pub port: PortKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PortKind {
    Plain,
    Tls,
    /// A proxy asks here whether a visit is to be redirected, before it serves the visit itself.
    Check,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub consumed: usize,
    /// Whether a head or a body was finished, which earns the client a new deadline.
    pub advanced: bool,
    pub then: Then,
}

impl Progress {
    #[inline]
    pub(crate) fn none(then: Then) -> Self {
        Self { consumed: 0, advanced: false, then }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Then {
    /// The connection is between requests.
    Idle,
    /// It is in the middle of a request.
    Incomplete,
    /// The turn is over, with input left.
    Yield,
    /// The turn is over, and the input that is left cannot be answered until the token is ready.
    Park(WaitToken),
    /// Some requests wait, and others may come meanwhile. The token is from [`Wakeups::next_event`].
    Watch(WaitToken),
    /// The client has said all it will. Close after the answers.
    Close,
    /// The client may still be sending. After the answers, stop writing and discard what comes.
    Linger,
}
