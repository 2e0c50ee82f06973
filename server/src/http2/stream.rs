//! A stream that outlasts the turn in which it began. A plain redirect never becomes one.

use super::frame::{DATA, END_STREAM, Frame, PAYLOAD_BYTES};
use super::request::{self, Head};
use crate::limits::{BODY_BYTES, FORM_BYTES};
use crate::wait::WaitToken;

/// What is needed to send a stream its answer.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub id: u32,
    /// How many bytes of a body the client will take on this stream. A change of settings can make it negative.
    pub window: i64,
    pub is_bodiless: bool,
    /// Whether the client may still send on it.
    pub is_request_open: bool,
}

/// `S` is the state of the protocol that answers.
pub(super) struct Stream<S> {
    pub exchange: Exchange,
    pub stage: Stage<S>,
    pub since_ms: u64,
    /// The request as far as it has come, or the body of the answer.
    pub bytes: Vec<u8>,
}

pub(super) enum Stage<S> {
    /// The first `head_bytes` lack their last line. The body follows them, as long as it may be a form.
    Receiving { head_bytes: usize, body_bytes: u64, length: Option<u64> },
    /// The request is whole. With no token, it waits only for a turn.
    Waiting { state: Option<S>, token: Option<WaitToken> },
    /// The rest of the body waits for the client's window.
    Sending { sent: usize },
}

/// The body is not as long as the head has said.
pub(super) struct WrongLength;

impl<S> Stream<S> {
    pub fn receiving(exchange: Exchange, head: Head, text: &[u8], now_ms: u64) -> Self {
        let stage = Stage::Receiving { head_bytes: text.len(), body_bytes: 0, length: head.length };
        let mut stream = Self { exchange, stage, since_ms: now_ms, bytes: text.to_vec() };
        match head.length {
            _ if head.is_tunnel => stream.end_request(text.len(), 0),
            Some(length) if length > BODY_BYTES => stream.end_request(text.len(), length),
            _ => {}
        }
        stream
    }

    /// Only a password's form is ever read, but any body within the limit is awaited. curl and HAProxy fail if they are
    /// answered while they are still sending.
    pub fn receive(&mut self, data: &[u8], is_last: bool) -> Result<(), WrongLength> {
        self.exchange.is_request_open = !is_last;
        let Stage::Receiving { head_bytes, body_bytes, length } = self.stage else { return Ok(()) };
        let body_bytes = body_bytes + data.len() as u64;
        self.stage = Stage::Receiving { head_bytes, body_bytes, length };
        if length.is_some_and(|length| body_bytes > length || is_last && body_bytes < length) {
            return Err(WrongLength);
        }
        if body_bytes <= FORM_BYTES as u64 {
            self.bytes.extend_from_slice(data);
        }
        if is_last || body_bytes > BODY_BYTES {
            self.end_request(head_bytes, body_bytes);
        }
        Ok(())
    }

    fn end_request(&mut self, head_bytes: usize, body_bytes: u64) {
        let body = self.bytes.split_off(head_bytes);
        request::end_head(body_bytes, &mut self.bytes);
        self.bytes.extend_from_slice(&body);
        self.stage = Stage::Waiting { state: None, token: None };
    }
}

impl Exchange {
    /// Writes as much of the end of a body as both windows allow, and returns how much that was.
    pub fn send(&mut self, body: &[u8], connection_window: &mut i64, out: &mut Vec<u8>) -> usize {
        let allowed = self.window.min(*connection_window).clamp(0, body.len() as i64);
        self.window -= allowed;
        *connection_window -= allowed;
        let mut sent = 0;
        for payload in body[..allowed as usize].chunks(PAYLOAD_BYTES) {
            sent += payload.len();
            let flags = if sent == body.len() { END_STREAM } else { 0 };
            Frame { kind: DATA, flags, stream: self.id, payload }.write(out);
        }
        sent
    }
}
