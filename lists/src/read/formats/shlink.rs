//! A link in Shlink's listing, which is the answer of its `GET /rest/v3/short-urls`.
//!
//! Shlink gives a link's redirect rules by another route. `shunt import` adds them to the link as `redirectRules`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use shunt_primary::fields::{FieldValues, RouteList};
use shunt_primary::{ImportRow, ImportRules, read_object};

use super::link_object::read_time;
use crate::read::item::Problem;
use crate::read::output::{Output, Redirect};
use crate::read::source::{Source, split_source};
use crate::read::text::quoted;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShlinkLink {
    short_code: String,
    long_url: String,
    /// It is needed for its host, because `domain` is null for the default one.
    short_url: Option<String>,
    domain: Option<String>,
    date_created: Option<String>,
    title: Option<String>,
    tags: Option<Vec<String>>,
    forward_query: Option<bool>,
    meta: Option<Validity>,
    visits_summary: Option<Visits>,
    /// Before version 4, this stood in place of the summary.
    visits_count: Option<u64>,
    /// Before version 4, these stood in place of the rules.
    device_long_urls: Option<BTreeMap<String, Option<String>>>,
    has_redirect_rules: Option<bool>,
    redirect_rules: Option<Vec<RedirectRule>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Validity {
    valid_since: Option<String>,
    valid_until: Option<String>,
    max_visits: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Visits {
    total: u64,
    non_bots: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RedirectRule {
    long_url: String,
    /// The lowest is tried first.
    priority: i64,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: String,
    match_key: Option<String>,
    match_value: Option<String>,
}

pub(super) fn is_shlink_link(object: &Map<String, Value>) -> bool {
    object.contains_key("shortCode")
}

pub(super) fn read(line: u64, object: Map<String, Value>, output: &mut Output) -> Result<ImportRow, Problem> {
    // A whole listing is usually one line, so a message names the link too.
    let name = quoted(object.get("shortCode").and_then(Value::as_str).unwrap_or_default());
    let mut warnings = Vec::new();
    let row = read_link(object, output, &mut warnings)
        .map_err(|problem| Problem::new(problem.kind, format!("{name}: {}", problem.message)))?;
    warnings.into_iter().for_each(|warning| output.warn(line, format!("{name}: {warning}")));
    Ok(row)
}

fn read_link(object: Map<String, Value>, output: &Output, warnings: &mut Vec<String>) -> Result<ImportRow, Problem> {
    let mut link: ShlinkLink = read_object(object).map_err(|error| Problem::invalid(error.to_string()))?;
    let options = output.options();
    let time = |name, text: Option<String>| read_time(name, &text.unwrap_or_default(), options);
    let routes = serde_json::from_value(take_routes(&mut link, warnings));
    let validity = link.meta.unwrap_or_default();
    let max_clicks = validity.max_visits.filter(|&visits| visits > 0);
    let visits = link.visits_summary.as_ref().map(|visits| visits.total).or(link.visits_count);
    let fields = FieldValues {
        created_at: time("dateCreated", link.date_created)?,
        starts_at: Some(time("validSince", validity.valid_since)?),
        expires_at: Some(time("validUntil", validity.valid_until)?),
        title: Some(link.title.filter(|text| !text.is_empty())),
        tags: link.tags,
        imported_clicks: link.visits_summary.and_then(|visits| visits.non_bots).or(visits),
        routes: Some(routes.map_err(|cause| Problem::invalid(format!("its redirect rules cannot be used: {cause}")))?),
        max_clicks: Some(max_clicks),
        // Shlink counts bots towards the limit too.
        spent_clicks: max_clicks.zip(visits).map(|(limit, visits)| visits.min(limit)),
        ..FieldValues::default()
    };
    let authority = link.domain.as_deref().or_else(|| split_source(link.short_url.as_deref()?).0);
    let mut rules = options.default_rules(ImportRules { forward_query: true, ..ImportRules::default() });
    rules.forward_query = link.forward_query.unwrap_or(rules.forward_query);
    let redirect = Redirect { target: &link.long_url, rules, fields: Some(fields), allows_any_scheme: true };
    output.build_row(Source { authority, path: Some(&link.short_code) }, redirect)
}

/// Returns the link's routes as the API takes them.
fn take_routes(link: &mut ShlinkLink, warnings: &mut Vec<String>) -> Value {
    if link.has_redirect_rules == Some(true) && link.redirect_rules.is_none() {
        warnings.push("its redirect rules are missing, as they are from every saved listing".into());
    }
    let mut rules = link.redirect_rules.take().unwrap_or_default();
    rules.sort_by_key(|rule| rule.priority);
    for (device, long_url) in link.device_long_urls.take().unwrap_or_default() {
        let conditions = vec![Condition { r#type: "device".into(), match_key: None, match_value: Some(device) }];
        rules.extend(long_url.map(|long_url| RedirectRule { long_url, priority: 0, conditions }));
    }

    let mut routes = Vec::new();
    // In Shlink a rule with no condition never holds.
    for rule in rules.into_iter().filter(|rule| !rule.conditions.is_empty()) {
        let mut when = json!({});
        match rule.conditions.iter().find(|condition| condition.add_to(&mut when).is_none()) {
            None => match check_route(json!({"when": when, "long_url": rule.long_url}), warnings) {
                Ok(route) => routes.push(route),
                Err(cause) => warnings.push(format!("rule {} is left out: {cause}", rule.priority)),
            },
            Some(Condition { r#type: kind, match_value, .. }) => warnings.push(format!(
                "rule {} is left out, because its condition {} on {} cannot be carried over",
                rule.priority,
                quoted(kind),
                quoted(match_value.as_deref().unwrap_or_default()),
            )),
        }
    }
    routes.into()
}

/// One rule that cannot be used must not cost the whole link.
fn check_route(route: Value, warnings: &mut Vec<String>) -> Result<Value, String> {
    RouteList::deserialize(json!([route])).map_err(|cause| cause.to_string().replace("in route 1, ", ""))?;
    let scheme = route["long_url"].as_str().and_then(|url| url.split_once(':')).map_or("", |(scheme, _)| scheme);
    if !["http", "https"].iter().any(|usual| usual.eq_ignore_ascii_case(scheme)) {
        warnings.push(format!(
            "a rule leads to the scheme {}, which the server must allow; see --allow-scheme",
            quoted(scheme)
        ));
    }
    Ok(route)
}

impl Condition {
    /// Returns `None` if `when` cannot say it.
    fn add_to(&self, when: &mut Value) -> Option<()> {
        let value = self.match_value.as_deref().unwrap_or_default().trim();
        let parameter = self.match_key.as_deref();
        let (place, test) = match self.r#type.as_str() {
            "device" => match value.to_ascii_lowercase().as_str() {
                os @ ("ios" | "android" | "windows" | "macos" | "linux") => (&mut when["os"], json!(os)),
                "desktop" => (&mut when["device"], json!("desktop")),
                "mobile" => (&mut when["device"], json!(["mobile", "tablet"])),
                _ => return None,
            },
            "language" => (&mut when["language"], json!(value.replace('_', "-"))),
            "geolocation-country-code" => (&mut when["country"], json!(value)),
            "ip-address" => (&mut when["ip"], json!(network_of(value)?)),
            "query-param" => (&mut when["query"][parameter?], json!(value)),
            "any-value-query-param" => (&mut when["query"][parameter?], json!(true)),
            "valueless-query-param" => (&mut when["query"][parameter?], json!("")),
            "before-date" => (&mut when["before"], json!(value)),
            "after-date" => (&mut when["after"], json!(value)),
            _ => return None,
        };
        // A list under one key means any of its values, where Shlink means all.
        (place.is_null() || *place == test).then(|| *place = test)
    }
}

/// Turns an address that ends in wildcards, such as `10.1.*.*`, into a network.
fn network_of(pattern: &str) -> Option<String> {
    let known = pattern.trim_end_matches(".*");
    match (pattern.len() - known.len()) / ".*".len() {
        _ if known.contains('*') => None,
        0 => Some(pattern.to_owned()),
        wildcards => Some(format!("{known}{}/{}", ".0".repeat(wildcards), 4_usize.checked_sub(wildcards)? * 8)),
    }
}
