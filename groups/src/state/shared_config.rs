//! The shared configuration, which the first group holds for all: accounts, keys, people, plans, domains, rules, webhooks,
//! certificates, usage, patterns and rulesets.
//!
//! A journal lists each item under the edition of its last change, so another group asks only for what came after its
//! own.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shunt_engine::rulesets::Ruleset;
use shunt_engine::{FeatureLevel, Key, Link, QueryNames};
use shunt_primary::metadata::{MetadataKey, Space, Stored};
use shunt_primary::{Changes, Error, Primary, Reads, StorageError, policy};

use super::delivery::RawEntry;
use super::usage;

/// Every entry in these spaces is part of the shared configuration.
const SHARED_SPACES: [Space; 13] = [
    Space::Account,
    Space::AccountWebhooks,
    Space::ErasedAccount,
    Space::KeyByHash,
    Space::KeysOfAccount,
    Space::Person,
    Space::Plan,
    Space::AccountsOnPlan,
    Space::Registry,
    Space::LastRuleChange,
    Space::Credential,
    Space::CredentialEdition,
    Space::SharedUsage,
];
/// One write, or one answer to another group, covers this many items.
const ITEMS_PER_STEP: usize = 1000;

/// Names one item of the shared configuration.
#[derive(Serialize, Deserialize)]
pub(super) enum ConfigItem {
    Entry(MetadataKey),
    Pattern(Key),
    Ruleset(String),
    /// The names of the parameters of all sources with a query.
    QueryNames,
}

/// A change to the table's rules. It travels as an entry, so that the message keeps its released layout.
#[derive(Serialize, Deserialize)]
enum RulesChange {
    /// A name with no bytes no longer has a ruleset.
    Ruleset(String, Option<Bytes>),
    QueryNames(Vec<QueryNames>),
}

impl RulesChange {
    fn into_entry(self) -> RawEntry {
        RawEntry { key: Space::SharedRules.key(), value: crate::call::encode(&self) }
    }

    /// The first group has rules only once every group can read the level that they need.
    fn apply(self, changes: &mut Changes<'_>) -> Result<(), Error> {
        changes.draft.raise_level(FeatureLevel::SECOND);
        match self {
            Self::Ruleset(name, None) => changes.draft.remove_ruleset(&name),
            Self::Ruleset(_, Some(stored)) => {
                changes.draft.put_ruleset(&Ruleset::from_stored(&stored).map_err(|_| StorageError::TooNew)?);
            }
            Self::QueryNames(all) => all.into_iter().for_each(|names| changes.draft.add_query_names(names)),
        }
        Ok(())
    }
}

impl Stored for ConfigItem {
    const VERSION: u8 = 1;
}

/// The present state of the items that changed after some edition.
#[derive(Serialize, Deserialize)]
pub struct ConfigChanges {
    /// The edition that these changes lead to.
    pub edition: u64,
    /// Whether no later change was left out.
    pub is_latest: bool,
    entries: Vec<RawEntry>,
    /// A key with no link no longer has a pattern.
    patterns: Vec<(Key, Option<Link>)>,
}

/// How much of the shared configuration a group has.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ConfigVersion {
    pub edition: u64,
    /// Whether the group has ever had the newest edition.
    pub has_caught_up: bool,
}

impl Stored for ConfigVersion {
    const VERSION: u8 = 1;
}

/// How far the journal lists what was there before the second group joined.
#[derive(Default, Serialize, Deserialize)]
pub(super) enum Backfill {
    #[default]
    NotStarted,
    Below(MetadataKey),
    Complete,
}

impl Stored for Backfill {
    const VERSION: u8 = 1;
}

fn backfill_key() -> MetadataKey {
    Space::Progress.key().bytes("journal")
}

fn version_key() -> MetadataKey {
    Space::Progress.key().bytes("charter")
}

fn is_shared(key: &MetadataKey) -> bool {
    SHARED_SPACES.iter().any(|space| space.contains(key))
}

fn committed_version(reads: &Reads) -> Result<ConfigVersion, Error> {
    Ok(reads.metadata.get(&version_key())?.unwrap_or_default())
}

pub fn edition(reads: &Reads) -> Result<u64, Error> {
    Ok(committed_version(reads)?.edition)
}

/// Whether this group has had the whole shared configuration. Until then it knows no account, and takes no slot.
pub fn has_caught_up(reads: &Reads) -> bool {
    let is_first = reads.table.load().map().is_none_or(|map| map.is_first());
    is_first || committed_version(reads).is_ok_and(|version| version.has_caught_up)
}

/// Adds the shared entries that the commit batch has written to the journal.
pub(super) fn record_written_entries(changes: &mut Changes<'_>) -> Result<(), Error> {
    let keys: Vec<MetadataKey> = changes.entries.written_keys().filter(|key| is_shared(key)).cloned().collect();
    keys.into_iter().try_for_each(|key| record_change(changes, ConfigItem::Entry(key)))
}

