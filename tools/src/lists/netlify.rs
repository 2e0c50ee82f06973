//! Netlify's `_redirects`: `from [parameters] to [status[!]] [conditions]`.

use shunt_engine::Status;
use shunt_primary::ImportRules;

use super::source::after_scheme;
use super::{Fault, Format, Found, Parser, quoted, words};

pub(super) struct Netlify;

impl Parser for Netlify {
    fn format(&self) -> Format {
        Format::Netlify
    }

    fn line(&mut self, number: u64, text: &str, found: &mut Found) {
        match read_rule(text) {
            Ok((from, to, redirect_status)) => {
                let rules = ImportRules { redirect_status, forward_query: true, ignore_case: false, pattern: true };
                found.row(number, from, to, rules);
            }
            Err((fault, cause)) => found.unusable(number, fault, cause),
        }
    }
}

fn read_rule(text: &str) -> Result<(&str, &str, Status), (Fault, String)> {
    let is_address = |word: &str| word.starts_with('/') || after_scheme(word).is_some();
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
fn read_status(word: &str) -> Result<Status, (Fault, String)> {
    match word.strip_suffix('!').unwrap_or(word).parse::<u16>() {
        Ok(200) => Err((Fault::Unsupported, "rewrites (200) are unsupported".into())),
        Ok(number @ 100..600) => Status::try_from(number)
            .map_err(|must| (Fault::Unsupported, format!("the status {number} is unsupported: it {must}"))),
        _ => Err((Fault::Shape, format!("{} is not a status", quoted(word)))),
    }
}
