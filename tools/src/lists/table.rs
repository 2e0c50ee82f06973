//! Tables of a source and a target.

use std::borrow::Cow;

use anyhow::Result;
use csv_core::{ReadFieldResult, ReaderBuilder};
use shunt_primary::ImportRules;

use super::header::Header;
use super::lines::Line;
use super::source::{after_scheme, is_address};
use super::{Fault, Format, Found, Item, Parser, quoted};

pub(super) const SEPARATORS: [u8; 3] = *b"\t,;";

/// Lines of titles that may stand above a header.
const TITLE_LINES: usize = 10;

pub(super) struct Table {
    separator: u8,
    header: Option<Header>,
    /// Made when a quote is first met.
    csv: Option<Box<csv_core::Reader>>,
}

impl Table {
    pub fn new(separator: u8) -> Self {
        Self { separator, header: None, csv: None }
    }

    /// The table, if it starts with a header.
    pub fn under_header(sample: &[Line]) -> Result<Option<Self>> {
        for line in sample.iter().take(TITLE_LINES) {
            let Ok(Some(text)) = line.content() else { continue };
            if text.contains("://") || text.trim_start_matches([' ', '"']).starts_with('/') {
                break;
            }
            for separator in SEPARATORS {
                let mut table = Self::new(separator);
                if let header @ Some(_) = Header::read(line.number, &table.cells(text))? {
                    return Ok(Some(Self { header, ..table }));
                }
            }
        }
        Ok(None)
    }

    /// Exports that part their cells by tabs often leave a quote inside one as it is.
    fn has_open_quote(&self, text: &str) -> bool {
        let opens_a_cell = || text.starts_with('"') || text.contains("\t\"");
        memchr::memchr_iter(b'"', text.as_bytes()).count() % 2 == 1 && (self.separator != b'\t' || opens_a_cell())
    }

    /// Whether a row's only cell is a target that wants a code. It may be a source whose target is missing, or a
    /// whole row with another separator.
    fn is_lone_target(&self, text: &str, cell: &str) -> bool {
        after_scheme(cell).is_some()
            && !text.trim_end_matches(' ').ends_with(char::from(self.separator))
            && !cell.split(SEPARATORS.map(char::from)).skip(1).map(trim).any(is_address)
    }

    /// Trimmed, and without the empty ones at the end. A quote never spans lines, so a stray one spoils only its own.
    fn cells<'a>(&mut self, text: &'a str) -> Vec<Cow<'a, str>> {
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
}

/// A `#` between spaces starts a comment. A fragment has none around it.
fn without_comment(target: &str) -> &str {
    let is_comment = |&at: &usize| target[..at].ends_with(' ') && target[at + 1..].starts_with(' ');
    memchr::memchr_iter(b'#', target.as_bytes()).find(is_comment).map_or(target, |at| trim(&target[..at]))
}

/// Spreadsheets pad with no-break spaces too.
fn trim(cell: &str) -> &str {
    cell.trim_matches([' ', '\t', '\u{a0}'])
}

impl Parser for Table {
    fn format(&self) -> Format {
        Format::Table
    }

    fn line(&mut self, number: u64, text: &str, found: &mut Found) {
        match &self.header {
            Some(header) if number == header.line => {
                return found.items.extend(header.warning.clone().map(|warning| (number, Item::Warning(warning))));
            }
            Some(header) if number < header.line => return,
            None if number == 1 && text.starts_with("sep=") => return,
            _ => {}
        }
        if self.has_open_quote(text) {
            return found.unusable(number, Fault::Content, "a quote is not closed; a cell cannot span lines");
        }
        let cells = self.cells(text);
        // A spreadsheet quotes a comment that holds its separator.
        if cells.first().is_none_or(|first| first.starts_with('#')) {
            return;
        }
        let (source, target, width) = match &self.header {
            Some(header) => (header.source, header.target, header.width),
            None if cells.len() == 1 && self.is_lone_target(text, &cells[0]) => (None, 0, 1),
            None => (Some(0), 1, 2),
        };
        let cell = |at: usize| cells.get(at).map_or("", |cell| cell);
        let (source, target) = (source.map_or("", cell), without_comment(cell(target)));
        if let Some(surplus) = cells.iter().skip(width).find(|cell| !cell.is_empty()) {
            let fault = if is_address(target) { Fault::Unsupported } else { Fault::Content };
            let cause = format!("{} is in a column too many; quote a cell that holds the separator", quoted(surplus));
            found.unusable(number, fault, cause);
        } else if target.is_empty() {
            found.unusable(number, Fault::Shape, format!("{} has no target beside it", quoted(source)));
        } else if matches!(target.as_bytes(), [.., b' ' | b'\t', b'3', b'0', b'1'..=b'8']) {
            found.unusable(number, Fault::Content, "the target ends in a status, which only Netlify's format has");
        } else {
            found.row(number, source, target, ImportRules::default());
        }
    }
}
