//! Translates a site's directives, in the order that Caddy sorts them into.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use shunt_engine::Expression;
use shunt_engine::rulesets::{Pass, QueryMode, Rule, Then, is_reserved_header};

use super::matchers::Matcher;
use super::placeholders::Placeholders;
use crate::read::formats::directive::Directive;
use crate::read::output::Output;
use crate::read::rules::{nested, with_then};
use crate::read::text::quoted;

/// The directives that bear on redirects, in Caddy's order.
const ORDER: [&str; 14] = [
    "header",
    "redir",
    "rewrite",
    "uri",
    "try_files",
    "handle",
    "handle_path",
    "route",
    "error",
    "respond",
    "reverse_proxy",
    "php_fastcgi",
    "file_server",
    "abort",
];

pub(super) fn is_known(name: &str) -> bool {
    ORDER.contains(&name)
}

pub(super) struct SiteTranslator<'a> {
    named_matchers: HashMap<String, Matcher>,
    placeholders: Placeholders,
    output: &'a mut Output,
}

/// A directive, with its matcher read.
struct Route<'a> {
    directive: &'a Directive,
    /// It is `None` for a directive that applies to all visits.
    matcher: Option<Matcher>,
    arguments: Vec<&'a str>,
}

impl Route<'_> {
    /// `handle_path` is a `handle` that also strips its prefix, and is sorted among them.
    fn kind(&self) -> &str {
        self.directive.name().strip_suffix("_path").unwrap_or(self.directive.name())
    }

    fn only_path(&self) -> Option<&str> {
        self.matcher.as_ref()?.only_path.as_deref()
    }
}

fn has_redirect(directive: &Directive) -> bool {
    directive.name() == "redir" || directive.children().iter().any(has_redirect)
}

fn changes_path(directives: &[Directive]) -> bool {
    directives.iter().any(|directive| {
        matches!(directive.name(), "rewrite" | "uri" | "handle_path") || changes_path(directive.children())
    })
}

impl<'a> SiteTranslator<'a> {
    pub fn new(site: &[Directive], output: &'a mut Output) -> Self {
        let placeholders = Placeholders { may_rewrite: changes_path(site), preparations: Vec::new() };
        Self { named_matchers: HashMap::new(), placeholders, output }
    }

    pub fn translate(mut self, site: &[Directive]) -> Vec<Rule> {
        let mut rules = self.block(site, true);
        // With no rule after it, a miss needs none, and is left to other lists and rulesets.
        while rules.pop_if(|last| last.pass == Some(Pass::Miss)).is_some() {}
        rules
    }

    fn block(&mut self, directives: &[Directive], is_sorted: bool) -> Vec<Rule> {
        for definition in directives.iter().filter(|directive| directive.name().starts_with('@')) {
            self.named_matchers.insert(definition.name().into(), Matcher::named(definition));
        }
        for handler in
            directives.iter().filter(|directive| directive.name() == "handle_errors" && has_redirect(directive))
        {
            self.output.report(&handler.origin, "a redirect for an error is not imported, so such visits are misses");
        }
        let mut routes: Vec<_> = directives
            .iter()
            .filter(|directive| is_known(directive.name()))
            .map(|directive| self.route(directive))
            .collect();
        if is_sorted {
            sort(&mut routes);
        }
        let mut rules = Vec::new();
        for same_kind in routes.chunk_by(|a, b| a.kind() == b.kind()) {
            // Of a run of these, only the first that matches applies.
            let is_exclusive = matches!(same_kind[0].kind(), "handle" | "rewrite") && same_kind.len() > 1;
            let then = if is_exclusive { Then::Break } else { Then::Next };
            let own: Vec<Rule> = same_kind.iter().flat_map(|route| self.rules_of(route, then)).collect();
            if is_exclusive { rules.push(Rule { rules: Some(own), ..Rule::default() }) } else { rules.extend(own) }
        }
        rules
    }

