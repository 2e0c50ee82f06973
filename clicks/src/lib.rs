//! The click path. A redirect never waits for any of it.
//!
//! Each worker's [`Recorder`] appends to buffers that it lends to one folding thread. That thread classifies the
//! visitors and writes batches to a spool on disk. Each [`Sink`] is fed from its own place in the spool, and the
//! embedded store, which answers for [`Figures`], is one of them. [`Clicks`] runs it all.

mod batch;
mod error;
mod feeder;
mod intake;
mod logged;
mod pipeline;
pub mod sink;
mod spool;
mod stats;
#[cfg(test)]
mod tests;

pub use batch::{Batch, Link};
pub use error::Error;
pub use intake::{Recorder, Recorders, Visitor, client_address};
pub use logged::{Added, Logged};
pub use pipeline::{Clicks, Config, Metrics, Running, SinkMetrics};
pub use sink::Sink;
pub use stats::{Counts, Figures, Report, Retention, Subject, check};
