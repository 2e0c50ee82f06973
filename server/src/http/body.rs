//! Skips a request's body, so that none of it is ever read as a request.

use crate::limits::BODY_BYTES;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Done,
    Sized,
    SizeStart,
    Size,
    Extension,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    TrailerStart,
    Trailer,
    TrailerLf,
    FinalLf,
}

/// Where in a body the connection is. It keeps no bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Body {
    place: Place,
    /// Of the whole body, or of the current chunk.
    left_bytes: u32,
    seen_bytes: u32,
}

/// The body is ill-formed or past the limit, and the connection cannot go on.
pub(super) struct Unskippable;

impl Body {
    #[inline]
    pub fn sized(length: u64) -> Self {
        let place = if length == 0 { Place::Done } else { Place::Sized };
        Self { place, left_bytes: length.try_into().unwrap_or(u32::MAX), seen_bytes: 0 }
    }

    pub fn chunked() -> Self {
        Self { place: Place::SizeStart, ..Self::default() }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.place == Place::Done
    }

    /// Returns how many bytes of `input` belong to the body. Line ends are strict: parsers that differ on them are
    /// how requests get smuggled.
    pub fn skip(&mut self, input: &[u8]) -> Result<usize, Unskippable> {
        let mut at = 0;
        while at < input.len() && !self.is_done() {
            let mut step = 1;
            let is_text = input[at] == b'\t' || !input[at].is_ascii_control();
            self.place = match (self.place, input[at]) {
                (Place::Sized | Place::Data, _) => {
                    step = (input.len() - at).min(self.left_bytes as usize);
                    self.left_bytes -= step as u32;
                    match self.place {
                        place if self.left_bytes > 0 => place,
                        Place::Sized => Place::Done,
                        _ => Place::DataCr,
                    }
                }
                (Place::Size, b';' | b' ' | b'\t') => Place::Extension,
                (Place::Size | Place::Extension, b'\r') => Place::SizeLf,
                (Place::SizeStart | Place::Size, byte) => {
                    self.left_bytes = self.left_bytes * 16 + char::from(byte).to_digit(16).ok_or(Unskippable)?;
                    Place::Size
                }
                (Place::Extension, _) if is_text => Place::Extension,
                (Place::SizeLf, b'\n') if self.left_bytes > 0 => Place::Data,
                (Place::SizeLf | Place::TrailerLf, b'\n') => Place::TrailerStart,
                (Place::DataCr, b'\r') => Place::DataLf,
                (Place::DataLf, b'\n') => Place::SizeStart,
                (Place::TrailerStart, b'\r') => Place::FinalLf,
                (Place::Trailer, b'\r') => Place::TrailerLf,
                (Place::TrailerStart | Place::Trailer, _) if is_text => Place::Trailer,
                (Place::FinalLf, b'\n') => Place::Done,
                _ => return Err(Unskippable),
            };
            at += step;
            self.seen_bytes += step as u32;
            if u64::from(self.seen_bytes) + u64::from(self.left_bytes) > BODY_BYTES {
                return Err(Unskippable);
            }
        }
        Ok(at)
    }
}
