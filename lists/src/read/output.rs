//! Where a parser reports what it reads. The steps that all formats share are here: applying the user's options,
//! validating a row, and warning of spellings that are easily misread.

use std::collections::VecDeque;

use shunt_engine::rulesets::{Definition, Pass, Rule, RuleChecker, Stage};
use shunt_engine::{Code, Host, Key, OneOrMany, Pattern, QueryNames};
use shunt_primary::fields::FieldValues;
use shunt_primary::{ImportRow, ImportRules, InvalidRow, parse_host};

use super::item::{Item, Problem};
use super::options::{Hosts, Options};
use super::passwords::PasswordHasher;
use super::rules::{ListedRuleset, Origin};
use super::schemes::{SeenSchemes, leads_to_other_scheme, rule_on_scheme, scheme_of};
use super::source::{Source, looks_like_host};
use super::text::{quoted, without_controls};
use crate::lines::Line;

const MAX_INCLUDE_DEPTH: usize = 8;
/// Included files are held in memory while they are read.
const MAX_INCLUDED_BYTES: usize = 1 << 30;

/// All that a line says about its link, apart from the source.
#[derive(Clone)]
pub(super) struct Redirect<'a> {
    pub target: &'a str,
    /// Here `pattern` says whether the format allows patterns. The source decides whether the link is one.
    pub rules: ImportRules,
    /// `None` if the format has nothing but sources, targets and rules.
    pub fields: Option<FieldValues>,
    /// Whether the target's scheme is left for the writer to judge, as it is in shunt's own exports.
    pub allows_any_scheme: bool,
}

impl<'a> Redirect<'a> {
    #[inline]
    pub fn plain(target: &'a str, rules: ImportRules) -> Self {
        Self { target, rules, fields: None, allows_any_scheme: false }
    }
}

/// A warning that holds for a whole list, and so is given only once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListWarning {
    BareHost,
    HostAsPath,
    LiteralPattern,
    NoPassword,
}

pub(super) struct Output {
    options: Options,
    /// The items that have not been taken yet, each with its line number.
    items: VecDeque<(u64, Item)>,
    given_warnings: Vec<ListWarning>,
    schemes: SeenSchemes,
    /// The rules for one scheme, which come before the links and the list's other rules.
    scheme_rules: Vec<Rule>,
    own_ruleset: Definition,
    /// Only an export has these.
    named_rulesets: Vec<ListedRuleset>,
    checker: RuleChecker,
    included_bytes: usize,
    passwords: PasswordHasher,
}

impl Output {
    pub fn new(options: &Options) -> Self {
        Self {
            options: options.clone(),
            items: VecDeque::new(),
            given_warnings: Vec::new(),
            schemes: SeenSchemes::default(),
            scheme_rules: Vec::new(),
            own_ruleset: Definition::default(),
            named_rulesets: Vec::new(),
            checker: RuleChecker::default(),
            included_bytes: 0,
            passwords: PasswordHasher::default(),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Returns the line's text, unless it is blank or a comment. A line that is not text is reported as skipped.
    pub fn text_of<'a>(&mut self, line: &'a Line) -> Option<&'a str> {
        line.content().unwrap_or_else(|cause| {
            self.skip(line.number, Problem::syntax(cause));
            None
        })
    }

    /// Adds the row for a source that is written as one piece of text, or reports why there is none. Returns whether
    /// it added a row.
    #[inline]
    pub fn add(&mut self, line: u64, written_source: &str, redirect: Redirect<'_>) -> bool {
        let source = Source::parse(written_source);
        if scheme_of(written_source).is_some() {
            return self.add_with_scheme(line, written_source, redirect);
        }
        if !self.add_at(line, source, redirect) {
            return false;
        }
        if let Some(host) = source.authority.filter(|host| written_source.starts_with(host)) {
            let advice = "is read as a host, here and below; a source that is a path starts with `/`";
            self.warn_once(ListWarning::BareHost, line, || format!("{} {advice}", quoted(host)));
        } else if !written_source.starts_with('/') && !written_source.contains('/') && looks_like_host(written_source) {
            let advice = "is read as a path, here and below; a source that is a host ends in `/`";
            self.warn_once(ListWarning::HostAsPath, line, || format!("{} {advice}", quoted(written_source)));
        }
        true
    }