    fn route<'d>(&self, directive: &'d Directive) -> Route<'d> {
        let mut arguments = directive.arguments();
        let matcher = match arguments.first().copied() {
            // In these, a path that stands alone is where to go.
            Some(_) if arguments.len() == 1 && matches!(directive.name(), "redir" | "rewrite") => {
                return Route { directive, matcher: None, arguments };
            }
            Some(_) if directive.name() == "try_files" => return Route { directive, matcher: None, arguments },
            Some("*") => None,
            Some(path) if path.starts_with('/') => Some(Matcher::of_path(path)),
            Some(name) if name.starts_with('@') => Some(self.named_matchers.get(name).cloned().unwrap_or_else(|| {
                Matcher { obstacle: Some(format!("the matcher {} is not defined", quoted(name))), ..Matcher::default() }
            })),
            _ => return Route { directive, matcher: None, arguments },
        };
        arguments.remove(0);
        Route { directive, matcher, arguments }
    }

    fn rules_of(&mut self, route: &Route<'_>, then: Then) -> Vec<Rule> {
        let origin = &route.directive.origin;
        let Matcher { rule: matcher, obstacle, .. } = route.matcher.clone().unwrap_or_default();
        let Some(matcher) = self.output.checked(origin, with_then(matcher, Then::Break)) else { return Vec::new() };
        let matcher = Rule { then: None, ..matcher };
        // As a miss, a directive that has no other matcher would take every visit from all that follows.
        let is_unconfined =
            matcher == origin.mark(Rule::default()) && matches!(route.kind(), "redir" | "respond" | "error" | "abort");
        if let Some(cause) = obstacle.as_ref().filter(|_| is_unconfined) {
            self.output.report(origin, format!("{cause}, so the matcher is taken to match nothing"));
            return Vec::new();
        }
        let body = obstacle.map_or_else(|| self.body(route), Err);
        let mut rules = std::mem::take(&mut self.placeholders.preparations);
        let body = match body {
            Ok(body) if body.is_empty() && then == Then::Next => return Vec::new(),
            Ok(body) => body,
            Err(_) if route.kind() == "header" => return Vec::new(),
            Err(cause) => {
                self.output.report(origin, format!("{cause}, so the visits that it matches are misses"));
                vec![origin.mark(Rule { pass: Some(Pass::Miss), ..Rule::default() })]
            }
        };
        rules.push(with_then(nested(matcher, body), then));
        rules
    }

    /// Returns what a directive does with the visits that its matcher lets through.
    fn body(&mut self, route: &Route<'_>) -> Result<Vec<Rule>, String> {
        let children = route.directive.children();
        let rule = match (route.directive.name(), &route.arguments[..]) {
            ("handle", _) => return Ok(self.block(children, true)),
            ("route", _) => return Ok(self.block(children, false)),
            ("handle_path", _) => {
                let prefix = route.only_path().unwrap_or_default().trim_end_matches('*').trim_end_matches('/');
                return Ok([vec![without_prefix(prefix)], self.block(children, true)].concat());
            }
            ("redir", [target, status @ ..]) => self.redirect(target, status.first().copied())?,
            ("rewrite", [target]) => self.rewrite(target)?,
            ("uri", ["strip_prefix", prefix]) => without_prefix(&format!("/{}", prefix.trim_start_matches('/'))),
            ("uri", ["strip_suffix", suffix]) => with_path(format!("^(.*){}$", Expression::escape(suffix))),
            ("respond" | "error", arguments) => response(arguments, route.kind() == "error")?,
            ("header", arguments) => {
                let fields = children.iter().map(|child| child.words.iter().map(String::as_str).collect());
                let Some(rule) = self.headers(fields.chain([arguments.to_vec()])) else { return Ok(Vec::new()) };
                rule
            }
            ("reverse_proxy" | "php_fastcgi", _) => return Err("this proxies to another server".into()),
            ("try_files", _) => return Err("this depends on which files exist".into()),
            ("file_server" | "abort", _) => Rule { pass: Some(Pass::Miss), ..Rule::default() },
            (name, _) => return Err(format!("this form of `{name}` is not supported")),
        };
        Ok(Vec::from_iter(self.output.checked(&route.directive.origin, rule)))
    }

    fn redirect(&mut self, target: &str, status: Option<&str>) -> Result<Rule, String> {
        let status = match status {
            None | Some("temporary") => 302,
            Some("permanent") => 301,
            Some(number) => number.parse().map_err(|_| format!("the status {} is not supported", quoted(number)))?,
        };
        let redirect = Some(self.placeholders.template(target)?);
        Ok(Rule { redirect, status: Some(status), query: Some(QueryMode::Drop), ..Rule::default() })
    }

    fn rewrite(&mut self, target: &str) -> Result<Rule, String> {
        let target = target.replace("{uri}", "{path}").replace("{?query}", "");
        let (path, query) = target.split_once('?').map_or((&*target, None), |(path, query)| (path, Some(query)));
        let mut rule = Rule::default();
        // The query may use the old path, and the path the old query.
        rule.set.push("new_path", if path.is_empty() { "{path}".into() } else { self.placeholders.template(path)? });
        if let Some(query) = query {
            rule.set.push("query", self.placeholders.template(query)?);
        }
        rule.set.push("path", "{var.new_path}");
        Ok(rule)
    }

    fn headers<'w>(&mut self, fields: impl Iterator<Item = Vec<&'w str>>) -> Option<Rule> {
        let mut rule = Rule::default();
        for field in fields {
            if let [name, value] = field[..]
                && let name = name.trim_start_matches(['+', '?', '>']).trim_end_matches(':')
                && !name.starts_with('-')
                && !is_reserved_header(name)
                && let Ok(value) = self.placeholders.template(value)
            {
                rule.headers.push(name, value);
            }
        }
        (!rule.headers.is_empty()).then_some(rule)
    }
}

