//! A Caddyfile: its sites, with `redir` and the directives that decide which visits reach it.

mod matchers;
mod placeholders;
mod routes;
mod syntax;

use shunt_engine::Scheme;
use shunt_engine::rulesets::Rule;

use self::routes::SiteTranslator;
use crate::read::formats::directive::Directive;
use crate::read::output::Output;
use crate::read::rules::{VirtualHost, select_virtual_host};
use crate::read::sample::Sample;
use crate::read::text::words;

pub fn has_marks(sample: &Sample, file_name: &str) -> bool {
    let is_marked = |text: &str| match words(text).collect::<Vec<_>>()[..] {
        // A map may have the key `redir`, but then the line is not indented.
        ["redir", _, _, ..]
        | ["reverse_proxy" | "php_fastcgi", _, ..]
        | ["file_server"]
        | ["handle" | "handle_path", .., "{"] => true,
        ["redir", _] => text.starts_with([' ', '\t']),
        _ => false,
    };
    file_name.to_ascii_lowercase().contains("caddyfile") || sample.texts().any(is_marked)
}

pub fn translate(text: &str, output: &mut Output) {
    let top = syntax::parse(text, output);
    let is_directive = |first: &Directive| first.name().starts_with('@') || routes::is_known(first.name());
    let snippet = Directive { block: Some(top.clone()), ..Directive::default() };
    // With one site the braces may be left out, and a snippet has no address at all.
    let sites: Vec<Directive> = match &top[..] {
        [first, ..] if is_directive(first) => vec![Directive { words: vec![":".into()], ..snippet }],
        [first, rest @ ..] if first.block.is_none() => vec![Directive { block: Some(rest.to_vec()), ..first.clone() }],
        _ => top,
    };

    let addresses_of = |site: &Directive| -> Vec<Address> {
        site.words.iter().flat_map(|word| word.split(',')).filter(|text| !text.is_empty()).map(Address::parse).collect()
    };
    let all_addresses: Vec<Address> = sites.iter().flat_map(addresses_of).collect();
    let mut hosts = Vec::new();
    for site in &sites {
        let rules = SiteTranslator::new(site.children(), output).translate(site.children());
        let addresses = addresses_of(site);
        let schemes = [None, Some(Scheme::Http), Some(Scheme::Https)];
        for scheme in schemes {
            // A site answers on both schemes, unless another has its host or it only leads to the other scheme.
            let scheme_of = |address: &Address| {
                let has_twin = |all: &[Address]| {
                    all.iter().any(|other| other.host == address.host && other.scheme != address.scheme)
                };
                let is_told_apart =
                    has_twin(&all_addresses) || address.scheme == Scheme::Http && leads_to_https(&rules, &address.host);
                (is_told_apart && !has_twin(&addresses)).then_some(address.scheme)
            };
            let own: Vec<&Address> = addresses.iter().filter(|address| scheme_of(address) == scheme).collect();
            if !own.is_empty() {
                let names = own.iter().map(|address| address.host.clone()).filter(|host| !host.is_empty()).collect();
                let is_default = own.iter().any(|address| address.host.is_empty());
                hosts.push(VirtualHost { names, scheme, is_default, rules: rules.clone() });
            }
        }
    }
    if hosts.iter().any(|host| !host.rules.is_empty()) {
        // Caddy has no default site, so an empty one stands in.
        if !hosts.iter().any(|host| host.is_default && host.scheme.is_none()) {
            hosts.push(VirtualHost { names: Vec::new(), scheme: None, is_default: true, rules: Vec::new() });
        }
        output.add_rules(select_virtual_host(hosts, true));
    }
}

struct Address {
    /// It is empty for a site that answers on any host.
    host: String,
    scheme: Scheme,
}

impl Address {
    fn parse(text: &str) -> Self {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let authority = rest.split('/').next().unwrap_or_default();
        let (host, port) =
            authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((authority, ""));
        let is_plain = scheme == "http" || scheme.is_empty() && (port == "80" || host.is_empty() && port != "443");
        let host = if host == "*" { "" } else { host };
        Self { host: host.to_ascii_lowercase(), scheme: if is_plain { Scheme::Http } else { Scheme::Https } }
    }
}

fn leads_to_https(rules: &[Rule], host: &str) -> bool {
    rules.iter().any(|rule| {
        let rest = rule.redirect.as_deref().and_then(|target| target.strip_prefix("https://")).unwrap_or("-");
        let is_own =
            rest.starts_with("{host}") || rest.starts_with("{authority}") || !host.is_empty() && rest.starts_with(host);
        is_own && (rest.contains("{request") || rest.contains("{path")) || leads_to_https(rule.nested_rules(), host)
    })
}
