//! Compacts one view into segment files, names them in a new manifest, and cuts the log behind it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use shunt_engine::{CompactionLimits, Shards, View};

use crate::click_batches::QueueState;
use crate::disk::Disk;
use crate::error::Error;
use crate::frame::LogId;
use crate::identity::Identity;
use crate::manifest::{Manifest, ShardEntry};
use crate::metadata::MetadataStore;
use crate::observer::StoreObserver;
use crate::segments::SegmentFiles;
use crate::{names, residency, wal};

/// The slow part of a checkpoint. It may run on any thread, while the store goes on committing.
pub struct Checkpoint {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) identity: Identity,
    pub(crate) view: View,
    pub(crate) metadata: Option<MetadataStore>,
    pub(crate) click_batches: QueueState,
    pub(crate) observer: Option<Arc<dyn StoreObserver>>,
    /// This is false if the store's caller keeps the log, and cuts it itself.
    pub(crate) cuts_log: bool,
    /// Whether it must leave nothing that has been erased in any file.
    pub(crate) is_purge: bool,
    pub(crate) applied: LogId,
    pub(crate) last_segment_id: u64,
    pub(crate) log_bytes: usize,
}

/// This must be given to [`crate::Store::finish_checkpoint`], whether the checkpoint succeeded or not.
pub struct CheckpointOutcome {
    pub(crate) shards: Result<Shards, Error>,
    last_old_segment_id: u64,
    pub(crate) last_segment_id: u64,
    pub(crate) log_bytes: usize,
}

impl Checkpoint {
    pub fn run(self, mut limits: CompactionLimits) -> CheckpointOutcome {
        if self.is_purge {
            limits.merge_ratio = CompactionLimits::WHOLE;
        }
        let mut files = SegmentFiles::new(&*self.disk, self.last_segment_id);
        let shards = self.write(limits, &mut files);
        // After a failed sync the new manifest may be the one on disk, so its segments must stay.
        if shards.as_ref().is_err_and(|error| !matches!(error, Error::Stopped(_))) {
            for id in self.last_segment_id + 1..=files.last_id {
                _ = self.disk.remove(&names::segment(id));
            }
        }
        CheckpointOutcome {
            shards,
            last_old_segment_id: self.last_segment_id,
            last_segment_id: files.last_id,
            log_bytes: self.log_bytes,
        }
    }

    fn write(&self, limits: CompactionLimits, files: &mut SegmentFiles<'_>) -> Result<Shards, Error> {
        let shards = self.view.compact(limits, files)?;
        files.sync_all()?;
        // After a panic from here on, as after a failed sync, either manifest may be the one on disk.
        let installed = catch_unwind(AssertUnwindSafe(|| self.install(shards, files)));
        installed.unwrap_or_else(|_| Err(Error::Stopped("a checkpoint has panicked".into())))
    }

    fn install(&self, shards: Shards, files: &SegmentFiles<'_>) -> Result<Shards, Error> {
        let _changing = self.observer.as_ref().map(|observer| observer.hold_files());
        if let Some(metadata) = &self.metadata {
            metadata.flush()?;
            // This comes before the manifest, so that after a crash the log asks for it again.
            if self.is_purge {
                metadata.compact_whole()?;
            }
        }
        self.disk.sync_names()?;
        let manifest = Manifest {
            version: Manifest::version_at(self.view.level()),
            identity: self.identity,
            applied: self.applied,
            last_segment_id: files.last_id,
            shards: ShardEntry::list(&shards),
            catalogue: self.view.catalogue(),
            click_batches: self.click_batches.clone(),
        };
        manifest.write(&*self.disk)?;
        manifest.remove_unused_segments(&*self.disk);
        if self.cuts_log {
            wal::cut(&*self.disk, self.applied.index);
        }
        if let Some(observer) = &self.observer {
            observer.checkpointed(self.applied.index);
        }
        self.compact_metadata();
        Ok(shards)
    }

    /// The checkpoint is already durable, so an error here does not fail it.
    fn compact_metadata(&self) {
        let Some(metadata) = &self.metadata else { return };
        let Err(error) = metadata.compact(self.log_bytes) else { return };
        tracing::warn!("cannot compact: {error}");
        if let Some(observer) = &self.observer
            && error.is_damage()
        {
            observer.damaged();
        }
    }
}

impl CheckpointOutcome {
    /// Reads the new segments into memory, as far as the table fits in `memory_bytes`.
    pub fn warm(&self, disk: &dyn Disk, memory_bytes: usize) {
        if let Ok(shards) = &self.shards {
            residency::prefault_new(disk, shards, self.last_old_segment_id, memory_bytes);
        }
    }
}