/// A longer path comes first, but none moves past a matcher of another kind. A directive with no matcher comes last.
fn sort(routes: &mut [Route<'_>]) {
    routes.sort_by_key(|route| (ORDER.iter().position(|&name| name == route.kind()), route.matcher.is_none()));
    for run in routes.chunk_by_mut(|a, b| a.kind() == b.kind() && a.only_path().is_some() && b.only_path().is_some()) {
        let exact: HashSet<String> = run.iter().filter_map(|route| route.only_path().map(Into::into)).collect();
        run.sort_by_cached_key(|route| {
            let path = route.only_path().unwrap_or_default();
            // `/a` comes before `/a*`, although it is shorter.
            let is_after_twin = path.strip_suffix('*').is_some_and(|start| exact.contains(start));
            (Reverse(path.len() - usize::from(is_after_twin)), is_after_twin)
        });
    }
}

/// Returns a rule that makes the expression's group the path.
fn with_path(regex: String) -> Rule {
    let mut rule = Rule { regex: Some(regex), ignore_case: true, ..Rule::default() };
    rule.set.push("path", "{1}");
    rule
}

fn without_prefix(prefix: &str) -> Rule {
    with_path(format!("^{}(.*)$", Expression::escape(prefix)))
}

fn response(arguments: &[&str], is_error: bool) -> Result<Rule, String> {
    let is_status = |word: &str| word.len() == 3 && word.parse::<u16>().is_ok();
    let (body, status) = match *arguments {
        [status] if is_status(status) => (None, status),
        [body, status] => (Some(body), status),
        _ => (arguments.first().copied(), if is_error { "500" } else { "200" }),
    };
    if body.is_some_and(|body| body.contains("<<")) {
        return Err("a body over several lines is not supported".into());
    }
    let respond = Some(status.parse().map_err(|_| format!("{} is not a status", quoted(status)))?);
    Ok(Rule { respond, body: body.filter(|body| !is_error && !body.is_empty()).map(Into::into), ..Rule::default() })
}