    /// A source becomes a rule for its scheme if it leads to the other one, or if that has another answer.
    pub fn add_with_scheme(&mut self, line: u64, written_source: &str, redirect: Redirect<'_>) -> bool {
        let source = Source::parse(written_source);
        let Some(scheme) = scheme_of(written_source) else { return self.add_at(line, source, redirect) };
        let target = redirect.target;
        let is_upgrade = redirect.rules.redirect_status.is_redirect() && leads_to_other_scheme(written_source, target);
        // As a link it would be a loop, so only its source is judged.
        let redirect = if is_upgrade { Redirect { target: "/_/", ..redirect } } else { redirect };
        let Some(row) = self.row_or_skip(line, source, redirect) else { return false };
        let twin = if is_upgrade {
            Some(false)
        } else {
            self.schemes.twin_answers_alike(&row, scheme, self.options.remember_all)
        };
        match twin {
            None => self.push_row(line, row),
            Some(true) => self.items.push_back((line, Item::Repeat)),
            Some(false) => {
                let rule = rule_on_scheme(&row, scheme, target).and_then(|rule| self.checked(&Origin::at(line), rule));
                self.scheme_rules.extend(rule);
            }
        }
        twin.is_none()
    }

    /// Like [`Output::add`], for a source whose parts are known. Returns whether it added a row.
    #[inline]
    pub fn add_at(&mut self, line: u64, source: Source<'_>, redirect: Redirect<'_>) -> bool {
        let Some(row) = self.row_or_skip(line, source, redirect) else { return false };
        self.push_row(line, row);
        true
    }

    /// Does all that [`Output::add_at`] does, but leaves it to the caller to push the row.
    #[inline]
    pub fn row_or_skip(&mut self, line: u64, source: Source<'_>, redirect: Redirect<'_>) -> Option<ImportRow> {
        let path = source.path.unwrap_or_default();
        let allows_patterns = redirect.rules.pattern;
        match ensure_literal(path, &redirect).and_then(|()| self.build_row(source, redirect)) {
            Ok(row) => {
                self.warn_about_path(line, path, allows_patterns);
                Some(row)
            }
            Err(problem) => {
                self.skip(line, problem);
                None
            }
        }
    }

    /// Applies the options and validates the row. It reports nothing, and takes the source and the target as they are.
    #[inline]
    pub fn build_row(&self, source: Source<'_>, redirect: Redirect<'_>) -> Result<ImportRow, Problem> {
        let Redirect { target, mut rules, mut fields, allows_any_scheme } = redirect;
        let host = self.host_of(source)?;
        let code = source.path.map(Code::from_path).transpose();
        let code = code.map_err(|cause| Problem::invalid(format!("the source {cause}")))?;
        rules.pattern = match &code {
            Some(code) if rules.pattern => {
                Pattern::detect(code).map_err(|cause| Problem::unsupported(format!("the source {cause}")))?
            }
            _ => false,
        };
        rules.ignore_case |= self.options.ignore_case;
        if let Some(FieldValues { password: Some(Some(password)), .. }) = &mut fields {
            *password = self.passwords.hash(password, host.as_ref(), code.as_ref(), target)?;
        }
        let row = match fields {
            None => ImportRow::new(host, code, target, rules)?,
            Some(fields) if allows_any_scheme => {
                ImportRow::with_any_scheme(host, code, target, rules)?.with_details(fields)?
            }
            Some(fields) => ImportRow::new(host, code, target, rules)?.with_details(fields)?,
        };
        // A link still answers on the host and the port that it was written with.
        if let Some(Key { host, code }) = row.key()
            && rules.redirect_status.is_redirect()
            && let Some(authority) = source.authority
            && row.target().unusual_port().map_or(host.is_none(), |port| authority.ends_with(&format!(":{port}")))
            && let Ok(written_host) = parse_host(authority)
            && row.target().leads_back_to(&Key { host: Some(written_host), code: code.clone() })
        {
            return Err(InvalidRow::Loop.into());
        }
        match self.options.account {
            None => Ok(row),
            Some(_) if rules.pattern => Err(Problem::unsupported("the source is a pattern, which no account can have")),
            Some(account) => Ok(row.owned_by(account)),
        }
    }

    #[inline]
    pub fn push_row(&mut self, line: u64, row: ImportRow) {
        self.items.push_back((line, Item::Row(row)));
    }

    /// Reports a line that cannot be used.
    pub fn skip(&mut self, line: u64, problem: Problem) {
        let problem = Problem { message: without_controls(&problem.message), ..problem };
        self.items.push_back((line, Item::Skipped(problem)));
    }

