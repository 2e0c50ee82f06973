//! TLS around a protocol, by rustls. Unlike the rest of a redirect, rustls allocates.

use std::cell::Cell;
use std::io::{BufRead, Read, Write};
use std::rc::Rc;
use std::sync::Arc;

use rustls::{HandshakeKind, ServerConfig, ServerConnection};

use crate::limits::{self, HANDSHAKE_BYTES, SPARE_BYTES, TURN_ROOM_BYTES};
use crate::meter::{Meter, status_index};
use crate::protocol::{Progress, Then};

const HANDSHAKE_RECORD: u8 = 0x16;
const RECORD_HEADER_BYTES: usize = 5;
const PLAIN_RECORD_BYTES: usize = 16 * 1024;
/// The largest record, from RFC 5246.
const RECORD_BYTES: usize = RECORD_HEADER_BYTES + PLAIN_RECORD_BYTES + 2048;
const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Length: 24\r\nConnection: close\r\n\r\nThis port speaks HTTPS.\n";

/// What the TLS sessions of one worker share.
pub(super) struct Tls {
    config: Arc<ServerConfig>,
    meter: Arc<Meter>,
    requests: Vec<u8>,
    answers: Vec<u8>,
    /// The memory that all its sessions hold.
    buffered_bytes: Rc<Cell<usize>>,
}

pub(super) struct Session {
    connection: ServerConnection,
    /// The bytes that are decrypted but not yet answered.
    unread: Vec<u8>,
    /// How the protocol's last turn ended.
    then: Then,
    peer_finished: bool,
    has_early_data: bool,
    /// What rustls was given during the handshake, which it may be holding.
    handshake_bytes: usize,
    buffered_bytes: Rc<Cell<usize>>,
}

impl Tls {
    pub fn new(config: Arc<ServerConfig>, meter: Arc<Meter>) -> Self {
        let requests = Vec::with_capacity(4 * PLAIN_RECORD_BYTES);
        let answers = Vec::with_capacity(TURN_ROOM_BYTES);
        Self { config, meter, requests, answers, buffered_bytes: Rc::default() }
    }

    /// Starts a session, given the client's first byte. A client that speaks plain HTTP is told so.
    pub fn accept(&self, first: u8, out: &mut Vec<u8>) -> Option<Box<Session>> {
        if first != HANDSHAKE_RECORD {
            self.meter.answers[status_index(400)].add(1);
            out.extend_from_slice(NOT_TLS);
            return None;
        }
        let mut connection = ServerConnection::new(Arc::clone(&self.config)).ok()?;
        // A turn already bounds the answers, so rustls need not.
        connection.set_buffer_limit(None);
        Some(Box::new(Session {
            connection,
            unread: Vec::new(),
            then: Then::Incomplete,
            peer_finished: false,
            has_early_data: false,
            handshake_bytes: 0,
            buffered_bytes: Rc::clone(&self.buffered_bytes),
        }))
    }

    /// Takes a turn. It leaves a part of a record unconsumed, so that it counts towards the worker's memory.
    /// `answer` is told whether its input is early data.
    pub fn answer(
        &mut self,
        session: &mut Session,
        input: &[u8],
        out: &mut Vec<u8>,
        answer: impl FnOnce(&[u8], &mut Vec<u8>, bool) -> Progress,
    ) -> Progress {
        let was_handshaking = session.connection.is_handshaking();
        let buffered_before = session.buffered();
        let mut rest = input;
        let progress = self.take_turn(session, &mut rest, answer);
        if was_handshaking && !session.connection.is_handshaking() {
            let is_resumed = session.connection.handshake_kind() == Some(HandshakeKind::Resumed);
            let handshakes = if is_resumed { &self.meter.resumed_handshakes } else { &self.meter.full_handshakes };
            handshakes.add(1);
            self.meter.early_data.add(session.has_early_data.into());
            session.handshake_bytes = 0;
        } else if was_handshaking && progress.is_none() {
            self.meter.failed_handshakes.add(1);
        }
        self.buffered_bytes.set(self.buffered_bytes.get() + session.buffered() - buffered_before);

        let Progress { advanced, then, .. } = progress.unwrap_or(Progress::none(Then::Linger));
        let awaits_finish = progress.is_some() && session.connection.is_handshaking() && !session.peer_finished;
        let then = match then {
            // The last request was early data. The client still gets its next ticket.
            Then::Close | Then::Linger if awaits_finish && first_record(rest).is_none() => Then::Incomplete,
            Then::Close if !rest.is_empty() => Then::Linger,
            Then::Close | Then::Linger => then,
            _ if session.buffered() > SPARE_BYTES && self.buffered_bytes.get() > limits::buffered_bytes() => {
                Then::Linger
            }
            Then::Yield | Then::Park(_) => then,
            Then::Watch(token) if session.peer_finished => Then::Park(token),
            _ if session.peer_finished => Then::Close,
            _ if first_record(rest).is_some() => Then::Yield,
            Then::Watch(_) => then,
            _ if !rest.is_empty() || awaits_finish => Then::Incomplete,
            _ => then,
        };
        if matches!(then, Then::Close | Then::Linger) {
            session.connection.send_close_notify();
        }
        while session.connection.wants_write() {
            session.connection.write_tls(out).expect("it goes to memory");
        }
        Progress { consumed: input.len() - rest.len(), advanced, then }
    }

