//! Decides what each row of a batch does to the link under its source, and does it.

use compact_str::ToCompactString;
use shunt_engine::{Host, Key, RecordParts, Rules, Target};

use super::batch::{FormerAnswer, ImportBatch, Imported, Verdict};
use super::details::ImportDetails;
use super::keyed_row::{KeyedRow, is_removed_by_sync};
use super::row::{ImportRow, ImportRules, Source, derived_slot};
use super::sources::ListedSources;
use crate::accounts::AccountLimits;
use crate::caller::{Caller, Id};
use crate::changes::{Changes, SlotWrite};
use crate::error::{Error, Refusal};
use crate::links::fields::ensure_level;
use crate::links::link::{Details, StoredLink};
use crate::links::listing::BulkIndexer;
use crate::links::mint::derived;
use crate::links::write::{check_status_level, mark_deleted, save, save_revision};
use crate::links::{codes, loops, smart};
use crate::stored::encode;
use crate::{accounts, rulesets};

/// The table is prefetched for this many rows at a time, so that their cache misses overlap.
const PREFETCHED_ROWS: usize = 32;
const LARGE_BATCH_ROWS: usize = 1000;

/// It is given each row, the link under the row's key, and the row's verdict.
pub(super) type Stage<'a> =
    &'a mut dyn FnMut(&mut Changes<'_>, Option<StoredLink>, KeyedRow, &Verdict) -> Result<(), Error>;

/// One pass over the rows of a batch.
pub(super) struct Importer<'a, 'b> {
    changes: &'a mut Changes<'b>,
    batch: &'a ImportBatch,
    /// The dry run that comes before a sync collects the sources here.
    sources: Option<&'a mut ListedSources>,
    /// With this, a dry run stages what it would do.
    stage: Option<Stage<'a>>,
    /// It is set if an account imports, and not the admin.
    account: Option<(Caller, AccountLimits)>,
    last_rank: u64,
    minted_codes: Vec<Option<String>>,
    replaced: Vec<FormerAnswer>,
    /// Whether new plain links take the fast way, on which the history learns only their serials.
    is_large: bool,
    /// The encoded details that every plain link has.
    plain_details: Vec<u8>,
    plain_index: BulkIndexer,
}

impl<'a, 'b> Importer<'a, 'b> {
    pub fn new(changes: &'a mut Changes<'b>, batch: &'a ImportBatch, sources: Option<&'a mut ListedSources>) -> Self {
        Self {
            plain_details: encode(&Details { created_at: changes.now(), ..Details::default() }),
            plain_index: BulkIndexer::default(),
            minted_codes: Vec::new(),
            replaced: Vec::new(),
            is_large: false,
            last_rank: batch.last_rank,
            changes,
            batch,
            sources,
            stage: None,
            account: None,
        }
    }

    pub fn staging_with(self, stage: Stage<'a>) -> Self {
        Self { stage: Some(stage), ..self }
    }

    /// Holds the rows to what the caller could create through the API.
    pub fn for_caller(self, caller: &Caller) -> Result<Self, Error> {
        let limits = (!caller.is_admin()).then(|| AccountLimits::load(self.changes, caller)).transpose()?;
        Ok(Self { account: limits.map(|limits| (*caller, limits)), ..self })
    }