/// Moves an item to the end of the journal, under a new edition.
pub(super) fn record_change(changes: &mut Changes<'_>, item: ConfigItem) -> Result<(), Error> {
    let item_edition_key = Space::ConfigItemEdition.key().hash_of(&item);
    if let Some(earlier) = changes.entries.get(&item_edition_key)? {
        changes.entries.remove(Space::ConfigJournal.key().number(earlier));
    }
    let last: ConfigVersion = changes.entries.get(&version_key())?.unwrap_or_default();
    let edition = changes.draft.number_after(last.edition);
    changes.entries.set(version_key(), &ConfigVersion { edition, has_caught_up: true });
    changes.entries.set(item_edition_key, &edition);
    changes.entries.set(Space::ConfigJournal.key().number(edition), &item);
    Ok(())
}

/// Returns the next changes after `edition`, on the first group.
pub async fn changes_after(primary: &Primary, edition: u64) -> Result<ConfigChanges, Error> {
    while !matches!(primary.reads().metadata.get(&backfill_key())?, Some(Backfill::Complete)) {
        primary.write(backfill).await?;
    }
    // The journal is read in the writer, because another thread could see half of a record.
    primary.write(move |changes| read_journal(changes, edition)).await
}

/// Adds some of what was there before the second group joined to the journal, and marks the usage counts as unreported.
fn backfill(changes: &mut Changes<'_>) -> Result<(), Error> {
    let from = match changes.entries.get(&backfill_key())?.unwrap_or_default() {
        Backfill::Complete => return Ok(()),
        Backfill::Below(from) => from,
        Backfill::NotStarted => {
            for key in changes.draft.view().pattern_keys() {
                record_change(changes, ConfigItem::Pattern(key))?;
            }
            let view = changes.draft.view();
            for ruleset in view.rulesets().iter() {
                record_change(changes, ConfigItem::Ruleset(ruleset.name().to_owned()))?;
            }
            if !view.query_sources().is_empty() {
                record_change(changes, ConfigItem::QueryNames)?;
            }
            Space::Account.key()
        }
    };
    let mut ranges: Vec<_> = SHARED_SPACES.iter().chain([&Space::Usage]).map(|space| space.key().all()).collect();
    ranges.sort_by(|a, b| a.start.cmp(&b.start));
    let committed = changes.entries.committed();
    let entries = ranges.into_iter().flat_map(|keys| committed.scan_bytes(keys.start.max(from.clone())..keys.end));
    let mut progress = Backfill::Complete;
    for entry in entries.take(ITEMS_PER_STEP) {
        let (key, _) = entry?;
        progress = Backfill::Below(key.clone().successor());
        if is_shared(&key) {
            record_change(changes, ConfigItem::Entry(key))?;
        } else {
            usage::mark_unreported(changes, &key);
        }
    }
    changes.entries.set(backfill_key(), &progress);
    Ok(())
}

fn read_journal(changes: &Changes<'_>, edition: u64) -> Result<ConfigChanges, Error> {
    let committed = changes.entries.committed();
    let mut found = ConfigChanges { edition, is_latest: true, entries: Vec::new(), patterns: Vec::new() };
    for (count, entry) in committed.scan(Space::ConfigJournal.key().all_after(edition)).enumerate() {
        let (journal_key, item) = entry?;
        if count == ITEMS_PER_STEP {
            found.is_latest = false;
            break;
        }
        found.edition = journal_key.last_number();
        match item {
            ConfigItem::Entry(key) => found.entries.push(RawEntry::read(committed, key)?),
            ConfigItem::Pattern(key) => {
                let link = changes.draft.view().get(&key)?.filter(|link| link.rules.pattern_rank.is_some());
                found.patterns.push((key, link));
            }
            ConfigItem::Ruleset(name) => {
                let stored = changes.draft.view().rulesets().get(&name).map(|ruleset| ruleset.stored().clone());
                found.entries.push(RulesChange::Ruleset(name, stored).into_entry());
            }
            ConfigItem::QueryNames => {
                let all = changes.draft.view().query_sources().iter().cloned().collect();
                found.entries.push(RulesChange::QueryNames(all).into_entry());
            }
        }
    }
    Ok(found)
}

/// Applies the first group's changes after the edition `after`, on any other group.
pub fn apply(changes: &mut Changes<'_>, after: u64, config: ConfigChanges) -> Result<(), Error> {
    let version: ConfigVersion = changes.entries.get(&version_key())?.unwrap_or_default();
    // The answer to an earlier leader may come late.
    if version.edition != after {
        return Ok(());
    }
    for RawEntry { key, value } in config.entries {
        if Space::SharedRules.contains(&key) {
            crate::call::decode::<RulesChange>(&value)?.apply(changes)?;
        } else if Space::Registry.contains(&key) {
            policy::adopt_registry_entry(changes, &key, value.into())?;
        } else {
            changes.entries.set_bytes(key, value.into());
        }
    }
    for (key, link) in config.patterns {
        match link {
            Some(link) => changes.put_copy(link)?,
            None => changes.draft.erase(&key)?,
        }
    }
    let has_caught_up = version.has_caught_up || config.is_latest;
    changes.entries.set(version_key(), &ConfigVersion { edition: config.edition, has_caught_up });
    Ok(())
}
