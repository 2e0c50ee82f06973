//! From a worker's buffers to a batch.

mod address;
mod bots;
mod builder;
mod classifier;
mod countries;
mod folder;
mod recorder;
mod split;

pub use self::address::client_address;
pub(crate) use self::builder::Builder;
pub(crate) use self::classifier::Classifier;
pub(crate) use self::folder::Folder;
pub use self::recorder::{Recorder, Recorders, Visitor};
pub use self::split::Destination;
