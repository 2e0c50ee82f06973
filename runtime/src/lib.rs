//! Threads, and the clock and network that tests can replace. This crate knows nothing of links or clusters.
//!
//! - [`time`], [`net`], [`channel`], [`Stop`] and [`Wakeup`] are how a node waits and how it reaches other nodes. They
//!   are thin wrappers of tokio and the standard library. With the feature `simulation`, a test can put them on a
//!   simulated clock and network.
//! - [`background`] starts low-priority threads, [`urgent`] lists the opposite, and [`panics`] bounds what a panic costs.
//! - [`allocator`] says how memory is taken from the kernel and given back.
//! - [`outbound`] makes HTTP requests to servers that the operator has named.

pub mod allocator;
pub mod background;
pub mod channel;
mod log_throttle;
mod memory;
pub mod net;
pub mod outbound;
pub mod panics;
mod signals;
#[cfg(feature = "simulation")]
pub mod simulation;
pub mod time;
pub mod urgent;
mod watched_file;

pub use log_throttle::LogThrottle;
pub use memory::{memory_limit, usable_memory};
pub use signals::{Stop, Wakeup};
pub use time::{unix_ms, unix_now};
pub use watched_file::WatchedFile;

/// A seed for a generator of jitter, drawn from the running simulation's own. It is `None` outside a simulation.
pub fn simulated_seed() -> Option<u64> {
    #[cfg(feature = "simulation")]
    return simulation::draw_seed();
    #[cfg(not(feature = "simulation"))]
    None
}
