//! Translates `map`: its literal entries into links where it is a list of redirects, and the others into rules.

use percent_encoding::percent_decode_str;
use shunt_engine::rulesets::{Pass, QueryMode, Rule, Then};
use shunt_engine::{Expression, Status};
use shunt_primary::ImportRules;

use super::variables::{Groups, Variables, kept_groups, own_variable};
use crate::nginx_syntax::DOLLAR;
use crate::read::formats::directive::Directive;
use crate::read::item::Problem;
use crate::read::output::{Output, Redirect};
use crate::read::source::is_address;
use crate::read::text::quoted;

/// A list of redirects has one of these as its key, after one of the [`ORIGIN_VARIABLES`].
const PATH_VARIABLES: [&str; 3] = ["$uri", "$request_uri", "$document_uri"];
const ORIGIN_VARIABLES: [&str; 5] = ["", "$host", "$http_host", "$scheme://$host", "$scheme://$http_host"];

/// How a server redirects to a map's value.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct MapUse {
    pub status: Status,
    pub forwards_query: bool,
}

pub(super) fn is_keyed_by_path(map: &Directive) -> bool {
    let key = map.words.get(1).filter(|_| map.name() == "map").map_or(String::new(), |key| key.replace(['{', '}'], ""));
    PATH_VARIABLES.iter().filter_map(|path| key.strip_suffix(path)).any(|origin| ORIGIN_VARIABLES.contains(&origin))
}

/// Whether the entry leads from a path to an address.
pub(super) fn has_target(entry: &Directive) -> bool {
    matches!(&entry.words[..], [key, value] if key.contains('/') && !key.contains('?') && is_address(value))
}

/// Returns false if only a rule can say what the entry does. Otherwise it is imported, reported or of no account.
pub(super) fn import_as_link(entry: &Directive, usage: Option<MapUse>, output: &mut Output) -> bool {
    let words: Vec<&str> = entry.words.iter().map(String::as_str).collect();
    let problem = match words[..] {
        [] | ["hostnames" | "volatile"] | ["default", "" | "0"] => return true,
        [only] => Problem::no_target(only),
        [_, _, third, ..] => Problem::syntax(format!("the entry has a third word, {}", quoted(third))),
        [key, value] if key == "default" || key.starts_with('~') || value.replace(DOLLAR, "").contains('$') => {
            return false;
        }
        // A link would also match with further parameters, which nginx does not.
        [key, _] if key.contains('?') && usage.is_some() => return false,
        [_, "" | "0"] => return false,
        [key, _] if !key.contains('/') => Problem::invalid(format!("the source {} is not a path", quoted(key))),
        [key, value] => {
            let mut rules = output.options().default_rules(ImportRules { ignore_case: true, ..ImportRules::default() });
            if let Some(MapUse { status, forwards_query }) = usage {
                rules = ImportRules { redirect_status: status, forward_query: forwards_query, ..rules };
            }
            let source = key.strip_prefix('\\').unwrap_or(key);
            output.add(entry.origin.line, source, Redirect::plain(&value.replace(DOLLAR, "$"), rules));
            return true;
        }
    };
    output.skip_at(&entry.origin, problem);
    true
}

/// A link also answers where nginx does not look at its map: on another server, or with a query. So the rule that this
/// returns ends such a visit before the links are asked. A longer map goes without, as it would need a rule for each link.
pub(super) fn misses_for(key: &str, linked: &[&Directive], variables: &mut Variables) -> Option<Rule> {
    const MAX_ENTRIES: usize = 100_000;
    let subject = variables.template(&key.replace("request_uri", "uri"), Groups::Earlier).ok();
    let miss = |entry: &&Directive| {
        let path = percent_decode_str(entry.name().trim_start_matches('\\')).decode_utf8_lossy().into();
        Rule { path: Some(path), ignore_case: true, pass: Some(Pass::Miss), ..Rule::default() }
    };
    (linked.len() <= MAX_ENTRIES).then(|| Rule {
        subject,
        rules: Some(linked.iter().map(miss).collect()),
        ..Rule::default()
    })
}

