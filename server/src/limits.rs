//! The bounds on what one client can make a worker hold or do.

use std::sync::LazyLock;

pub use shunt_engine::limits::REQUEST_TARGET_BYTES;
use shunt_engine::limits::{ADDED_HEADER_BYTES, LOCATION_ROOM_BYTES};

/// The largest request line with its headers. A larger one gets 431.
pub const HEAD_BYTES: usize = 32 * 1024;

/// The most headers in a request. More get 431.
pub const HEADERS: usize = 128;

/// A body is skipped up to this size. Past it the request is answered and the connection closed.
pub const BODY_BYTES: u64 = 1024 * 1024;

/// The largest form with a password. A larger one gets 413.
pub const FORM_BYTES: usize = 4096;

/// The largest PROXY header of version 2. Clouds' balancers send about a hundred bytes.
pub const PROXY_HEADER_BYTES: usize = 4096;

/// The most that a client may send before its TLS handshake is over. Browsers send under 3 KB.
pub const HANDSHAKE_BYTES: usize = 16 * 1024;

/// The most streams of an HTTP/2 connection that may wait at once. A further one is refused, and may be sent again.
pub const HTTP2_STREAMS: usize = 128;
/// The same holds once its waiting streams take this much memory.
pub const HTTP2_HELD_BYTES: usize = 1024 * 1024;
/// The largest compressed head. It leaves room to answer 431, and a larger one ends the connection.
pub const HTTP2_BLOCK_BYTES: usize = 2 * HEAD_BYTES;
/// The most frames that a head may take after its first. More end the connection.
pub const HTTP2_CONTINUATIONS: usize = 16;
/// The most frames in a burst that ask for no answer, such as pings and resets. More end the connection.
pub const HTTP2_SPARE_FRAMES: u32 = 1000;
/// The largest page that an operator may supply. It is no larger than the largest redirect.
pub const PAGE_BYTES: usize = 64 * 1024;

/// Once a connection's answers reach this size, the other connections get their turn.
pub const TURN_BYTES: usize = 32 * 1024;

/// The spare capacity that a turn needs: its share, a second one that HTTP/2 may have begun within the first, then the
/// largest answer with its added headers, and what TLS adds.
pub const TURN_ROOM_BYTES: usize = 2 * TURN_BYTES + LOCATION_ROOM_BYTES + ADDED_HEADER_BYTES + 4096;

/// The buffer for all the answers of one round.
pub(crate) const OUTPUT_BYTES: usize = 1024 * 1024;

/// The size of one read. It is an odd number of cache lines, so that the starts of buffers do not compete for one cache
/// set.
pub(crate) const READ_BYTES: usize = 71 * 64;

/// A connection that must keep bytes between rounds borrows a buffer of this size, and grows it only past that.
pub(crate) const SPARE_BYTES: usize = 2 * READ_BYTES;

/// The number of buffers that a worker keeps ready to lend.
pub(crate) const SPARES: usize = 256;

/// The most that a worker's connections may buffer in all. Past it, those that hold more than two spare buffers are
/// closed.
pub(crate) fn buffered_bytes() -> usize {
    (worker_memory() / 8).min(64 * 1024 * 1024)
}

/// The default limit on one worker's connections. With the kernel's buffers and a TLS session, each takes about 16 KiB.
pub(crate) fn connections() -> usize {
    (worker_memory() / 2 / (16 * 1024)).min(65_536)
}

/// Returns one core's share of a container's limit.
fn worker_memory() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        shunt_runtime::memory_limit().map_or(usize::MAX, |limit| (limit as usize / cores).max(8 * 1024 * 1024))
    });
    *BYTES
}

/// The most that the kernel queues, unsent, for one client. It would otherwise hold megabytes for one that never reads.
pub(crate) const KERNEL_UNSENT_BYTES: i32 = 128 * 1024;

/// How often deadlines are checked.
pub(crate) const SWEEP_MS: u64 = 200;

/// How long a refused client may go on sending. Closing on unread bytes resets the connection and loses the refusal.
pub(crate) const LINGER_MS: u64 = 2000;

/// When a drain starts, requests already on their way get this long to arrive.
pub(crate) const DRAIN_GRACE_MS: u64 = 200;

/// This replaces it when a successor serves the port. A client that asks within it is told to close, so it meets no
/// reset.
pub(crate) const HANDOVER_GRACE_MS: u64 = 1000;

/// The most sockets that one worker listens on. io_uring keeps at least one accept waiting on each.
pub(crate) const LISTENERS: usize = 64;

/// When no more connections fit, one that has finished no request for this long is closed.
pub(crate) const CROWDED_IDLE_MS: u64 = 1000;

/// The reads of this many connections are shown to the protocol together, before any of them is answered.
pub(crate) const READ_BATCH: usize = 32;
