//! The frames of RFC 9113, as bytes.

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub(super) const HEADER_BYTES: usize = 9;
/// Every peer must take frames of this size. shunt takes and sends none that is larger.
pub(super) const PAYLOAD_BYTES: usize = 16 * 1024;

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const PRIORITY: u8 = 2;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;

pub(super) const ACK: u8 = 0x1;
pub(super) const END_STREAM: u8 = 0x1;
pub(super) const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const HAS_PRIORITY: u8 = 0x20;

pub(super) const ENABLE_PUSH: u16 = 2;
pub(super) const MAX_CONCURRENT_STREAMS: u16 = 3;
pub(super) const INITIAL_WINDOW_SIZE: u16 = 4;
pub(super) const MAX_FRAME_SIZE: u16 = 5;

/// The highest stream id, which is also the largest window.
pub(super) const MAX_31_BITS: u32 = u32::MAX >> 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ErrorCode {
    NoError = 0,
    Protocol = 1,
    Internal = 2,
    FlowControl = 3,
    StreamClosed = 5,
    FrameSize = 6,
    RefusedStream = 7,
    Cancel = 8,
    Compression = 9,
    EnhanceYourCalm = 11,
}

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Returns the first frame and what follows it, or `None` until it is whole.
    #[inline]
    pub fn read(input: &'a [u8]) -> Result<Option<(Self, &'a [u8])>, ErrorCode> {
        let Some((&[a, b, c, kind, flags, stream @ ..], rest)) = input.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        if length > PAYLOAD_BYTES {
            return Err(ErrorCode::FrameSize);
        }
        let frame = |(payload, rest)| (Self { kind, flags, stream: read_31_bits(stream), payload }, rest);
        Ok(rest.split_at_checked(length).map(frame))
    }

    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Returns the payload of a frame whose kind has one size.
    pub fn sized<const N: usize>(&self) -> Result<[u8; N], ErrorCode> {
        self.payload.try_into().map_err(|_| ErrorCode::FrameSize)
    }

    /// Returns the payload of DATA or HEADERS, without its padding and its priority.
    #[inline]
    pub fn content(&self) -> Result<&'a [u8], ErrorCode> {
        let mut content = self.payload;
        if self.has(PADDED) {
            let (&padding, rest) = content.split_first().ok_or(ErrorCode::FrameSize)?;
            content = &rest[..rest.len().checked_sub(padding.into()).ok_or(ErrorCode::Protocol)?];
        }
        if self.kind == HEADERS && self.has(HAS_PRIORITY) {
            let (&priority, rest) = content.split_first_chunk().ok_or(ErrorCode::FrameSize)?;
            self.check_priority(priority)?;
            content = rest;
        }
        Ok(content)
    }

    /// Priorities are not used, since every answer is sent as soon as it can be.
    pub fn check_priority(&self, [dependency @ .., _weight]: [u8; 5]) -> Result<(), ErrorCode> {
        if read_31_bits(dependency) == self.stream { Err(ErrorCode::Protocol) } else { Ok(()) }
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&header(self.payload.len(), self.kind, self.flags, self.stream));
        out.extend_from_slice(self.payload);
    }
}

#[inline]
pub(super) fn header(length: usize, kind: u8, flags: u8, stream: u32) -> [u8; HEADER_BYTES] {
    let [_, a, b, c] = (length as u32).to_be_bytes();
    let [d, e, f, g] = stream.to_be_bytes();
    [a, b, c, kind, flags, d, e, f, g]
}

#[inline]
pub(super) fn read_31_bits(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & MAX_31_BITS
}

pub(super) fn write_reset(stream: u32, code: ErrorCode, out: &mut Vec<u8>) {
    Frame { kind: RST_STREAM, flags: 0, stream, payload: &(code as u32).to_be_bytes() }.write(out);
}

pub(super) fn write_goaway(last_stream: u32, code: ErrorCode, out: &mut Vec<u8>) {
    let payload = [last_stream.to_be_bytes(), (code as u32).to_be_bytes()];
    Frame { kind: GOAWAY, flags: 0, stream: 0, payload: payload.as_flattened() }.write(out);
}

pub(super) fn write_settings(settings: &[(u16, u32)], out: &mut Vec<u8>) {
    out.extend_from_slice(&header(6 * settings.len(), SETTINGS, 0, 0));
    for (name, value) in settings {
        out.extend_from_slice(&name.to_be_bytes());
        out.extend_from_slice(&value.to_be_bytes());
    }
}
