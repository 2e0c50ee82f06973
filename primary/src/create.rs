//! A request for a new link, valid once made.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde_json::{Map, Value};
use shunt_engine::{Code, Host, Key, Pattern, Rules, Target, UnixSeconds};

use crate::address::{parse_host, parse_target};
use crate::details::Details;
use crate::error::Error;
use crate::fields::Fields;

const TITLE_BYTES: usize = 2048;
const TAGS: usize = 64;
const TAG_BYTES: usize = 256;
const METADATA_BYTES: usize = 4096;
const DAY_SECONDS: u64 = 86_400;

/// Paths that browsers, crawlers and certificate issuers ask for by themselves. An imported list may still claim them.
const WELL_KNOWN: [&str; 3] = [".well-known", "favicon.ico", "robots.txt"];

#[derive(Debug, Clone)]
pub struct NewLink {
    pub(crate) host: Option<Host>,
    pub(crate) alias: Option<Code>,
    pub(crate) is_pattern: bool,
    pub(crate) target: Target,
    pub(crate) rules: Rules,
    pub(crate) details: Details,
}

impl NewLink {
    pub fn from_json(object: Map<String, Value>, now: UnixSeconds) -> Result<Self, Error> {
        let mut fields = Fields(object);
        let target = fields.read("long_url", "a string", |text: String| parse_target(&text))?;
        let host = fields.read("domain", "a string", |text: String| parse_host(&text))?;
        let alias = one_of([
            ("alias", fields.read("alias", "a string", read_alias)?),
            ("custom_alias", fields.read("custom_alias", "a string", read_alias)?),
        ])?;
        let rules = read_rules(&mut fields, now)?;
        let details = read_details(&mut fields, now)?;
        read_minting(&mut fields)?;
        // Before the check for `long_url`, so that a misspelling of it is named.
        fields.finish()?;

        let target = target.ok_or_else(|| Error::invalid("long_url", "is required"))?;
        let (alias, is_pattern) = alias.map_or((None, false), |(code, is_pattern)| (Some(code), is_pattern));
        if alias.clone().is_some_and(|code| target.leads_back_to(&Key { host: host.clone(), code })) {
            return Err(Error::invalid("long_url", "is the link's own address"));
        }
        Ok(Self { host, alias, is_pattern, target, rules, details })
    }
}

/// Whether the redirect port keeps this path for itself.
pub(crate) fn is_internal(code: &Code) -> bool {
    first_segment(code) == "_"
}

fn first_segment(code: &Code) -> &str {
    code.as_str().split('/').next().unwrap_or_default()
}

/// The code, and whether it is a pattern.
fn read_alias(text: String) -> Result<(Code, bool), String> {
    if text.trim().is_empty() {
        return Err("is empty; leave it out to have a code minted".into());
    }
    let code = Code::from_text(&text).map_err(|invalid| invalid.to_string())?;
    if is_internal(&code) || WELL_KNOWN.iter().any(|name| name.eq_ignore_ascii_case(first_segment(&code))) {
        return Err("is reserved".into());
    }
    let is_pattern = Pattern::detect(&code).map_err(|invalid| invalid.to_string())?;
    Ok((code, is_pattern))
}

