//! The time, which a driver reads once for each round and passes down.

use std::time::UNIX_EPOCH;

use rustix::time::{ClockId, clock_gettime};

#[derive(Debug, Clone, Copy, Default)]
pub struct Now {
    /// Deadlines use this clock, so that a change of the date does not move them.
    pub monotonic_us: u64,
    pub unix_seconds: u64,
}

impl Now {
    #[inline]
    pub fn read() -> Self {
        let monotonic = clock_gettime(ClockId::Monotonic);
        Self {
            monotonic_us: monotonic.tv_sec as u64 * 1_000_000 + monotonic.tv_nsec as u64 / 1000,
            unix_seconds: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        }
    }

    #[inline]
    pub(crate) fn monotonic_ms(self) -> u64 {
        self.monotonic_us / 1000
    }
}

/// Returns the CPU time of the calling thread. Unlike [`Now::read`], it takes a system call.
pub(crate) fn thread_cpu_us() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
