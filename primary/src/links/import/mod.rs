//! Applies rows of a redirect list. These types are also the body and the answer of the import route.

mod details;
mod onward;
mod row;
mod run;
mod sync;

use serde::{Deserialize, Serialize};
use shunt_engine::Key;
use shunt_engine::groups::Slot;
use utoipa::ToSchema;

pub use self::details::{ImportDetails, parse_sync_name};
pub use self::onward::Onward;
use self::row::WireRow;
pub use self::row::{ImportRow, ImportRules};
use self::run::Run;
use self::sync::Listed;
pub use self::sync::Removed;
use crate::caller::Caller;
use crate::changes::Changes;
use crate::error::Error;
use crate::reads::Reads;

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
    /// The rows are the whole list of this name, and its other links are deleted.
    #[serde(skip)]
    pub sync: Option<String>,
    /// Links that a sync leaves as they are, though they have no row.
    #[serde(skip)]
    pub spared: Vec<Key>,
    /// The patterns of a synced list, for a group that gets only its own rows.
    #[serde(skip)]
    pub patterns: Vec<Key>,
}

impl ImportBatch {
    pub const MOST_ROWS: usize = 10_000;
    /// See [`ImportRow::weight`].
    pub const MOST_WEIGHT: usize = 3 << 20;
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    /// One for each row, in order.
    pub results: Vec<Verdict>,
    /// One for each row that had no code, in order. `None` if it was refused.
    pub codes: Vec<Option<String>>,
    pub last_rank: u64,
    /// In a dry run.
    pub onward: Option<Onward>,
    /// By a sync.
    #[serde(skip)]
    pub removed: Vec<Removed>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Created,
    Replaced,
    Unchanged,
    Refused(String),
}

impl Reads {
    pub fn slot_of_row(&self, row: &ImportRow) -> Slot {
        row.slot(&self.table.load(), self.mint_key, &self.judge.load().policy)
    }
}

impl Changes<'_> {
    pub fn import(&mut self, caller: &Caller, mut batch: ImportBatch) -> Result<Imported, Error> {
        let rows = std::mem::take(&mut batch.rows);
        if let Some(map) = self.draft.map().cloned() {
            // Its links that are on the way would be neither group's to remove.
            if batch.sync.is_some() && map.unfinished_part().is_some() {
                return Err(Error::Conflict("a list cannot be synced while slots move; try again later".into()));
            }
            let (view, key, policy) = (self.draft.view(), self.minter.key, &self.judge.policy);
            rows.iter().try_for_each(|row| self.admit_slot(row.slot(view, key, policy)))?;
        }
        let onward = batch.dry_run.then(|| self.onward_from(&rows)).transpose()?;
        // All that can fail a sync as a whole comes before its first change.
        let mut listed = batch.sync.as_deref().map(|name| Listed::new(self, name)).transpose()?;
        listed.iter_mut().for_each(|listed| batch.spared.iter().for_each(|key| listed.keep(key)));
        listed.iter_mut().for_each(|listed| batch.patterns.iter().for_each(|key| listed.add(key, true, false)));
        let mut run = Run::new(self, &batch, listed.as_mut());
        let results = run.rows(rows);
        let (codes, last_rank) = run.finish()?;
        let removed = listed.map_or(Ok(Vec::new()), |listed| listed.remove_the_rest(self, batch.dry_run))?;

        let created = results.iter().filter(|&verdict| *verdict == Verdict::Created).count();
        // New links are only counted: naming each would double what an import writes.
        self.touched.extend((created > 0 && !batch.dry_run).then(|| format!("{created} new links").into()));
        match &batch.sync {
            Some(name) => self.audit_touched(caller, "link.sync", name)?,
            None => self.audit_touched(caller, "link.import", "")?,
        }
        Ok(Imported { results, codes, last_rank, onward, removed })
    }
}
