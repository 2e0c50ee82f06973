//! The client's side of HTTP/2, frame by frame, with another HPACK than the server's.

use std::collections::BTreeMap;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;
const MAX_PAYLOAD: usize = 16_384;

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub fn greeting() -> Vec<u8> {
    [PREFACE, &frame(SETTINGS, 0, 0, &[])].concat()
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Response {
    pub fields: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub is_complete: bool,
    pub reset: Option<u32>,
}

impl Response {
    /// Returns an empty value for an absent field.
    pub fn field(&self, name: &str) -> &str {
        self.fields.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
    }
}

/// It panics at anything that a server must not send.
#[derive(Default)]
pub struct Client {
    encoder: loona_hpack::Encoder<'static>,
    decoder: loona_hpack::Decoder<'static>,
    opened: u32,
    unread: Vec<u8>,
    block: Vec<u8>,
    pub responses: BTreeMap<u32, Response>,
    /// The last stream and the error code of each.
    pub goaways: Vec<(u32, u32)>,
    pub pings: Vec<Vec<u8>>,
}

impl Client {
    /// Returns the id of a new stream, and the frames that open it with exactly these fields.
    pub fn open(&mut self, fields: &[(&str, &str)], flags: u8) -> (u32, Vec<u8>) {
        let id = 2 * self.opened + 1;
        self.opened += 1;
        let block = self.encoder.encode(fields.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let last = block.len().div_ceil(MAX_PAYLOAD) - 1;
        let frames = block.chunks(MAX_PAYLOAD).enumerate().map(|(number, part)| {
            let end = if number == last { END_HEADERS } else { 0 };
            if number == 0 { frame(HEADERS, flags | end, id, part) } else { frame(CONTINUATION, end, id, part) }
        });
        (id, frames.flatten().collect())
    }

    pub fn request(&mut self, method: &str, path: &str, more: &[(&str, &str)], flags: u8) -> (u32, Vec<u8>) {
        let usual = [(":method", method), (":scheme", "http"), (":authority", "s.example"), (":path", path)];
        self.open(&[&usual, more].concat(), flags)
    }

    pub fn get(&mut self, path: &str) -> (u32, Vec<u8>) {
        self.request("GET", path, &[], END_STREAM)
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
        let mut start = 0;
        while let Some(&[a, b, c, kind, flags, stream @ ..]) = self.unread[start..].first_chunk::<9>() {
            let length = u32::from_be_bytes([0, a, b, c]) as usize;
            assert!(length <= MAX_PAYLOAD);
            let Some(payload) = self.unread.get(start + 9..start + 9 + length).map(Vec::from) else { break };
            start += 9 + length;
            self.take_frame(kind, flags, u32::from_be_bytes(stream), payload);
        }
        self.unread.drain(..start);
    }

    fn take_frame(&mut self, kind: u8, flags: u8, stream: u32, payload: Vec<u8>) {
        let word = |at: usize| u32::from_be_bytes(*payload[at..].first_chunk().unwrap());
        assert_eq!(kind == CONTINUATION, !self.block.is_empty());
        match kind {
            SETTINGS | WINDOW_UPDATE => return,
            PING => return self.pings.push(payload),
            GOAWAY => return self.goaways.push((word(0), word(4))),
            _ => assert_eq!(stream % 2, 1),
        }
        let response = self.responses.entry(stream).or_default();
        if kind == RST_STREAM {
            response.reset.get_or_insert(word(0));
            return;
        }
        assert!(kind == CONTINUATION || !response.is_complete && response.reset.is_none());
        assert_eq!(kind == DATA, !response.fields.is_empty());
        response.is_complete |= flags & END_STREAM != 0;
        if kind == DATA {
            return response.body.extend(payload);
        }
        self.block.extend(payload);
        if flags & END_HEADERS != 0 {
            let text = |bytes| String::from_utf8(bytes).unwrap();
            let fields = self.decoder.decode(&std::mem::take(&mut self.block)).unwrap();
            response.fields = fields.into_iter().map(|(name, value)| (text(name), text(value))).collect();
        }
    }

    pub fn has_answer(&self, stream: u32) -> bool {
        self.block.is_empty() && self.responses.get(&stream).is_some_and(|response| response.is_complete)
    }
}

/// Any bytes after the greeting get well-formed frames, however the reads fall.
pub fn check_any_frames(server: &mut super::InMemory, frames: &[u8], step: usize) -> Client {
    let mut client = Client::default();
    let (answers, _) = server.exchange([&greeting()[..]].into_iter().chain(frames.chunks(step)));
    client.receive(&answers);
    assert!(client.unread.is_empty() && client.block.is_empty());
    for response in client.responses.values() {
        assert!(response.field("location").bytes().all(|byte| byte.is_ascii_graphic()));
        assert!(!response.field("location").starts_with("//") && response.reset != Some(2), "{response:?}");
    }
    client
}
