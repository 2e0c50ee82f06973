//! What the driver knows of one accepted socket.

use crate::connection::{Connection, Next};

/// An accepted socket: an index in the ring's own table, or a plain descriptor.
#[derive(Debug, Clone, Copy)]
pub(super) struct File(pub u32);

/// The state of a socket's receive operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Receive {
    Idle,
    Once,
    Multishot,
    Cancelled,
    /// It is not in the kernel, because it found no buffer. It waits for its turn to try again.
    Starved,
}

pub(super) struct Socket<S> {
    pub file: File,
    pub connection: Connection<S>,
    pub receive: Receive,
    /// Whether its last read was answered at once. Only then does it get a multishot receive, which must be cancelled
    /// before a close, and which brings bytes whether or not they can be answered.
    pub keeps_up: bool,
    /// Whether it has a send in the outbox.
    pub sending: bool,
    /// Whether the kernel is waiting for room to write, or is shutting the writing side.
    pub awaits_writable: bool,
    /// Whether it is queued for a turn, or parked.
    pub awaits_turn: bool,
    /// Whether it is among the parked that go on reading.
    pub is_watching: bool,
    /// Whether it only waits for the kernel and the queues to be done with its id.
    pub closing: bool,
    /// The pacer keeps its own number here.
    pub last_window: u32,
}

impl<S> Socket<S> {
    pub fn new(file: File, connection: Connection<S>) -> Self {
        Self {
            file,
            connection,
            receive: Receive::Idle,
            keeps_up: false,
            sending: false,
            awaits_writable: false,
            awaits_turn: false,
            is_watching: false,
            closing: false,
            last_window: 0,
        }
    }

    /// Whether it has a next step after a send, which no completion would prompt.
    #[inline]
    pub fn has_step_after_send(&self) -> bool {
        self.closing || self.connection.next() != Next::Read
    }

    /// Whether the kernel may close it as soon as its send is done, because nothing else refers to it.
    #[inline]
    pub fn may_close_with_send(&self) -> bool {
        let is_unreferenced = self.receive == Receive::Idle && !self.awaits_turn && !self.closing;
        is_unreferenced && self.connection.next_once_sent() == Next::Close
    }
}
