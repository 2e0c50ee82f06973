//! Applies rows of a redirect list. These types are also the body and the answer of the import route.

use serde::{Deserialize, Serialize};
use shunt_engine::{Code, Host, Key, Link, Pattern, Rules, Status, Target};

use crate::address::parse_target;
use crate::changes::{Changes, is_freed};
use crate::create::is_internal;
use crate::details::Details;
use crate::error::Error;

/// The rules that a list can set. The others stay as they are when a link is replaced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRules {
    pub redirect_status: Status,
    pub forward_query: bool,
    pub ignore_case: bool,
    pub pattern: bool,
}

impl ImportRules {
    fn of(rules: &Rules) -> Self {
        let Rules { status, forward_query, ignore_case, .. } = *rules;
        Self { redirect_status: status, forward_query, ignore_case, pattern: rules.pattern_rank.is_some() }
    }

    fn over(self, rules: Rules, pattern_rank: Option<u64>) -> Rules {
        let Self { redirect_status: status, forward_query, ignore_case, .. } = self;
        Rules { status, forward_query, ignore_case, pattern_rank, ..rules }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "WireRow", into = "WireRow")]
pub struct ImportRow {
    source: Source,
    target: Target,
    rules: ImportRules,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Source {
    Given(Key),
    ToMint(Option<Host>),
}

impl ImportRow {
    /// A row with no code gets one. An error is a whole clause.
    pub fn new(host: Option<Host>, code: Option<Code>, target: &str, rules: ImportRules) -> Result<Self, String> {
        let target = parse_target(target).map_err(|problem| format!("the target {problem}"))?;
        if rules.pattern && code.as_ref().is_none_or(|code| Pattern::detect(code) != Ok(true)) {
            return Err("the source is not a valid pattern".into());
        }
        let Some(code) = code else { return Ok(Self { source: Source::ToMint(host), target, rules }) };
        let key = Key { host, code };
        if is_internal(&key.code) {
            Err("the source is under `/_/`, which is reserved".into())
        } else if target.leads_back_to(&key) {
            Err("the target is the source, which would be a loop".into())
        } else {
            Ok(Self { source: Source::Given(key), target, rules })
        }
    }

    pub fn key(&self) -> Option<&Key> {
        match &self.source {
            Source::Given(key) => Some(key),
            Source::ToMint(_) => None,
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn rules(&self) -> ImportRules {
        self.rules
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WireRow {
    domain: Option<Host>,
    path: Option<String>,
    long_url: String,
    #[serde(default)]
    rules: ImportRules,
}

impl From<ImportRow> for WireRow {
    fn from(row: ImportRow) -> Self {
        let (domain, path) = match row.source {
            Source::Given(key) => (key.host, Some(key.code.to_url_path())),
            Source::ToMint(host) => (host, None),
        };
        Self { domain, path, long_url: row.target.as_str().to_owned(), rules: row.rules }
    }
}

impl TryFrom<WireRow> for ImportRow {
    type Error = String;

    fn try_from(row: WireRow) -> Result<Self, String> {
        let code = row.path.as_deref().map(Code::from_path).transpose().map_err(|bad| format!("the path {bad}"))?;
        Self::new(row.domain, code, &row.long_url, row.rules)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImportBatch {
    pub rows: Vec<ImportRow>,
    pub replace: bool,
    pub dry_run: bool,
    /// From the answer to the list's last batch. It keeps patterns in the order of their file.
    pub last_rank: u64,
}

impl ImportBatch {
    pub const MOST_ROWS: usize = 10_000;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    /// One for each row, in order.
    pub results: Vec<Verdict>,
    /// One for each row that had no code, in order. `None` if it was refused.
    pub codes: Vec<Option<String>>,
    pub last_rank: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Created,
    Replaced,
    Unchanged,
    Refused(String),
}

impl Changes<'_> {
    pub fn import(&mut self, batch: ImportBatch) -> Imported {
        let ImportBatch { rows, replace, dry_run, last_rank } = batch;
        let details = Details { created_at: self.now, ..Details::default() }.encode();
        let mut run = Run { changes: self, replace, dry_run, last_rank, details };
        let mut codes = Vec::new();
        let results = rows.into_iter().map(|ImportRow { source, target, rules }| {
            let key = match source {
                Source::Given(key) => key,
                Source::ToMint(host) => {
                    let key = run.key_for(host, &target);
                    codes.push(key.as_ref().ok().map(|key| key.code.to_text()));
                    key?
                }
            };
            run.apply(key, target, rules)
        });
        let results = results.map(|verdict| verdict.unwrap_or_else(|error| Verdict::Refused(error.to_string())));
        Imported { results: results.collect(), codes, last_rank: run.last_rank }
    }
}

struct Run<'a, 'b> {
    changes: &'a mut Changes<'b>,
    replace: bool,
    dry_run: bool,
    last_rank: u64,
    details: Vec<u8>,
}

impl Run<'_, '_> {
    fn key_for(&mut self, host: Option<Host>, target: &Target) -> Result<Key, Error> {
        let mut attempt = 0;
        loop {
            let key = Key { host: host.clone(), code: self.changes.minter.derive(target, attempt) };
            let fits = match self.changes.draft.get(&key)? {
                Some(link) => link.target == *target && !is_freed(&link.rules, self.changes.now),
                None => self.changes.is_unused(&key)?,
            };
            if fits {
                return Ok(key);
            }
            attempt += 1;
        }
    }

    fn apply(&mut self, key: Key, target: Target, rules: ImportRules) -> Result<Verdict, Error> {
        let old = self.changes.draft.get(&key)?.filter(|old| !is_freed(&old.rules, self.changes.now));
        let verdict = match &old {
            None => Verdict::Created,
            Some(old) if old.target == target && ImportRules::of(&old.rules) == rules => Verdict::Unchanged,
            Some(_) if self.replace => Verdict::Replaced,
            Some(old) => return Ok(Verdict::Refused(why_kept(old, &target))),
        };
        let old_rank = old.as_ref().and_then(|old| old.rules.pattern_rank);
        let rank = match old_rank {
            _ if !rules.pattern => None,
            Some(rank) if rank > self.last_rank => Some(rank),
            Some(_) => Some(self.changes.draft.next_serial()),
            None => match self.changes.rank_new_pattern() {
                Ok(rank) => Some(rank),
                Err(full) => return Ok(Verdict::Refused(format!("the source {full}"))),
            },
        };
        self.last_rank = rank.unwrap_or(self.last_rank);
        if !self.dry_run && (verdict != Verdict::Unchanged || rank != old_rank) {
            let (old_rules, serial, details) = match old {
                Some(old) => (old.rules, old.serial, old.details),
                None => (Rules::default(), self.changes.draft.next_serial(), self.details.clone()),
            };
            self.changes.draft.put(&Link { key, target, rules: rules.over(old_rules, rank), serial, details })?;
        }
        Ok(verdict)
    }
}

fn why_kept(old: &Link, target: &Target) -> String {
    let difference = match old.target == *target {
        true => "has another status, query, case or pattern rule".to_owned(),
        false => format!("goes to {}", old.target.as_str()),
    };
    format!("{} already {difference}, and is kept; --replace changes it", old.key)
}
