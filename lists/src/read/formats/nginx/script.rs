//! Translates the directives of nginx's rewrite module, which run in order: `rewrite`, `return`, `set`, `if` and `break`.

use std::collections::BTreeMap;

use shunt_engine::rulesets::{Pass, QueryMode, Rule, Test, Then, is_reserved_header};
use shunt_engine::{Entries, Expression, Status};

use super::maps::MapUse;
use super::variables::{Groups, Variables, kept_groups, own_variable};
use crate::read::formats::directive::Directive;
use crate::read::output::Output;
use crate::read::rules::{nested, with_then};
use crate::read::text::quoted;

pub(super) struct Translator<'a> {
    pub variables: Variables,
    /// For each map whose literal entries are links, by its variable: whether its key has the query in it.
    pub linked_maps: BTreeMap<String, bool>,
    pub output: &'a mut Output,
}

/// Whether a script is a server's own, or a location's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Server,
    Location,
}

impl Translator<'_> {
    /// A rule that leaves the list stands for the end of the script.
    pub fn script(&mut self, directives: &[Directive], level: Level) -> Vec<Rule> {
        let mut rules = Vec::new();
        for directive in directives {
            let rule = match (directive.name(), &directive.arguments()[..]) {
                ("rewrite", [regex, target, flag @ ..]) => {
                    self.rewrite(directive, regex, target, flag.first().copied(), level)
                }
                ("return", arguments) => self.answer(arguments),
                ("set", [name, value]) => self.assignment(name, value),
                ("break", []) => Ok(stop()),
                ("if", _) => {
                    self.add_condition(directive, level, &mut rules);
                    continue;
                }
                (name @ ("rewrite" | "set" | "break"), _) => {
                    self.output.report(
                        &directive.origin,
                        format!("`{name}` has the wrong number of arguments; it is left out"),
                    );
                    continue;
                }
                _ => continue,
            };
            let rule = rule.unwrap_or_else(|cause| self.miss(directive, &cause, Rule::default()));
            rules.extend(self.output.checked(&directive.origin, rule));
        }
        rules
    }

    /// Reports a directive, and returns the rule that takes its place.
    pub fn miss(&mut self, directive: &Directive, cause: &str, matcher: Rule) -> Rule {
        self.output.report(&directive.origin, format!("{cause}, so the visits that it matches are misses"));
        directive.origin.mark(Rule { pass: Some(Pass::Miss), ..matcher })
    }

    fn assignment(&mut self, name: &str, value: &str) -> Result<Rule, String> {
        let name = if name == "$args" { "query".into() } else { own_variable(name) };
        // Most variables that cannot be worked out are only for a proxy or a log, and must not stop the rest.
        let value = self.variables.template(value, Groups::Earlier).unwrap_or_default();
        Ok(Rule { set: Entries(vec![(name, value)]), ..Rule::default() })
    }

    fn answer(&mut self, arguments: &[&str]) -> Result<Rule, String> {
        let (status, text) = match *arguments {
            [url] if is_address(url) => (302, Some(url)),
            [status] => (status.parse().unwrap_or(0), None),
            [status, text] => (status.parse().unwrap_or(0), Some(text)),
            _ => (0, None),
        };
        match (status, text) {
            (301..=303 | 307 | 308, Some(target)) => {
                let redirect = Some(self.variables.template(target, Groups::Earlier)?);
                Ok(Rule { redirect, status: Some(status), query: Some(QueryMode::Drop), ..Rule::default() })
            }
            (_, Some(body)) if body.contains('$') => Err("a body with variables is not supported".into()),
            (200 | 204 | 400..=443 | 445..=599, body) => {
                let body = body.filter(|_| status != 204).map(Into::into);
                Ok(Rule { respond: Some(status), body, ..Rule::default() })
            }
            _ => Err(format!("`return {}` is not supported", arguments.join(" "))),
        }
    }

    fn rewrite(
        &mut self,
        directive: &Directive,
        regex: &str,
        target: &str,
        flag: Option<&str>,
        level: Level,
    ) -> Result<Rule, String> {
        let matcher = Rule { regex: Some(regex.into()), ..Rule::default() };
        // An expression that is not valid is reported when the rule is checked.
        let Ok(names) = Expression::group_names(regex) else { return Ok(with_then(matcher, Then::Next)) };
        let keeps_old_query = !target.ends_with('?');
        let target = target.strip_suffix('?').unwrap_or(target);
        let (path, own_query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let mut template = |text| self.variables.template(text, Groups::Own(names.len()));
        let (path, own_query) = match (template(path), own_query.map(template).transpose()) {
            (Ok(path), Ok(query)) => (path, query),
            (Err(cause), _) | (_, Err(cause)) => return Ok(self.miss(directive, &cause, matcher)),
        };
        let old_query = if keeps_old_query { "{&query}" } else { "" };
        let query = own_query.map(|own| own + old_query).or((!keeps_old_query).then(String::new));

        if is_address(target) || matches!(flag, Some("permanent" | "redirect")) {
            let query =
                query.map_or("{?query}".into(), |query| if query.is_empty() { query } else { format!("?{query}") });
            let status = Some(if flag == Some("permanent") { 301 } else { 302 });
            let set = kept_groups(regex, "", false)?;
            return Ok(Rule { set, redirect: Some(path + &query), status, query: Some(QueryMode::Drop), ..matcher });
        }
        let mut rule = Rule { set: kept_groups(regex, "", true)?, ..matcher };
        // The query may use the old path, and the path the old query.
        rule.set.push("new_path", path);
        rule.set.0.extend(query.map(|query| ("query".into(), query)));
        rule.set.push("path", "{var.new_path}");
        Ok(match (flag, level) {
            (None, Level::Server) => rule,
            (None, Level::Location) => {
                rule.set.push("is_rewritten", "yes");
                rule
            }
            (Some("last"), Level::Location) => Rule { rewrite: Some("{path}".into()), ..rule },
            (Some("last" | "break"), _) => {
                rule.set.0.extend(stop().set.0);
                with_then(rule, Then::Break)
            }
            (Some(other), _) => self.miss(
                directive,
                &format!("{} is not a flag of `rewrite`", quoted(other)),
                Rule { set: Entries::default(), ..rule },
            ),
        })
    }

    fn add_condition(&mut self, directive: &Directive, level: Level, rules: &mut Vec<Rule>) {
        let words = condition_words(directive);
        let mut body = self.script(directive.children(), level);
        if let Some(proxy) = directive.children().iter().find(|child| child.name().ends_with("_pass")) {
            body.push(self.miss(proxy, "this proxies to another server", Rule::default()));
        }
        if body.is_empty() {
            return;
        }
        if let Some(&has_query) = words.first().and_then(|name| self.linked_maps.get(&own_variable(name))) {
            let tests = Vec::from_iter(has_query.then(|| Test::equals("{query}", "")));
            rules.push(directive.origin.mark(Rule { tests, pass: Some(Pass::LinkIfAny), ..Rule::default() }));
        }
        let condition = match self.condition(&words) {
            Ok(condition) => condition,
            // As a miss, a test for a bad bot or for maintenance would take every visit from all that follows.
            Err(cause) if !matches!(words[..], [_, file] if file.contains("filename") || file.contains("uri")) => {
                return self
                    .output
                    .report(&directive.origin, format!("{cause}, so the condition is taken to be false"));
            }
            Err(cause) => {
                self.output
                    .report(&directive.origin, format!("{cause}, so the visits that its directives match are misses"));
                let misses =
                    body.into_iter().filter(|rule| rule.regex.is_some() || rule.set.is_empty() || rule.then.is_some());
                let miss = |rule: Rule| {
                    directive.origin.mark(Rule { regex: rule.regex, pass: Some(Pass::Miss), ..Rule::default() })
                };
                return rules.extend(misses.map(miss));
            }
        };
        let Some(condition) = self.output.checked(&directive.origin, with_then(condition, Then::Skip(1))) else {
            return;
        };
        if body.iter().all(|rule| rule.then != Some(Then::Break)) {
            return rules.push(nested(Rule { then: None, ..condition }, body));
        }
        // A directive that ends the script must leave the outer list, so these are not nested.
        rules.push(condition);
        rules.push(Rule { then: Some(Then::Skip(body.len() as u32)), ..Rule::default() });
        rules.append(&mut body);
    }

    fn condition(&mut self, words: &[&str]) -> Result<Rule, String> {
        // On the left, nginx takes the whole word for a variable's name, as in `$arg_go-get`.
        let left = words.first().and_then(|word| word.strip_prefix('$')).filter(|name| !name.contains('{'));
        let left = left.map(|name| format!("${{{name}}}"));
        let words: Vec<&str> =
            left.as_deref().into_iter().chain(words.iter().skip(left.iter().len()).copied()).collect();
        let mut template = |text: &str| self.variables.template(text, Groups::Earlier);
        let mut set = Entries::default();
        let test = match words[..] {
            [value] => Test::matches(template(value)?, "^0?$").negated(),
            [test, _] if test.trim_start_matches('!').starts_with('-') => {
                return Err("this depends on which files exist".into());
            }
            [value, operator @ ("=" | "!="), other] => {
                Test { not: operator == "!=", ..Test::equals(template(value)?, template(other)?) }
            }
            [value, operator @ ("~" | "~*" | "!~" | "!~*"), regex] => {
                let is_negated = operator.starts_with('!');
                if !is_negated {
                    set = kept_groups(regex, "if.", true)?;
                }
                Test { not: is_negated, ignore_case: operator.ends_with('*'), ..Test::matches(template(value)?, regex) }
            }
            _ => return Err("the condition cannot be read".into()),
        };
        Ok(Rule { tests: vec![test], set, ..Rule::default() })
    }

    /// Returns the headers that these directives add, or `None` if they leave that to the block around them.
    pub fn headers(&mut self, directives: &[Directive]) -> Option<Entries<String>> {
        let mut headers = None::<Entries<String>>;
        for directive in directives.iter().filter(|directive| directive.name() == "add_header") {
            let headers = headers.get_or_insert_default();
            if let [name, value, ..] = directive.arguments()[..]
                && !is_reserved_header(name)
                && let Ok(value) = self.variables.template(value, Groups::Earlier)
            {
                let rule = Rule { headers: Entries(vec![(name.into(), value)]), ..Rule::default() };
                headers
                    .0
                    .extend(self.output.checked(&directive.origin, rule).into_iter().flat_map(|rule| rule.headers.0));
            }
        }
        headers
    }
}

