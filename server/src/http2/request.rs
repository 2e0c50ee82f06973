//! Turns a block of fields into the head of an HTTP/1.1 request, and checks it by section 8 of RFC 9113.
//!
//! Nothing that passes here can end a line or a head, so one stream is always exactly one request.

use std::ops::Range;

use super::hpack::{Corrupt, Decoder, Field, Name, is_token};
use crate::limits::HEAD_BYTES;

/// What is known of a request whose head has been written.
#[derive(Clone, Copy)]
pub(super) struct Head {
    /// Whether the method is `HEAD`, so that the answer has no body.
    pub is_bodiless: bool,
    /// Whether the method is `CONNECT`, whose stream does not end.
    pub is_tunnel: bool,
    pub length: Option<u64>,
}

/// One worker's buffers for this.
#[derive(Default)]
pub(super) struct RequestReader {
    line: Vec<u8>,
    parts: Parts,
}

#[derive(Default)]
struct Parts {
    /// The values that the ranges in `found` refer to.
    values: Vec<u8>,
    lines: Vec<u8>,
    cookies: Vec<u8>,
    found: Found,
}

#[derive(Default)]
struct Found {
    method: Option<Range<usize>>,
    scheme: Option<Range<usize>>,
    authority: Option<Range<usize>>,
    path: Option<Range<usize>>,
    host: Option<Range<usize>>,
    length: Option<u64>,
    has_regular_field: bool,
    is_malformed: bool,
}

impl RequestReader {
    /// Appends the head without its last line, which [`end_head`] adds. A malformed request appends nothing.
    #[inline]
    pub fn read(&mut self, decoder: &mut Decoder, block: &[u8], out: &mut Vec<u8>) -> Result<Option<Head>, Corrupt> {
        self.decode(decoder, block)?;
        Ok(self.parts.write_head(out))
    }

    /// Returns whether the fields are well formed as trailers. They are not used.
    pub fn skip_trailers(&mut self, decoder: &mut Decoder, block: &[u8]) -> Result<bool, Corrupt> {
        self.decode(decoder, block)?;
        let Found { method, scheme, authority, path, is_malformed, .. } = &self.parts.found;
        Ok(!is_malformed && [method, scheme, authority, path].iter().all(|range| range.is_none()))
    }

    #[inline]
    fn decode(&mut self, decoder: &mut Decoder, block: &[u8]) -> Result<(), Corrupt> {
        let parts = &mut self.parts;
        parts.values.clear();
        parts.lines.clear();
        parts.cookies.clear();
        parts.found = Found::default();
        decoder.decode(block, &mut self.line, |field| parts.found.is_malformed |= parts.add(field).is_none())
    }
}

impl Parts {
    /// Returns `None` if the field makes the request malformed.
    #[inline]
    fn add(&mut self, field: Field<'_>) -> Option<()> {
        let found = &mut self.found;
        let is_pseudo = matches!(field.name, Name::Method | Name::Scheme | Name::Authority | Name::Path);
        if !field.has_valid_value || is_pseudo && found.has_regular_field {
            return None;
        }
        found.has_regular_field |= !is_pseudo;
        let value = field.value();
        let single = match field.name {
            Name::Method => &mut found.method,
            Name::Scheme => &mut found.scheme,
            Name::Authority => &mut found.authority,
            Name::Path => &mut found.path,
            Name::Host => &mut found.host,
            // One byte can name a field of 4 KiB. Past the limit the request gets 431, so no more is kept.
            Name::Other | Name::Cookie if self.lines.len() + self.cookies.len() > HEAD_BYTES => return Some(()),
            Name::Other => {
                self.lines.extend_from_slice(field.line);
                return Some(());
            }
            Name::Cookie => {
                self.cookies.extend_from_slice(if self.cookies.is_empty() { b"cookie: " } else { b"; " });
                self.cookies.extend_from_slice(value);
                return Some(());
            }
            Name::ContentLength => return found.add_length(value),
            Name::Te => return value.eq_ignore_ascii_case(b"trailers").then_some(()),
            Name::Forbidden => return None,
        };
        if single.is_some() {
            return None;
        }
        *single = Some(self.values.len()..self.values.len() + value.len());
        self.values.extend_from_slice(value);
        Some(())
    }

    #[inline]
    fn write_head(&self, out: &mut Vec<u8>) -> Option<Head> {
        let found = &self.found;
        let value = |range: &Option<Range<usize>>| range.clone().map(|range| &self.values[range]);
        let method = value(&found.method).filter(|method| !found.is_malformed && is_token(method, true))?;
        let host = match (value(&found.authority), value(&found.host)) {
            (Some(authority), Some(host)) if !authority.eq_ignore_ascii_case(host) => return None,
            (authority, host) => authority.or(host)?,
        };
        let target = match (method, value(&found.scheme), value(&found.path)) {
            (b"CONNECT", None, None) => host,
            (b"CONNECT", ..) => return None,
            (b"OPTIONS", Some(_), Some(path @ b"*")) | (_, Some([_, ..]), Some(path @ [b'/', ..])) => path,
            _ => return None,
        };
        if target.iter().any(|&byte| byte <= b' ') {
            return None;
        }
        out.extend_from_slice(method);
        out.push(b' ');
        out.extend_from_slice(target);
        out.extend_from_slice(b" HTTP/1.1\r\nHost: ");
        out.extend_from_slice(host);
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(&self.lines);
        if !self.cookies.is_empty() {
            out.extend_from_slice(&self.cookies);
            out.extend_from_slice(b"\r\n");
        }
        Some(Head { is_bodiless: method == b"HEAD", is_tunnel: method == b"CONNECT", length: found.length })
    }
}

impl Found {
    #[cold]
    fn add_length(&mut self, value: &[u8]) -> Option<()> {
        let length = str::from_utf8(value).ok().filter(|text| !text.starts_with('+'))?.parse().ok()?;
        (*self.length.get_or_insert(length) == length).then_some(())
    }
}

#[inline]
pub(super) fn end_head(body_bytes: u64, out: &mut Vec<u8>) {
    if body_bytes > 0 {
        out.extend_from_slice(b"content-length: ");
        out.extend_from_slice(itoa::Buffer::new().format(body_bytes).as_bytes());
        out.extend_from_slice(b"\r\n");
    }
    out.extend_from_slice(b"\r\n");
}