    /// Like [`Output::skip`], for a line that may be in another file.
    pub fn skip_at(&mut self, origin: &Origin, problem: Problem) {
        self.skip(origin.line, Problem { file: origin.file.as_deref().map(without_controls), ..problem });
    }

    /// Reports a rule that cannot be carried over. The message says what answers in its place.
    pub fn report(&mut self, origin: &Origin, message: impl Into<String>) {
        self.skip_at(origin, Problem::unsupported(message));
    }

    /// Reports a fault in a file's syntax, after which rules may be missing. That refuses a sync.
    pub fn report_mistake(&mut self, origin: &Origin, message: impl Into<String>) {
        self.skip_at(origin, Problem::syntax(message));
    }

    /// Returns the rule with its origin, unless a ruleset would be refused for it. Then it is reported.
    pub fn checked(&mut self, origin: &Origin, rule: Rule) -> Option<Rule> {
        self.checked_in(origin, rule, false)
    }

    /// Like [`Output::checked`], for a rule that is to be nested under a `subject`.
    pub fn checked_under_subject(&mut self, origin: &Origin, rule: Rule) -> Option<Rule> {
        self.checked_in(origin, rule, true)
    }

    fn checked_in(&mut self, origin: &Origin, mut rule: Rule, has_subject: bool) -> Option<Rule> {
        if let Err(cause) = self.checker.check(&rule, has_subject) {
            // The file's author knows the target, and not the key of a rule that holds it.
            let cause = cause.replace("`redirect`", "the target");
            self.report(origin, format!("{cause}; the rule is left out, and the later ones answer"));
            return None;
        }
        for nested in rule.rules.iter_mut().flatten() {
            nested.line.get_or_insert(origin.line);
        }
        Some(origin.mark(rule))
    }

    pub fn add_rules(&mut self, mut rules: Vec<Rule>) {
        self.own_ruleset.rules.append(&mut rules);
    }

    pub fn set_stage(&mut self, stage: Stage) {
        self.own_ruleset.stage = stage;
    }

    pub fn add_ruleset(&mut self, ruleset: ListedRuleset) {
        self.named_rulesets.push(ruleset);
    }

    /// Returns the rulesets, once the list has ended. The list's own comes first.
    pub fn take_rulesets(&mut self) -> Vec<ListedRuleset> {
        let Definition { mut stage, mut rules, .. } = std::mem::take(&mut self.own_ruleset);
        if !self.scheme_rules.is_empty() {
            // The other rules must still come after the links.
            if std::mem::replace(&mut stage, Stage::BeforeLinks) == Stage::AfterLinks && !rules.is_empty() {
                self.scheme_rules.push(Rule { pass: Some(Pass::LinkIfAny), ..Rule::default() });
            }
            rules.splice(0..0, self.scheme_rules.drain(..));
        }
        let line = rules.iter().find_map(|rule| rule.line.filter(|_| rule.file.is_none())).unwrap_or(1);
        let own = (!rules.is_empty()).then(|| {
            name_file(&mut rules, &self.options.file_name);
            if let Hosts::All(Some(host)) = &self.options.hosts {
                rules = vec![Rule {
                    host: Some(OneOrMany::one(host.as_str().into())),
                    rules: Some(rules),
                    ..Rule::default()
                }];
            }
            ListedRuleset { name: None, line, definition: Definition { stage, sync: None, rules } }
        });
        own.into_iter().chain(self.named_rulesets.drain(..)).collect()
    }

    /// Reports the rulesets and drops them, if the list is for an account. Call it once the list has ended.
    pub fn drop_rules_of_account(&mut self) {
        if self.options.account.is_some() {
            for ruleset in self.take_rulesets() {
                self.skip(
                    ruleset.line,
                    Problem::unsupported("the list's rules need a ruleset, which no account can have"),
                );
            }
        }
    }

    /// Returns the name and the text of each file that a line includes. `depth` is how many includes led to that line.
    pub fn included(&mut self, origin: &Origin, pattern: &str, depth: usize) -> Vec<(String, String)> {
        let found = match &self.options.files {
            _ if depth >= MAX_INCLUDE_DEPTH || self.included_bytes > MAX_INCLUDED_BYTES => {
                Err("the includes are too deep or too large".into())
            }
            Some(files) => files.read_matching(pattern).map_err(|cause| cause.to_string()),
            None => Err("includes cannot be followed here; `shunt import` with a file's name follows them".into()),
        };
        let report = |cause: &String| {
            self.report(origin, format!("{} cannot be included: {cause}; its rules are missing", quoted(pattern)))
        };
        let files = found.inspect_err(report).unwrap_or_default();
        // Each file counts for something, so that a file which includes itself many times is stopped early.
        self.included_bytes += files.iter().map(|(_, bytes)| bytes.len() + 4096).sum::<usize>();
        files.into_iter().map(|(name, bytes)| (name, self.decode(&bytes))).collect()
    }