fn read_rules(fields: &mut Fields, now: UnixSeconds) -> Result<Rules, Error> {
    const TIME: &str = "a string such as `2030-01-31T12:00:00Z` or `2030-01-31`";
    let after = |seconds: u64| {
        let end = now.checked_add(seconds).filter(|&end| end <= Timestamp::MAX.as_second() as u64);
        if seconds == 0 { Err("must be at least 1") } else { end.map(Some).ok_or("is too long") }
    };
    let read_end =
        |text: String| read_time(text).and_then(|end| (end > now).then_some(Some(end)).ok_or("is in the past"));
    let read_ttl = |text: String| match text.as_str() {
        "never" => Ok(None),
        "1d" => after(DAY_SECONDS),
        "7d" => after(7 * DAY_SECONDS),
        "30d" => after(30 * DAY_SECONDS),
        "1y" => after(365 * DAY_SECONDS),
        _ => Err("must be `1d`, `7d`, `30d`, `1y` or `never`; `ttl_seconds` takes any length"),
    };
    let expires_at = one_of([
        ("expires_at", fields.read("expires_at", TIME, read_end)?),
        ("ttl_seconds", fields.read("ttl_seconds", "a whole number of seconds", after)?),
        ("ttl", fields.read("ttl", "a string such as `7d`", read_ttl)?),
    ])?
    .flatten();
    let starts_at = fields.read("starts_at", TIME, read_time)?;
    if starts_at.zip(expires_at).is_some_and(|(start, end)| start >= end) {
        return Err(Error::invalid("starts_at", "must be before the link expires"));
    }
    Ok(Rules {
        status: fields.take("redirect_status", "301, 302, 307 or 308")?.unwrap_or_default(),
        max_age: fields.take("max_age", "a whole number of seconds, below 2^32")?,
        forward_query: fields.flag("forward_query")?.unwrap_or(false),
        ignore_case: fields.flag("ignore_case")?.unwrap_or(false),
        untracked: fields.flag("track")? == Some(false),
        starts_at,
        expires_at,
        ..Rules::default()
    })
}

/// An RFC 3339 time, or the start of a date in UTC.
fn read_time(text: String) -> Result<UnixSeconds, &'static str> {
    // A date also parses from a longer text, whose time of day would be lost.
    let time = if text.len() == "2030-01-31".len() {
        text.parse::<Date>().and_then(|date| Offset::UTC.to_timestamp(date.into()))
    } else {
        text.parse::<Timestamp>()
    };
    let time = time.map_err(|_| "must be a date, or a time with its offset, such as `2030-01-31T12:00:00Z`")?;
    time.as_second().try_into().map_err(|_| "is before 1970")
}

fn read_details(fields: &mut Fields, now: UnixSeconds) -> Result<Details, Error> {
    let within = |most: usize, text: String| {
        if text.len() <= most { Ok(text) } else { Err(format!("is longer than {most} bytes")) }
    };
    let read_tags = |tags: Vec<String>| {
        let fit = tags.len() <= TAGS && tags.iter().all(|tag| (1..=TAG_BYTES).contains(&tag.len()));
        fit.then_some(tags).ok_or(format!("must be at most {TAGS} tags of 1 to {TAG_BYTES} bytes"))
    };
    let read_metadata = |object: Map<String, Value>| within(METADATA_BYTES, Value::Object(object).to_string());
    Ok(Details {
        created_at: now,
        title: fields.read("title", "a string", |text| within(TITLE_BYTES, text))?,
        tags: fields.read("tags", "a list of strings", read_tags)?.unwrap_or_default(),
        metadata: fields.read("metadata", "an object", read_metadata)?,
    })
}

/// Refuses what would otherwise be ignored: a caller who asks for an unguessable code must not get another kind.
fn read_minting(fields: &mut Fields) -> Result<(), Error> {
    let only = |supported: bool, problem| if supported { Ok(()) } else { Err(problem) };
    fields.read("code_style", "a string", |style: String| only(style == "sequence", "supports only `sequence`"))?;
    fields.read("code_length", "a whole number", |length: u64| only(length == 7, "supports only 7"))?;
    fields.read("dedupe", "true or false", |dedupe: bool| only(!dedupe, "supports only false"))?;
    Ok(())
}

/// The value of the one field that is given, of several that say the same thing.
fn one_of<T, const N: usize>(fields: [(&str, Option<T>); N]) -> Result<Option<T>, Error> {
    let mut given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    match (given.next(), given.next()) {
        (Some((first, _)), Some((second, _))) => Err(Error::invalid(second, format!("cannot be given with `{first}`"))),
        (only, _) => Ok(only.map(|(_, value)| value)),
    }
}
