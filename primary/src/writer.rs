//! Commits groups of changes, and decides when to checkpoint.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use aes::cipher::KeyInit;
use arc_swap::ArcSwap;
use sha2::{Digest, Sha256};
use shunt_engine::{Draft, FoldLimits};
use shunt_runtime::{background, unix_now};
use shunt_snapshot::{Checkpointed, Directory, Disk, Notes, Store};

use crate::caller::Caller;
use crate::changes::Changes;
use crate::error::Error;
use crate::keyspace::Space;
use crate::links::{ImportBatch, Imported, Minter};
use crate::policy::Judge;
use crate::reads::{Reads, read};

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
/// A log that fills within this time is a burst.
const BURST: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(400);
const RETRY: Duration = Duration::from_secs(10);

pub struct Writer {
    store: Store,
    notes: Notes,
    minter: Minter,
    judge: Arc<ArcSwap<Judge>>,
    links_at_start: u64,
    serving: bool,
    holds_freed_memory: bool,
    checkpoint: Option<JoinHandle<Checkpointed>>,
    last_write: Instant,
    /// The first write that no checkpoint has taken.
    log_began: Option<Instant>,
    retry_at: Instant,
}

impl Writer {
    /// The caller holds the directory's lock.
    pub fn open(directory: &Path) -> Result<Self, Error> {
        Self::open_on(Arc::new(Directory::new(directory)?), directory)
    }

    /// With the table and the log on any disk. The notes need a real directory.
    pub fn open_on(disk: Arc<dyn Disk>, directory: &Path) -> Result<Self, Error> {
        let store = Store::open(disk, Some(directory))?;
        let notes = store.notes().expect("given a directory").clone();
        let registry = read(&notes, &Space::Registry.key())?.unwrap_or_default();
        Ok(Self {
            notes,
            judge: Arc::new(ArcSwap::from_pointee(Judge::default().with_registry(Arc::new(registry)))),
            minter: Minter::new(store.identity().mint_key, store.view().reserved()),
            links_at_start: store.view().links(),
            store,
            serving: false,
            holds_freed_memory: false,
            checkpoint: None,
            last_write: Instant::now(),
            log_began: None,
            retry_at: Instant::now(),
        })
    }

    /// Returns once all that `work` did is durable and served. After an error, none of it is served.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error>) -> Result<T, Error> {
        self.maintain();
        let judge = Judge::clone(&self.judge.load());
        let mut changes = Changes::new(Draft::new(self.store.view()), &self.notes, &mut self.minter, judge, unix_now());
        let outcome = work(&mut changes)?;
        let (draft, registry) = changes.finish()?;
        if let Some(payload) = draft.finish() {
            self.store.commit(&payload)?;
            self.last_write = Instant::now();
            self.log_began.get_or_insert(self.last_write);
        }
        if !Arc::ptr_eq(&registry, &self.judge.load().registry) {
            self.judge.rcu(|judge| judge.with_registry(Arc::clone(&registry)));
        }
        Ok(outcome)
    }

    /// The block lists are not loaded here, so the next server judges all links again.
    pub fn import(&mut self, batch: ImportBatch) -> Result<Imported, Error> {
        self.write(|changes| {
            let before = changes.bytes();
            let imported = changes.import(&Caller::LOCAL, batch)?;
            if changes.bytes() > before {
                changes.judge_all_again();
            }
            Ok(imported)
        })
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
        background::return_freed_memory();
    }

    /// From here on, each commit is published. The segments are verified in the background.
    pub(crate) fn start_serving(&mut self) -> Reads {
        self.serving = true;
        let reader = self.store.reader();
        let (disk, scrubbed) = (Arc::clone(self.store.disk()), reader.clone());
        let scrub =
            move || shunt_snapshot::scrub(&*disk, &scrubbed).iter().for_each(|fault| tracing::error!("{fault}"));
        if let Err(error) = background::spawn("scrub", scrub) {
            tracing::warn!("cannot start to verify the segments: {error}");
        }
        let key = |purpose| -> [u8; 32] {
            Sha256::new_with_prefix(purpose).chain_update(self.store.identity().mint_key).finalize().into()
        };
        let cursors = Arc::new(aes::Aes256::new(&key("cursors").into()));
        let visitor_key = u64::from_le_bytes(key("visitors").as_chunks().0[0]);
        Reads { table: reader, visitor_key, notes: self.notes.clone(), cursors, judge: Arc::clone(&self.judge) }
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
            // In a burst of writes, a segment more in a shard costs less than rewriting the others each time.
            let (usual, is_burst) = (
                self.fold_limits(),
                self.serving && !idle && self.log_began.is_some_and(|began| began.elapsed() < BURST),
            );
            self.begin_checkpoint(if is_burst { FoldLimits { merge_ratio: 1, ..usual } } else { usual });
        }
        self.store.reclaim();
        // While writes go on, the next checkpoint would only fault the same pages in again.
        if self.last_write.elapsed() >= PAUSE && std::mem::take(&mut self.holds_freed_memory) {
            background::return_freed_memory();
        }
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
        self.log_began = None;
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
        self.holds_freed_memory = true;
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
