//! The single writer. It decides everything that a log record must not leave open: validity, codes and the time.
//!
//! A [`Writer`] commits one group of [`Changes`] at a time and keeps the log short. A [`Primary`] runs one on its own
//! thread, and commits together all the requests that arrived during the last sync.

mod address;
mod background;
mod changes;
mod create;
mod details;
mod error;
mod fields;
mod import;
mod mint;
mod primary;
mod writer;

pub use address::{parse_host, parse_target};
pub use changes::Changes;
pub use create::NewLink;
pub use details::Details;
pub use error::Error;
pub use import::{ImportBatch, ImportRow, ImportRules, Imported, Verdict};
pub use primary::{Primary, WriterThread};
pub use writer::{Writer, unix_now};
