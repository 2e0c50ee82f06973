//! One client, as a state machine. It takes bytes and the time, and gives bytes and the driver's next step.

use crate::context::Context;
use crate::limits::{CROWDED_IDLE_MS, LINGER_MS, SPARE_BYTES};
use crate::protocol::{Arrival, Protocol, Then};
use crate::wait::WaitToken;

/// What the driver is to do for a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Wait for bytes.
    Read,
    /// Wait until [`Connection::unsent`] can be written. Reading more meanwhile would only pile up.
    Write,
    /// Call [`Connection::receive`] with no new bytes, after the other connections have had a turn.
    Turn,
    /// Do the same once [`Protocol::wakeups`] says that the token is ready.
    Park(WaitToken),
    /// Wait for bytes, and call [`Connection::wake`] after each event of [`Protocol::wakeups`], and once before.
    Watch,
    /// Shut the writing side, then call [`Connection::start_lingering`].
    Shutdown,
    Close,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Nothing has arrived yet.
    New,
    Open(Then),
    Lingering,
}

/// An idle connection holds no buffer. Call [`Connection::close`] in the end, or its buffers stay counted.
pub struct Connection<S> {
    state: S,
    phase: Phase,
    peer_finished: bool,
    /// When the wait that `phase` describes began.
    since_ms: u64,
    unread: Vec<u8>,
    unread_at: usize,
    unsent: Vec<u8>,
}

impl<S> Connection<S> {
    pub fn new<P: Protocol<State = S>>(context: &Context<P>, arrival: Arrival) -> Self {
        Self {
            state: context.protocol.new_state(arrival),
            phase: Phase::New,
            peer_finished: false,
            since_ms: context.now_ms,
            unread: Vec::new(),
            unread_at: 0,
            unsent: Vec::new(),
        }
    }

    /// Takes a turn: answers what it holds and then `input`, and keeps what is left. Nothing may be unsent.
    #[inline]
    pub fn receive<P: Protocol<State = S>>(&mut self, context: &mut Context<P>, input: &[u8], out: &mut Vec<u8>) {
        if !self.takes_requests() {
            return self.discard(input);
        }
        let progress = if self.unread.is_empty() {
            let progress = context.protocol.answer(&mut self.state, input, out);
            context.append(&mut self.unread, &input[progress.consumed..]);
            progress
        } else {
            self.append_unread(context, input);
            let progress = context.protocol.answer(&mut self.state, &self.unread[self.unread_at..], out);
            self.unread_at += progress.consumed;
            progress
        };
        if progress.advanced || self.phase == Phase::Open(Then::Idle) {
            self.since_ms = context.now_ms;
        }
        self.phase = Phase::Open(progress.then);
        if !self.unread.is_empty() && (self.unread_at == self.unread.len() || !self.takes_requests()) {
            context.release(&mut self.unread);
            self.unread_at = 0;
        }
    }

    /// Keeps `input` for a later turn.
    pub fn buffer<P: Protocol>(&mut self, context: &mut Context<P>, input: &[u8]) {
        if !self.takes_requests() {
            return self.discard(input);
        }
        self.append_unread(context, input);
        if self.phase == Phase::Open(Then::Idle) {
            self.since_ms = context.now_ms;
        }
        self.phase = Phase::Open(Then::Yield);
    }

    fn append_unread<P: Protocol>(&mut self, context: &mut Context<P>, input: &[u8]) {
        // Moving only when most is consumed keeps a long backlog from being copied on every turn.
        if self.unread_at >= self.unread.len() / 2 || self.unread.len() <= SPARE_BYTES {
            self.unread.drain(..std::mem::take(&mut self.unread_at));
        }
        context.append(&mut self.unread, input);
    }

    /// A client that sends after its last request would be reset by a plain close.
    fn discard(&mut self, input: &[u8]) {
        if self.phase == Phase::Open(Then::Close) && !input.is_empty() {
            self.phase = Phase::Open(Then::Linger);
        }
    }