    pub fn import(mut self, rows: Vec<ImportRow>) -> Result<Imported, Error> {
        let verdict_of_error = if self.batch.sync.is_some() { Verdict::Failed } else { Verdict::Refused };
        self.is_large = rows.len() >= LARGE_BATCH_ROWS;
        let mut results = Vec::with_capacity(rows.len());
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let keys = rows.as_slice().iter().take(PREFETCHED_ROWS).filter_map(ImportRow::key);
            self.changes.draft.prefetch(keys.filter(|key| key.host.is_none()).map(|key| &key.code));
            for row in rows.by_ref().take(PREFETCHED_ROWS) {
                results.push(self.import_row(row).unwrap_or_else(|error| verdict_of_error(error.to_string())));
            }
        }
        self.plain_index.flush(self.changes)?;
        if let Some((_, limits)) = self.account.as_ref().filter(|_| !self.batch.dry_run) {
            limits.save_usage(self.changes);
        }
        let Self { minted_codes: codes, last_rank, replaced, .. } = self;
        Ok(Imported { results, codes, last_rank, replaced, ..Imported::default() })
    }

    fn import_row(&mut self, mut row: ImportRow) -> Result<Verdict, Error> {
        if let Some((caller, _)) = &self.account {
            row = row.owned_by(caller.account);
        }
        check_status_level(self.changes, &row.rules.applied_to(Rules::default(), None))?;
        if let Some(names) = row.query_names() {
            rulesets::check_query_names(self.changes, &names)?;
            if !self.batch.dry_run || self.stage.is_some() {
                rulesets::add_query_names(self.changes, names)?;
            }
        }
        let ImportRow { source, target, rules, details } = row;
        let key = match source {
            Source::Given(key) => key,
            Source::ToMint(host) => {
                let may_have_ended = self.batch.keep_ended || self.has_expired(details.as_deref());
                let owner = details.as_ref().filter(|details| details.account.is_some()).map(|details| details.owner());
                let key = self.derive_key(host, &target, owner, may_have_ended);
                self.minted_codes.push(key.as_ref().ok().map(|key| key.code.to_text()));
                key?
            }
        };
        if let Some(sources) = &mut self.sources {
            sources.add(&key);
        }
        let old = self.changes.draft.get(&key)?;
        let is_plain = key.host.is_none() && !rules.pattern && details.is_none() && self.batch.sync.is_none();
        let is_fast = self.is_large && !self.batch.dry_run && self.changes.policy.registry.webhooks.is_empty();
        if old.is_none() && is_plain && is_fast {
            self.create_plain(key, target, rules)?;
            return Ok(Verdict::Created);
        }
        let mut details = details.map_or_else(ImportDetails::default, |details| *details);
        if let Some(name) = &self.batch.sync {
            details.synced_by(name);
        }
        let old = old.map(StoredLink::try_from).transpose()?;
        if let Some((caller, limits)) = &self.account {
            limits.check_domain(key.host.as_ref())?;
            // Nothing more may be said of another's link.
            if old.as_ref().is_some_and(|old| old.details.owner != caller.account) {
                return Err(Refusal::Taken(key).into());
            }
        }
        if old.as_ref().is_some_and(|old| self.may_lift_takedown(old)) {
            details.lift_takedown();
        }
        let row = KeyedRow { key, target, rules, details };
        let link_to_stage_on = old.as_ref().filter(|_| self.stage.is_some()).cloned();
        let verdict = self.decide(old, &row)?;
        if let Some(stage) = &mut self.stage {
            stage(self.changes, link_to_stage_on, row, &verdict)?;
        }
        Ok(verdict)
    }

    /// The admin's import brings back a link whose deny rule is gone. One at each start must not, as no one asked.
    fn may_lift_takedown(&self, link: &StoredLink) -> bool {
        self.account.is_none()
            && !self.batch.keep_ended
            && link.rules.deleted_at.is_none()
            && self.changes.policy.has_outlived_its_rule(link)
    }

    fn has_expired(&self, details: Option<&ImportDetails>) -> bool {
        details.and_then(|details| details.expires_at?).is_some_and(|end| end <= self.changes.now())
    }

    /// Returns the first code derived from the target that is free, or that an earlier import of the same row took.
    fn derive_key(
        &mut self,
        host: Option<Host>,
        target: &Target,
        owner: Option<Id>,
        may_have_ended: bool,
    ) -> Result<Key, Error> {
        let view = self.changes.draft.view();
        let mint_key = self.changes.minter.key;
        // With a slot map, all candidates are in one slot, so that a second import finds the link wherever that has
        // moved.
        let slot =
            self.changes.draft.map().map(|_| derived_slot(view, mint_key, &self.changes.policy.settings, target));
        let mut candidates =
            derived(mint_key, target).filter(|code| slot.is_none_or(|slot| view.slot_of(code) == slot));
        loop {
            let key = Key { host: host.clone(), code: candidates.next().expect("derived codes do not end") };
            let fits = match self.changes.link(&key)? {
                Some(link)
                    if link.details.owner == Id::ERASED || owner.is_some_and(|owner| owner != link.details.owner) =>
                {
                    false
                }
                Some(link) if is_removed_by_sync(&link) && link.details.sync == self.batch.sync => {
                    !self.changes.draft.is_staged(&key)?
                }
                Some(link) if link.details.retired => may_have_ended,
                Some(link) => {
                    link.target == *target && (may_have_ended || !link.has_ended_for_import(self.changes.now()))
                }
                None => codes::is_mintable(self.changes, &key)?,
            };
            if fits {
                return Ok(key);
            }
        }
    }

    /// `old` is the link under the row's key.
    fn decide(&mut self, mut old: Option<StoredLink>, row: &KeyedRow) -> Result<Verdict, Error> {
        self.add_existing_source(old.as_ref());
        let ended = old.take_if(|old| old.has_ended_for_import(self.changes.now()));
        if let Some(ended) = &ended {
            if self.has_expired(Some(&row.details)) && (ended.details.retired || row.applied_to(ended) == *ended) {
                return Ok(Verdict::Unchanged);
            }
            if self.batch.keep_ended {
                let why = format!("{} has ended, and stays so; `shunt import` makes it anew", row.key);
                return Ok(Verdict::Refused(why));
            }
        }
        if old.is_none() && row.rules.pattern {
            old = codes::equivalent_pattern(self.changes, &row.key)?;
            self.add_existing_source(old.as_ref());
        }
        let Some(old) = old else {
            self.write(ended, row)?;
            return Ok(Verdict::Created);
        };

        let mut new = row.applied_to(&old);
        // A synced list takes over a link that is already as it says, unless that is another list's or an account's.
        let sync = std::mem::replace(&mut new.details.sync, old.details.sync.clone());
        let is_unclaimed = old.details.sync.is_none() && old.details.owner == row.details.owner();
        let is_member = self.batch.sync.is_some() && old.details.sync == self.batch.sync;
        let is_lifted = new.details.takedown.is_none() && self.may_lift_takedown(&old);
        let lifted = is_lifted.then(|| without_takedown(&old));
        let only_lifts = lifted.as_ref() == Some(&new) && (sync == old.details.sync || is_unclaimed);
        if new == old && (sync == old.details.sync || is_unclaimed) {
            self.keep(&old, sync)?;
            Ok(Verdict::Unchanged)
        } else if (self.batch.replace || is_member || only_lifts) && (old.details.takedown.is_none() || is_lifted) {
            let former = (self.batch.dry_run && self.stage.is_none()).then(|| FormerAnswer::from(&old));
            self.write(Some(old), row)?;
            self.replaced.extend(former);
            Ok(Verdict::Replaced)
        } else {
            self.keep(&old, old.details.sync.clone())?;
            Ok(Verdict::Refused(why_kept(lifted.as_ref().unwrap_or(&old), &new)))
        }
    }

    fn add_existing_source(&mut self, link: Option<&StoredLink>) {
        if let Some(sources) = &mut self.sources
            && let Some(link) = link
        {
            sources.add_existing(link);
        }
    }

    /// Does what [`save`] would do for a new link that needs no more than its place in one list, but faster.
    fn create_plain(&mut self, key: Key, target: Target, rules: ImportRules) -> Result<(), Error> {
        self.changes.policy.check_lists(&target)?;
        loops::check_own_port(self.changes, &target, &key)?;
        self.changes.hooks.on_write(self.changes, SlotWrite::Link { key: &key, is_pattern: false })?;
        let serial = self.changes.draft.next_serial();
        let rules = rules.applied_to(Rules::default(), None);
        self.changes.draft.put_parts(
            &key,
            &RecordParts { target: &target, rules, serial, smart: &[] },
            &self.plain_details,
        )?;
        self.changes.history.add_plain_link(serial);
        self.plain_index.add(self.changes, serial, &key)
    }

    /// Leaves a link as it is, except that it joins the list `sync` and a pattern takes its row's place in the order.
    fn keep(&mut self, old: &StoredLink, sync: Option<String>) -> Result<(), Error> {
        let pattern_rank = old.rules.pattern_rank.map(|rank| self.rank_after_last(rank));
        if (pattern_rank != old.rules.pattern_rank || sync != old.details.sync) && !self.batch.dry_run {
            let mut new = old.clone();
            new.rules.pattern_rank = pattern_rank;
            new.details.sync = sync;
            save(self.changes, Some(old), &mut new)?;
        }
        Ok(())
    }

    /// `old` is the link under the row's key, or the pattern that the row replaces.
    fn write(&mut self, mut old: Option<StoredLink>, row: &KeyedRow) -> Result<(), Error> {
        let live = old.take_if(|old| !old.has_ended_for_import(self.changes.now()));
        self.check(live.as_ref(), row)?;
        let pattern_rank = row.rules.pattern.then(|| self.rank_pattern(live.as_ref())).transpose()?;
        if self.batch.dry_run {
            return Ok(());
        }
        if let Some(live) = live {
            self.changes.audit_log.subjects.push(live.key.to_compact_string());
            if live.key == row.key {
                return self.replace(&live, row, pattern_rank);
            }
            mark_deleted(self.changes, &live, self.changes.now())?;
            old = self.changes.link(&row.key)?;
        }
        let mut new = match old.as_ref().filter(|old| row.returns_to(old)) {
            Some(old) => {
                let mut returned = row.to_new_link(old.serial, old.details.created_at);
                returned.details.reuses_code = old.details.reuses_code;
                returned
            }
            None => row.to_new_link(self.changes.draft.next_serial(), self.changes.now()),
        };
        new.rules.pattern_rank = pattern_rank;
        accounts::ensure_exists(self.changes, new.details.owner)?;
        save(self.changes, old.as_ref(), &mut new)
    }

    fn replace(&mut self, old: &StoredLink, row: &KeyedRow, pattern_rank: Option<u64>) -> Result<(), Error> {
        let mut new = row.applied_to(old);
        new.rules.pattern_rank = pattern_rank;
        new.details.is_cleared &= smart::targets_of(&new) == smart::targets_of(old);
        if new.details.owner == old.details.owner {
            return save_revision(self.changes, old, new).map(drop);
        }
        // Listings and clicks go by owner and serial, so the old owner's link ends and the new owner's is made.
        mark_deleted(self.changes, old, self.changes.now())?;
        let ended = self.changes.link(&old.key)?;
        new.serial = self.changes.draft.next_serial();
        new.details.revision = old.details.revision.wrapping_add(1);
        new.details.fingerprint = None;
        new.details.is_backdated = true;
        accounts::ensure_exists(self.changes, new.details.owner)?;
        save(self.changes, ended.as_ref(), &mut new)
    }

    /// `live` is the link that the row replaces.
    fn check(&mut self, live: Option<&StoredLink>, row: &KeyedRow) -> Result<(), Error> {
        let policy = &self.changes.policy;
        policy.check_scheme(&row.target)?;
        loops::check_own_port(self.changes, &row.target, &row.key)?;
        let other_targets = smart::other_targets(&row.details.extensions());
        other_targets.iter().try_for_each(|(_, target)| policy.check_scheme(target))?;
        // A link that is taken down sends no visitor anywhere, and is kept as evidence.
        if !matches!(row.details.takedown, Some(Some(_))) {
            policy.check_lists(&row.target)?;
            policy.check_lists_of_others(&other_targets)?;
        }
        // Saving checks these too, but a dry run does not get that far, and a replacement may be half made by then.
        let new = live.map_or_else(|| row.to_new_link(0, 0), |live| row.applied_to(live));
        ensure_level(&new.details.extensions, self.changes.draft.level())?;
        smart::check(&new.key, &new.rules, &new.details.extensions)?;
        accounts::check_not_erased(self.changes, new.details.owner)?;

        let Some((caller, limits)) = &mut self.account else { return Ok(()) };
        if new.rules.status.is_redirect() {
            self.changes.policy.check_target(caller, &row.target)?;
        }
        self.changes.policy.check_other_targets(caller, &other_targets)?;
        codes::check_other_spellings(self.changes, caller.account, &row.key, row.rules.ignore_case)?;
        if live.is_none() {
            limits.check_quota()?;
            limits.count_link();
        }
        Ok(())
    }

    fn rank_pattern(&mut self, replaced: Option<&StoredLink>) -> Result<u64, Error> {
        let rank = match replaced.and_then(|link| link.rules.pattern_rank) {
            Some(rank) => rank,
            // A sync is held to the limit on patterns as a whole.
            None if self.batch.sync.is_some() => self.changes.draft.next_serial(),
            None => {
                codes::rank_new_pattern(self.changes).map_err(|full| Refusal::Conflict(format!("the source {full}")))?
            }
        };
        Ok(self.rank_after_last(rank))
    }

    /// Returns `rank` if that comes after the previous row's, and otherwise a new one.
    fn rank_after_last(&mut self, rank: u64) -> u64 {
        self.last_rank = if rank > self.last_rank { rank } else { self.changes.draft.next_serial() };
        self.last_rank
    }
}

