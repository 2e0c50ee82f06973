//! Translates a whole configuration: its maps, and then its servers.

use std::collections::{BTreeMap, BTreeSet};

use shunt_engine::rulesets::{Rule, Stage, Test};
use shunt_engine::{Entries, Expression, Scheme};

use super::locations::may_restart;
use super::maps::{self, Effect, MapUse};
use super::script::{Level, Translator, redirect_to_variable};
use super::syntax::Statements;
use super::variables::{Variables, own_variable, query_mark_rule};
use crate::read::formats::directive::Directive;
use crate::read::output::Output;
use crate::read::rules::{VirtualHost, scheme_variables, select_virtual_host};

pub(super) fn translate(Statements { directives, bare_entries }: Statements, output: &mut Output) {
    let (http, mut top): (Vec<_>, Vec<_>) = directives.into_iter().partition(|directive| directive.name() == "http");
    top.extend(http.into_iter().flat_map(|http| http.block.unwrap_or_default()));
    let (maps, top): (Vec<_>, Vec<_>) =
        top.into_iter().partition(|directive| directive.name() == "map" && directive.words.len() == 3);
    let mut servers: Vec<&[Directive]> =
        top.iter().filter(|directive| directive.name() == "server").map(Directive::children).collect();
    // A snippet is the inside of one server.
    if servers.is_empty()
        && top.iter().any(|directive| matches!(directive.name(), "location" | "rewrite" | "return" | "if"))
    {
        servers.push(&top);
    }
    let mut variables = Variables::default();
    define_variables(&maps, &mut variables.defined);
    define_variables(&top, &mut variables.defined);
    let mut translator = Translator { variables, linked_maps: BTreeMap::new(), output };

    let mut rules = Vec::new();
    if !bare_entries.is_empty() {
        let has_query = bare_entries.iter().any(|entry| entry.name().contains("\\?"));
        let key = if has_query { "$request_uri" } else { "$uri" };
        rules.extend(translator.map_rule(key, &Vec::from_iter(&bare_entries), &Effect::Redirect));
    }
    let mut last_rules = Vec::new();
    let mut entries_for_rules = BTreeMap::new();
    for map in &maps {
        let variable = own_variable(&map.words[2]);
        let uses = uses_of(&map.words[2], &top, &maps);
        let usage = uses.first().copied().flatten().filter(|first| uses.iter().all(|other| *other == Some(*first)));
        // A map that no directive here uses is a list of redirects for a server in some other file.
        let is_list = maps::is_keyed_by_path(map) && (uses.is_empty() || usage.is_some());
        let is_taken = |entry: &&Directive| is_list && maps::import_as_link(entry, usage, translator.output);
        let (taken, entries): (Vec<_>, Vec<_>) = map.children().iter().partition(is_taken);
        if is_list && uses.is_empty() {
            rules.extend(translator.map_rule(&map.words[1], &entries, &Effect::Redirect));
            continue;
        }
        // The first release made links of these too. They are kept, but only the rules can answer as nginx does.
        if maps::is_keyed_by_path(map) && !is_list {
            let is_linked =
                |entry: &&Directive| maps::has_target(entry) && maps::import_as_link(entry, None, translator.output);
            let linked: Vec<_> = entries.iter().copied().filter(is_linked).collect();
            if !linked.is_empty() {
                translator.output.set_stage(Stage::BeforeLinks);
                last_rules.extend(maps::misses_for(&map.words[1], &linked, &mut translator.variables));
            }
        }
        let linked: Vec<_> = taken.into_iter().filter(|entry| entry.name().contains('/')).collect();
        if !linked.is_empty() {
            let has_query = map.words[1].contains("request_uri");
            translator.linked_maps.insert(variable.clone(), has_query);
            if has_query || servers.len() > 1 {
                last_rules.extend(maps::misses_for(&map.words[1], &linked, &mut translator.variables));
            }
        } else if servers.is_empty() {
            let message = "the map's key is not the path, and no server here uses it; it is left out";
            entries
                .iter()
                .filter(|entry| entry.words.len() == 2 && entry.name() != "default")
                .for_each(|entry| translator.output.report(&entry.origin, message));
        }
        entries_for_rules.insert(variable, (map, entries));
    }

    let outer_headers =
        translator.headers(&top).filter(|_| servers.first().is_some_and(|first| !std::ptr::eq(*first, &top[..])));
    let hosts: Vec<_> = servers.iter().map(|server| translator.server(server, outer_headers.as_ref())).collect();
    let restarts = hosts.iter().any(|host| may_restart(&host.rules));
    let mut lookups = Vec::new();
    for variable in translator.variables.used.clone() {
        translator.add_lookup(&variable, &mut entries_for_rules, &mut lookups, 0);
    }
    let used = &translator.variables.used;
    if used.contains("is_args") {
        lookups.insert(0, query_mark_rule());
    }
    if used.contains("https") || used.contains("server_port") {
        lookups.splice(0..0, scheme_variables(""));
    }
    let mut all = only_once(lookups, restarts);
    if !hosts.is_empty() {
        all.extend(select_virtual_host(hosts, true));
    }
    all.append(&mut rules);
    all.append(&mut last_rules);
    if !translator.linked_maps.is_empty() {
        translator.output.set_stage(Stage::BeforeLinks);
    }
    translator.output.add_rules(all);
}

type MapEntries<'a> = BTreeMap<String, (&'a Directive, Vec<&'a Directive>)>;

