//! HTTP/2 around a protocol that speaks HTTP/1.1.
//!
//! Each stream's request is written out as HTTP/1.1 and given to that protocol, and its answer is turned into frames. So
//! both versions have the same answers, clicks and limits by construction. A connection is known by its first bytes, on
//! a plain port and after ALPN alike.
//!
//! In each `turn`, `receive` takes the frames and `answer` has their requests answered. `request` and `response`
//! translate, with `hpack`. A `session` keeps a `stream` only while it waits.

mod allowance;
mod answer;
mod frame;
mod hpack;
mod receive;
mod request;
mod response;
mod session;
mod stream;
mod turn;

use std::sync::Arc;

use self::frame::{ErrorCode, PREFACE};
use self::session::Session;
use self::turn::{Shared, Turn};
use crate::context::Timeouts;
use crate::limits::{BODY_BYTES, HTTP2_STREAMS};
use crate::meter::Meter;
use crate::protocol::{Arrival, Drain, Progress, Protocol, Then};
use crate::time::Now;
use crate::wait::Wakeups;

/// A stream's window has room for the largest body and its padding, so it is never widened.
const SETTINGS: [(u16, u32); 2] =
    [(frame::MAX_CONCURRENT_STREAMS, HTTP2_STREAMS as u32), (frame::INITIAL_WINDOW_SIZE, 2 * BODY_BYTES as u32)];

/// Speaks `P`, or HTTP/2 with a client that begins so. A connection of HTTP/1 pays one branch for it.
pub struct Http2<P> {
    inner: P,
    is_enabled: bool,
    meter: Arc<Meter>,
    shared: Shared,
}

pub enum Version<S> {
    One(S),
    Unknown(Arrival),
    Two(Box<Session<S>>),
}

impl<P: Protocol> Http2<P> {
    /// Call it on the thread that will use it.
    pub fn new(inner: P, is_enabled: bool, timeouts: Timeouts, meter: Arc<Meter>) -> Self {
        let head_ms = timeouts.head.as_millis() as u64;
        let idle_ms = timeouts.idle.as_millis() as u64;
        Self { inner, is_enabled, meter, shared: Shared { head_ms, idle_ms, ..Shared::default() } }
    }

    #[inline(never)]
    fn answer_other(&mut self, state: &mut Version<P::State>, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let mut preface_bytes = 0;
        if let Version::Unknown(arrival) = *state {
            *state = if input.starts_with(PREFACE) {
                preface_bytes = PREFACE.len();
                self.meter.http2_connections.add(1);
                frame::write_settings(&SETTINGS, out);
                Version::Two(Box::new(Session::new(arrival, self.shared.now_ms, self.shared.held_bytes.clone())))
            } else if PREFACE.starts_with(input) {
                return Progress::none(Then::Incomplete);
            } else {
                Version::One(self.inner.new_state(arrival))
            };
        }
        let Version::Two(session) = state else { return self.answer(state, input, out) };
        if session.is_overdue {
            // A request that crosses this frame is past the last stream, so the client knows that it may send it again.
            frame::write_goaway(session.last_stream, ErrorCode::NoError, out);
            return Progress::none(Then::Close);
        }
        match Turn::new(&mut self.inner, &mut self.shared, session, out).take(&input[preface_bytes..]) {
            Ok(progress) => Progress { consumed: preface_bytes + progress.consumed, ..progress },
            Err(_) => {
                self.meter.http2_errors.add(1);
                session.streams.clear();
                session.count_held_bytes();
                Progress::none(Then::Linger)
            }
        }
    }
}

impl<P: Protocol> Protocol for Http2<P> {
    type State = Version<P::State>;

    #[inline]
    fn begin_round(&mut self, now: Now, drain: Option<Drain>) {
        self.shared.now_ms = now.monotonic_ms();
        self.shared.is_draining = drain.is_some();
        self.inner.begin_round(now, drain);
    }

    #[inline]
    fn end_round(&mut self, connections: usize, clock: fn() -> Now) {
        self.inner.end_round(connections, clock);
    }

    #[inline]
    fn awaits_round(&self) -> bool {
        self.inner.awaits_round()
    }

    #[inline]
    fn wakeups(&self) -> Option<&Wakeups> {
        self.inner.wakeups()
    }

    #[inline]
    fn new_state(&self, arrival: Arrival) -> Self::State {
        if self.is_enabled { Version::Unknown(arrival) } else { Version::One(self.inner.new_state(arrival)) }
    }

    #[inline]
    fn anticipate<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        self.inner.anticipate(inputs);
    }

    fn set_early_data(&mut self, is_early: bool) {
        self.inner.set_early_data(is_early);
    }

    fn prepare_to_close(&mut self, state: &mut Self::State) -> bool {
        let Version::Two(session) = state else { return false };
        !std::mem::replace(&mut session.is_overdue, true)
    }

    #[inline]
    fn answer(&mut self, state: &mut Self::State, input: &[u8], out: &mut Vec<u8>) -> Progress {
        match state {
            Version::One(state) => self.inner.answer(state, input, out),
            _ => self.answer_other(state, input, out),
        }
    }
}
