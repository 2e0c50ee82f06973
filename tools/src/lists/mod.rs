//! Reads a redirect list as a stream of rows, each with its line.

mod detect;
mod header;
pub(crate) mod lines;
mod map;
mod netlify;
mod nginx;
mod order;
mod source;
mod table;

use std::collections::VecDeque;
use std::fmt;
use std::io::Read;

use encoding_rs::Encoding;
use shunt_engine::Host;
use shunt_primary::ImportRow;

use self::lines::{Line, Lines};
use self::order::Order;

/// The format is told from this much of the start.
const SAMPLE_BYTES: usize = 256 * 1024;
const SAMPLE_LINES: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Source and target, apart by a tab, comma or semicolon
    #[value(alias = "csv", alias = "tsv")]
    Table,
    /// Netlify's `_redirects`
    Netlify,
    /// The entries of an nginx `map`
    Nginx,
    /// An HAProxy map or an Apache `RewriteMap`
    #[value(alias = "haproxy", alias = "apache")]
    Map,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "table",
            Self::Netlify => "Netlify",
            Self::Nginx => "nginx map",
            Self::Map => "HAProxy or Apache map",
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub format: Option<Format>,
    /// Whether the file is called `_redirects`, which settles content that a map could hold too.
    pub has_netlify_name: bool,
    /// A byte order mark overrides it. The default is UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub hosts: Hosts,
    pub ignore_case: bool,
    /// Whether to find repeated sources however long the list is, in memory that grows with it.
    pub remember_all: bool,
}

#[derive(Debug, Clone, Default)]
pub enum Hosts {
    #[default]
    AsWritten,
    /// Every link goes on this host, or on none.
    All(Option<Host>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Row(ImportRow),
    /// An earlier line says the same.
    Repeat,
    /// About a row that is used all the same.
    Warning(String),
    Unusable(Fault, String),
}

/// How far a line is from being a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Shape,
    Content,
    /// Valid in its format, but not something that shunt does.
    Unsupported,
}

/// A guess that holds for a whole list, and is pointed out once.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    BareHost,
    HostAsPath,
    LiteralPattern,
    HostsFirst,
}

/// Where a parser puts what it finds.
struct Found {
    options: Options,
    items: VecDeque<(u64, Item)>,
    warned_of: Vec<Doubt>,
}

impl Found {
    fn new(options: &Options) -> Self {
        Self { options: options.clone(), items: VecDeque::new(), warned_of: Vec::new() }
    }

    fn warn_once(&mut self, doubt: Doubt, line: u64, warning: impl FnOnce() -> String) {
        if !self.warned_of.contains(&doubt) {
            self.warned_of.push(doubt);
            self.items.push_back((line, Item::Warning(warning())));
        }
    }

    fn unusable(&mut self, line: u64, fault: Fault, cause: impl ToString) {
        self.items.push_back((line, Item::Unusable(fault, cause.to_string())));
    }
}

trait Parser: Send {
    fn format(&self) -> Format;

    /// `text` is not blank, and is no comment.
    fn line(&mut self, number: u64, text: &str, found: &mut Found);

    fn finish(&mut self, _found: &mut Found) {}

    fn feed(&mut self, line: &Line, found: &mut Found) {
        match line.content() {
            Ok(None) => {}
            Ok(Some(text)) => self.line(line.number, text, found),
            Err(cause) => found.unusable(line.number, Fault::Shape, cause),
        }
    }
}

pub struct List<R> {
    lines: Lines<R>,
    sample: VecDeque<Line>,
    line: Line,
    parser: Box<dyn Parser>,
    found: Found,
    order: Order,
    ended: bool,
}

impl<R: Read> List<R> {
    pub fn open(input: R, options: &Options) -> anyhow::Result<Self> {
        let mut lines = Lines::new(input, options.encoding);
        let (mut sample, mut line, mut bytes) = (Vec::new(), Line::default(), 0);
        while bytes < SAMPLE_BYTES && sample.len() < SAMPLE_LINES && lines.read(&mut line)? {
            if line.content() != Ok(None) {
                bytes += line.bytes().len();
                sample.push(line.clone());
            }
        }
        let parser = detect::parser_for(&sample, options)?;
        let order = Order::new(parser.format(), options.remember_all);
        Ok(Self { lines, sample: sample.into(), line, parser, found: Found::new(options), order, ended: false })
    }

    pub fn format(&self) -> Format {
        self.parser.format()
    }
}

impl<R: Read> Iterator for List<R> {
    type Item = std::io::Result<(u64, Item)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.found.items.pop_front() {
                Some((line, Item::Row(row))) => return Some(Ok((line, self.order.admit(line, row)))),
                Some(other) => return Some(Ok(other)),
                None if self.ended => return None,
                None => {}
            }
            if let Some(line) = self.sample.pop_front() {
                self.parser.feed(&line, &mut self.found);
                continue;
            }
            match self.lines.read(&mut self.line) {
                Ok(true) => self.parser.feed(&self.line, &mut self.found),
                Ok(false) => {
                    self.ended = true;
                    self.parser.finish(&mut self.found);
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// The words of a line, up to a comment.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_ascii_whitespace().take_while(|word| !word.starts_with('#'))
}

/// Part of a line, short and harmless enough for a message.
fn quoted(text: &str) -> String {
    let start: String =
        text.chars().take(60).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect();
    format!("`{start}{}`", if text.chars().nth(60).is_some() { "…" } else { "" })
}