impl Translator<'_> {
    fn map_rule(&mut self, key: &str, entries: &[&Directive], effect: &Effect<'_>) -> Option<Rule> {
        let first = entries.first()?;
        let rule = maps::translate(key, entries, effect, &mut self.variables, self.output);
        let report = |cause: &String| self.output.report(&first.origin, format!("{cause}, so the map has no value"));
        rule.inspect_err(report).ok().filter(|rule| !rule.nested_rules().is_empty())
    }

    /// Adds the rule that gives a map's variable its value, after those of the variables that it needs.
    fn add_lookup(&mut self, variable: &str, maps: &mut MapEntries<'_>, lookups: &mut Vec<Rule>, depth: usize) {
        let Some((map, entries)) = maps.remove(&own_variable(variable)).filter(|_| depth < 32) else { return };
        let used_before = std::mem::take(&mut self.variables.used);
        let rule = self.map_rule(&map.words[1], &entries, &Effect::Set(variable));
        for needed in self.variables.used.clone() {
            self.add_lookup(&needed, maps, lookups, depth + 1);
        }
        self.variables.used.extend(used_before);
        lookups.extend(rule.map(|rule| map.origin.mark(rule)));
    }

    fn server(&mut self, directives: &[Directive], outer_headers: Option<&Entries<String>>) -> VirtualHost {
        let arguments_of = |name: &'static str| {
            directives.iter().filter(move |directive| directive.name() == name).map(Directive::arguments)
        };
        let written_names: Vec<&str> = arguments_of("server_name").flatten().collect();
        self.variables.server_name =
            written_names.first().map_or(String::new(), |name| name.trim_start_matches('.').into());
        let names = written_names.iter().filter(|name| !matches!(**name, "" | "_")).flat_map(|name| {
            match name.strip_prefix('.') {
                Some(parent) => vec![parent.to_owned(), format!("*{name}")],
                None => vec![(*name).to_owned()],
            }
        });
        let is_tls = |listen: &Vec<&str>| {
            listen.iter().any(|word| matches!(*word, "ssl" | "quic" | "443") || word.ends_with(":443"))
        };
        let scheme = match (
            arguments_of("listen").any(|listen| is_tls(&listen)),
            arguments_of("listen").any(|listen| !is_tls(&listen)),
        ) {
            (true, true) => None,
            (true, false) => Some(Scheme::Https),
            (false, _) => Some(Scheme::Http)
                .filter(|_| arguments_of("listen").chain(arguments_of("server_name")).next().is_some()),
        };
        let is_default = arguments_of("listen").flatten().any(|word| matches!(word, "default_server" | "default"));

        let headers = self.headers(directives).or_else(|| outer_headers.cloned()).unwrap_or_default();
        let script = self.script(directives, Level::Server);
        let locations = self.locations(directives, &headers);
        let mut rules = Vec::from_iter((!headers.is_empty()).then(|| Rule { headers, ..Rule::default() }));
        if script.iter().any(|rule| rule.then.is_some()) || may_restart(&locations) {
            let restarts = may_restart(&locations);
            let tests = Vec::from_iter(restarts.then(|| Test::equals("{var.is_restarted}", "")));
            rules.extend((!script.is_empty()).then(|| Rule { tests, rules: Some(script), ..Rule::default() }));
        } else {
            rules.extend(script);
        }
        // They are nested, so that leaving their list does not skip what follows this server's rules.
        rules.extend((!locations.is_empty()).then(|| Rule { rules: Some(locations), ..Rule::default() }));
        self.content(directives);
        VirtualHost { names: names.collect(), scheme, is_default, rules }
    }
}

/// nginx works out a map's value once, however often it then picks a location.
fn only_once(rules: Vec<Rule>, restarts: bool) -> Vec<Rule> {
    if !restarts || rules.is_empty() {
        return rules;
    }
    vec![Rule { tests: vec![Test::equals("{var.is_restarted}", "")], rules: Some(rules), ..Rule::default() }]
}

/// Adds the names that `set`, `map` and named groups give values to.
fn define_variables(directives: &[Directive], defined: &mut BTreeSet<String>) {
    for directive in directives {
        if let ("set", [name, _]) | ("map", [_, name]) = (directive.name(), &directive.arguments()[..]) {
            defined.insert(name.trim_start_matches('$').to_ascii_lowercase());
        }
        for word in directive.words.iter().filter(|word| word.contains("(?")) {
            let regex = word.trim_start_matches(['~', '*']);
            let names = Expression::group_names(regex)
                .or_else(|_| Expression::group_names(regex.strip_suffix(')').unwrap_or(regex)));
            defined.extend(names.into_iter().flatten().map(|name| name.to_ascii_lowercase()));
        }
        define_variables(directive.children(), defined);
    }
}

/// Lists each use of a variable, which is `None` unless it is a plain redirect to its value.
fn uses_of(variable: &str, directives: &[Directive], maps: &[Directive]) -> Vec<Option<MapUse>> {
    let name = variable.trim_start_matches('$');
    let mentions = |word: &String| {
        let after_dollars = word.split('$').skip(1).filter_map(|rest| rest.trim_start_matches('{').strip_prefix(name));
        after_dollars.into_iter().any(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
    };
    let mut uses = Vec::from_iter(maps.iter().any(|map| mentions(&map.words[1])).then_some(None));
    for directive in directives {
        match redirect_to_variable(directive, variable) {
            Some(usage) => uses.push(Some(usage)),
            None => {
                uses.extend(directive.words.iter().any(mentions).then_some(None));
                uses.extend(uses_of(variable, directive.children(), &[]));
            }
        }
    }
    uses
}
