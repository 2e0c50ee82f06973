//! Tells a list's format, by trying each parser on its start.

use anyhow::{Result, bail};

use super::lines::Line;
use super::map::Map;
use super::netlify::Netlify;
use super::nginx::Nginx;
use super::table::{SEPARATORS, Table};
use super::{Fault, Format, Found, Item, Options, Parser};

pub(super) fn parser_for(sample: &[Line], options: &Options) -> Result<Box<dyn Parser>> {
    let allowed = |format| options.format.is_none_or(|wanted| wanted == format);
    if let Some(kind) = sample.first().and_then(other_kind) {
        bail!("this is {kind}; shunt reads tables, Netlify `_redirects` and maps");
    }
    if allowed(Format::Table)
        && let Some(table) = Table::under_header(sample)?
    {
        return Ok(Box::new(table));
    }

    let mut trials: Vec<_> = candidates().zip(candidates()).filter(|(parser, _)| allowed(parser.format())).collect();
    // `max_by_key` keeps the last of equals.
    trials.reverse();
    let best =
        trials.into_iter().map(|(tried, fresh)| (fit(tried, sample, options), fresh)).max_by_key(|(fit, _)| *fit);
    Ok(best.expect("every format has a parser").1)
}

/// Files that would otherwise draw an error for every line, none of which names the cause.
fn other_kind(first: &Line) -> Option<&'static str> {
    match first.bytes().trim_ascii() {
        [b'{', b'"', ..] | [b'[', b'{', ..] | b"{" | b"[" => Some("JSON"),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Some("a workbook or an archive, which must be saved as CSV")
        }
        [0x1f, 0x8b, ..] => Some("compressed, and must be piped through zcat"),
        _ => None,
    }
}

/// Of those that fit equally well, the first wins.
fn candidates() -> impl Iterator<Item = Box<dyn Parser>> {
    let tables = SEPARATORS.map(|separator| Box::new(Table::new(separator)) as Box<dyn Parser>);
    let others: [Box<dyn Parser>; 2] = [Box::new(Map), Box::new(Netlify)];
    [Box::new(Nginx::default()) as Box<dyn Parser>].into_iter().chain(tables).chain(others)
}

/// Compared in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    points: usize,
    is_likely: bool,
    /// `/a/* /b` is a Netlify rule rather than a map's entry, but a table's sources are literal.
    has_own_syntax: bool,
}

fn fit(mut parser: Box<dyn Parser>, sample: &[Line], options: &Options) -> Fit {
    let mut found = Found::new(options);
    sample.iter().for_each(|line| parser.feed(line, &mut found));
    parser.finish(&mut found);
    let items = || found.items.iter().map(|(_, item)| item);
    let points = items().map(|item| match item {
        // Nearly any line that starts with an address passes for a row with no code.
        Item::Row(row) if row.key().is_none() => 2,
        Item::Row(_) | Item::Unusable(Fault::Unsupported, _) => 4,
        Item::Unusable(Fault::Content, _) => 1,
        _ => 0,
    });
    let (points, format) = (points.sum(), parser.format());
    let has_own_syntax = match format {
        Format::Table => true,
        Format::Nginx => points > 0,
        Format::Netlify => items().any(|item| matches!(item, Item::Row(row) if row.rules().pattern)),
        Format::Map => false,
    };
    Fit { points, is_likely: options.likely_format == Some(format), has_own_syntax }
}
