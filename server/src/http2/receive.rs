//! Takes a client's frames, by sections 5 and 6 of RFC 9113. An error that is returned ends the connection.

use super::allowance::COST_OF_CANCELLING;
use super::frame::{self, ACK, END_HEADERS, END_STREAM, ErrorCode, Frame, MAX_31_BITS, PAYLOAD_BYTES};
use super::hpack::Corrupt;
use super::request::{self, Head};
use super::session::Ending;
use super::stream::{Exchange, Stage, Stream};
use super::turn::{Batched, LAST_PING, Turn};
use crate::limits::{HTTP2_BLOCK_BYTES, HTTP2_CONTINUATIONS, HTTP2_HELD_BYTES, HTTP2_STREAMS};
use crate::protocol::Protocol;

/// The largest frame size that a client may name.
const MAX_24_BITS: u32 = (1 << 24) - 1;
/// A frame of a body counts as one that asks for no answer if it has fewer bytes.
const SMALL_DATA_BYTES: usize = 256;

impl From<Corrupt> for ErrorCode {
    fn from(Corrupt: Corrupt) -> Self {
        Self::Compression
    }
}

impl<P: Protocol> Turn<'_, P> {
    /// Returns false, and consumes nothing, until the next frame is whole.
    #[inline]
    pub(super) fn receive_frame(&mut self, input: &mut &[u8]) -> Result<bool, ErrorCode> {
        let Some((frame, mut rest)) = Frame::read(input)? else { return Ok(false) };
        if !self.session.has_settings && (frame.kind != frame::SETTINGS || frame.has(ACK)) {
            return Err(ErrorCode::Protocol);
        }
        if frame.kind != frame::HEADERS {
            // The frame may be about one of the batch's streams.
            self.answer_batch();
            self.receive_other(frame)?;
        } else if frame.has(END_HEADERS) {
            self.receive_headers(frame, frame.content()?)?;
        } else if !self.receive_continued(frame, &mut rest)? {
            return Ok(false);
        }
        *input = rest;
        Ok(true)
    }

    /// Returns false until all the frames of the block are there. Until then they stay in the connection's own buffer.
    #[cold]
    fn receive_continued(&mut self, first: Frame<'_>, input: &mut &[u8]) -> Result<bool, ErrorCode> {
        let mut parts = arrayvec::ArrayVec::<&[u8], { 1 + HTTP2_CONTINUATIONS }>::new();
        parts.push(first.content()?);
        loop {
            let Some((next, rest)) = Frame::read(input)? else { return Ok(false) };
            if next.kind != frame::CONTINUATION || next.stream != first.stream {
                return Err(ErrorCode::Protocol);
            }
            *input = rest;
            let fits = parts.try_push(next.payload).is_ok();
            if !fits || parts.iter().map(|part| part.len()).sum::<usize>() > HTTP2_BLOCK_BYTES {
                return Err(ErrorCode::EnhanceYourCalm);
            }
            if next.has(END_HEADERS) {
                break;
            }
        }
        let mut block = std::mem::take(&mut self.shared.block);
        block.clear();
        parts.iter().for_each(|part| block.extend_from_slice(part));
        let received = self.receive_headers(first, &block);
        self.shared.block = block;
        received.map(|()| true)
    }

    #[inline]
    fn receive_headers(&mut self, frame: Frame<'_>, block: &[u8]) -> Result<(), ErrorCode> {
        let id = frame.stream;
        if id.is_multiple_of(2) {
            return Err(ErrorCode::Protocol);
        }
        if id <= self.session.last_stream || self.session.ending == Ending::Decided {
            return self.receive_trailers(frame, block);
        }
        if id > self.session.last_stream + 2 {
            self.session.gapless_from = id;
        }
        if self.batch.is_full()
            || self.session.streams.len() + self.batch.len() >= HTTP2_STREAMS
            || !frame.has(END_STREAM)
        {
            self.answer_batch();
        }
        let start = self.shared.requests.len();
        let head = self.shared.reader.read(&mut self.session.decoder, block, &mut self.shared.requests)?;
        self.session.last_stream = id;
        self.request_bytes += self.shared.requests.len() - start;
        let is_request_open = !frame.has(END_STREAM);
        let refusal = match head {
            Some(Head { length: Some(1..), .. }) if !is_request_open => ErrorCode::Protocol,
            Some(_) if !self.session.streams.is_empty() && self.is_full() => ErrorCode::RefusedStream,
            Some(head) => {
                let window = self.session.initial_window;
                self.open(Exchange { id, window, is_bodiless: head.is_bodiless, is_request_open }, head, start);
                return Ok(());
            }
            None => ErrorCode::Protocol,
        };
        self.shared.requests.truncate(start);
        self.refuse(id, refusal)
    }

    /// The request's head is at `start` in the batch's requests.
    #[inline]
    fn open(&mut self, exchange: Exchange, head: Head, start: usize) {
        let requests = &mut self.shared.requests;
        if exchange.is_request_open {
            self.session.streams.push(Stream::receiving(exchange, head, &requests[start..], self.shared.now_ms));
            requests.truncate(start);
        } else {
            request::end_head(0, requests);
            self.batch.push(Batched { exchange, end: requests.len() });
        }
    }

    #[cold]
    fn is_full(&mut self) -> bool {
        self.session.streams.len() >= HTTP2_STREAMS || self.session.count_held_bytes() > HTTP2_HELD_BYTES
    }

    #[cold]
    fn refuse(&mut self, id: u32, code: ErrorCode) -> Result<(), ErrorCode> {
        self.session.reset(id, code, self.out);
        self.spend(1)
    }

    fn spend(&mut self, frames: u32) -> Result<(), ErrorCode> {
        self.session.allowance.spend(frames, self.shared.now_ms)
    }

    /// Takes any block that opens no stream. It must be decoded all the same, as it may change the table.
    #[cold]
    fn receive_trailers(&mut self, frame: Frame<'_>, block: &[u8]) -> Result<(), ErrorCode> {
        self.answer_batch();
        let id = frame.stream;
        let is_well_formed = self.shared.reader.skip_trailers(&mut self.session.decoder, block)?;
        match self.session.position_of(id) {
            Some(_) if !is_well_formed || !frame.has(END_STREAM) => self.refuse_on_held(id),
            Some(position) => self.receive_body(position, &[], true),
            None if self.is_ignored(id) => self.spend(1),
            None if id >= self.session.gapless_from => Err(ErrorCode::StreamClosed),
            None => Err(ErrorCode::Protocol),
        }
    }

    fn refuse_on_held(&mut self, id: u32) -> Result<(), ErrorCode> {
        let is_open =
            self.session.streams.iter().any(|stream| stream.exchange.id == id && stream.exchange.is_request_open);
        self.refuse(id, if is_open { ErrorCode::Protocol } else { ErrorCode::StreamClosed })
    }

    /// Whether the client could not yet know that nothing more is wanted on this stream.
    fn is_ignored(&self, id: u32) -> bool {
        self.session.was_reset(id) || self.session.ending == Ending::Decided && id > self.session.last_stream
    }

    fn receive_body(&mut self, position: usize, data: &[u8], is_last: bool) -> Result<(), ErrorCode> {
        let stream = &mut self.session.streams[position];
        let id = stream.exchange.id;
        if !stream.exchange.is_request_open {
            return self.refuse(id, ErrorCode::StreamClosed);
        }
        stream.receive(data, is_last).or_else(|_| self.refuse(id, ErrorCode::Protocol))
    }

    #[inline(never)]
    fn receive_other(&mut self, frame: Frame<'_>) -> Result<(), ErrorCode> {
        let id = frame.stream;
        let is_on_stream = id != 0 && (self.session.has_begun(id) || self.is_ignored(id));
        if frame.kind == frame::DATA && is_on_stream {
            return self.receive_data(frame);
        }
        self.spend(1)?;
        match frame.kind {
            frame::SETTINGS if id == 0 => self.receive_settings(frame),
            frame::PING if id == 0 => self.receive_ping(frame),
            frame::GOAWAY if id == 0 && frame.payload.len() < 8 => Err(ErrorCode::FrameSize),
            // It refuses streams from the server, which opens none. The client closes the connection itself.
            frame::GOAWAY if id == 0 => Ok(()),
            frame::WINDOW_UPDATE if id == 0 || is_on_stream => {
                self.widen_window(id, frame::read_31_bits(frame.sized()?))
            }
            frame::PRIORITY if id != 0 => frame.check_priority(frame.sized()?),
            frame::RST_STREAM if is_on_stream => {
                frame.sized::<4>()?;
                let cancelled = self.session.position_of(id).map(|position| self.session.streams.remove(position));
                let leaves_work = cancelled.is_some_and(|stream| matches!(stream.stage, Stage::Waiting { .. }));
                self.spend(if leaves_work { COST_OF_CANCELLING } else { 0 })
            }
            frame::DATA..=frame::CONTINUATION => Err(ErrorCode::Protocol),
            // It belongs to an extension.
            _ => Ok(()),
        }
    }

    fn receive_data(&mut self, frame: Frame<'_>) -> Result<(), ErrorCode> {
        let data = frame.content()?;
        self.session.received_bytes += frame.payload.len() as u32;
        if self.session.received_bytes >= PAYLOAD_BYTES as u32 {
            let payload = &std::mem::take(&mut self.session.received_bytes).to_be_bytes();
            Frame { kind: frame::WINDOW_UPDATE, flags: 0, stream: 0, payload }.write(self.out);
        }
        self.spend(u32::from(data.len() < SMALL_DATA_BYTES))?;
        match self.session.position_of(frame.stream) {
            Some(position) => self.receive_body(position, data, frame.has(END_STREAM)),
            None if self.is_ignored(frame.stream) => Ok(()),
            None => self.refuse(frame.stream, ErrorCode::StreamClosed),
        }
    }

    fn receive_settings(&mut self, frame: Frame<'_>) -> Result<(), ErrorCode> {
        if frame.has(ACK) {
            return frame.sized::<0>().map(drop);
        }
        let (settings, []) = frame.payload.as_chunks::<6>() else { return Err(ErrorCode::FrameSize) };
        let mut initial_window = self.session.initial_window;
        for &[high, low, value @ ..] in settings {
            match (u16::from_be_bytes([high, low]), u32::from_be_bytes(value)) {
                (frame::ENABLE_PUSH, 2..) => return Err(ErrorCode::Protocol),
                (frame::MAX_FRAME_SIZE, size) if !(PAYLOAD_BYTES as u32..=MAX_24_BITS).contains(&size) => {
                    return Err(ErrorCode::Protocol);
                }
                (frame::INITIAL_WINDOW_SIZE, size) if size > MAX_31_BITS => return Err(ErrorCode::FlowControl),
                (frame::INITIAL_WINDOW_SIZE, size) => initial_window = size.into(),
                _ => {}
            }
        }
        let change = initial_window - std::mem::replace(&mut self.session.initial_window, initial_window);
        for stream in &mut self.session.streams {
            stream.exchange.window = widened(stream.exchange.window, change)?;
        }
        self.session.has_settings = true;
        Frame { kind: frame::SETTINGS, flags: ACK, stream: 0, payload: &[] }.write(self.out);
        Ok(())
    }

    fn receive_ping(&mut self, frame: Frame<'_>) -> Result<(), ErrorCode> {
        let payload = frame.sized()?;
        if !frame.has(ACK) {
            Frame { flags: ACK, ..frame }.write(self.out);
        } else if payload == LAST_PING && self.session.ending == Ending::Announced {
            self.decide_end();
        }
        Ok(())
    }

    fn widen_window(&mut self, id: u32, increment: u32) -> Result<(), ErrorCode> {
        let widen = |window: &mut i64| {
            *window = if increment == 0 { Err(ErrorCode::Protocol) } else { widened(*window, increment.into()) }?;
            Ok(())
        };
        if id == 0 {
            return widen(&mut self.session.window);
        }
        let widened = match self.session.position_of(id) {
            Some(position) => widen(&mut self.session.streams[position].exchange.window),
            None => widen(&mut 0),
        };
        widened.or_else(|code| self.refuse(id, code))
    }
}

fn widened(window: i64, change: i64) -> Result<i64, ErrorCode> {
    Some(window + change).filter(|&window| window <= MAX_31_BITS.into()).ok_or(ErrorCode::FlowControl)
}
