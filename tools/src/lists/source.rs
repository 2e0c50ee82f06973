//! Makes a row of a source and a target, whatever the format.

use shunt_engine::{Code, Host, Pattern};
use shunt_primary::{ImportRow, ImportRules, parse_host};

use super::{Fault, Found, Hosts, Item, quoted};

impl Found {
    /// An empty `source` asks for a code. `rules.pattern` says whether the format allows patterns.
    pub(super) fn row(&mut self, line: u64, source: &str, target: &str, rules: ImportRules) {
        let (authority, path) = split_source(source);
        let row = match self.make_row(authority, (!source.is_empty()).then_some(path), target, rules) {
            Ok(row) => row,
            Err((fault, cause)) => return self.unusable(line, fault, cause),
        };
        let mut warn = |warning| self.items.push_back((line, Item::Warning(warning)));
        if let Some(mark) = path.bytes().find(|byte| matches!(byte, b'?' | b'#')) {
            warn(format!(
                "the source holds `{}`, so only a path that has it escaped as %{mark:X} matches",
                mark as char
            ));
        }
        if let Some(host) = authority.filter(|host| source.starts_with(host))
            && !std::mem::replace(&mut self.warned_of_bare_host, true)
        {
            warn(format!(
                "{} is read as a host, here and below; a source that is a path starts with `/`",
                quoted(host)
            ));
        }
        self.items.push_back((line, Item::Row(row)));
    }

    fn make_row(
        &self,
        authority: Option<&str>,
        path: Option<&str>,
        target: &str,
        mut rules: ImportRules,
    ) -> Result<ImportRow, (Fault, String)> {
        let host = match &self.options.hosts {
            Hosts::All(host) => host.clone(),
            Hosts::AsWritten => authority.map(read_host).transpose()?,
        };
        let code =
            path.map(Code::from_path).transpose().map_err(|bad| (Fault::Content, format!("the source {bad}")))?;
        let pattern = code.as_ref().filter(|_| rules.pattern).map(Pattern::detect).transpose();
        rules.pattern = pattern.map_err(|bad| (Fault::Unsupported, format!("the source {bad}")))? == Some(true);
        rules.ignore_case |= self.options.ignore_case;
        ImportRow::new(host, code, target, rules).map_err(|cause| (Fault::Content, cause))
    }
}

fn read_host(authority: &str) -> Result<Host, (Fault, String)> {
    parse_host(authority).map_err(|bad| (Fault::Content, format!("the source's host {} {bad}", quoted(authority))))
}

/// What follows `http://` or `https://`.
pub(super) fn after_scheme(text: &str) -> Option<&str> {
    let starts = |scheme: &&str| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    ["https://", "http://"].into_iter().find(starts).map(|scheme| &text[scheme.len()..])
}

/// Reads `/path`, `code`, `host.example/path` and `https://host.example/path`.
fn split_source(source: &str) -> (Option<&str>, &str) {
    if source.starts_with('/') {
        return (None, source);
    }
    if let Some(rest) = after_scheme(source) {
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        return (Some(authority), path);
    }
    let is_top_level = |label: &str| label.len() >= 2 && label.chars().all(char::is_alphabetic);
    match source.find('/').map(|slash| source.split_at(slash)) {
        Some((first, path))
            if first.rsplit_once('.').is_some_and(|(name, end)| !name.is_empty() && is_top_level(end)) =>
        {
            (Some(first), path)
        }
        _ => (None, source),
    }
}
