//! Tables: of a source and a target, or of what their header names.

use std::borrow::Cow;

use shunt_primary::ImportRules;

use super::cells::{Cutter, Quotes, trim};
use super::header::Header;
use super::record::Records;
use super::source::{after_scheme, is_address};
use super::{Fault, Format, Found, Options, Parser, quoted};
use crate::error::Error;
use crate::lines::{LINE_BYTES, Line};

pub(super) const SEPARATORS: [u8; 3] = *b"\t,;";

/// Lines of titles that may stand above a header.
const TITLE_LINES: usize = 20;
/// A quote that is open for longer is taken for a stray one.
const LINES_PER_ROW: usize = 200;

pub(super) struct Table {
    cutter: Cutter,
    /// With a header, or in Cloudflare's order.
    records: Option<Records>,
    /// The lines of a row whose quote is still open.
    unfinished: Vec<Line>,
}

impl Table {
    pub fn new(separator: u8) -> Self {
        Self { cutter: Cutter::new(separator), records: None, unfinished: Vec::new() }
    }

    pub fn of(separator: u8, records: Records) -> Self {
        Self { records: Some(records), ..Self::new(separator) }
    }

    /// The table, if it starts with a header.
    pub fn under_header(sample: &[Line], options: &Options) -> Result<Option<Self>, Error> {
        let mut texts = sample.iter().filter_map(|line| Some((line.number, line.content().ok()??)));
        let mut refusal = None;
        for _ in 0..TITLE_LINES {
            let Some((number, text)) = texts.next().filter(|(_, text)| !may_be_row(text)) else { break };
            for mut cutter in SEPARATORS.map(Cutter::new) {
                match Header::read(number, &cutter.cells(text)) {
                    Ok(Some(header)) => {
                        let rows = texts.map(|(_, text)| cutter.cells(text));
                        let records = Records::new(header, options, rows);
                        return Ok(Some(Self::of(cutter.separator, records)));
                    }
                    Ok(None) => {}
                    // It may be a title, with the header still to come.
                    Err(why) => refusal = Some(Error::Refused(format!("line {number}: {why}"))),
                }
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    /// Whether a row's only cell is a target that wants a code. It may be a source whose target is missing, or a
    /// whole row with another separator.
    fn is_lone_target(&self, text: &str, cell: &str) -> bool {
        after_scheme(cell).is_some()
            && !text.trim_end_matches(' ').ends_with(char::from(self.cutter.separator))
            && !cell.split(SEPARATORS.map(char::from)).skip(1).map(trim).any(is_address)
    }

    /// With no header a quote never spans lines, so a stray one spoils only its own.
    fn pair(&mut self, number: u64, text: &str, found: &mut Found) {
        if self.cutter.has_odd_quote(text) {
            return found.unusable(number, Fault::Content, "a quote is not closed; a cell cannot span lines");
        }
        let cells = self.cutter.cells(text);
        if is_idle(&cells) {
            return;
        }
        let (source, target) = match &cells[..] {
            [only] if self.is_lone_target(text, only) => ("", without_comment(only)),
            _ => (&*cells[0], cells.get(1).map_or("", |cell| without_comment(cell))),
        };
        if let Some(surplus) = cells.iter().skip(2).find(|cell| !cell.is_empty()) {
            let advice = "name the columns in a header, or quote a cell that holds the separator";
            let fault = if is_address(target) { Fault::Surplus } else { Fault::Content };
            found.unusable(number, fault, format!("{} is in a column too many; {advice}", quoted(surplus)));
        } else if target.is_empty() {
            found.unusable(number, Fault::Shape, format!("{} has no target beside it", quoted(source)));
        } else if matches!(target.as_bytes(), [.., b' ' | b'\t', b'3', b'0', b'1'..=b'8']) {
            found.unusable(number, Fault::Content, "the target ends in a status, which only Netlify's format has");
        } else {
            found.row(number, source, target, ImportRules::default(), None);
        }
    }

    fn continue_row(&mut self, line: &Line, found: &mut Found) {
        self.unfinished.push(line.clone());
        let bytes: usize = self.unfinished.iter().map(|line| line.bytes().len()).sum();
        match self.cutter.quotes(line.bytes(), true) {
            _ if bytes > LINE_BYTES || self.unfinished.len() > LINES_PER_ROW => {}
            Quotes::Open => return,
            Quotes::Stray => {}
            Quotes::Closed => {
                let joined = self.unfinished.iter().map(Line::bytes).collect::<Vec<_>>().join(&b'\n');
                let cells = str::from_utf8(&joined).map(|text| self.cutter.cells(text));
                if let (Some(records), Ok(cells)) = (&mut self.records, cells)
                    && records.header.has_room_for_breaks(&cells)
                {
                    records.row(self.unfinished[0].number, &cells, found);
                    return self.unfinished.clear();
                }
            }
        }
        self.give_up_row(found);
    }

    /// The quote was a stray one, so the lines after it are rows of their own.
    fn give_up_row(&mut self, found: &mut Found) {
        let lines = std::mem::take(&mut self.unfinished);
        found.unusable(lines[0].number, Fault::Content, "a quote is not closed");
        lines[1..].iter().for_each(|line| self.feed(line, found));
    }
}

/// A title may mention an address too, but after other words.
fn may_be_row(text: &str) -> bool {
    let starts_like_address = |cell: &str| is_address(trim(cell).trim_start_matches('"'));
    let mut words = text.split_ascii_whitespace();
    text.split(SEPARATORS.map(char::from)).any(starts_like_address)
        || words.nth(1).is_some_and(starts_like_address) && words.next().is_none_or(|word| word.starts_with('#'))
}

/// A spreadsheet quotes a comment that holds its separator.
fn is_idle(cells: &[Cow<'_, str>]) -> bool {
    cells.first().is_none_or(|first| first.starts_with('#'))
}

/// A `#` between spaces starts a comment. A fragment has none around it.
pub(super) fn without_comment(target: &str) -> &str {
    let is_comment = |&at: &usize| target[..at].ends_with(' ') && target[at + 1..].starts_with(' ');
    memchr::memchr_iter(b'#', target.as_bytes()).find(is_comment).map_or(target, |at| trim(&target[..at]))
}

impl Parser for Table {
    fn format(&self) -> Format {
        self.records.as_ref().map_or(Format::Table, |records| records.format)
    }

    fn feed(&mut self, line: &Line, found: &mut Found) {
        let number = line.number;
        if !self.unfinished.is_empty() {
            return self.continue_row(line, found);
        }
        if let Some(Records { header, .. }) = self.records.as_ref().filter(|records| number <= records.header.line) {
            return header
                .warning
                .iter()
                .filter(|_| number == header.line)
                .for_each(|it| found.warn(number, it.clone()));
        }
        let text = match line.content() {
            // It is a comment only if the first column is not free text, such as `#1 in the charts`.
            Ok(None) if self.records.as_ref().is_some_and(|records| records.header.starts_with_text()) => {
                str::from_utf8(line.bytes()).ok().filter(|text| may_be_row(text))
            }
            _ => found.text_of(line),
        };
        let Some(text) = text.filter(|text| number > 1 || !text.starts_with("sep=")) else { return };
        let Some(records) = &mut self.records else { return self.pair(number, text, found) };
        if self.cutter.quotes(text.as_bytes(), false) == Quotes::Open {
            return self.unfinished.push(line.clone());
        }
        let cells = self.cutter.cells(text);
        if !is_idle(&cells) || records.header.starts_with_text() && cells.len() > 1 {
            records.row(number, &cells, found);
        }
    }

    fn finish(&mut self, found: &mut Found) {
        while !self.unfinished.is_empty() {
            self.give_up_row(found);
        }
        self.records.iter_mut().for_each(|records| records.finish(found));
    }
}
