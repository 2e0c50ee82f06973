//! The redirect port: one worker thread for each core, each with its own listeners.
//!
//! [`Redirects`] turns request bytes into answer bytes. [`Http2`] puts the second version of HTTP around that, and a
//! [`Wire`] TLS and the PROXY protocol. A [`Connection`] adds buffering and deadlines to any such [`Protocol`]. None of
//! them does I/O or owns a clock: two thin drivers, io_uring and epoll, move the bytes.
//!
//! A worker never blocks. A visit that cannot be answered yet is parked on a token from [`wait`], and the drivers do
//! not know why. Links that are not in the node's own table are found through a [`Router`], which the caller supplies.

mod access_log;
mod admission;
mod assignment;
mod connection;
mod context;
mod epoll;
mod http;
mod http2;
pub mod limits;
mod listener;
pub mod meter;
mod pacer;
mod pager;
mod parked;
mod protocol;
mod realtime;
mod router;
mod time;
mod uring;
pub mod wait;
mod wire;
mod workers;

pub use access_log::{AccessLog, LogWriter, Logger};
pub use admission::{Admission, AdmissionQueue, AdmissionRequest, Guess};
pub use connection::{Connection, Next};
pub use context::{Context, Timeouts};
pub use http::{BasePath, DisabledBy, Explanation, Pages, PagesError, Redirects, Setup, Source, VisitorData};
pub use http2::Http2;
pub use listener::Port;
pub use pager::Pager;
pub use protocol::{Arrival, Drain, PortKind, Progress, Protocol, Then};
pub use router::{NoRouter, Route, Router, Unresolved};
pub use time::Now;
pub use wire::{ProxyHeader, Wire};
pub use workers::{Config, Driver, Server, StartError};
