//! Everything that shunt keeps on disk: the write-ahead log, segment files and the manifest that ties them.
//!
//! A [`Store`] makes a change durable before the table shows it. A [`Checkpoint`] folds the table into segments and
//! cuts the log. All file access but the [`Lock`] and the [`Notes`] goes through [`Disk`]. `docs/formats.md` gives the bytes and
//! argues each crash.

mod check;
mod checkpoint;
mod disk;
mod error;
mod frame;
mod lock;
mod manifest;
mod mapping;
mod names;
mod notes;
mod recovery;
mod sealed;
mod store;
#[cfg(feature = "test-disk")]
pub mod test_disk;
mod wal;

pub use check::{Report, check, scrub};
pub use checkpoint::{Checkpoint, Checkpointed};
pub use disk::{Directory, Disk, DiskFile};
pub use error::Error;
pub use lock::{Holder, Lock};
pub use manifest::Identity;
pub use notes::{Notes, check_notes};
pub use sealed::Sealed;
pub use store::Store;
