//! Translates `location`s, in the order in which nginx picks one:
//!
//! 1. an exact one;
//! 2. the longest prefix, if it has `^~`;
//! 3. the first expression that matches, starting with those within the longest prefix;
//! 4. the longest prefix.

use std::cmp::Reverse;

use shunt_engine::rulesets::{Pass, Rule, Test, Then};
use shunt_engine::{Entries, Expression};

use super::script::{Level, Translator};
use super::variables::kept_groups;
use crate::read::formats::directive::Directive;
use crate::read::rules::{nested, with_then};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Exact,
    Prefix,
    /// `^~`
    FinalPrefix,
    Regex {
        ignore_case: bool,
    },
}

struct Location<'a> {
    kind: Kind,
    text: &'a str,
    directive: &'a Directive,
    /// The prefix location that it stands in.
    within: Option<(&'a str, Kind)>,
}

/// Lists the locations, with those in prefix locations among them. A named one is left out, as no path leads to it.
fn collect<'a>(directives: &'a [Directive], within: Option<(&'a str, Kind)>, all: &mut Vec<Location<'a>>) {
    const MODIFIERS: [(&str, Kind); 5] = [
        ("=", Kind::Exact),
        ("^~", Kind::FinalPrefix),
        ("~*", Kind::Regex { ignore_case: true }),
        ("~", Kind::Regex { ignore_case: false }),
        ("", Kind::Prefix),
    ];
    for directive in directives.iter().filter(|directive| directive.name() == "location") {
        let found = match directive.arguments()[..] {
            [modifier, text] => MODIFIERS.iter().find(|(known, _)| *known == modifier).map(|&(_, kind)| (kind, text)),
            [text] => MODIFIERS.iter().find_map(|&(modifier, kind)| Some((kind, text.strip_prefix(modifier)?))),
            _ => None,
        };
        let is_reachable = |&(kind, text): &(Kind, &str)| matches!(kind, Kind::Regex { .. }) || text.starts_with('/');
        let Some((kind, text)) = found.filter(is_reachable) else { continue };
        all.push(Location { kind, text, directive, within });
        if matches!(kind, Kind::Prefix | Kind::FinalPrefix) {
            collect(directive.children(), Some((text, kind)), all);
        }
    }
}

