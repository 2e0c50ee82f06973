//! The way from a worker's buffers to a batch.

mod address;
mod bots;
mod buffer;
mod builder;
mod classifier;
mod countries;
mod drainer;
mod misses;
mod recorder;
mod split;

pub use self::address::client_address;
pub use self::bots::BotList;
pub use self::buffer::MAX_AGENT_BYTES;
pub(crate) use self::builder::{BatchBuilder, FinishedBatch};
pub(crate) use self::classifier::{Classifier, VisitorDetail};
pub use self::countries::Countries;
pub(crate) use self::drainer::Drainer;
pub use self::recorder::{ClickedLink, Recorder, Recorders, Visitor};
pub use self::split::Destination;
pub(crate) use self::split::split;