    /// Decodes another file as the list itself is decoded.
    pub fn decode(&self, bytes: &[u8]) -> String {
        self.options.encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes).0.into_owned()
    }

    pub fn warn(&mut self, line: u64, message: String) {
        self.items.push_back((line, Item::Warning(message)));
    }

    pub fn warn_once(&mut self, warning: ListWarning, line: u64, message: impl FnOnce() -> String) {
        if !self.given_warnings.contains(&warning) {
            self.given_warnings.push(warning);
            self.warn(line, message());
        }
    }

    /// Returns the items that have not been taken yet.
    pub fn pending(&self) -> impl Iterator<Item = &(u64, Item)> {
        self.items.iter()
    }

    #[inline]
    pub fn take_next(&mut self) -> Option<(u64, Item)> {
        self.items.pop_front()
    }

    pub fn scheme_rule_count(&self) -> usize {
        self.scheme_rules.len()
    }

    pub fn has_rules(&self) -> bool {
        !self.own_ruleset.rules.is_empty() || !self.scheme_rules.is_empty() || !self.named_rulesets.is_empty()
    }

    #[inline]
    pub fn host_of(&self, source: Source<'_>) -> Result<Option<Host>, Problem> {
        match (&self.options.hosts, source.authority) {
            (Hosts::All(host), _) => Ok(host.clone()),
            (Hosts::AsWritten, None) => Ok(None),
            (Hosts::AsWritten, Some(authority)) => parse_host(authority)
                .map(Some)
                .map_err(|cause| Problem::invalid(format!("the source's host {} {cause}", quoted(authority)))),
        }
    }

    #[inline]
    fn warn_about_path(&mut self, line: u64, path: &str, allows_patterns: bool) {
        let has_usable_query = || Code::from_path(path).is_ok_and(|code| QueryNames::of(&code).is_some());
        let is_only_text = |byte: &u8| *byte == b'#' || *byte == b'?' && !has_usable_query();
        if let Some(byte) = path.bytes().filter(|byte| matches!(byte, b'?' | b'#')).find(is_only_text) {
            let character = char::from(byte);
            let message =
                format!("the source holds `{character}`, so only a path that has it escaped as %{byte:X} matches");
            self.warn(line, message);
        }
        if !allows_patterns && path.ends_with("/*") {
            let message = "`*` is literal text here; only Netlify's format has patterns";
            self.warn_once(ListWarning::LiteralPattern, line, || message.into());
        }
    }
}

/// Names the list's own file in the outermost rules that come from it. Nested rules take it from those.
fn name_file(rules: &mut [Rule], file_name: &str) {
    for rule in rules.iter_mut().filter(|rule| rule.file.is_none() && !file_name.is_empty()) {
        rule.file = Some(file_name.to_owned());
    }
}

impl From<InvalidRow> for Problem {
    fn from(cause: InvalidRow) -> Self {
        Self::invalid(cause.to_string())
    }
}

/// Refuses another server's expressions and variables, which would otherwise be imported as literal text.
fn ensure_literal(path: &str, redirect: &Redirect<'_>) -> Result<(), Problem> {
    let starts_like_regex = matches!(path.as_bytes(), [b'^', ..] | [b'~', b'^' | b'*' | b'/', ..]);
    if starts_like_regex || has_byte_before(path, b'(', &[b".*", b".+", b"[^", b"\\"]) {
        return Err(Problem::unsupported("regular expressions are unsupported"));
    }
    // No server's map has further columns, so where there are fields a target is only text.
    if redirect.fields.is_none() && has_byte_before(redirect.target, b'%', &[b"[", b"{"]) {
        return Err(Problem::unsupported("variables are unsupported"));
    }
    Ok(())
}

/// Whether `byte` occurs in the text with one of the `followers` right after it.
fn has_byte_before(text: &str, byte: u8, followers: &[&[u8]]) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(byte, bytes).any(|at| followers.iter().any(|follower| bytes[at + 1..].starts_with(follower)))
}
