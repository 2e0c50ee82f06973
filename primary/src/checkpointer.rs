//! Keeps a store's log short, by deciding when to checkpoint.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use shunt_engine::{CompactionLimits, FeatureLevel, Reader, View};
use shunt_runtime::panics::{self, Panicked};
use shunt_runtime::time::Instant;
use shunt_runtime::{allocator, background};
use shunt_snapshot::{CheckpointOutcome, HashCache, Store};

use crate::memory_budget::MemoryBudget;
use crate::metrics;

/// A checkpoint writes a file for each shard, which is not worth it for less log than this.
const LOG_BYTES_PER_SHARD: usize = 64 << 10;
/// A log of this size is checkpointed once writes pause, or the process stops.
const IDLE_LOG_BYTES: usize = 256 << 10;
const IDLE_TIME: Duration = Duration::from_secs(5);
/// Writes wait for a running checkpoint once the log is this many times the size that started it.
const MAX_BACKLOG: usize = 3;
/// A log that fills within this time is a burst.
const BURST_TIME: Duration = Duration::from_secs(5);
/// Freed memory goes back to the system once writes have paused for this long.
const QUIET_BEFORE_FREEING: Duration = Duration::from_millis(400);
const RETRY_DELAY: Duration = Duration::from_secs(10);
/// The scrub reads every page, so the rest of the start goes first.
const SCRUB_DELAY: Duration = Duration::from_millis(50);

/// Owns a store, and runs its checkpoints on a background thread.
pub struct Checkpointer {
    store: Store,
    log_bytes: usize,
    links_at_start: u64,
    is_serving: bool,
    holds_freed_memory: bool,
    checkpoint: Option<JoinHandle<Result<CheckpointOutcome, Panicked>>>,
    /// Whether a checkpoint is to start whatever the size of the log.
    is_wanted: bool,
    /// The feature level as it was last seen.
    level: FeatureLevel,
    is_retired: bool,
    /// The last move that took slots away, as it was last seen.
    last_departure: Option<u32>,
    /// Whether the links of that move are still in the segments.
    has_departed_links: bool,
    last_write: Instant,
    /// The time of the first write that no checkpoint has taken.
    log_started_at: Option<Instant>,
    retry_at: Instant,
}

impl Checkpointer {
    /// Returns the size of the log that a restart may have to replay. It also bounds the delta's memory.
    pub fn default_log_bytes() -> usize {
        MemoryBudget::of_process().log_bytes
    }

