//! The hosts that have links or settings of their own.

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::key::{Host, host_of};
use crate::limits::HOST_BYTES;
use crate::link::Target;

/// A domain's number in records: its place in the order in which domains were added, from one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct DomainId(pub u32);

impl DomainId {
    /// Of links with no domain.
    pub const ANY: Self = Self(0);
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub host: Host,
    /// Links with no domain do not answer on this host.
    pub isolated: bool,
    pub fallback: Option<Target>,
}

#[derive(Clone)]
pub(crate) struct Domains {
    table_seed: u64,
    /// Each with the seed of its keys, which is the hash of its name.
    list: Vec<(Domain, u64)>,
    by_seed: HashTable<DomainId>,
}

impl Domains {
    pub fn new(table_seed: u64) -> Self {
        Self { table_seed, list: Vec::new(), by_seed: HashTable::new() }
    }

    pub fn set(&mut self, domain: Domain) -> DomainId {
        if let Some(id) = self.find(domain.host.as_str().as_bytes()) {
            self.list[id.0 as usize - 1].0 = domain;
            return id;
        }
        let seed = xxh3_64_with_seed(domain.host.as_str().as_bytes(), self.table_seed);
        self.list.push((domain, seed));
        let id = DomainId(self.list.len() as u32);
        self.by_seed.insert_unique(seed, id, |id| self.list[id.0 as usize - 1].1);
        id
    }

    /// Looks up a `Host` header.
    #[inline(always)]
    pub fn find(&self, authority: &[u8]) -> Option<DomainId> {
        if self.list.is_empty() { None } else { self.search(authority) }
    }

    fn search(&self, authority: &[u8]) -> Option<DomainId> {
        let name = host_of(authority);
        let mut space = [0; HOST_BYTES];
        let lower = space.get_mut(..name.len())?;
        lower.iter_mut().zip(name).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        let named = |id: &DomainId| self.get(*id).is_some_and(|domain| domain.host.as_str().as_bytes() == lower);
        self.by_seed.find(xxh3_64_with_seed(lower, self.table_seed), named).copied()
    }

    #[inline]
    pub fn get(&self, id: DomainId) -> Option<&Domain> {
        self.list.get((id.0 as usize).checked_sub(1)?).map(|(domain, _)| domain)
    }

    pub fn holds(&self, id: DomainId) -> bool {
        id.0 as usize <= self.list.len()
    }

    #[inline]
    pub fn seed(&self, id: DomainId) -> u64 {
        self.list.get((id.0 as usize).wrapping_sub(1)).map_or(self.table_seed, |&(_, seed)| seed)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Domain> {
        self.list.iter().map(|(domain, _)| domain)
    }
}
