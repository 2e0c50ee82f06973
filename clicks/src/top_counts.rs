//! Counts the most frequent names in bounded memory.

use std::cmp::Reverse;
use std::hash::Hash;

use hashbrown::HashMap;

/// The rarest names are dropped only at this many times the limit, so a new name has time to show that it is busy.
pub(crate) const NAMES_PER_KEPT: usize = 8;

/// The counts are exact for up to `LIMIT` names. Past that the rarest are dropped, so a count may be too low, but is
/// never too high.
pub(crate) struct TopCounts<K, const LIMIT: usize> {
    counts: HashMap<K, u64>,
    /// The highest count that was dropped.
    floor: u64,
}

impl<K, const LIMIT: usize> Default for TopCounts<K, LIMIT> {
    fn default() -> Self {
        Self { counts: HashMap::new(), floor: 0 }
    }
}

impl<K: Hash + Ord + Clone, const LIMIT: usize> TopCounts<K, LIMIT> {
    const CAPACITY: usize = NAMES_PER_KEPT * LIMIT;

    #[inline]
    pub fn add(&mut self, name: K, count: u64) {
        *self.counts.entry(name).or_default() += count;
        if self.counts.len() >= Self::CAPACITY {
            let mut counts: Vec<(K, u64)> = self.counts.drain().collect();
            let (_, first_dropped, _) = counts.select_nth_unstable_by_key(LIMIT, |&(_, count)| Reverse(count));
            self.floor = first_dropped.1;
            self.counts.extend(counts.into_iter().take(LIMIT));
        }
    }

    /// Adds a name's complete count, unless it is too low to be among the highest.
    #[inline]
    pub fn offer(&mut self, name: K, count: u64) {
        if count > self.floor {
            self.add(name, count);
        }
    }

    /// Returns up to `LIMIT` names, the highest count first.
    pub fn top(&self) -> Vec<(K, u64)> {
        let mut counts: Vec<(K, u64)> = self.counts.iter().map(|(name, &count)| (name.clone(), count)).collect();
        counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        counts.truncate(LIMIT);
        counts
    }

    pub fn clear(&mut self) {
        self.counts.clear();
        self.counts.shrink_to(16);
        self.floor = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_neither_grows_it_nor_hides_a_busy_one_that_comes_late() {
        let mut top = TopCounts::<u32, 10>::default();
        for number in 1..100_000 {
            top.add(number, 1);
            if number > 50_000 && number % 20 == 0 {
                top.add(0, 1);
            }
            assert!(top.counts.len() < 80);
        }
        let (name, count) = top.top()[0];
        assert!(name == 0 && (2490..2500).contains(&count), "{name} {count}");
    }
}
