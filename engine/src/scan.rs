//! Goes through all the links of one view.

use crate::domains::DomainId;
use crate::key::{Code, Hashes, Key};
use crate::link::Link;
use crate::record::Record;
use crate::segment::Damage;
use crate::view::View;

/// Segments are in no order, so each round reads them all and keeps the oldest share of what is left.
const ROUNDS: u64 = 16;
const LEAST_PER_ROUND: usize = if cfg!(test) { 10 } else { 1 << 20 };

/// A serial, and the key that it was met under. A newer record may have taken that key.
type Candidate<'a> = (u64, DomainId, &'a [u8]);

impl View {
    /// Of the slots that it holds, all but the deleted: oldest first, and then the patterns in their order.
    pub fn live_links(&self) -> impl Iterator<Item = Result<Link, Damage>> {
        let is_foreign = |link: &Link| self.map().is_some_and(|map| !map.holds(self.slot_of(&link.key.code)));
        self.literal_links().chain(self.pattern_links()).filter(move |link| !link.as_ref().is_ok_and(is_foreign))
    }

    /// The links that are neither deleted nor patterns, in the order in which they were made.
    pub fn literal_links(&self) -> impl Iterator<Item = Result<Link, Damage>> {
        let (mut round, mut next, mut space) = (Vec::<Candidate<'_>>::new().into_iter(), Some(0), Vec::new());
        std::iter::from_fn(move || {
            loop {
                let Some((serial, domain, path)) = round.next() else {
                    match self.oldest_from(next.take()?) {
                        Ok((oldest, later)) => (round, next) = (oldest.into_iter(), later),
                        Err(damage) => return Some(Err(damage)),
                    }
                    continue;
                };
                match self.find(Hashes::new(self.domains.seed(domain), path, &mut space), domain, path) {
                    Ok(Some(newest)) if newest.record.serial == serial && is_literal_link(&newest.record) => {
                        return Some(newest.to_link(&self.domains));
                    }
                    Ok(_) => {}
                    Err(damage) => return Some(Err(damage)),
                }
            }
        })
    }

    /// The patterns that are not deleted, in the order in which they are tried.
    pub fn pattern_links(&self) -> impl Iterator<Item = Result<Link, Damage>> {
        let mut records: Vec<Record<'_>> =
            self.patterns.iter().filter(|record| record.rules().deleted_at.is_none()).collect();
        records.sort_by_cached_key(|record| (record.rules().pattern_rank, record.serial));
        records.into_iter().filter_map(|Record { domain, path, .. }| {
            let found = self.find(Hashes::new(self.domains.seed(domain), path, &mut Vec::new()), domain, path);
            found.transpose().map(|found| found?.to_link(&self.domains))
        })
    }

    /// In any state.
    pub fn pattern_keys(&self) -> impl Iterator<Item = Key> {
        self.patterns.iter().map(|record| Key {
            host: self.domains.get(record.domain).map(|domain| domain.host.clone()),
            code: Code::from_stored(record.path),
        })
    }

    /// One round's candidates from the serial `from` on, and where the next round starts.
    fn oldest_from<'a>(&'a self, from: u64) -> Result<(Vec<Candidate<'a>>, Option<u64>), Damage> {
        let room = LEAST_PER_ROUND.max((self.links() / ROUNDS) as usize);
        let (mut oldest, mut later) = (Vec::<Candidate<'a>>::new(), None);
        let mut consider = |record: Record<'a>| {
            if (from..later.unwrap_or(u64::MAX)).contains(&record.serial) && is_literal_link(&record) {
                oldest.push((record.serial, record.domain, record.path));
            }
            if oldest.len() == 2 * room {
                let end = oldest.select_nth_unstable_by_key(room, |candidate| candidate.0).1.0;
                oldest.retain(|candidate| candidate.0 < end);
                later = Some(end);
            }
        };
        self.delta.newest_first().flat_map(|layer| layer.entries()).for_each(|entry| consider(entry.put().record));
        self.shards.segments().try_for_each(|segment| segment.for_each(|record, _, _| consider(record)))?;
        oldest.sort_unstable_by_key(|candidate| candidate.0);
        oldest.dedup();
        Ok((oldest, later))
    }
}

fn is_literal_link(record: &Record<'_>) -> bool {
    let rules = record.rules();
    !record.is_erased() && rules.deleted_at.is_none() && rules.pattern_rank.is_none()
}

#[cfg(test)]
mod tests {
    use crate::{Code, Draft, Key, Rules, Table, View};

    #[test]
    fn links_come_once_and_in_order_over_many_rounds() {
        let mut table = Table::new(View::empty(1));
        let mut published = Vec::new();
        // Each later commit is small enough to stay a layer of its own, above the records that it replaces.
        for (numbers, deleted_at, offset) in [(1..=500, None, 0), (1..=20, Some(1), 0), (11..=12, None, 1000)] {
            let mut draft = Draft::new(table.view());
            for number in numbers {
                let key = Key { host: None, code: Code::from_text(&format!("{number}")).unwrap() };
                let (target, rules) = ("/t".to_owned().try_into().unwrap(), Rules { deleted_at, ..Rules::default() });
                draft.put_parts(&key, &target, &rules, number + offset, &[]).unwrap();
            }
            let payload = draft.finish().unwrap();
            table.apply(&payload).unwrap();
            published.push(table.view().clone());
        }
        let serials = |view: &View| view.literal_links().map(|link| link.unwrap().serial).collect::<Vec<_>>();
        assert_eq!(serials(&published[0]), Vec::from_iter(1..=500));
        assert_eq!(serials(table.view()), Vec::from_iter((21..=500).chain([1011, 1012])));
    }
}
