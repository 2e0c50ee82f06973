//! Decides whether a link holds the text that someone searches for.
//!
//! A target is stored as browsers send it, with escapes and punycode. People search for it in that spelling, as they
//! typed it, or by a word in it. So both sides are compared as they are, and as people read them.

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use crate::links::link::StoredLink;
use crate::links::smart::other_targets;

/// More words than this are taken as one phrase, which bounds the work for each link.
const MAX_TERMS: usize = 16;

/// A link must match every term.
pub(super) struct Search(Vec<Term>);

enum Term {
    Text(Phrase),
    /// It is written as `tag:sale`, and finds that whole tag in any letter case.
    Tag(String),
}

struct Phrase {
    /// The text as it was given, but case-folded.
    as_given: String,
    readable: String,
    /// This is what `short_url` puts before the code of a link with no domain.
    base_url: String,
}

impl Search {
    pub fn new(text: &str, base_url: Option<&str>) -> Self {
        let words = Some(split_words(text)).filter(|words| words.len() <= MAX_TERMS);
        let to_term = |word: String| match word.strip_prefix("tag:") {
            Some(tag) if !tag.is_empty() => Term::Tag(case_fold(tag)),
            _ => Term::Text(Phrase::new(&word, base_url)),
        };
        Self(words.unwrap_or_else(|| vec![text.to_owned()]).into_iter().map(to_term).collect())
    }

    pub fn finds(&self, link: &StoredLink) -> bool {
        self.0.iter().all(|term| match term {
            Term::Text(phrase) => phrase.is_in(link),
            Term::Tag(wanted) => link.details.tags.iter().any(|tag| case_fold(tag) == *wanted),
        })
    }
}

/// Splits at white space that is outside double quotes.
fn split_words(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|character: char| {
        is_quoted ^= character == '"';
        character.is_whitespace() && !is_quoted
    });
    let unquoted = |word: &str| match word.strip_suffix('"').and_then(|start| start.split_once('"')) {
        Some((prefix @ ("" | "tag:"), phrase)) if !phrase.trim().is_empty() => [prefix, phrase].concat(),
        _ => word.to_owned(),
    };
    words.filter(|word| !word.is_empty()).map(unquoted).collect()
}

impl Phrase {
    fn new(text: &str, base_url: Option<&str>) -> Self {
        let as_given = case_fold(text.trim());
        let base_url = without_scheme(&readable(base_url.unwrap_or_default())).to_owned();
        Self { readable: readable(&as_given), as_given, base_url }
    }

    fn is_in(&self, link: &StoredLink) -> bool {
        let details = &link.details;
        let mut words = details.title.iter().chain(&details.tags);
        self.is_in_address(link.target.as_str())
            || other_targets(&details.extensions).iter().any(|(_, target)| self.is_in_address(target.as_str()))
            || self.is_in_short_address(link)
            || words.any(|text| case_fold(text).contains(&self.as_given))
    }

    fn is_in_address(&self, address: &str) -> bool {
        case_fold(address).contains(&self.as_given) || readable(address).contains(&self.readable)
    }

    fn is_in_short_address(&self, link: &StoredLink) -> bool {
        let address = link.key.to_string();
        let wanted = without_scheme(&self.readable);
        // The base URL alone would find every link.
        let after_base = wanted.strip_prefix(&self.base_url).filter(|path| path.len() > 1 && path.starts_with('/'));
        let whole = if link.key.host.is_some() { Some(wanted) } else { after_base };
        self.is_in_address(&address)
            || whole.is_some_and(|start| !start.is_empty() && readable(&address).starts_with(start))
    }
}

fn case_fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

fn without_scheme(address: &str) -> &str {
    ["https://", "http://"].into_iter().find_map(|scheme| address.strip_prefix(scheme)).unwrap_or(address)
}

/// Returns the address case-folded, with its escapes decoded and its host in its own script.
fn readable(address: &str) -> String {
    let decoded = case_fold(&percent_decode_str(address).decode_utf8_lossy());
    let rest = without_scheme(&decoded);
    let host = rest.split(['/', ':', '?', '#']).next().unwrap_or_default();
    if host.contains("xn--") { decoded.replacen(host, &url::quirks::domain_to_unicode(host), 1) } else { decoded }
}
