//! Everything that shunt keeps on disk: the write-ahead log, segment files and the manifest that ties them.
//!
//! A [`Store`] makes a change durable before the table shows it. A [`Checkpoint`] folds the table into segments and
//! cuts the log. A [`Listing`] describes a checkpoint's files, and an [`Incoming`] puts a copy of them in the place of a
//! directory's own. Those two, the [`Lock`] and the [`Notes`] use real files; all else goes through [`Disk`].
//! `docs/formats.md` gives the bytes and argues each crash.

mod check;
mod checkpoint;
mod disk;
mod error;
mod frame;
mod incoming;
mod listing;
mod lock;
mod manifest;
mod mapping;
mod names;
mod notes;
mod parcels;
mod recovery;
mod residence;
mod sealed;
mod store;
mod syncs;
#[cfg(feature = "test-disk")]
pub mod test_disk;
mod usage;
mod wal;

pub use check::{Report, check, scrub};
pub use checkpoint::{Checkpoint, Checkpointed};
pub use disk::{Directory, Disk, DiskFile};
pub use error::Error;
pub use frame::{LogId, Record};
pub use incoming::{Incoming, Source};
pub use listing::{Hashes, Listing, Shelved, shelve_checkpoint};
pub use lock::{Holder, Lock};
pub use manifest::{Identity, Saved};
pub use notes::{Notes, check_notes};
pub use parcels::Parcels;
pub use sealed::Sealed;
pub use store::{Observer, Position, Recovered, Store, holds_no_data};
pub use syncs::SyncTimes;
pub use usage::Usage;
pub use wal::Wal;