    /// Returns `None` when the client has broken the protocol.
    fn take_turn(
        &mut self,
        session: &mut Session,
        input: &mut &[u8],
        answer: impl FnOnce(&[u8], &mut Vec<u8>, bool) -> Progress,
    ) -> Option<Progress> {
        self.requests.clear();
        if !matches!(session.then, Then::Yield | Then::Park(_)) {
            let had_input = !input.is_empty();
            session.decrypt(input, &mut self.requests)?;
            if matches!(session.then, Then::Close | Then::Linger) {
                return Some(Progress::none(session.then));
            }
            if self.requests.is_empty() && !matches!(session.then, Then::Watch(_)) {
                // Records with no request in them must not keep a connection open for ever.
                return Some(Progress::none(if had_input { Then::Incomplete } else { session.then }));
            }
        }
        self.answers.clear();
        let is_early = session.connection.is_handshaking();
        let progress = if session.unread.is_empty() {
            let progress = answer(&self.requests, &mut self.answers, is_early);
            session.unread.extend_from_slice(&self.requests[progress.consumed..]);
            progress
        } else {
            session.unread.extend_from_slice(&self.requests);
            let progress = answer(&session.unread, &mut self.answers, is_early);
            session.unread.drain(..progress.consumed);
            if session.unread.is_empty() {
                session.unread = Vec::new();
            }
            progress
        };
        session.then = progress.then;
        session.connection.writer().write_all(&self.answers).ok().map(|()| progress)
    }
}

impl Session {
    pub fn expect_turn_without_input(&mut self) {
        self.then = Then::Yield;
    }

    /// Takes whole records, about as many bytes as the largest has.
    fn decrypt(&mut self, input: &mut &[u8], requests: &mut Vec<u8>) -> Option<()> {
        let stop_at = input.len().saturating_sub(PLAIN_RECORD_BYTES);
        while let Some(mut record) = first_record(input).filter(|_| input.len() > stop_at && !self.peer_finished) {
            *input = &input[record.len()..];
            if self.connection.is_handshaking() {
                self.handshake_bytes += record.len();
                if self.handshake_bytes > HANDSHAKE_BYTES {
                    return None;
                }
            }
            while !record.is_empty() {
                self.connection.read_tls(&mut record).ok().filter(|&bytes| bytes > 0)?;
                self.peer_finished = self.connection.process_new_packets().ok()?.peer_has_closed();
            }
            if let Some(mut early_data) = self.connection.early_data() {
                self.has_early_data |= early_data.read_to_end(requests).ok()? > 0;
            }
            let mut reader = self.connection.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                requests.extend_from_slice(plain);
                let bytes = plain.len();
                reader.consume(bytes);
            }
        }
        Some(())
    }

    fn buffered(&self) -> usize {
        self.unread.capacity() + self.handshake_bytes
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.buffered_bytes.set(self.buffered_bytes.get() - self.buffered());
    }
}

/// Returns the first record once it is whole. If it claims too many bytes, returns its header, which rustls refuses.
fn first_record(input: &[u8]) -> Option<&[u8]> {
    let &[.., high, low] = input.first_chunk::<RECORD_HEADER_BYTES>()?;
    let bytes = RECORD_HEADER_BYTES + usize::from(u16::from_be_bytes([high, low]));
    input.get(..if bytes <= RECORD_BYTES { bytes } else { RECORD_HEADER_BYTES })
}
