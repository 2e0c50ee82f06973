//! Netlify's `_redirects`: `from [parameters] to [status[!]] [conditions]`.

use shunt_engine::Status;
use shunt_primary::ImportRules;

use super::source::{Place, is_address};
use super::{Doubt, Fault, Format, Found, Parser, Unusable, quoted, words};
use crate::lines::Line;

#[derive(Default)]
pub(super) struct Netlify {
    has_hostless_rule: bool,
}

impl Parser for Netlify {
    fn format(&self) -> Format {
        Format::Netlify
    }

    fn feed(&mut self, line: &Line, found: &mut Found) {
        let (number, Some(text)) = (line.number, found.text_of(line)) else { return };
        match read_rule(text) {
            Ok((from, to, redirect_status)) => {
                if self.has_hostless_rule && !from.starts_with('/') {
                    let warning = "rules with a host are tried before those without one, wherever they stand";
                    found.warn_once(Doubt::HostsFirst, number, || warning.into());
                }
                self.has_hostless_rule |= from.starts_with('/');
                let rules = ImportRules { redirect_status, forward_query: true, ignore_case: false, pattern: true };
                found.row(number, from, to, rules, None);
            }
            Err(unusable) => found.unusable_at(number, words(text).next().map(Place::of).as_slice(), unusable),
        }
    }
}

pub(super) fn is_rule(text: &str) -> bool {
    words(text).take(2).filter(|word| is_address(word)).count() == 2
}

/// Whether the line has a status or a splat, as no other format's does.
pub(super) fn is_own(text: &str) -> bool {
    let mut rest = words(text).skip(1);
    let has_splat = rest.next().is_some_and(|to| to.contains(":splat"));
    let has_status = rest.next().is_some_and(|word| !matches!(read_status(word), Err((Fault::Shape, _))));
    is_rule(text) && (has_splat || has_status)
}

pub(super) fn may_be_own(text: &str) -> bool {
    is_own(text) || words(text).next().is_some_and(|from| from.ends_with("/*") || from.contains("/:"))
}

fn read_rule(text: &str) -> Result<(&str, &str, Status), Unusable> {
    let is_condition = |word: &&str| word.contains('=') && !is_address(word);
    let words: Vec<&str> = words(text).collect();
    let (from, rest) = words.split_first().map_or(("", &[][..]), |(from, rest)| (*from, rest));
    if !is_address(from) {
        return Err((
            Fault::Shape,
            format!("the source {} must start with `/`, `http://` or `https://`", quoted(from)),
        ));
    }
    if let Some(condition) =
        rest.iter().copied().find(is_condition).filter(|_| rest.iter().any(|word| is_address(word)))
    {
        return Err((Fault::Unsupported, format!("conditions such as {} are unsupported", quoted(condition))));
    }
    match *rest {
        [] => Err((Fault::Shape, format!("{} has no target beside it", quoted(from)))),
        [to] => Ok((from, to, Status::MovedPermanently)),
        [to, status] => Ok((from, to, read_status(status)?)),
        _ => Err((Fault::Shape, format!("the line has {} words, and a rule is `from to [status]`", words.len()))),
    }
}

/// A final `!` makes a rule win over a file at its path, and shunt serves no files.
pub(super) fn read_status(word: &str) -> Result<Status, Unusable> {
    match word.strip_suffix('!').unwrap_or(word).parse::<u16>() {
        Ok(200) => Err((Fault::Unsupported, "rewrites (200) are unsupported".into())),
        Ok(number @ (100..200 | 309..400)) => {
            Err((Fault::Content, format!("{number} is not the status of a redirect")))
        }
        Ok(number @ 200..600) => Status::try_from(number)
            .map_err(|must| (Fault::Unsupported, format!("the status {number} is unsupported: it {must}"))),
        _ => Err((Fault::Shape, format!("{} is not a status", quoted(word)))),
    }
}