impl Translator<'_> {
    /// Each rule leaves the list once it has matched. `outer_headers` are those that the server has added.
    pub fn locations(&mut self, directives: &[Directive], outer_headers: &Entries<String>) -> Vec<Rule> {
        let mut all = Vec::new();
        collect(directives, None, &mut all);
        all.sort_by_key(|location| match (location.kind, location.within) {
            (Kind::Exact, _) => (0, Reverse(0)),
            (Kind::Regex { .. }, Some((prefix, Kind::FinalPrefix))) => (1, Reverse(2 * prefix.len() + 1)),
            (Kind::FinalPrefix, _) => (1, Reverse(2 * location.text.len())),
            (Kind::Regex { .. }, within) => (2, Reverse(within.map_or(0, |(prefix, _)| prefix.len()))),
            (Kind::Prefix, _) => (3, Reverse(location.text.len())),
        });
        let mut prefixes: Vec<&Location<'_>> =
            all.iter().filter(|other| matches!(other.kind, Kind::Prefix | Kind::FinalPrefix)).collect();
        prefixes.sort_by_key(|location| location.text);
        // A prefix counts only if no longer one beside it matches too.
        let longer_than = |prefix: &str| {
            let after = &prefixes[prefixes.partition_point(|other| other.text <= prefix)..];
            let longer = after.iter().take_while(|other| other.text.starts_with(prefix));
            let beside = longer.filter(|other| other.within.is_none_or(|(outer, _)| outer.len() < prefix.len()));
            beside.map(|other| starts_with(other.text).negated()).collect::<Vec<_>>()
        };

        let is_own_location = |name: &str| prefixes.binary_search_by_key(&name, |other| other.text).is_ok();
        let mut slashes = prefixes.iter().filter_map(|prefix| slash_for_proxied(prefix, is_own_location));
        let mut rules = Vec::new();
        for location in &all {
            let text = location.text;
            if location.kind != Kind::Exact {
                rules.extend(slashes.by_ref());
            }
            let mut matcher = match location.kind {
                Kind::Exact => Rule { path: Some(text.replace('%', "%25")), ..Rule::default() },
                Kind::Prefix | Kind::FinalPrefix => Rule { prefix: Some(text.replace('%', "%25")), ..Rule::default() },
                Kind::Regex { ignore_case } => {
                    let set = kept_groups(text, "", true).unwrap_or_default();
                    Rule { regex: Some(text.into()), ignore_case, set, ..Rule::default() }
                }
            };
            match (location.kind, location.within) {
                (Kind::FinalPrefix, _) => matcher.tests = longer_than(text),
                (Kind::Regex { .. }, Some((prefix, _))) => {
                    matcher.tests = [vec![starts_with(prefix)], longer_than(prefix)].concat()
                }
                _ => {}
            }
            let Some(mut matcher) = self.output.checked(&location.directive.origin, with_then(matcher, Then::Break))
            else {
                continue;
            };
            let children = location.directive.children();
            if let Some(own) = self.headers(children) {
                matcher.headers.0 =
                    outer_headers.0.iter().map(|(name, _)| (name.clone(), String::new())).chain(own.0).collect();
            }
            let mut body = match location.kind {
                Kind::Regex { .. } => self.locations(children, outer_headers),
                _ => Vec::new(),
            };
            body.extend(self.location_body(children));
            let rule = if body.is_empty() { matcher } else { nested(Rule { then: None, ..matcher }, body) };
            rules.push(with_then(rule, Then::Break));
        }
        rules
    }

    fn location_body(&mut self, directives: &[Directive]) -> Vec<Rule> {
        if let Some(internal) = directives.iter().find(|directive| directive.name() == "internal") {
            let is_direct = Test::equals("{var.is_restarted}", "");
            let refusal =
                internal.origin.mark(Rule { tests: vec![is_direct], pass: Some(Pass::Miss), ..Rule::default() });
            let rest: Vec<_> = directives.iter().filter(|directive| directive.name() != "internal").cloned().collect();
            return [vec![refusal], self.location_body(&rest)].concat();
        }
        let script = self.script(directives, Level::Location);
        let goes_on_after_rewrite = rewrites(&script, &|rule| {
            rule.set.0.iter().any(|(name, value)| name == "is_rewritten" && !value.is_empty())
        });
        let may_stop = script.iter().any(|rule| rule.then == Some(Then::Break));
        let mut body = if may_stop { vec![Rule { rules: Some(script), ..Rule::default() }] } else { script };
        if goes_on_after_rewrite {
            body.push(Rule {
                tests: vec![Test::equals("{var.is_rewritten}", "yes")],
                rewrite: Some("{path}".into()),
                ..Rule::default()
            });
        }
        mark_restarts(&mut body);
        body.extend(self.content(directives));
        body
    }

    /// Returns what answers a visit that the script has let through. With nothing, nginx looks for a file.
    pub fn content(&mut self, directives: &[Directive]) -> Option<Rule> {
        let is_open_to_some = directives.iter().any(|directive| directive.name() == "allow");
        for directive in directives {
            let cause = match (directive.name(), &directive.arguments()[..]) {
                ("deny", ["all"]) if !is_open_to_some => {
                    return Some(directive.origin.mark(Rule { respond: Some(403), ..Rule::default() }));
                }
                ("try_files", _) => "this depends on which files exist",
                ("error_page", [.., target]) if target.starts_with('@') || target.contains("://") => {
                    "an error page that leads elsewhere is not imported"
                }
                (name, _) if name.ends_with("_pass") => "this proxies to another server",
                (name, _) if name.contains("_by_lua") || name == "js_content" => "this runs a script",
                _ => continue,
            };
            // No other location is tried after this one, so a miss needs no rule.
            self.output.report(&directive.origin, format!("{cause}, so the visits that reach it are misses"));
        }
        None
    }
}

/// nginx redirects `/app` to a location `/app/` that proxies.
fn slash_for_proxied(location: &Location<'_>, is_own_location: impl Fn(&str) -> bool) -> Option<Rule> {
    let name = location.text.strip_suffix('/').filter(|name| !name.is_empty() && !is_own_location(name))?;
    location.directive.children().iter().find(|child| child.name().ends_with("_pass"))?;
    let redirect = Some("{path}/".into());
    let rule = Rule { path: Some(name.replace('%', "%25")), redirect, status: Some(301), ..Rule::default() };
    Some(location.directive.origin.mark(rule))
}

fn starts_with(prefix: &str) -> Test {
    Test::matches("{path}", format!("^{}", Expression::escape(prefix)))
}

fn rewrites(rules: &[Rule], test: &dyn Fn(&Rule) -> bool) -> bool {
    rules.iter().any(|rule| test(rule) || rewrites(rule.nested_rules(), test))
}

/// Whether any of the rules makes matching start again.
pub(super) fn may_restart(rules: &[Rule]) -> bool {
    rewrites(rules, &|rule| rule.rewrite.is_some())
}

/// After a rewrite nginx picks a location again, and does not repeat the server's own script. A variable tells that.
fn mark_restarts(rules: &mut [Rule]) {
    for rule in rules {
        if rule.rewrite.is_some() {
            rule.set.push("is_restarted", "yes");
            rule.set.push("is_rewritten", "");
        }
        mark_restarts(rule.rules.as_deref_mut().unwrap_or_default());
    }
}
