//! Turns the head of one of shunt's own HTTP/1.1 answers into frames.

use super::frame::{self, CONTINUATION, END_HEADERS, END_STREAM, Frame, HEADER_BYTES, HEADERS, PAYLOAD_BYTES};
use super::hpack;

const LOCATION: &[u8] = b"Location: ";
/// These belong to a connection of HTTP/1, and a client must refuse an answer that has one.
const CONNECTION_HEADERS: [&[u8]; 5] =
    [b"connection", b"keep-alive", b"proxy-connection", b"transfer-encoding", b"upgrade"];

/// One worker's writer. Most redirects of one second differ only in their last header, `Location`, so it remembers how
/// the latest began.
#[derive(Default)]
pub(super) struct ResponseWriter {
    known_text: Vec<u8>,
    known_fields: Vec<u8>,
}

pub(super) struct Recipient {
    pub stream: u32,
    pub is_bodiless: bool,
    pub is_first_of_connection: bool,
}

impl ResponseWriter {
    /// Takes the first of the `answers`, writes its head, and returns its body.
    #[inline]
    pub fn write_head<'a>(&mut self, answers: &mut &'a [u8], recipient: Recipient, out: &mut Vec<u8>) -> &'a [u8] {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        if recipient.is_first_of_connection {
            out.push(hpack::NO_TABLE);
        }
        let length = if self.write_known(answers, out) { 0 } else { self.write_any(answers, out) };
        let (body, rest) = answers.split_at(if recipient.is_bodiless { 0 } else { length.min(answers.len()) });
        *answers = rest;

        let flags = if body.is_empty() { END_STREAM } else { 0 };
        let block_bytes = out.len() - start - HEADER_BYTES;
        if block_bytes <= PAYLOAD_BYTES {
            let header = frame::header(block_bytes, HEADERS, flags | END_HEADERS, recipient.stream);
            out[start..][..HEADER_BYTES].copy_from_slice(&header);
        } else {
            split_block(start, flags, recipient.stream, out);
        }
        body
    }

    #[inline]
    fn write_known(&self, answers: &mut &[u8], out: &mut Vec<u8>) -> bool {
        let Some(rest) = answers.strip_prefix(&self.known_text[..]).filter(|_| !self.known_text.is_empty()) else {
            return false;
        };
        let (location, rest) = rest.split_at(memchr::memchr(b'\r', rest).unwrap_or(0));
        let Some(later_answers) = rest.strip_prefix(b"\r\n\r\n") else { return false };
        out.extend_from_slice(&self.known_fields);
        hpack::write_value(location, out);
        *answers = later_answers;
        true
    }

    /// Returns the length that the head declares.
    fn write_any(&mut self, answers: &mut &[u8], out: &mut Vec<u8>) -> usize {
        let text = *answers;
        let fields_start = out.len();
        let mut length = 0;
        hpack::write_status(
            take_line(answers).get("HTTP/1.1 ".len()..).and_then(|rest| rest.get(..3)).unwrap_or(b"500"),
            out,
        );
        loop {
            let line_start = text.len() - answers.len();
            let line = take_line(answers);
            let Some(colon) = memchr::memchr(b':', line) else { return length };
            let (name, value) = (&line[..colon], line[colon + 1..].trim_ascii());
            if name == b"Content-Length" {
                length = str::from_utf8(value).ok().and_then(|digits| digits.parse().ok()).unwrap_or(0);
            }
            if line.starts_with(LOCATION) && length == 0 && answers.starts_with(b"\r\n") {
                hpack::write_name(name, out);
                text[..line_start + LOCATION.len()].clone_into(&mut self.known_text);
                out[fields_start..].clone_into(&mut self.known_fields);
                hpack::write_value(value, out);
            } else if !CONNECTION_HEADERS.iter().any(|other| other.eq_ignore_ascii_case(name)) {
                hpack::write_field(name, value, out);
            }
        }
    }
}

fn take_line<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let (line, rest) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
    *text = rest;
    line.strip_suffix(b"\r\n").unwrap_or(line)
}

/// Writes the block that follows the frame header at `start` again, as several frames.
#[cold]
fn split_block(start: usize, first_flags: u8, stream: u32, out: &mut Vec<u8>) {
    let block = out.split_off(start + HEADER_BYTES);
    out.truncate(start);
    let last = block.len().div_ceil(PAYLOAD_BYTES) - 1;
    for (number, payload) in block.chunks(PAYLOAD_BYTES).enumerate() {
        let (kind, flags) = if number == 0 { (HEADERS, first_flags) } else { (CONTINUATION, 0) };
        Frame { kind, flags: flags | if number == last { END_HEADERS } else { 0 }, stream, payload }.write(out);
    }
}
