//! Builds the parts of a server from its settings, with one file for each part. `process` decides when they run.

pub mod clicks;
pub mod node;
pub mod policy;
pub mod role;
pub mod services;
mod sign_in;
mod sinks;
pub mod tls;
pub mod workers;
