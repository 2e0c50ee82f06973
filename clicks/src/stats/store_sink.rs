//! The stats store as a sink. It decides when the pending batches are flushed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shunt_runtime::{Stop, allocator};

use super::store::StatsStore;
use crate::batch::SpoolBatch;
use crate::error::BoxError;
use crate::sink::Sink;

/// Pending batches are flushed at this size, since every query reads them all.
const MAX_PENDING_BYTES: usize = 2 << 20;
const MAX_PENDING_TIME: Duration = Duration::from_secs(15);
/// After a flush of this size, freed memory is returned to the system once the sink is idle.
const LARGE_FLUSH_BYTES: usize = MAX_PENDING_BYTES / 8;
const IDLE_TIME: Duration = Duration::from_secs(2);

pub(crate) struct StoreSink {
    store: Arc<StatsStore>,
    max_pending_bytes: usize,
    pending_bytes: usize,
    pending_since: Option<Instant>,
    has_freed_memory: bool,
    last_delivery: Instant,
}

impl StoreSink {
    /// The pending batches must fit well within `spool_bytes`, as they are nowhere else on disk.
    pub fn new(store: Arc<StatsStore>, spool_bytes: u64) -> Self {
        Self::with_pending_limit(store, (spool_bytes / 4).min(MAX_PENDING_BYTES as u64) as usize)
    }

    pub fn with_pending_limit(store: Arc<StatsStore>, max_pending_bytes: usize) -> Self {
        Self {
            store,
            max_pending_bytes,
            pending_bytes: 0,
            pending_since: None,
            has_freed_memory: false,
            last_delivery: Instant::now(),
        }
    }
}

impl Sink for StoreSink {
    fn deliver(&mut self, batches: &[Arc<SpoolBatch>], _: &mut Vec<u8>, _: &Stop) -> Result<(), BoxError> {
        // While a flush fails, the store takes no further batch.
        self.flush_if_due()?;
        let next_sequence = self.store.next_sequence();
        for batch in batches.iter().filter(|batch| batch.sequence >= next_sequence) {
            self.store.add_pending(Arc::clone(batch));
            self.pending_bytes += batch.memory_bytes();
            self.pending_since.get_or_insert_with(Instant::now);
        }
        self.last_delivery = Instant::now();
        Ok(())
    }

    fn flush_if_due(&mut self) -> Result<bool, BoxError> {
        let is_overdue = self.pending_since.is_some_and(|since| since.elapsed() >= MAX_PENDING_TIME);
        if is_overdue || self.pending_bytes >= self.max_pending_bytes {
            self.store.flush()?;
            self.has_freed_memory |= self.pending_bytes >= LARGE_FLUSH_BYTES;
            self.pending_bytes = 0;
            self.pending_since = None;
        }
        if self.has_freed_memory && self.last_delivery.elapsed() >= IDLE_TIME {
            self.has_freed_memory = false;
            allocator::return_freed_memory();
        }
        Ok(self.pending_since.is_none())
    }
}
