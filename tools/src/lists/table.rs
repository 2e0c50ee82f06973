//! Tables of a source and a target.

use std::borrow::Cow;

use anyhow::{Result, bail};
use csv_core::{ReadFieldResult, ReaderBuilder};
use shunt_primary::ImportRules;

use super::lines::Line;
use super::source::after_scheme;
use super::{Fault, Format, Found, Parser, quoted};

pub(super) const SEPARATORS: [u8; 3] = *b"\t,;";

/// Lines of titles that may stand above a header.
const TITLE_LINES: usize = 10;
/// Column names, in lower case and without spaces or punctuation.
const SOURCE_NAMES: &str = "source sourceurl from fromurl old oldurl oldpath path code shortcode alias slug keyword short \
                            shortlink shorturl";
const TARGET_NAMES: &str = "target targeturl to tourl new newurl newpath url longurl destination destinationurl";

pub(super) struct Table {
    separator: u8,
    header_line: u64,
    target_first: bool,
    /// Made when a quote is first met.
    csv: Option<Box<csv_core::Reader>>,
}

impl Table {
    pub fn new(separator: u8) -> Self {
        Self { separator, header_line: 0, target_first: false, csv: None }
    }

    /// The table, if it starts with a header. One with further columns is refused, as they would be lost.
    pub fn under_header(sample: &[Line]) -> Result<Option<Self>> {
        for line in sample.iter().take(TITLE_LINES) {
            let Ok(Some(text)) = line.content() else { continue };
            if text.contains("://") || text.trim_start_matches([' ', '"']).starts_with('/') {
                break;
            }
            for separator in SEPARATORS {
                let mut table = Self::new(separator);
                let cells = table.cells(text);
                let Some(target) = cells.iter().position(|cell| is_named(cell, TARGET_NAMES)) else { continue };
                let source = cells.iter().position(|cell| is_named(cell, SOURCE_NAMES));
                if cells.len() > 2 {
                    let others = (0..cells.len()).filter(|&at| at != target && Some(at) != source);
                    bail!(
                        "line {} is a header with columns that shunt does not read: {}; keep only the source and the target",
                        line.number,
                        others.take(12).map(|at| quoted(&cells[at])).collect::<Vec<_>>().join(", ")
                    );
                }
                if cells.len() == 2 && source.is_none() {
                    bail!(
                        "line {} is a header, but {} is no known name for the source; call it `source`",
                        line.number,
                        quoted(&cells[1 - target])
                    );
                }
                return Ok(Some(Self { header_line: line.number, target_first: target == 0, ..table }));
            }
        }
        Ok(None)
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

/// Spreadsheets pad with no-break spaces too.
fn trim(cell: &str) -> &str {
    cell.trim_matches([' ', '\t', '\u{a0}'])
}

fn is_named(cell: &str, names: &str) -> bool {
    let name = cell.to_ascii_lowercase().replace([' ', '\u{a0}', '_', '-'], "");
    names.split_ascii_whitespace().any(|known| known == name)
}

impl Parser for Table {
    fn format(&self) -> Format {
        Format::Table
    }

    fn line(&mut self, number: u64, text: &str, found: &mut Found) {
        if number <= self.header_line || number == 1 && text.starts_with("sep=") {
            return;
        }
        let cells = self.cells(text);
        let (source, target) = match cells.as_slice() {
            [] => return,
            // A spreadsheet quotes a comment that holds its separator.
            [first, ..] if first.starts_with('#') => return,
            // Under a header with a source column, this is a source whose target is missing.
            [target] if after_scheme(target).is_some() && (self.header_line == 0 || self.target_first) => ("", target),
            [only] => return found.unusable(number, Fault::Shape, format!("{} has no target beside it", quoted(only))),
            [target, source] if self.target_first => (&**source, target),
            [source, target] => (&**source, target),
            [_, target, third, ..] => {
                let fault = if after_scheme(target).is_some() { Fault::Unsupported } else { Fault::Shape };
                let cause =
                    format!("the row has a third column, {}; quote a cell that holds the separator", quoted(third));
                return found.unusable(number, fault, cause);
            }
        };
        found.row(number, source, target, ImportRules::default());
    }
}
