//! The click path: it counts clicks, keeps them in a spool on disk, and answers stats queries. A redirect never waits
//! for any of it.
//!
//! ```text
//! worker: Recorder --buffers--> aggregator --batches--> spool --feeder--> stats store
//!                                                             \-feeder--> any other Sink
//! ```
//!
//! Each worker's [`Recorder`] appends to buffers that it lends to the aggregator thread. That thread classifies the
//! visitors and appends a [`SpoolBatch`] to the spool about once a second. Each [`Sink`] is fed from its own cursor in
//! the spool, and the embedded stats store is one of them. [`Clicks`] runs it all.
//!
//! A node whose clicks are counted elsewhere spools them in an [`Outbox`]. From there each batch goes into a
//! [`ReplicatedLog`] as a [`ClickBatch`], and so reaches the spool of every node that applies that log.
//!
//! Clicks that a CDN answered from its cache come from its logs, which [`cdn_log`] reads.

mod aggregator;
mod batch;
mod cdn_import;
pub mod cdn_log;
mod check;
mod click_batch;
mod damage;
mod error;
mod feeder;
mod folders;
mod handover_spool;
mod intake;
mod link_id;
mod metrics;
mod miss_detail;
mod outbox;
mod pipeline;
mod progress;
mod replicated_log;
mod sink;
mod software;
mod spool;
mod stats;
#[cfg(any(test, feature = "test-batches"))]
pub mod test_batches;
#[cfg(test)]
mod tests;
mod threads;
mod top_counts;

pub use aggregator::VisitorConfig;
pub use batch::{Click, SpoolBatch};
pub use cdn_import::{CdnClick, CdnImportCounts};
pub use check::{check_files, check_stats};
pub use click_batch::ClickBatch;
pub use error::{BotListError, BoxError, Error};
pub use handover_spool::{HandoverImport, HandoverSpool};
pub use intake::{
    BotList, ClickedLink, Countries, Destination, MAX_AGENT_BYTES, Recorder, Recorders, Visitor, client_address,
};
pub use link_id::{LinkId, SlotEpoch};
pub use metrics::{ClickMetrics, SinkMetrics};
pub use miss_detail::{MissDetail, miss_id};
pub use outbox::Outbox;
pub use pipeline::{Clicks, ClicksConfig};
pub use replicated_log::ReplicatedLog;
pub use sink::Sink;
pub use stats::{
    Breakdowns, ClickCounts, ExportCursor, ExportScope, PartialReport, Retention, StatsReport, StatsSource,
    StatsSubject,
};
pub use threads::ClickThreads;
