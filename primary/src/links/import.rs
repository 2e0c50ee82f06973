//! Applies rows of a redirect list. These types are also the body and the answer of the import route.

use serde::{Deserialize, Serialize};
use shunt_engine::{Code, Host, Key, Pattern, Rules, Status, Target};
use utoipa::ToSchema;

use super::address::parse_target;
use super::kept::{Details, Kept};
use super::listing::PlainEntries;
use super::words::is_internal;
use crate::caller::Caller;
use crate::changes::Changes;
use crate::error::Error;
use crate::keyspace::encode;

/// The rules that a list can set. The others stay as they are when a link is replaced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRules {
    #[schema(value_type = u16, minimum = 301, maximum = 308)]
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

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ImportRow)]
struct WireRow {
    #[schema(value_type = Option<String>)]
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

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportBatch {
    #[schema(value_type = Vec<WireRow>)]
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    /// One for each row, in order.
    pub results: Vec<Verdict>,
    /// One for each row that had no code, in order. `None` if it was refused.
    pub codes: Vec<Option<String>>,
    pub last_rank: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Created,
    Replaced,
    Unchanged,
    Refused(String),
}

impl Changes<'_> {
    pub fn import(&mut self, caller: &Caller, batch: ImportBatch) -> Result<Imported, Error> {
        let ImportBatch { rows, replace, keep_ended, dry_run, last_rank } = batch;
        let details = encode(&Details { created_at: self.now, ..Details::default() });
        let mut run =
            Run { changes: self, replace, keep_ended, dry_run, last_rank, details, plain: PlainEntries::default() };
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
        let imported = Imported { results: results.collect(), codes, last_rank: run.last_rank };
        run.plain.flush(run.changes)?;
        let created = imported.results.iter().filter(|&verdict| *verdict == Verdict::Created).count();
        // New links are only counted: naming each would double what an import writes.
        self.touched.extend((created > 0 && !dry_run).then(|| format!("{created} new links").into()));
        self.audit_touched(caller, "link.import", "")?;
        Ok(imported)
    }
}

struct Run<'a, 'b> {
    changes: &'a mut Changes<'b>,
    replace: bool,
    keep_ended: bool,
    dry_run: bool,
    last_rank: u64,
    /// Those of every new link, encoded.
    details: Vec<u8>,
    plain: PlainEntries,
}

impl Run<'_, '_> {
    fn key_for(&mut self, host: Option<Host>, target: &Target) -> Result<Key, Error> {
        let mut attempt = 0;
        loop {
            let key = Key { host: host.clone(), code: self.changes.minter.derive(target, attempt) };
            let fits = match self.changes.link(&key)? {
                Some(link) if link.details.retired => self.keep_ended,
                Some(link) => link.target == *target && (self.keep_ended || !link.has_ended(self.changes.now)),
                None => self.changes.is_mintable(&key)?,
            };
            if fits {
                return Ok(key);
            }
            attempt += 1;
        }
    }

    fn apply(&mut self, key: Key, target: Target, rules: ImportRules) -> Result<Verdict, Error> {
        let old = self.changes.draft.get(&key)?;
        let is_plain = key.host.is_none() && !rules.pattern && self.changes.judge.registry.webhooks.is_empty();
        if old.is_none() && is_plain && !self.dry_run {
            return self.write_plain(key, target, rules).map(|()| Verdict::Created);
        }
        let mut old = old.map(Kept::try_from).transpose()?;
        let ended = old.take_if(|old| old.has_ended(self.changes.now));
        if ended.is_some() && self.keep_ended {
            return Ok(Verdict::Refused(format!("{key} has ended, and stays so; `shunt import` makes it anew")));
        }
        if old.is_none() && rules.pattern {
            old = self.changes.pattern_like(&key)?;
        }
        match old {
            None => self.write(ended, key, target, rules).map(|()| Verdict::Created),
            Some(old) if old.key == key && old.target == target && ImportRules::of(&old.rules) == rules => {
                self.keep(&old).map(|()| Verdict::Unchanged)
            }
            Some(old) if self.replace && old.details.takedown.is_none() => {
                self.write(Some(old), key, target, rules).map(|()| Verdict::Replaced)
            }
            Some(old) => self.keep(&old).map(|()| Verdict::Refused(why_kept(&old, &target))),
        }
    }

    /// What [`Changes::save`] would do for a link that needs no more than its place in one list.
    fn write_plain(&mut self, key: Key, target: Target, rules: ImportRules) -> Result<(), Error> {
        self.changes.judge.check_lists(&target)?;
        let serial = self.changes.draft.next_serial();
        self.changes.draft.put_parts(&key, &target, &rules.over(Rules::default(), None), serial, &self.details)?;
        self.plain.add(self.changes, serial, &key)
    }

    /// A pattern that stays as it is still takes its line's place in the order.
    fn keep(&mut self, old: &Kept) -> Result<(), Error> {
        let pattern_rank = old.rules.pattern_rank.map(|rank| self.rank_after_last(rank));
        if pattern_rank != old.rules.pattern_rank && !self.dry_run {
            self.changes.save(Some(old), &mut Kept { rules: Rules { pattern_rank, ..old.rules }, ..old.clone() })?;
        }
        Ok(())
    }

    /// `old` is the link under `key`, or the pattern that this one replaces.
    fn write(&mut self, mut old: Option<Kept>, key: Key, target: Target, rules: ImportRules) -> Result<(), Error> {
        self.changes.judge.check_lists(&target)?;
        let live = old.take_if(|old| !old.has_ended(self.changes.now));
        let rank = match live.as_ref().and_then(|live| live.rules.pattern_rank) {
            _ if !rules.pattern => None,
            Some(rank) => Some(rank),
            None => {
                Some(self.changes.rank_new_pattern().map_err(|full| Error::Conflict(format!("the source {full}")))?)
            }
        };
        let rank = rank.map(|rank| self.rank_after_last(rank));
        if self.dry_run {
            return Ok(());
        }
        if let Some(live) = live {
            self.changes.touched.push(live.key.to_string().into());
            if live.key == key {
                let new = Kept { target, rules: rules.over(live.rules, rank), ..live.clone() };
                return self.changes.save_edit(&live, new).map(drop);
            }
            self.changes.end(&live)?;
            old = self.changes.link(&key)?;
        }
        let (serial, details) =
            (self.changes.draft.next_serial(), Details { created_at: self.changes.now, ..Details::default() });
        self.changes
            .save(old.as_ref(), &mut Kept { key, target, rules: rules.over(Rules::default(), rank), serial, details })
    }

    fn rank_after_last(&mut self, rank: u64) -> u64 {
        self.last_rank = if rank > self.last_rank { rank } else { self.changes.draft.next_serial() };
        self.last_rank
    }
}

fn why_kept(old: &Kept, target: &Target) -> String {
    if let Some(why) = &old.details.takedown {
        return format!("{} was taken down, and is kept: {why}", old.key);
    }
    let difference = match old.target == *target {
        true => "has another status, query, case or pattern rule".to_owned(),
        false => format!("goes to {}", old.target.as_str()),
    };
    format!("{} already {difference}, and is kept; `shunt import --replace` changes it", old.key)
}
