//! An account's links of a month, over all groups.
//!
//! Each group counts the links that it makes, and reports its counts to the first group. That one passes all counts on
//! as part of the shared configuration.

use serde::{Deserialize, Serialize};
use shunt_engine::UnixSeconds;
use shunt_engine::slots::GroupId;
use shunt_primary::metadata::{MetadataKey, Space, Stored};
use shunt_primary::{Changes, Error, Id, Reads, accounts};

use super::slot_map;

const COUNTS_PER_REPORT: usize = 10_000;

/// The counts of one group that have changed, each with the key of its entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UsageReport(Vec<(MetadataKey, u64)>);

impl UsageReport {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Every group's count for one account and month.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SharedCounts(pub Vec<(GroupId, u64)>);

impl Stored for SharedCounts {
    const VERSION: u8 = 1;
}

impl SharedCounts {
    fn sum_without(&self, own: GroupId) -> u64 {
        self.0.iter().filter(|(group, _)| *group != own).map(|(_, count)| count).sum()
    }

    /// A count never falls, since a report may come late.
    fn raise(&mut self, group: GroupId, count: u64) {
        let earlier = self.0.extract_if(.., |(counted, _)| *counted == group).map(|(_, count)| count).max();
        self.0.push((group, count.max(earlier.unwrap_or(0))));
    }
}

/// Returns how many links all groups have made for the account, as far as this one knows.
pub fn links_this_month(reads: &Reads, account: Id, now: UnixSeconds) -> Result<u64, Error> {
    let key = accounts::usage_key(account, now);
    let here = reads.metadata.get(&key)?.unwrap_or(0);
    let Some(own) = reads.table.load().map().map(|map| map.own) else { return Ok(here) };
    let counts: SharedCounts = reads.metadata.get(&Space::SharedUsage.counterpart_of(&key))?.unwrap_or_default();
    Ok(here + counts.sum_without(own))
}

pub(super) fn of_other_groups(changes: &mut Changes<'_>, key: &MetadataKey) -> Result<u64, Error> {
    let Some(own) = slot_map::current(changes).map(|map| map.own) else { return Ok(0) };
    let counts: SharedCounts = changes.entries.get(&Space::SharedUsage.counterpart_of(key))?.unwrap_or_default();
    Ok(counts.sum_without(own))
}

/// Marks the counts that the commit batch has changed as unreported.
pub(super) fn mark_written_counts(changes: &mut Changes<'_>) {
    let keys: Vec<MetadataKey> =
        changes.entries.written_keys().filter(|key| Space::Usage.contains(key)).cloned().collect();
    for key in keys {
        mark_unreported(changes, &key);
    }
}

pub(super) fn mark_unreported(changes: &mut Changes<'_>, key: &MetadataKey) {
    changes.entries.set(Space::UnreportedUsage.counterpart_of(key), &());
}

/// Returns the next report for the first group.
pub fn unreported(reads: &Reads) -> Result<UsageReport, Error> {
    let mut counts = Vec::new();
    for entry in reads.metadata.scan::<()>(Space::UnreportedUsage.key().all()).take(COUNTS_PER_REPORT) {
        let (mark, ()) = entry?;
        let key = Space::Usage.counterpart_of(&mark);
        let count = reads.metadata.get(&key)?.unwrap_or(0);
        counts.push((key, count));
    }
    Ok(UsageReport(counts))
}

/// Takes a group's report, on the first group.
pub fn receive_report(changes: &mut Changes<'_>, group: GroupId, report: &UsageReport) -> Result<(), Error> {
    for (key, count) in &report.0 {
        let shared_key = Space::SharedUsage.counterpart_of(key);
        let mut counts: SharedCounts = changes.entries.get(&shared_key)?.unwrap_or_default();
        counts.raise(group, *count);
        changes.entries.set(shared_key, &counts);
    }
    Ok(())
}

/// Clears the marks of a report that has arrived. A count that has changed again stays marked.
pub fn mark_reported(changes: &mut Changes<'_>, report: &UsageReport) -> Result<(), Error> {
    for (key, count) in &report.0 {
        if changes.entries.get(key)?.unwrap_or(0) == *count {
            changes.entries.remove(Space::UnreportedUsage.counterpart_of(key));
        }
    }
    Ok(())
}
