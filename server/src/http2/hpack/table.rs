//! The fields that an index can name: those of the standard, and then those that the client has sent.

use std::collections::VecDeque;

use super::field::{Field, Name};

/// This is the protocol's default, and shunt never offers more.
pub(super) const MAX_SIZE: usize = 4096;
/// An entry counts for its name, its value and 32 bytes. Its line has four besides the first two.
const SIZE_BEYOND_LINE: usize = 32 - 4;

macro_rules! fields {
    ($($name:literal $value:literal,)*) => {
        [$(Field {
            line: concat!($name, ": ", $value, "\r\n").as_bytes(),
            name_bytes: $name.len() as u32,
            name: Name::of($name.as_bytes()),
            has_valid_value: true,
        },)*]
    };
}

pub(super) static STATIC: [Field<'static>; 61] = fields![
    ":authority" "",
    ":method" "GET",
    ":method" "POST",
    ":path" "/",
    ":path" "/index.html",
    ":scheme" "http",
    ":scheme" "https",
    ":status" "200",
    ":status" "204",
    ":status" "206",
    ":status" "304",
    ":status" "400",
    ":status" "404",
    ":status" "500",
    "accept-charset" "",
    "accept-encoding" "gzip, deflate",
    "accept-language" "",
    "accept-ranges" "",
    "accept" "",
    "access-control-allow-origin" "",
    "age" "",
    "allow" "",
    "authorization" "",
    "cache-control" "",
    "content-disposition" "",
    "content-encoding" "",
    "content-language" "",
    "content-length" "",
    "content-location" "",
    "content-range" "",
    "content-type" "",
    "cookie" "",
    "date" "",
    "etag" "",
    "expect" "",
    "expires" "",
    "from" "",
    "host" "",
    "if-match" "",
    "if-modified-since" "",
    "if-none-match" "",
    "if-range" "",
    "if-unmodified-since" "",
    "last-modified" "",
    "link" "",
    "location" "",
    "max-forwards" "",
    "proxy-authenticate" "",
    "proxy-authorization" "",
    "range" "",
    "referer" "",
    "refresh" "",
    "retry-after" "",
    "server" "",
    "set-cookie" "",
    "strict-transport-security" "",
    "transfer-encoding" "",
    "user-agent" "",
    "vary" "",
    "via" "",
    "www-authenticate" "",
];

/// A field whose line is in [`Table::lines`].
#[derive(Clone, Copy)]
struct Entry {
    start: u16,
    end: u16,
    name_bytes: u16,
    name: Name,
    has_valid_value: bool,
}

pub(super) struct Table {
    /// The newest comes first.
    entries: VecDeque<Entry>,
    /// The newest comes last. Evicted lines stay at its start until there is no more room.
    lines: Vec<u8>,
    size: usize,
    max_size: usize,
}

impl Table {
    pub fn new() -> Self {
        Self { entries: VecDeque::new(), lines: Vec::new(), size: 0, max_size: MAX_SIZE }
    }

    /// Indexes start at 1.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Field<'_>> {
        let position = index.checked_sub(1)?;
        let Some(age) = position.checked_sub(STATIC.len()) else { return Some(STATIC[position]) };
        let &Entry { start, end, name_bytes, name, has_valid_value } = self.entries.get(age)?;
        Some(Field {
            line: &self.lines[start.into()..end.into()],
            name_bytes: name_bytes.into(),
            name,
            has_valid_value,
        })
    }

    /// A field that is larger than the table empties it.
    pub fn insert(&mut self, field: Field<'_>) {
        let size = field.line.len() + SIZE_BEYOND_LINE;
        self.evict_to(self.max_size.saturating_sub(size));
        if size > self.max_size {
            return;
        }
        if self.lines.len() + field.line.len() > MAX_SIZE {
            self.drop_evicted_lines();
        }
        let start = self.lines.len() as u16;
        self.lines.extend_from_slice(field.line);
        let Field { name_bytes, name, has_valid_value, .. } = field;
        let end = self.lines.len() as u16;
        self.entries.push_front(Entry { start, end, name_bytes: name_bytes as u16, name, has_valid_value });
        self.size += size;
    }

    pub fn resize(&mut self, max_size: usize) {
        self.max_size = max_size;
        self.evict_to(max_size);
    }

    fn evict_to(&mut self, size: usize) {
        while self.size > size {
            let oldest = self.entries.pop_back().expect("the size is that of the entries");
            self.size -= usize::from(oldest.end - oldest.start) + SIZE_BEYOND_LINE;
        }
    }

    fn drop_evicted_lines(&mut self) {
        let evicted = self.entries.back().map_or(self.lines.len() as u16, |oldest| oldest.start);
        self.lines.drain(..usize::from(evicted));
        for entry in &mut self.entries {
            entry.start -= evicted;
            entry.end -= evicted;
        }
    }
}