/// What a matching entry does with its value.
pub(super) enum Effect<'a> {
    Set(&'a str),
    /// With no server to say what the value is for, it is the target.
    Redirect,
}

/// Returns a rule that looks up `key`. nginx tries the literal entries first, then the expressions, and last the default.
pub(super) fn translate(
    key: &str,
    entries: &[&Directive],
    effect: &Effect<'_>,
    variables: &mut Variables,
    output: &mut Output,
) -> Result<Rule, String> {
    let subject = variables.template(key, Groups::Earlier)?;
    let has_hosts = entries.iter().any(|entry| entry.name() == "hostnames");
    let mut ranked = Vec::new();
    for entry in entries {
        let [key, value] = &entry.words[..] else { continue };
        let rule = matcher_of(key, has_hosts)
            .and_then(|(rank, rule)| Ok((rank, with_value(rule, value, effect, variables, output)?)));
        match rule {
            Ok((rank, rule)) => {
                ranked.extend(output.checked_under_subject(&entry.origin, rule).map(|rule| (rank, rule)))
            }
            Err(cause) => {
                output.report(&entry.origin, format!("{cause}; the entry is left out, and the later ones answer"))
            }
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    Ok(Rule {
        subject: Some(subject),
        rules: Some(ranked.into_iter().map(|(_, rule)| rule).collect()),
        ..Rule::default()
    })
}

/// Returns the entry's rank in the order of trying, and a rule that matches its key.
fn matcher_of(key: &str, has_hosts: bool) -> Result<(usize, Rule), String> {
    const WILDCARDS: usize = 1000;
    let by_regex = |regex: String, ignore_case| Rule { regex: Some(regex), ignore_case, ..Rule::default() };
    Ok(if key == "default" {
        (usize::MAX, Rule::default())
    } else if let Some(regex) = key.strip_prefix('~') {
        let (ignore_case, regex) = regex.strip_prefix('*').map_or((false, regex), |rest| (true, rest));
        (2 * WILDCARDS, Rule { set: kept_groups(regex, "", false)?, ..by_regex(regex.into(), ignore_case) })
    } else if has_hosts && (key.contains('*') || key.starts_with('.')) {
        let regex = Expression::escape(key).replace("\\*", ".+");
        let regex = regex.strip_prefix("\\.").map_or_else(|| regex.clone(), |host| format!("(?:.+\\.)?{host}"));
        (WILDCARDS.saturating_sub(key.len()), by_regex(format!("^{regex}$"), true))
    } else {
        (0, Rule { path: Some(key.strip_prefix('\\').unwrap_or(key).into()), ignore_case: true, ..Rule::default() })
    })
}

fn with_value(
    mut rule: Rule,
    value: &str,
    effect: &Effect<'_>,
    variables: &mut Variables,
    output: &Output,
) -> Result<Rule, String> {
    let groups = rule.regex.as_deref().and_then(|regex| Expression::group_names(regex).ok());
    variables.defined.extend(groups.iter().flatten().map(|name| name.to_ascii_lowercase()));
    let template = variables.template(value, groups.map_or(Groups::Earlier, |names| Groups::Own(names.len())))?;
    Ok(match effect {
        Effect::Set(variable) => {
            rule.set.push(own_variable(variable), template);
            Rule { then: Some(Then::Break), ..rule }
        }
        Effect::Redirect if matches!(value, "" | "0") => Rule { pass: Some(Pass::Miss), ..rule },
        Effect::Redirect if !value.starts_with(['/', '$']) && !value.contains("://") => {
            return Err(format!("{} is not a target, and no server here uses the map", quoted(value)));
        }
        Effect::Redirect => {
            let rules = output.options().default_rules(ImportRules::default());
            let query = if rules.forward_query { QueryMode::Merge } else { QueryMode::Drop };
            Rule { redirect: Some(template), status: Some(rules.redirect_status.into()), query: Some(query), ..rule }
        }
    })
}
