//! The links' data on disk: the write-ahead log, the table's segments, the manifest that names them, and the metadata
//! store.
//!
//! A [`Store`] makes a change durable before the table shows it. A [`Checkpoint`] compacts the table into segments and
//! cuts the log. A [`CheckpointListing`] describes a checkpoint's files, and an [`IncomingCopy`] replaces a directory's
//! data with a copy of them. Those two, the [`Lock`], the [`MetadataStore`], the [`HashCache`] and [`DiskUsage`] use
//! real files. All else goes through [`Disk`], which tests can replace. `docs/internals/formats.md` gives the bytes and
//! argues each crash.

mod check;
mod checkpoint;
mod checksummed;
mod click_batches;
mod disk;
mod error;
mod frame;
mod hashes;
mod identity;
mod incoming;
mod install;
mod listing;
mod lock;
mod lock_holder;
mod log_file;
mod manifest;
mod mapping;
mod metadata;
mod names;
mod observer;
mod recovery;
mod residency;
mod segments;
mod store;
mod sync_times;
#[cfg(feature = "test-disk")]
pub mod test_disk;
mod usage;
mod wal;

pub use check::{CheckReport, check, scrub};
pub use checkpoint::{Checkpoint, CheckpointOutcome};
pub use checksummed::ChecksummedFile;
pub use click_batches::ClickBatchQueue;
pub use disk::{Directory, Disk, DiskFile};
pub use error::Error;
pub use frame::{LogId, Record};
pub use hashes::HashCache;
pub use identity::Identity;
pub use incoming::{CopySource, IncomingCopy};
pub use listing::{CheckpointFile, CheckpointListing, checkpoint_files};
pub use lock::Lock;
pub use lock_holder::LockHolder;
pub use manifest::CheckpointInfo;
pub use metadata::{MetadataStore, check_metadata};
pub use observer::{StoreObserver, TablePosition};
pub use store::{RecoveredLog, Store, holds_no_data};
pub use sync_times::SyncTimes;
pub use usage::DiskUsage;
pub use wal::Wal;
