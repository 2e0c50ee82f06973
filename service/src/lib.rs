//! What a user can ask of shunt, with each use case written once. Nothing here knows of HTTP.
//!
//! A [`Service`] exists while a node's data is open, and gives each request a [`Context`]. Each use case is a function
//! that takes one. It describes its work as a call, and `routing` has the call answered: directly when there is one group,
//! and by the groups that it concerns when there are several.
//!
//! A [`cluster::Cluster`] exists for the whole life of a node. It finds the primary, and describes the other nodes.

pub mod accounts;
pub mod admission;
pub mod audit;
pub mod bulk;
pub mod cdn;
pub mod changes;
pub mod cluster;
mod context;
pub mod create;
mod dns;
pub mod domains;
pub mod explain;
pub mod export;
pub mod files;
mod hashing;
pub mod history;
pub mod import;
mod incoming;
pub mod limiter;
pub mod links;
mod reputation;
pub mod root;
mod routing;
pub mod rules;
pub mod rulesets;
mod service;
pub mod sign_in;
pub mod stats;
pub mod tags;
pub mod transfer;
pub mod undo;
pub mod unvisited;

pub use context::{Context, NewRedirects, RenderStoredAnswer, blocking};
pub use routing::Gathered;
pub use service::{RunningService, Service, ServiceConfig};
