//! Replicates the data of one group: voters that agree on the log, edges that follow it, and backups.
//!
//! A [`Node`] holds a data directory in one [`Role`], and says by which [`Route`] a request reaches the primary. Nodes
//! talk through each other's control ports, in a binary protocol, on a thread of their own.
//!
//! This crate knows of no other group. The layer that does builds on [`extension`].
//! `docs/reference/clusters.md` is for operators, and `docs/internals/formats.md` has the bytes.

mod advice;
pub mod backup;
mod config;
mod context;
mod copy;
mod credentials;
mod data;
mod edge;
mod edge_registry;
mod error;
mod examination;
mod net;
mod node;
mod observations;
mod relay;
mod route;
mod server;
mod single;
mod status;
mod threads;
mod voter;

pub use advice::differing_settings;
pub use config::{Config, Role};
pub use credentials::CredentialStore;
pub use data::DataEvents;
pub use data::markers::{check_restored, check_writable, is_edge_directory, is_voter_directory};
pub use error::{ConsensusError, Error, NotReady, RouteError};
pub use examination::Examination;
pub use net::{
    Address, EdgeProgress, EdgeStatus, MAX_HOPS, Member, NetError, NodeRole, NodeStatus, Problem, ProblemKind, Release,
    SharedSettings, Stream, Trust, TrustError, is_node_connection,
};
pub use node::{Node, RunningNode};
pub use route::{NodeProblem, PrimaryRoute, Route};
pub use status::StatusReporter;
pub use voter::MembershipChange;

/// What a layer above needs to add requests to the protocol, and to run nodes of its own kinds.
///
/// [`Hooks`](crate::extension::Hooks) change how a node opens, and an [`Extension`](crate::extension::Extension)
/// answers the requests that this crate does not know. Both work with the node's
/// [`NodeContext`](crate::extension::NodeContext).
pub mod extension {
    pub use crate::config::{Bootstrap, Hooks};
    pub use crate::context::{ExternalTables, NodeContext};
    pub use crate::data::{Data, Feed, FeedRead};
    pub use crate::edge_registry::{EdgeRegistry, Reporter};
    pub use crate::net::timing::{
        GOOD_LAG, HEARTBEAT_INTERVAL, MAX_LAG, REPORT_INTERVAL, REPORT_TIMEOUT, SEARCH_INTERVAL, UPSTREAM_TIMEOUT,
    };
    pub use crate::net::{
        AuthenticatedPeer, CachedPeer, ClusterId, Dialer, Peer, Privilege, receive, receive_reply, refuse, reply, send,
    };
    pub use crate::server::{Extension, RequestServer, Session};
    pub use crate::threads::{run_blocking, run_on_new_thread};
}
