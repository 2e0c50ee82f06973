//! Has requests answered as if they were pipelined in HTTP/1.1, and sends each answer on its stream.
//!
//! A request that must wait takes the protocol's state with it, and the others go on with a new one.

use super::frame::ErrorCode;
use super::response::Recipient;
use super::stream::{Exchange, Stage, Stream};
use super::turn::{Batched, Turn};
use crate::protocol::{Protocol, Then};

impl<P: Protocol> Turn<'_, P> {
    #[inline]
    pub(super) fn answer_batch(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let mut requests = std::mem::take(&mut self.shared.requests);
        let batch = self.batch.take();
        let mut unanswered = &batch[..];
        let mut start = 0;
        while !unanswered.is_empty() {
            let mut state = self.inner.new_state(self.session.arrival);
            let (answered, then) = match self.has_room_for_answers() {
                true => self.ask(&mut state, &requests[start..], unanswered.iter().map(|batched| batched.exchange)),
                false => (0, Then::Yield),
            };
            start = unanswered[..answered].last().map_or(start, |last| last.end);
            unanswered = &unanswered[answered..];
            // After a refusal, which would have closed a connection of HTTP/1.1, the next request is as good as new.
            let is_stuck = answered == 0 || matches!(then, Then::Yield | Then::Park(_));
            if is_stuck && let Some(&Batched { exchange, end }) = unanswered.split_off_first() {
                self.hold(exchange, requests[start..end].to_vec(), state, then);
                start = end;
            }
        }
        requests.clear();
        self.shared.requests = requests;
    }

    /// Lets each held stream go on as far as it can, and ends those that have waited for the client too long.
    #[inline]
    pub(super) fn resume_streams(&mut self) {
        if !self.session.streams.is_empty() {
            for stream in std::mem::take(&mut self.session.streams) {
                self.resume(stream);
            }
        }
    }

    pub(super) fn can_go_on(&self, stream: &Stream<P::State>) -> bool {
        match stream.stage {
            Stage::Receiving { .. } => false,
            Stage::Waiting { token, .. } => {
                token.zip(self.inner.wakeups()).is_none_or(|(token, wakeups)| wakeups.is_ready(token))
            }
            Stage::Sending { .. } => stream.exchange.window > 0 && self.session.window > 0,
        }
    }

    #[inline(never)]
    fn resume(&mut self, mut stream: Stream<P::State>) {
        let allowed_ms =
            if let Stage::Receiving { .. } = stream.stage { self.shared.head_ms } else { self.shared.idle_ms };
        if self.shared.now_ms >= stream.since_ms + allowed_ms {
            return self.session.reset(stream.exchange.id, ErrorCode::Cancel, self.out);
        }
        if !self.can_go_on(&stream) || !self.has_room_for_answers() {
            return self.session.streams.push(stream);
        }
        match stream.stage {
            Stage::Waiting { state, .. } => {
                let mut state = state.unwrap_or_else(|| self.inner.new_state(self.session.arrival));
                if let (0, then) = self.ask(&mut state, &stream.bytes, [stream.exchange].into_iter()) {
                    self.hold(stream.exchange, stream.bytes, state, then);
                }
            }
            Stage::Sending { ref mut sent } => {
                *sent += stream.exchange.send(&stream.bytes[*sent..], &mut self.session.window, self.out);
                if *sent < stream.bytes.len() {
                    return self.session.streams.push(stream);
                }
                self.finish(stream.exchange);
            }
            Stage::Receiving { .. } => self.session.streams.push(stream),
        }
    }

    /// Returns how many of the requests have been answered, and why the protocol has stopped.
    #[inline]
    fn ask(
        &mut self,
        state: &mut P::State,
        requests: &[u8],
        exchanges: impl Iterator<Item = Exchange>,
    ) -> (usize, Then) {
        let mut answers = std::mem::take(&mut self.shared.answers);
        let then = self.inner.answer(state, requests, &mut answers).then;
        let mut unsent = &answers[..];
        let mut answered = 0;
        for exchange in exchanges {
            if unsent.is_empty() {
                break;
            }
            self.send(exchange, &mut unsent);
            answered += 1;
        }
        answers.clear();
        self.shared.answers = answers;
        (answered, then)
    }

    #[inline]
    fn send(&mut self, mut exchange: Exchange, answers: &mut &[u8]) {
        let is_first_of_connection = !std::mem::replace(&mut self.session.has_answered, true);
        let recipient = Recipient { stream: exchange.id, is_bodiless: exchange.is_bodiless, is_first_of_connection };
        let body = self.shared.writer.write_head(answers, recipient, self.out);
        let sent = if body.is_empty() { 0 } else { exchange.send(body, &mut self.session.window, self.out) };
        if sent == body.len() {
            return self.finish(exchange);
        }
        let stage = Stage::Sending { sent: 0 };
        self.session.streams.push(Stream {
            exchange,
            stage,
            since_ms: self.shared.now_ms,
            bytes: body[sent..].to_vec(),
        });
    }

    #[inline]
    fn finish(&mut self, exchange: Exchange) {
        self.has_answered = true;
        self.session.allowance.count_answer();
        if exchange.is_request_open {
            self.session.reset(exchange.id, ErrorCode::NoError, self.out);
        }
    }

    #[cold]
    fn hold(&mut self, exchange: Exchange, request: Vec<u8>, state: P::State, then: Then) {
        let token = match then {
            Then::Yield => None,
            Then::Park(token) => Some(token),
            // The request is whole, so the protocol has no other reason to leave it unanswered.
            _ => return self.session.reset(exchange.id, ErrorCode::Internal, self.out),
        };
        let stage = Stage::Waiting { state: Some(state), token };
        self.session.streams.push(Stream { exchange, stage, since_ms: self.shared.now_ms, bytes: request });
    }
}