/// Ends the script, and keeps the visit in its location.
fn stop() -> Rule {
    Rule { set: Entries(vec![("is_rewritten".into(), String::new())]), then: Some(Then::Break), ..Rule::default() }
}

fn is_address(target: &str) -> bool {
    ["http://", "https://", "$scheme"].iter().any(|start| target.starts_with(start))
}

/// Returns the words between the parentheses of `if`.
fn condition_words(directive: &Directive) -> Vec<&str> {
    let mut words = directive.arguments();
    if let Some(first) = words.first_mut() {
        *first = first.strip_prefix('(').unwrap_or(first);
    }
    if words.first() == Some(&"") {
        words.remove(0);
    }
    match words.last_mut() {
        Some(&mut ")") => _ = words.pop(),
        Some(last) => *last = last.strip_suffix(')').unwrap_or(last),
        None => {}
    }
    words
}

/// Tells whether a directive is the usual `if ($target) { return 301 $target; }` for this variable.
pub(super) fn redirect_to_variable(directive: &Directive, variable: &str) -> Option<MapUse> {
    let is_set = matches!(condition_words(directive)[..], [name] | [name, "!=", ""] if name == variable);
    let [only] = directive.children() else { return None };
    let (status, target, forwards_query) = match (only.name(), &only.arguments()[..]) {
        ("return", [status, target]) => (status.parse().ok()?, *target, false),
        ("rewrite", ["^" | ".*" | "^.*$" | "^(.*)$" | "(.*)", target, flag @ ("permanent" | "redirect")]) => {
            (if *flag == "permanent" { 301 } else { 302 }, target.trim_end_matches('?'), !target.ends_with('?'))
        }
        _ => return None,
    };
    let forwards_query = match target.strip_prefix(variable).filter(|_| is_set && directive.name() == "if")? {
        "" => forwards_query,
        "$is_args$args" => true,
        _ => return None,
    };
    Some(MapUse { status: Status::try_from(status).ok().filter(|status| status.is_redirect())?, forwards_query })
}
