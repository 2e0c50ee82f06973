//! Counts by name, in bounded memory.

use std::cmp::Reverse;
use std::hash::Hash;

use hashbrown::HashMap;

/// Exact up to `MOST` names. Past that the rarest are dropped, so a count may be too low, and never too high.
pub(crate) struct Tally<K, const MOST: usize> {
    counts: HashMap<K, u64>,
    /// The highest count that was dropped.
    floor: u64,
}

impl<K, const MOST: usize> Default for Tally<K, MOST> {
    fn default() -> Self {
        Self { counts: HashMap::new(), floor: 0 }
    }
}

impl<K: Hash + Ord + Clone, const MOST: usize> Tally<K, MOST> {
    /// A name has at least the time that `ROOM - MOST` new ones take to show that it is busy.
    const ROOM: usize = 8 * MOST;

    #[inline]
    pub fn add(&mut self, name: K, count: u64) {
        *self.counts.entry(name).or_default() += count;
        if self.counts.len() >= Self::ROOM {
            let mut counts: Vec<(K, u64)> = self.counts.drain().collect();
            self.floor = counts.select_nth_unstable_by_key(MOST, |&(_, count)| Reverse(count)).1.1;
            self.counts.extend(counts.into_iter().take(MOST));
        }
    }

    /// For a name's whole count, which need not be kept if it cannot be among the highest.
    #[inline]
    pub fn offer(&mut self, name: K, count: u64) {
        if count > self.floor {
            self.add(name, count);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// The highest count first.
    pub fn top(&self) -> Vec<(K, u64)> {
        let mut counts: Vec<(K, u64)> = self.counts.iter().map(|(name, &count)| (name.clone(), count)).collect();
        counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        counts.truncate(MOST);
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
        let mut tally = Tally::<u32, 10>::default();
        for number in 1..100_000 {
            tally.add(number, 1);
            if number > 50_000 && number % 20 == 0 {
                tally.add(0, 1);
            }
            assert!(tally.counts.len() < 80);
        }
        let (name, count) = tally.top()[0];
        assert!(name == 0 && (2490..2500).contains(&count), "{name} {count}");
    }
}
