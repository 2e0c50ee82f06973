//! Builds a batch click by click.

use hashbrown::HashMap;
use shunt_engine::UnixSeconds;

use super::classifier::Profile;
use super::misses::Misses;
use crate::batch::{Dimensions, LinkName, SpoolBatch, Visit};
use crate::software::{Software, UNKNOWN};

/// A batch is spooled early once it has this many clicks.
const FULL_CLICKS: usize = 64 << 10;
/// It is also spooled early once its links' names take this much.
const FULL_NAME_BYTES: usize = 2 << 20;
/// Past this many different dimensions in a batch, new ones lose their referrer.
const MAX_DIMENSIONS: usize = 8192;

#[derive(Default)]
pub(crate) struct BatchBuilder {
    batch: SpoolBatch,
    dimension_indexes: HashMap<(Dimensions, Software), u32>,
    names: Vec<u8>,
    misses: Misses,
    visit_lost_detail: bool,
    clicks_without_detail: u64,
}

pub(crate) struct FinishedBatch {
    pub batch: SpoolBatch,
    pub clicks_without_detail: u64,
}

impl BatchBuilder {
    pub fn start_visit(&mut self, second: UnixSeconds, account: u64, profile: Profile) {
        let Profile { dimensions, software, visitor, has_detail } = profile;
        let mut key = (dimensions, software);
        let is_over_limit =
            self.dimension_indexes.len() >= MAX_DIMENSIONS && !self.dimension_indexes.contains_key(&key);
        if is_over_limit {
            key.0.referrer = UNKNOWN.into();
        }
        self.visit_lost_detail = is_over_limit || !has_detail;
        let batch = &mut self.batch;
        let dimensions_index = *self.dimension_indexes.entry(key).or_insert_with_key(|(dimensions, software)| {
            batch.dimensions.push(dimensions.clone());
            batch.more.software.push(*software);
            batch.dimensions.len() as u32 - 1
        });
        self.batch.visits.push(Visit { second, account, dimensions_index, visitor, clicks: 0 });
    }

    #[inline(always)]
    pub fn add_click(&mut self, serial: u64) {
        self.batch.serials.push(serial);
        self.batch.visits.last_mut().expect("a visit comes before its clicks").clicks += 1;
        self.clicks_without_detail += u64::from(self.visit_lost_detail);
    }

    /// Says that the next click went to another target than its link's own.
    #[inline]
    pub fn set_next_target(&mut self, target: u32) {
        self.batch.more.targets.resize(self.batch.serials.len(), 0);
        self.batch.more.targets.push(target);
    }

    /// Call this for every click of the batch, or for none.
    #[inline]
    pub fn add_name(&mut self, name: LinkName<'_>) {
        postcard::to_io(&name, &mut self.names).expect("a name is plain data");
    }

    pub fn add_miss(&mut self, host: &[u8], path: &[u8], query: &[u8], referrer: &[u8]) {
        self.misses.add(host, path, query, referrer);
    }

    pub fn add_cdn_line(&mut self, second: UnixSeconds, hash: u64) {
        self.batch.cdn_lines.push((second, hash));
    }

    pub fn is_empty(&self) -> bool {
        self.batch.serials.is_empty() && self.misses.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.batch.serials.len() >= FULL_CLICKS || self.names.len() >= FULL_NAME_BYTES
    }

    pub fn finish(mut self) -> FinishedBatch {
        self.batch.more.miss_details = self.misses.details();
        FinishedBatch {
            batch: SpoolBatch { names: self.names.into(), misses: self.misses.addresses(), ..self.batch },
            clicks_without_detail: self.clicks_without_detail,
        }
    }
}
