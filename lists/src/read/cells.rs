//! Cuts a table's row into cells.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, ReaderBuilder};

pub(super) struct Cutter {
    pub separator: u8,
    /// Made when a quote is first met.
    csv: Option<Box<csv_core::Reader>>,
}

/// How a line leaves its quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quotes {
    Closed,
    Open,
    /// One is closed in the middle of a cell.
    Stray,
}

impl Cutter {
    pub fn new(separator: u8) -> Self {
        Self { separator, csv: None }
    }

    /// Trimmed, and without the empty ones at the end.
    pub fn cells<'a>(&mut self, text: &'a str) -> Vec<Cow<'a, str>> {
        let mut cells: Vec<Cow<'a, str>> = match memchr::memchr(b'"', text.as_bytes()) {
            None => {
                let (ends, mut start) = (memchr::memchr_iter(self.separator, text.as_bytes()).chain([text.len()]), 0);
                ends.map(|end| trim(&text[std::mem::replace(&mut start, end + 1)..end]).into()).collect()
            }
            Some(_) => self.quoted_cells(text),
        };
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        cells
    }

    fn quoted_cells(&mut self, text: &str) -> Vec<Cow<'static, str>> {
        let reader = self.csv.get_or_insert_with(|| Box::new(ReaderBuilder::new().delimiter(self.separator).build()));
        reader.reset();
        let (mut rest, mut cell, mut length, mut cells) = (text.as_bytes(), vec![0; text.len() + 1], 0, Vec::new());
        loop {
            // People type a space after the separator, which would make the quote after it part of the cell.
            while let ([b' ', later @ ..], 0) = (rest, length) {
                rest = later;
            }
            let (result, read, written) = reader.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    cells.push(trim(&String::from_utf8_lossy(&cell[..std::mem::take(&mut length)])).to_owned().into());
                }
                ReadFieldResult::OutputFull | ReadFieldResult::End => return cells,
            }
        }
    }

    /// `is_open` is how the line before left them.
    pub fn quotes(&self, line: &[u8], mut is_open: bool) -> Quotes {
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| byte == self.separator);
        let mut quotes = memchr::memchr_iter(b'"', line).peekable();
        while let Some(at) = quotes.next() {
            if !is_open {
                is_open = is_edge(line[..at].iter().rfind(|&&byte| byte != b' '));
            } else if quotes.next_if_eq(&(at + 1)).is_none() {
                if !is_edge(line[at + 1..].iter().find(|&&byte| byte != b' ')) {
                    return Quotes::Stray;
                }
                is_open = false;
            }
        }
        if is_open { Quotes::Open } else { Quotes::Closed }
    }

    /// Exports that part their cells by tabs often leave a quote inside one as it is.
    pub fn has_odd_quote(&self, text: &str) -> bool {
        let opens_a_cell = || text.starts_with('"') || text.contains("\t\"");
        memchr::memchr_iter(b'"', text.as_bytes()).count() % 2 == 1 && (self.separator != b'\t' || opens_a_cell())
    }
}

/// Spreadsheets pad with no-break spaces too.
pub(super) fn trim(cell: &str) -> &str {
    cell.trim_matches([' ', '\t', '\n', '\u{a0}'])
}
