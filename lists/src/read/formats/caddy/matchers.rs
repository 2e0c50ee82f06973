//! Translates Caddy's request matchers.

use percent_encoding::percent_decode_str;
use shunt_engine::rulesets::{Rule, Test};
use shunt_engine::{Entries, Expression, OneOrMany, Scheme, ValueTest, When};

use crate::read::formats::directive::Directive;
use crate::read::rules::on_scheme;
use crate::read::text::quoted;

/// What a directive's matcher asks for.
#[derive(Clone, Default)]
pub(super) struct Matcher {
    /// It has only matchers, and the assignments that keep their groups.
    pub rule: Rule,
    /// Caddy sorts directives by this, if the matcher has exactly one path.
    pub only_path: Option<String>,
    /// Why some of it cannot be judged. The rule then covers all the visits that it might match.
    pub obstacle: Option<String>,
}

impl Matcher {
    pub fn of_path(path: &str) -> Self {
        let mut matcher = Self::default();
        matcher.add_paths(&[path]);
        matcher
    }

    /// Reads `@name matcher…`, or `@name { … }`.
    pub fn named(definition: &Directive) -> Self {
        let mut matcher = Self::default();
        matcher.add_all(&conditions_of(definition), &definition.name()[1..], true);
        matcher
    }

    /// All kinds must hold. Of several paths, hosts, methods or values of one name, any may.
    fn add_all(&mut self, conditions: &[Directive], name: &str, is_outermost: bool) {
        let values_of = |kind: &str| -> Vec<&str> {
            conditions.iter().filter(|condition| condition.name() == kind).flat_map(Directive::arguments).collect()
        };
        let list =
            |values: Vec<&str>| (!values.is_empty()).then(|| OneOrMany(values.into_iter().map(Into::into).collect()));
        let mut when = When { method: list(values_of("method")), ..When::default() };
        when.ip = list([values_of("remote_ip"), values_of("client_ip")].concat());
        let paths = values_of("path");
        if is_outermost {
            self.add_paths(&paths);
        } else if !paths.is_empty() {
            self.rule.tests.push(Test { ignore_case: true, ..Test::matches("{path}", regex_of_paths(&paths)) });
        }
        let hosts: Vec<_> =
            values_of("host").into_iter().map(|host| Expression::escape(host).replace("\\*", "[^.]+")).collect();
        if !hosts.is_empty() {
            self.rule
                .tests
                .push(Test { ignore_case: true, ..Test::matches("{host}", format!("^(?:{})$", hosts.join("|"))) });
        }

        for condition in conditions {
            match (condition.name(), &condition.arguments()[..]) {
                ("path" | "host" | "method" | "remote_ip" | "client_ip", _) => {}
                ("protocol", ["http"]) => when.scheme = on_scheme(Scheme::Http).scheme,
                ("protocol", ["https"]) => when.scheme = on_scheme(Scheme::Https).scheme,
                ("query", pairs) => {
                    for (parameter, value) in pairs.iter().filter_map(|pair| pair.split_once('=')) {
                        let test =
                            if value == "*" { ValueTest::IsPresent(true) } else { ValueTest::Equals(value.into()) };
                        add_alternative(&mut when.query, parameter, test);
                    }
                }
                ("header", [header]) if header.starts_with('!') => {
                    add_alternative(&mut when.header, &header[1..], ValueTest::IsPresent(false))
                }
                ("header", [header, value]) => add_alternative(&mut when.header, header, header_test(value)),
                ("path_regexp", [regex]) => self.add_regex("{path}", regex, name, is_outermost),
                ("path_regexp", [name, regex]) => self.add_regex("{path}", regex, name, is_outermost),
                ("header_regexp", [header, regex]) => self.add_regex(&header_value(header), regex, name, false),
                ("header_regexp", [name, header, regex]) => self.add_regex(&header_value(header), regex, name, false),
                ("not", _) => {
                    let mut inner = Self::default();
                    inner.add_all(&conditions_of(condition), name, false);
                    inner.rule.tests.extend(inner.rule.when.map(|when| Test::when(*when)));
                    self.rule.tests.extend(inner.obstacle.is_none().then(|| Test::all(inner.rule.tests).negated()));
                    self.obstacle = self.obstacle.take().or(inner.obstacle);
                }
                ("file", _) => self.obstacle = Some("this depends on which files exist".into()),
                (other, _) => self.obstacle = Some(format!("the matcher {} is not supported", quoted(other))),
            }
        }
        self.rule.when = (when != When::default()).then(|| when.into());
    }

