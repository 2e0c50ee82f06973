//! What the connections of one worker share: the protocol, the time, spare buffers, and the reasons to close early.

use std::time::{Duration, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

use crate::limits::{self, DRAIN_GRACE_MS, HANDOVER_GRACE_MS, SPARE_BYTES, SPARES, SWEEP_MS};
use crate::protocol::Protocol;

#[derive(Debug, Clone, Copy, Default)]
pub struct Now {
    /// For deadlines, which a change of the date must not move.
    pub monotonic_us: u64,
    pub unix_seconds: u64,
}

impl Now {
    pub fn read() -> Self {
        let monotonic = clock_gettime(ClockId::Monotonic);
        Self {
            monotonic_us: monotonic.tv_sec as u64 * 1_000_000 + monotonic.tv_nsec as u64 / 1000,
            unix_seconds: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    /// To send a request's head, and again to send its body. Also the longest that a drain takes.
    pub head: Duration,
    /// To start the next request, or to read some of the answers.
    pub idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { head: Duration::from_secs(10), idle: Duration::from_secs(75) }
    }
}

/// Why a worker ends its connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    Stop,
    /// A successor serves the same sockets.
    Handover,
}

pub struct Context<P> {
    pub protocol: P,
    pub(crate) now_ms: u64,
    pub(crate) head_ms: u64,
    pub(crate) idle_ms: u64,
    /// The capacity of all the buffers that connections hold.
    pub(crate) held_bytes: usize,
    most_held_bytes: usize,
    spares: Vec<Vec<u8>>,
    next_sweep_ms: u64,
    /// With the end of its grace.
    drain: Option<(Drain, u64)>,
}

impl<P: Protocol> Context<P> {
    pub fn new(protocol: P, timeouts: Timeouts) -> Self {
        Self {
            protocol,
            now_ms: 0,
            head_ms: timeouts.head.as_millis() as u64,
            idle_ms: timeouts.idle.as_millis() as u64,
            held_bytes: 0,
            most_held_bytes: limits::held_bytes(),
            spares: (0..SPARES).map(|_| Vec::with_capacity(SPARE_BYTES)).collect(),
            next_sweep_ms: 0,
            drain: None,
        }
    }

    pub fn begin_round(&mut self, now: Now) {
        self.now_ms = now.monotonic_us / 1000;
        self.protocol.begin_round(now, self.drain.map(|(drain, _)| drain));
    }

    pub fn start_draining(&mut self, drain: Drain) {
        let grace_ms = if drain == Drain::Stop { DRAIN_GRACE_MS } else { HANDOVER_GRACE_MS };
        self.drain.get_or_insert((drain, self.now_ms + grace_ms));
        self.next_sweep_ms = self.now_ms + SWEEP_MS;
    }

    /// Whether a worker with no connection may sleep until one comes.
    pub(crate) fn may_rest(&self) -> bool {
        self.drain.is_none() && !self.protocol.awaits_round()
    }

    /// Whether the listeners are to be closed.
    pub(crate) fn takes_no_more(&self) -> bool {
        matches!(self.drain, Some((Drain::Handover, _))) || self.grace_is_over()
    }

    /// Whether idle connections are to be closed.
    pub(crate) fn grace_is_over(&self) -> bool {
        self.drain.is_some_and(|(_, end_ms)| self.now_ms >= end_ms)
    }

    pub(crate) fn drain_is_over(&self) -> bool {
        self.drain.is_some_and(|(_, end_ms)| self.now_ms >= end_ms + self.head_ms)
    }

    pub(crate) fn holds_too_much(&self) -> bool {
        self.held_bytes > self.most_held_bytes
    }

    /// Whether to look at every connection now. Says so once for each period, or sooner when memory is short.
    pub(crate) fn sweep_is_due(&mut self) -> bool {
        let early_ms = if self.holds_too_much() { SWEEP_MS - 10 } else { 0 };
        let due = self.now_ms + early_ms >= self.next_sweep_ms;
        if due {
            self.next_sweep_ms = self.now_ms + SWEEP_MS;
        }
        due
    }

    pub(crate) fn until_sweep(&self) -> Duration {
        Duration::from_millis(self.next_sweep_ms.saturating_sub(self.now_ms).max(1))
    }

    /// Appends to a connection's buffer, lending it a spare one if it has none.
    pub(crate) fn append(&mut self, buffer: &mut Vec<u8>, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        self.held_bytes -= buffer.capacity();
        if buffer.capacity() == 0 {
            *buffer = self.spares.pop().unwrap_or_else(|| Vec::with_capacity(SPARE_BYTES));
        }
        buffer.extend_from_slice(bytes);
        self.held_bytes += buffer.capacity();
    }

    /// Leaves `buffer` empty and without capacity.
    pub(crate) fn release(&mut self, buffer: &mut Vec<u8>) {
        let mut buffer = std::mem::take(buffer);
        self.held_bytes -= buffer.capacity();
        if buffer.capacity() == SPARE_BYTES && self.spares.len() < SPARES {
            buffer.clear();
            self.spares.push(buffer);
        }
    }
}
