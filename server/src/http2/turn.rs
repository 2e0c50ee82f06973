//! One connection's turn. `receive` takes its frames, and `answer` has their requests answered.

use std::cell::Cell;
use std::rc::Rc;

use arrayvec::ArrayVec;

use super::frame::{self, ErrorCode, Frame, MAX_31_BITS, PING};
use super::request::RequestReader;
use super::response::ResponseWriter;
use super::session::{Ending, Session};
use super::stream::{Exchange, Stage};
use crate::limits::{self, SPARE_BYTES, TURN_BYTES};
use crate::protocol::{Progress, Protocol, Then};

/// This many requests are answered together, so that their lookups overlap.
pub(super) const BATCH: usize = 32;
/// A turn ends once its requests have grown to this size. A few bytes of HPACK can stand for a whole head.
const TURN_REQUEST_BYTES: usize = 8 * TURN_BYTES;
/// The answer to this ping shows that the client has seen the GOAWAY before it.
pub(super) const LAST_PING: [u8; 8] = *b"draining";

/// What the connections of one worker share.
#[derive(Default)]
pub(super) struct Shared {
    pub reader: RequestReader,
    pub writer: ResponseWriter,
    /// The requests of the batch, as HTTP/1.1. It is empty between turns.
    pub requests: Vec<u8>,
    pub answers: Vec<u8>,
    /// A block of fields that came in several frames.
    pub block: Vec<u8>,
    /// The memory that all streams hold.
    pub held_bytes: Rc<Cell<usize>>,
    pub now_ms: u64,
    pub head_ms: u64,
    pub idle_ms: u64,
    pub is_draining: bool,
}

/// A whole request with no body.
#[derive(Clone, Copy)]
pub(super) struct Batched {
    pub exchange: Exchange,
    /// Where it ends in [`Shared::requests`].
    pub end: usize,
}

pub(super) struct Turn<'a, P: Protocol> {
    pub inner: &'a mut P,
    pub shared: &'a mut Shared,
    pub session: &'a mut Session<P::State>,
    pub out: &'a mut Vec<u8>,
    pub batch: ArrayVec<Batched, BATCH>,
    /// The size of the requests so far.
    pub request_bytes: usize,
    pub has_answered: bool,
    out_limit: usize,
}

impl<'a, P: Protocol> Turn<'a, P> {
    #[inline]
    pub fn new(
        inner: &'a mut P,
        shared: &'a mut Shared,
        session: &'a mut Session<P::State>,
        out: &'a mut Vec<u8>,
    ) -> Self {
        let out_limit = out.len() + TURN_BYTES;
        Self { inner, shared, session, out, batch: ArrayVec::new(), request_bytes: 0, has_answered: false, out_limit }
    }

    /// After an error the connection has been told why it ends, and only has to linger.
    #[inline]
    pub fn take(mut self, input: &[u8]) -> Result<Progress, ErrorCode> {
        let mut rest = input;
        let outcome = self.work(&mut rest);
        if let Err(code) = outcome {
            // The GOAWAY says that these have been dealt with.
            self.answer_batch();
            frame::write_goaway(self.session.last_stream, code, self.out);
        }
        outcome.map(|then| Progress { consumed: input.len() - rest.len(), advanced: self.has_answered, then })
    }

    #[inline]
    pub fn has_room_for_answers(&self) -> bool {
        self.out.len() < self.out_limit
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.has_room_for_answers() && self.request_bytes < TURN_REQUEST_BYTES
    }

    #[inline]
    fn work(&mut self, input: &mut &[u8]) -> Result<Then, ErrorCode> {
        if self.shared.is_draining && self.session.ending == Ending::No {
            self.announce_end();
        }
        // The older streams go first, or a client that keeps asking would starve them.
        self.resume_streams();
        while self.has_room() && self.receive_frame(input)? {}
        let may_have_frames = !input.is_empty() && !self.has_room();
        self.answer_batch();
        self.resume_streams();

        if self.session.count_held_bytes() > SPARE_BYTES && self.shared.held_bytes.get() > limits::buffered_bytes() {
            return Err(ErrorCode::EnhanceYourCalm);
        }
        if self.has_answered {
            self.session.last_answer_ms = self.shared.now_ms;
        } else if self.session.streams.is_empty()
            && self.shared.now_ms >= self.session.last_answer_ms + self.shared.idle_ms
        {
            // Pings alone must not keep a connection open for ever.
            self.decide_end();
        }
        Ok(if may_have_frames { Then::Yield } else { self.next_step(!input.is_empty()) })
    }

    #[inline]
    fn next_step(&self, has_part_of_frame: bool) -> Then {
        let session = &self.session;
        if session.streams.is_empty() {
            return match session.ending {
                Ending::Decided => Then::Linger,
                _ if has_part_of_frame || !session.has_settings => Then::Incomplete,
                _ => Then::Idle,
            };
        }
        // This is taken before the tokens are checked, so that no wake-up can fall between the two.
        let any_wakeup = self.inner.wakeups().map(|wakeups| wakeups.next_event());
        if session.streams.iter().any(|stream| self.can_go_on(stream)) {
            return Then::Yield;
        }
        let is_waiting = session.streams.iter().any(|stream| matches!(stream.stage, Stage::Waiting { .. }));
        let is_receiving = session.streams.iter().any(|stream| matches!(stream.stage, Stage::Receiving { .. }));
        match any_wakeup.filter(|_| is_waiting) {
            Some(token) => Then::Watch(token),
            None if is_receiving || has_part_of_frame => Then::Incomplete,
            None => Then::Idle,
        }
    }

    #[cold]
    fn announce_end(&mut self) {
        self.session.ending = Ending::Announced;
        frame::write_goaway(MAX_31_BITS, ErrorCode::NoError, self.out);
        Frame { kind: PING, flags: 0, stream: 0, payload: &LAST_PING }.write(self.out);
    }

    #[cold]
    pub fn decide_end(&mut self) {
        if self.session.ending != Ending::Decided {
            self.session.ending = Ending::Decided;
            frame::write_goaway(self.session.last_stream, ErrorCode::NoError, self.out);
        }
    }
}
