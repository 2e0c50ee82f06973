//! A decoded field, in the form in which HTTP/1.1 has it.

/// What a field's name means for a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::http2) enum Name {
    Method,
    Scheme,
    Authority,
    Path,
    Host,
    Cookie,
    ContentLength,
    Te,
    Other,
    /// It is ill-formed, or belongs to a response or to a connection of HTTP/1.
    Forbidden,
}

impl Name {
    pub(super) const fn of(name: &[u8]) -> Self {
        match name {
            b":method" => Self::Method,
            b":scheme" => Self::Scheme,
            b":authority" => Self::Authority,
            b":path" => Self::Path,
            b"host" => Self::Host,
            b"cookie" => Self::Cookie,
            b"content-length" => Self::ContentLength,
            b"te" => Self::Te,
            b"connection" | b"keep-alive" | b"proxy-connection" | b"transfer-encoding" | b"upgrade" => Self::Forbidden,
            _ if is_token(name, false) => Self::Other,
            _ => Self::Forbidden,
        }
    }
}

pub(in crate::http2) const fn is_token(mut text: &[u8], allows_upper_case: bool) -> bool {
    let is_empty = text.is_empty();
    while let [first, rest @ ..] = text {
        match first {
            b'a'..=b'z' | b'0'..=b'9' | b'!' | b'#'..=b'\'' | b'*' | b'+' | b'-' | b'.' | b'^'..=b'`' | b'|' | b'~' => {
            }
            b'A'..=b'Z' if allows_upper_case => {}
            _ => return false,
        }
        text = rest;
    }
    !is_empty
}

/// A table keeps its fields like this, so one that is used again takes one copy and no second check.
#[derive(Debug, Clone, Copy)]
pub(in crate::http2) struct Field<'a> {
    /// The name, a colon and a space, the value, and CRLF.
    pub line: &'a [u8],
    pub(super) name_bytes: u32,
    pub name: Name,
    /// If this is false, the value could end its line early, and must go no further.
    pub has_valid_value: bool,
}

impl<'a> Field<'a> {
    #[inline]
    pub(super) fn new(line: &'a [u8], name_bytes: usize, name: Name) -> Self {
        let field = Self { line, name_bytes: name_bytes as u32, name, has_valid_value: false };
        let value = field.value();
        let has_break = value.iter().fold(false, |found, byte| found | matches!(byte, 0 | b'\r' | b'\n'));
        let is_padded = matches!(value, [b' ' | b'\t', ..] | [.., b' ' | b'\t']);
        Self { has_valid_value: !has_break && !is_padded, ..field }
    }

    #[inline]
    pub(super) fn name_text(&self) -> &'a [u8] {
        &self.line[..self.name_bytes as usize]
    }

    #[inline]
    pub fn value(&self) -> &'a [u8] {
        &self.line[self.name_bytes as usize + 2..self.line.len() - 2]
    }
}