    fn add_paths(&mut self, paths: &[&str]) {
        let rule = &mut self.rule;
        match *paths {
            [] => return,
            [path] if path.starts_with('/') && !path.contains(['*', '?', '[']) => rule.path = Some(path.into()),
            [path]
                if path.starts_with('/')
                    && path.find(['*', '?', '[']) == Some(path.len() - 1)
                    && path.ends_with('*') =>
            {
                rule.prefix = Some(path.trim_end_matches('*').into());
            }
            _ => rule.regex = Some(regex_of_paths(paths)),
        }
        rule.ignore_case = true;
        self.only_path = (paths.len() == 1).then(|| paths[0].into());
    }

    /// As the rule's own matcher an expression is indexed, and so costs other visits nothing.
    fn add_regex(&mut self, value: &str, regex: &str, name: &str, may_be_own: bool) {
        let rule = &mut self.rule;
        let is_own = may_be_own && rule.path.is_none() && rule.prefix.is_none() && rule.regex.is_none();
        if is_own {
            rule.regex = Some(regex.into());
        } else {
            rule.tests.push(Test::matches(value, regex));
        }
        let group_names = Expression::group_names(regex).unwrap_or_default();
        for (number, group_name) in [String::new()].iter().chain(&group_names).enumerate() {
            let group = if is_own { format!("{{{number}}}") } else { format!("{{if.{number}}}") };
            for key in [number.to_string(), group_name.clone()].into_iter().filter(|key| !key.is_empty()) {
                rule.set.push(format!("re.{name}.{key}"), &group);
                rule.set.push(format!("re.{key}"), &group);
            }
        }
    }
}

/// The conditions stand in a block, or there is one on the same line.
fn conditions_of(directive: &Directive) -> Vec<Directive> {
    match &directive.words[..] {
        [_] => directive.children().to_vec(),
        words => vec![Directive { words: words[1..].to_vec(), ..directive.clone() }],
    }
}

fn header_value(name: &str) -> String {
    if name.eq_ignore_ascii_case("host") { "{authority}".into() } else { format!("{{header.{name}}}") }
}

fn header_test(value: &str) -> ValueTest {
    let start = if value.starts_with('*') { "" } else { "^" };
    let end = if value.ends_with('*') { "" } else { "$" };
    match value {
        "*" => ValueTest::IsPresent(true),
        _ if value.contains('*') => {
            ValueTest::Matches { regex: format!("{start}{}{end}", Expression::escape(value.trim_matches('*'))) }
        }
        _ => ValueTest::Equals(value.into()),
    }
}

fn add_alternative(entries: &mut Entries<OneOrMany<ValueTest>>, name: &str, test: ValueTest) {
    match entries.0.iter_mut().find(|(known, _)| known == name) {
        Some((_, tests)) => tests.0.push(test),
        None => entries.push(name, OneOrMany::one(test)),
    }
}

/// A `*` at either end, or at both, stands for any text. Anywhere else it stays within one segment, and so do the others.
fn regex_of_paths(paths: &[&str]) -> String {
    let regex_of = |path: &&str| {
        let path = percent_decode_str(path).decode_utf8_lossy();
        let spans_segments = !path.trim_matches('*').contains('*');
        let escaped = Expression::escape(&path).replace("\\*", if spans_segments { ".*" } else { "[^/]*" });
        if spans_segments && path.contains('*') { escaped } else { escaped.replace("\\?", "[^/]") }
    };
    format!("^(?:{})$", paths.iter().map(regex_of).collect::<Vec<_>>().join("|"))
}