    #[inline]
    fn takes_requests(&self) -> bool {
        !matches!(self.phase, Phase::Open(Then::Close | Then::Linger) | Phase::Lingering)
    }

    /// Returns whether it was watching for an event that has come, and so wants a turn now.
    pub fn wake<P: Protocol>(&mut self, context: &Context<P>) -> bool {
        let Phase::Open(Then::Watch(token)) = self.phase else { return false };
        let is_woken = !self.peer_finished && context.protocol.wakeups().is_none_or(|wakeups| wakeups.is_ready(token));
        if is_woken {
            self.phase = Phase::Open(Then::Yield);
        }
        is_woken
    }

    /// The client has shut its writing side. What it asked is still answered.
    pub fn finish_input(&mut self) {
        self.peer_finished = true;
    }

    pub fn start_lingering<P>(&mut self, context: &Context<P>) {
        self.phase = Phase::Lingering;
        self.since_ms = context.now_ms;
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.unsent
    }

    /// Records what the last write left over, be it of new answers or of [`Connection::unsent`].
    pub fn set_unsent<P: Protocol>(&mut self, context: &mut Context<P>, rest: &[u8]) {
        if rest.len() != self.unsent.len() {
            self.since_ms = context.now_ms;
        }
        self.unsent.clear();
        match rest {
            [] => context.release(&mut self.unsent),
            _ => context.append(&mut self.unsent, rest),
        }
    }

    #[inline]
    pub fn next(&self) -> Next {
        if self.unsent.is_empty() { self.next_once_sent() } else { Next::Write }
    }

    #[inline]
    pub fn next_once_sent(&self) -> Next {
        match self.phase {
            Phase::Open(Then::Yield) => Next::Turn,
            Phase::Open(Then::Park(token)) => Next::Park(token),
            Phase::Open(Then::Watch(token)) if self.peer_finished => Next::Park(token),
            Phase::Open(Then::Watch(_)) => Next::Watch,
            Phase::Open(Then::Close) => Next::Close,
            _ if self.peer_finished => Next::Close,
            Phase::Open(Then::Linger) => Next::Shutdown,
            _ => Next::Read,
        }
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.unread.capacity() + self.unsent.capacity()
    }

    /// Gives an overdue connection one more turn, if its protocol has something to say. Returns whether it did.
    pub fn begin_last_turn<P: Protocol<State = S>>(&mut self, context: &mut Context<P>) -> bool {
        let awaits_client = self.unsent.is_empty() && matches!(self.phase, Phase::Open(Then::Idle | Then::Incomplete));
        let wants_turn = awaits_client && context.protocol.prepare_to_close(&mut self.state);
        if wants_turn {
            self.phase = Phase::Open(Then::Yield);
        }
        wants_turn
    }

    /// Whether to close it now. `crowded` says that other clients are waiting to be accepted.
    pub fn is_overdue<P: Protocol>(&self, context: &Context<P>, crowded: bool) -> bool {
        let is_idle = self.unsent.is_empty() && matches!(self.phase, Phase::New | Phase::Open(Then::Idle));
        let allowed_ms = match self.phase {
            _ if context.drain_is_over() || is_idle && context.grace_is_over() => return true,
            _ if context.buffers_too_much() && self.buffered_bytes() > 2 * SPARE_BYTES => return true,
            _ if !self.unsent.is_empty() => context.idle_ms,
            Phase::Open(Then::Idle) => context.idle_ms,
            // The client is waiting for the server, so a crowd does not shorten its time.
            Phase::Open(Then::Park(_) | Then::Watch(_)) => return context.now_ms >= self.since_ms + context.idle_ms,
            Phase::Lingering => LINGER_MS,
            _ => context.head_ms,
        };
        context.now_ms >= self.since_ms + if crowded { allowed_ms.min(CROWDED_IDLE_MS) } else { allowed_ms }
    }

    pub fn close<P: Protocol>(&mut self, context: &mut Context<P>) {
        context.release(&mut self.unread);
        context.release(&mut self.unsent);
        self.unread_at = 0;
        self.phase = Phase::Open(Then::Close);
    }
}