fn without_takedown(link: &StoredLink) -> StoredLink {
    let mut link = link.clone();
    link.details.takedown = None;
    link.rules.disabled = false;
    link
}

/// Says how the link that is kept differs from the one that its row asks for.
fn why_kept(old: &StoredLink, new: &StoredLink) -> String {
    if let Some(why) = &old.details.takedown {
        return format!("{} was taken down, and is kept: {}", old.key, why.escape_debug());
    }
    if old.details.is_file() && new.rules.status.is_redirect() {
        return format!("{} is a file; delete that first", old.key);
    }
    let difference = if old.target != new.target {
        format!("goes to {}", old.unprotected_target().map_or("another target", Target::as_str))
    } else if old.details.owner != new.details.owner {
        format!("belongs to the account {}", old.details.owner)
    } else if ImportRules::of(&old.rules) != ImportRules::of(&new.rules) || old.key != new.key {
        "has another status, query, case or pattern rule".into()
    } else if old.rules != new.rules {
        "has another start, expiry, age, tracking rule or state".into()
    } else if old.details != new.details {
        "has another title, tags or other details".into()
    } else if let Some(name) = &old.details.sync {
        format!("belongs to the synced list `{name}`")
    } else {
        format!("belongs to the account {}", old.details.owner)
    };
    format!("{} already {difference}, and is kept; `shunt import --replace` changes it", old.key)
}
