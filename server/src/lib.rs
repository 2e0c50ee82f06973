//! The redirect port: one worker thread for each core, each with its own listener.
//!
//! [`Redirects`] turns request bytes into answer bytes. A [`Connection`] adds buffering and deadlines to any such
//! [`Protocol`]. Neither does I/O or reads a clock: two thin drivers, io_uring and epoll, move the bytes.

mod connection;
mod context;
mod epoll;
mod http;
pub mod limits;
mod listener;
mod pacer;
mod protocol;
mod uring;
mod workers;

pub use connection::{Connection, Next};
pub use context::{Context, Now, Timeouts};
pub use http::Redirects;
pub use protocol::{Progress, Protocol, Then};
pub use workers::{Config, Driver, Listeners, Server, StartError};
