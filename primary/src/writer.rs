//! Commits groups of changes, and decides when to checkpoint.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use shunt_engine::{Draft, FoldLimits, Reader, UnixSeconds};
use shunt_snapshot::{Checkpointed, Disk, Store};

use crate::background;
use crate::changes::Changes;
use crate::error::Error;
use crate::mint::Minter;

/// The log that a restart may have to replay. It also bounds the delta's memory.
const LOG_BYTES: usize = 8 << 20;
/// A checkpoint writes a file for each shard, which less than this would not repay.
const LOG_BYTES_PER_SHARD: usize = 64 << 10;
/// While nothing is served, larger checkpoints rewrite each link fewer times.
const BULK_LOG_BYTES: usize = 128 << 20;
const BULK_THREADS: usize = 4;
/// A log of this size is folded once writes pause, or the process stops.
const IDLE_LOG_BYTES: usize = 256 << 10;
const IDLE: Duration = Duration::from_secs(5);
/// Writes wait for a running checkpoint once the log is this many times the size that started it.
const BACKLOG: usize = 3;
const RETRY: Duration = Duration::from_secs(10);

pub fn unix_now() -> UnixSeconds {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

pub struct Writer {
    store: Store,
    minter: Minter,
    links_at_start: u64,
    serving: bool,
    checkpoint: Option<JoinHandle<Checkpointed>>,
    last_write: Instant,
    retry_at: Instant,
}

impl Writer {
    /// The caller holds the directory's lock.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self, Error> {
        let store = Store::open(disk)?;
        Ok(Self {
            minter: Minter::new(store.identity().mint_key, store.view().reserved()),
            links_at_start: store.view().links(),
            store,
            serving: false,
            checkpoint: None,
            last_write: Instant::now(),
            retry_at: Instant::now(),
        })
    }

    /// Returns once all that `work` did is durable and served. After an error, none of it is served.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut Changes<'_>) -> T) -> Result<T, Error> {
        self.maintain();
        let mut changes = Changes { draft: Draft::new(self.store.view()), minter: &mut self.minter, now: unix_now() };
        let outcome = work(&mut changes);
        if let Some(payload) = changes.draft.finish() {
            self.store.commit(&payload)?;
            self.last_write = Instant::now();
        }
        Ok(outcome)
    }

    /// Folds a log that is worth it into segments now, so that the next start is quick. A failure loses nothing.
    pub fn settle(&mut self) {
        self.finish_checkpoint();
        if self.store.log_bytes() >= IDLE_LOG_BYTES {
            // After a bulk load, one segment to a shard costs about as much as the load did.
            let doubled = !self.serving && self.store.view().links() / 2 >= self.links_at_start;
            let usual = self.fold_limits();
            self.begin_checkpoint(if doubled { FoldLimits { merge_ratio: usize::MAX, ..usual } } else { usual });
            self.finish_checkpoint();
        }
    }

    /// From here on, each commit is published. The segments are verified in the background.
    pub(crate) fn start_serving(&mut self) -> Reader {
        self.serving = true;
        let reader = self.store.reader();
        let (disk, scrubbed) = (Arc::clone(self.store.disk()), reader.clone());
        let scrub =
            move || shunt_snapshot::scrub(&*disk, &scrubbed).iter().for_each(|fault| tracing::error!("{fault}"));
        if let Err(error) = background::spawn("scrub", scrub) {
            tracing::warn!("cannot start to verify the segments: {error}");
        }
        reader
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.store.is_stopped()
    }

    /// Ends and starts checkpoints as they fall due.
    pub(crate) fn maintain(&mut self) {
        let shards = self.store.view().shards().as_slice().len();
        let due_bytes = (shards * LOG_BYTES_PER_SHARD).max(if self.serving { LOG_BYTES } else { BULK_LOG_BYTES });
        if self.checkpoint.as_ref().is_some_and(JoinHandle::is_finished) || self.store.log_bytes() > BACKLOG * due_bytes
        {
            self.finish_checkpoint();
        }
        let idle = self.serving && self.last_write.elapsed() >= IDLE;
        let due = self.store.log_bytes() >= if idle { IDLE_LOG_BYTES } else { due_bytes };
        if due && self.checkpoint.is_none() && !self.is_stopped() && Instant::now() >= self.retry_at {
            self.begin_checkpoint(self.fold_limits());
        }
        self.store.reclaim();
    }

    fn fold_limits(&self) -> FoldLimits {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        FoldLimits { threads: if self.serving { 1 } else { cores.min(BULK_THREADS) }, ..FoldLimits::default() }
    }

    fn begin_checkpoint(&mut self, limits: FoldLimits) {
        let checkpoint = match self.store.begin_checkpoint() {
            Ok(checkpoint) => checkpoint,
            Err(error) => return self.postpone(&error),
        };
        let serving = self.serving;
        let run = move || {
            let done = checkpoint.run(limits);
            if serving {
                done.warm();
            }
            done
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
        if let Err(error) = self.store.finish_checkpoint(thread.join().expect("a checkpoint does not panic")) {
            self.postpone(&error);
        }
        background::return_freed_memory();
    }

    fn postpone(&mut self, error: &dyn std::error::Error) {
        tracing::warn!("a checkpoint failed, and the log keeps its changes: {error}");
        self.retry_at = Instant::now() + RETRY;
    }
}

impl Drop for Writer {
    /// A checkpoint must not outlive the directory's lock.
    fn drop(&mut self) {
        self.finish_checkpoint();
    }
}
