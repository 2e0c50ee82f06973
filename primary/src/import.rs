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
    /// Whether a deleted or expired link stays so.
    pub keep_ended: bool,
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
        let ImportBatch { rows, replace, keep_ended, dry_run, last_rank } = batch;
        let details = Details { created_at: self.now, ..Details::default() }.encode();
        let mut run = Run { changes: self, replace, keep_ended, dry_run, last_rank, details };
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
    keep_ended: bool,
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
                Some(link) => link.target == *target && (self.keep_ended || !is_freed(&link.rules, self.changes.now)),
                None => self.changes.is_unused(&key)?,
            };
            if fits {
                return Ok(key);
            }
            attempt += 1;
        }
    }

    fn apply(&mut self, key: Key, target: Target, rules: ImportRules) -> Result<Verdict, Error> {
        let mut old = self.changes.draft.get(&key)?;
        if old.take_if(|old| is_freed(&old.rules, self.changes.now)).is_some() && self.keep_ended {
            return Ok(Verdict::Refused(format!("{key} has ended, and stays so; `shunt import` makes it anew")));
        }
        if old.is_none() && rules.pattern {
            old = self.changes.pattern_like(&key)?;
        }
        match old {
            None => self.write(None, key, target, rules).map(|refusal| refusal.unwrap_or(Verdict::Created)),
            Some(old) if old.key == key && old.target == target && ImportRules::of(&old.rules) == rules => {
                self.keep(old).map(|()| Verdict::Unchanged)
            }
            Some(old) if self.replace => {
                self.write(Some(old), key, target, rules).map(|refusal| refusal.unwrap_or(Verdict::Replaced))
            }
            Some(old) => {
                let verdict = Verdict::Refused(why_kept(&old, &target));
                self.keep(old).map(|()| verdict)
            }
        }
    }

    /// A pattern that stays as it is still takes its line's place in the order.
    fn keep(&mut self, mut link: Link) -> Result<(), Error> {
        let old_rank = link.rules.pattern_rank;
        link.rules.pattern_rank = old_rank.map(|rank| self.rank_after_last(rank));
        if link.rules.pattern_rank != old_rank && !self.dry_run {
            self.changes.draft.put(&link)?;
        }
        Ok(())
    }

    /// Returns the refusal, if there is one.
    fn write(
        &mut self,
        old: Option<Link>,
        key: Key,
        target: Target,
        rules: ImportRules,
    ) -> Result<Option<Verdict>, Error> {
        let rank = match old.as_ref().and_then(|old| old.rules.pattern_rank) {
            _ if !rules.pattern => None,
            Some(rank) => Some(self.rank_after_last(rank)),
            None => match self.changes.rank_new_pattern() {
                Ok(rank) => Some(self.rank_after_last(rank)),
                Err(full) => return Ok(Some(Verdict::Refused(format!("the source {full}")))),
            },
        };
        if self.dry_run {
            return Ok(None);
        }
        let (old_rules, serial, details) = match old {
            Some(old) if old.key == key => (old.rules, old.serial, old.details),
            renamed => {
                renamed.map_or(Ok(()), |old| self.changes.delete(&old.key))?;
                (Rules::default(), self.changes.draft.next_serial(), self.details.clone())
            }
        };
        self.changes.draft.put(&Link { key, target, rules: rules.over(old_rules, rank), serial, details })?;
        Ok(None)
    }

    fn rank_after_last(&mut self, rank: u64) -> u64 {
        self.last_rank = if rank > self.last_rank { rank } else { self.changes.draft.next_serial() };
        self.last_rank
    }
}

fn why_kept(old: &Link, target: &Target) -> String {
    let difference = match old.target == *target {
        true => "has another status, query, case or pattern rule".to_owned(),
        false => format!("goes to {}", old.target.as_str()),
    };
    format!("{} already {difference}, and is kept; `shunt import --replace` changes it", old.key)
}
