//! The intervals on which an edge and its upstream agree.

use std::time::Duration;

/// How often an upstream sends a heartbeat.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
/// An upstream that misses six heartbeats is given up.
pub const UPSTREAM_TIMEOUT: Duration = Duration::from_millis(1500);
/// How often an edge reports its progress.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// An edge that sends no report for this long is no longer connected.
pub const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// An edge looks for another upstream when its own lags by more than this.
pub const MAX_LAG: Duration = Duration::from_secs(2);
/// It moves only to one that lags by less than this.
pub const GOOD_LAG: Duration = Duration::from_secs(1);
/// How often it looks.
pub const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
/// The longest that `?wait=edges` waits.
pub(crate) const EDGE_WAIT_LIMIT: Duration = Duration::from_secs(3);