    pub fn new(store: Store, log_bytes: usize) -> Self {
        Self {
            links_at_start: store.view().links(),
            level: store.view().level(),
            last_departure: last_departure(store.view()),
            has_departed_links: false,
            store,
            log_bytes,
            is_serving: false,
            holds_freed_memory: false,
            checkpoint: None,
            is_wanted: false,
            is_retired: false,
            last_write: Instant::now(),
            log_started_at: None,
            retry_at: Instant::now(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Changes the store, and records the time of the write.
    pub fn write<T, E>(&mut self, change: impl FnOnce(&mut Store) -> Result<T, E>) -> Result<T, E> {
        let outcome = change(&mut self.store)?;
        self.last_write = Instant::now();
        self.log_started_at.get_or_insert(self.last_write);
        Ok(outcome)
    }

    /// See [`Store::publish_to`].
    pub fn publish_to(&mut self, reader: Reader) {
        self.store.publish_to(reader);
    }

    /// From here on, each change is published. The segments and the metadata are verified in the background.
    pub fn start_serving(&mut self) -> Reader {
        self.is_serving = true;
        let reader = self.store.reader();
        let scrubbed = reader.clone();
        let disk = Arc::clone(self.store.disk());
        let observer = self.store.observer().cloned();
        let metadata = self.store.metadata().cloned();
        let room_bytes = MemoryBudget::of_process().table_bytes;
        let scrub = move || {
            shunt_runtime::time::sleep_blocking(SCRUB_DELAY);
            let metadata_fault = metadata.iter().filter_map(|metadata| metadata.verify(&HashCache::default()).err());
            for fault in shunt_snapshot::scrub(&*disk, &scrubbed, room_bytes).into_iter().chain(metadata_fault) {
                tracing::error!("{fault}");
                if let Some(observer) = observer.as_ref().filter(|_| fault.is_damage()) {
                    observer.damaged();
                }
            }
        };
        if let Err(error) = background::spawn("scrub", || _ = panics::contain("scrub", scrub)) {
            tracing::warn!("cannot start to verify the data: {error}");
        }
        reader
    }

    /// Whether the feature level has risen since the last call, which calls for a checkpoint. An earlier release takes
    /// the log's record of a rise for damage, and only the manifest tells it the true cause.
    pub(crate) fn has_new_level(&mut self) -> bool {
        let earlier = std::mem::replace(&mut self.level, self.store.view().level());
        earlier < self.level
    }

    /// Starts a checkpoint now, or after the one that is running.
    pub fn want_checkpoint(&mut self) {
        self.is_wanted = true;
        self.maintain();
    }

    /// Returns once a checkpoint has been made, or has failed.
    pub fn checkpoint_now(&mut self) {
        self.finish_checkpoint();
        self.begin_checkpoint(self.compaction_limits());
        self.finish_checkpoint();
    }

    /// Starts no further checkpoint, as the files are about to be replaced.
    pub fn retire(&mut self) {
        self.is_retired = true;
        self.finish_checkpoint();
    }

    /// Checkpoints the log now if it is long, so that the next start is quick. A failure loses nothing.
    pub fn settle(&mut self) {
        self.finish_checkpoint();
        if self.store.log_bytes() >= IDLE_LOG_BYTES {
            let mut limits = self.compaction_limits();
            // After a bulk load, compacting each shard into one segment costs about as much as the load did.
            let has_doubled = self.store.view().links() / 2 >= self.links_at_start;
            if has_doubled && !self.is_serving {
                limits.merge_ratio = CompactionLimits::WHOLE;
            }
            self.begin_checkpoint(limits);
            self.finish_checkpoint();
        }
        allocator::return_freed_memory();
    }

    /// Ends and starts checkpoints as they fall due.
    pub fn maintain(&mut self) {
        let due_bytes = self.due_bytes();
        let has_finished = self.checkpoint.as_ref().is_some_and(JoinHandle::is_finished);
        if has_finished || self.store.log_bytes() > MAX_BACKLOG * due_bytes {
            self.finish_checkpoint();
        }
        let departure = last_departure(self.store.view());
        if departure > self.last_departure {
            self.last_departure = departure;
            self.has_departed_links = true;
        }
        self.is_wanted |= self.has_new_level() || self.store.wants_purge();

        let is_idle = self.is_serving && self.last_write.elapsed() >= IDLE_TIME;
        let is_log_long = self.store.log_bytes() >= if is_idle { IDLE_LOG_BYTES } else { due_bytes };
        let is_due = self.is_wanted || self.has_departed_links || is_log_long;
        if is_due && self.checkpoint.is_none() && !self.store.is_stopped() && Instant::now() >= self.retry_at {
            self.begin_due_checkpoint(is_idle);
        }
        self.store.reclaim();
        // In a burst, the next checkpoint would only fault the same pages in again.
        if self.last_write.elapsed() >= QUIET_BEFORE_FREEING && std::mem::take(&mut self.holds_freed_memory) {
            allocator::return_freed_memory();
        }
    }

    /// Returns the size of log that starts a checkpoint while writes go on.
    fn due_bytes(&self) -> usize {
        let bulk_bytes = MemoryBudget::of_process().bulk_log_bytes;
        if !self.is_serving {
            return bulk_bytes;
        }
        let shards = self.store.view().shards().as_slice().len();
        (shards * LOG_BYTES_PER_SHARD).min(bulk_bytes).max(self.log_bytes)
    }

    fn begin_due_checkpoint(&mut self, is_idle: bool) {
        let mut limits = self.compaction_limits();
        let has_filled_quickly = self.log_started_at.is_some_and(|start| start.elapsed() < BURST_TIME);
        if std::mem::take(&mut self.has_departed_links) {
            // Erased links weigh so little that no usual compaction would reach their segments.
            limits.merge_ratio = CompactionLimits::WHOLE;
        } else if !self.is_serving || !is_idle && has_filled_quickly {
            // In a burst of writes, one more segment in a shard costs less than rewriting the others each time.
            limits.merge_ratio = 1;
        }
        self.begin_checkpoint(limits);
    }

    fn compaction_limits(&self) -> CompactionLimits {
        let MemoryBudget { shard_bytes, bulk_threads, .. } = MemoryBudget::of_process();
        CompactionLimits {
            shard_bytes,
            threads: if self.is_serving { 1 } else { bulk_threads },
            ..CompactionLimits::default()
        }
    }

    fn begin_checkpoint(&mut self, limits: CompactionLimits) {
        if self.is_retired {
            return;
        }
        let checkpoint = match self.store.begin_checkpoint() {
            Ok(checkpoint) => checkpoint,
            Err(error) => return self.postpone(&error),
        };
        self.log_started_at = None;
        self.is_wanted = false;
        let is_serving = self.is_serving;
        let disk = Arc::clone(self.store.disk());
        let run = move || {
            allocator::prefer_huge_pages();
            let done = panics::contain("checkpoint", || checkpoint.run(limits))?;
            if is_serving {
                _ = panics::contain("warm-up", || done.warm(&*disk, MemoryBudget::of_process().table_bytes));
            }
            // Steady writes never pause, and each compaction would leave the heap a little larger.
            if limits.merge_ratio > 1 {
                allocator::return_freed_memory();
            }
            Ok(done)
        };
        match background::spawn("checkpoint", run) {
            Ok(thread) => self.checkpoint = Some(thread),
            Err(error) => {
                self.store.abandon_checkpoint();
                self.postpone(&error);
            }
        }
    }

    fn finish_checkpoint(&mut self) {
        let Some(thread) = self.checkpoint.take() else { return };
        match thread.join().unwrap_or(Err(Panicked)).map(|done| self.store.finish_checkpoint(done)) {
            Ok(Ok(())) => metrics::count_finished_checkpoint(),
            Ok(Err(error)) => self.postpone(&error),
            // It had not touched the manifest. `Checkpoint::run` reports a later panic as an error.
            Err(panicked) => {
                self.store.abandon_checkpoint();
                self.postpone(&panicked);
            }
        }
        self.holds_freed_memory = true;
    }

    fn postpone(&mut self, error: &dyn std::error::Error) {
        tracing::warn!("a checkpoint failed, and the log keeps its changes: {error}");
        metrics::count_failed_checkpoint();
        self.retry_at = Instant::now() + RETRY_DELAY;
    }
}

fn last_departure(view: &View) -> Option<u32> {
    view.map()?.last_departure()
}

impl Drop for Checkpointer {
    /// A checkpoint must not outlive the directory's lock.
    fn drop(&mut self) {
        self.finish_checkpoint();
    }
}
