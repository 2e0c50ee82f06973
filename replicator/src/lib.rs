//! Copies of the data on other nodes: voters that agree on the log, edges that follow it, and backups.
//!
//! A [`Node`] holds a data directory in one [`Role`], and says by which [`Route`] a request reaches the primary. Nodes
//! talk through each other's control ports, in a protocol of their own, on a thread of its own. `docs/clusters.md` is
//! for operators, and `docs/formats.md` has the bytes.

mod answer;
pub mod backup;
mod contact;
mod copy;
mod credentials;
mod downstream;
mod edge;
mod error;
mod feed;
mod host;
mod marks;
mod net;
mod node;
mod standing;
mod voter;

pub use contact::Route;
pub use downstream::Awaited;
pub use error::Error;
pub use host::{Services, StartServices};
pub use marks::{check_writable, is_edges};
pub use net::{Address, Stream, Trust, starts_cluster_talk};
pub use node::{Config, MOST_HOPS, Node, Role, Running};
pub use standing::{EdgeStanding, Member, Part, Standing};
pub use voter::Change;
