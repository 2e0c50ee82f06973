//! Collects a whole file, for the formats in which no line can be understood by itself.

use crate::lines::Line;
use crate::read::format::Format;
use crate::read::item::Problem;
use crate::read::output::Output;
use crate::read::parser::Parser;

/// The whole text is held in memory. The largest real files have a few MiB.
pub const DOCUMENT_BYTES: usize = 64 << 20;

pub struct DocumentParser {
    format: Format,
    translate: fn(&str, &mut Output),
    text: Vec<u8>,
    /// The number of the line that the text ends in.
    line: u64,
}

impl DocumentParser {
    pub fn new(format: Format, translate: fn(&str, &mut Output)) -> Self {
        Self { format, translate, text: Vec::new(), line: 1 }
    }
}

impl Parser for DocumentParser {
    fn format(&self) -> Format {
        self.format
    }

    fn feed(&mut self, line: &Line, _: &mut Output) {
        if self.text.len() <= DOCUMENT_BYTES {
            // The comments at the start are not fed, and the lines after them must keep their numbers.
            self.text.extend((self.line..line.number).map(|_| b'\n'));
            self.text.extend_from_slice(line.bytes());
            self.line = line.number;
        }
    }

    fn finish(&mut self, output: &mut Output) {
        if self.text.len() > DOCUMENT_BYTES {
            let message =
                format!("a file in this format may have {} MiB, so nothing is imported", DOCUMENT_BYTES >> 20);
            return output.skip(self.line, Problem::syntax(message));
        }
        // Old files often have a comment in another encoding, which must not spoil the rest.
        (self.translate)(&String::from_utf8_lossy(&std::mem::take(&mut self.text)), output);
        if output.pending().next().is_none() && !output.has_rules() {
            output.skip(self.line, Problem::unsupported("the file ends without any redirect"));
        }
    }

    fn has_header(&self) -> bool {
        true
    }
}

/// Tells the line of any part of a text.
pub struct LineNumbers<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> LineNumbers<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    pub fn at_offset(&self, offset: usize) -> u64 {
        self.line_ends.partition_point(|&end| end < offset) as u64 + 1
    }

    /// `part` must be a slice of the text.
    pub fn at(&self, part: &str) -> u64 {
        self.at_offset(part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr()))
    }
}

/// Reads a JSON document. If that fails, it reports where.
pub fn read_json<'a, T: serde::Deserialize<'a>>(text: &'a str, output: &mut Output) -> Option<T> {
    let report = |error: &serde_json::Error| {
        let position = format!(" at line {} column {}", error.line(), error.column());
        let message = unreadable("file", error.to_string().trim_end_matches(&position));
        output.skip(error.line() as u64, Problem::syntax(message));
    };
    serde_json::from_str(text).inspect_err(report).ok()
}

/// Reads one entry of a JSON document. An error has no position, which would be counted from the entry.
pub fn read_entry<T: serde::de::DeserializeOwned>(entry: &serde_json::value::RawValue) -> Result<T, String> {
    serde_json::from_str(entry.get())
        .and_then(serde_json::from_value)
        .map_err(|error| unreadable("entry", &error.to_string()))
}

/// Says why a piece of JSON cannot be read, without the names of Rust's types.
pub fn unreadable(what: &str, cause: &str) -> String {
    match shunt_primary::wrong_value_words(cause) {
        Some(words) => format!("a value in the {what} {words}"),
        None => format!("the {what} cannot be read: {}", shunt_primary::short_complaint(cause)),
    }
}
