//! What one connection of HTTP/2 remembers between turns.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::allowance::Allowance;
use super::frame::{self, ErrorCode};
use super::hpack::Decoder;
use super::stream::Stream;
use crate::limits::HTTP2_STREAMS;
use crate::protocol::Arrival;

const DEFAULT_WINDOW: i64 = 65_535;

/// How near the connection is to an orderly end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    No,
    /// The client has been told to open no more streams. Those on their way are answered, until it answers a ping.
    Announced,
    /// New streams are ignored, and the connection closes after its last answer.
    Decided,
}

pub struct Session<S> {
    pub(super) arrival: Arrival,
    pub(super) decoder: Decoder,
    pub(super) streams: Vec<Stream<S>>,
    pub(super) allowance: Allowance,
    pub(super) ending: Ending,
    /// The highest id that the client has used.
    pub(super) last_stream: u32,
    /// The client has used every id from this one to the last.
    pub(super) gapless_from: u32,
    /// How many bytes of bodies the client will take on the connection.
    pub(super) window: i64,
    /// The window of a new stream.
    pub(super) initial_window: i64,
    /// The bytes of bodies that have arrived since the client's window was last widened.
    pub(super) received_bytes: u32,
    pub(super) last_answer_ms: u64,
    pub(super) has_settings: bool,
    pub(super) has_answered: bool,
    /// Its next turn only says that it ends.
    pub(super) is_overdue: bool,
    /// The latest ones. What the client sent on them before it learnt of the reset is ignored.
    reset_streams: VecDeque<u32>,
    /// What its streams held after the last turn.
    held_bytes: usize,
    held_by_worker: Rc<Cell<usize>>,
}

impl<S> Session<S> {
    pub(super) fn new(arrival: Arrival, now_ms: u64, held_by_worker: Rc<Cell<usize>>) -> Self {
        Self {
            arrival,
            decoder: Decoder::new(),
            streams: Vec::new(),
            allowance: Allowance::new(now_ms),
            ending: Ending::No,
            last_stream: 0,
            gapless_from: 1,
            window: DEFAULT_WINDOW,
            initial_window: DEFAULT_WINDOW,
            received_bytes: 0,
            last_answer_ms: now_ms,
            has_settings: false,
            has_answered: false,
            is_overdue: false,
            reset_streams: VecDeque::new(),
            held_bytes: 0,
            held_by_worker,
        }
    }

    pub(super) fn position_of(&self, id: u32) -> Option<usize> {
        self.streams.iter().position(|stream| stream.exchange.id == id)
    }

    /// Whether the client has opened this stream or has skipped it. The even ids are the server's, which opens none.
    pub(super) fn has_begun(&self, id: u32) -> bool {
        id % 2 == 1 && id <= self.last_stream
    }

    /// Ends a stream, and leaves the connection open.
    pub(super) fn reset(&mut self, id: u32, code: ErrorCode, out: &mut Vec<u8>) {
        self.streams.retain(|stream| stream.exchange.id != id);
        self.reset_streams.truncate(HTTP2_STREAMS - 1);
        self.reset_streams.push_front(id);
        frame::write_reset(id, code, out);
    }

    pub(super) fn was_reset(&self, id: u32) -> bool {
        self.reset_streams.contains(&id)
    }

    /// Returns the memory that its streams hold, and brings the worker's total up to date.
    #[inline]
    pub(super) fn count_held_bytes(&mut self) -> usize {
        if self.streams.is_empty() && self.streams.capacity() > 0 {
            self.streams = Vec::new();
        }
        let slots = self.streams.capacity() * size_of::<Stream<S>>();
        let bytes = slots + self.streams.iter().map(|stream| stream.bytes.capacity()).sum::<usize>();
        self.held_by_worker.set(self.held_by_worker.get() + bytes - self.held_bytes);
        self.held_bytes = bytes;
        bytes
    }
}

impl<S> Drop for Session<S> {
    fn drop(&mut self) {
        self.held_by_worker.set(self.held_by_worker.get() - self.held_bytes);
    }
}
