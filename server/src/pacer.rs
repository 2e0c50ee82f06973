//! Decides when a worker should let requests gather before it wakes.
//!
//! A wake-up costs more than a redirect. While many clients are busy, a short wait shares that cost among them. With
//! few, or while the core has time to spare, a wait would only add latency, so there is none. The exception is visitors
//! who have just connected, and so have spent a round trip already.

const WINDOW_US: u64 = 1000;
/// One request is worth waiting for per this many connections that were read in a window.
const CLIENTS_PER_REQUEST: u32 = 4;
const MIN_WANTED: u32 = 4;
const MAX_WANTED: u32 = 64;
/// If waits gather fewer requests than this on average, there are none for [`BACKOFF_US`].
const MIN_GATHERED: u32 = 2;
const BACKOFF_US: u64 = 100_000;
/// The worker's share of its core is measured over this time.
const LOAD_PERIOD_US: u64 = 20_000;
/// A worker counts as busy if it used this share of its core in the last period. It does not stay busy down to a
/// lower share, or one brief stall would make requests wait for as long as a moderate load lasts.
const BUSY_PERCENT: u64 = 90;

#[derive(Default)]
pub(crate) struct Pacer {
    window: u32,
    window_ends_us: u64,
    backoff_ends_us: u64,
    clients: u32,
    arrivals: u32,
    rounds: u32,
    newcomers: u32,
    wanted: u32,
    load: Load,
}

#[derive(Default, Clone, Copy)]
struct Load {
    measured_at_us: u64,
    cpu_us: u64,
    is_busy: bool,
}

impl Load {
    fn at(self, now_us: u64, read_cpu_us: impl FnOnce() -> u64) -> Self {
        let elapsed_us = now_us - self.measured_at_us;
        if elapsed_us < LOAD_PERIOD_US {
            return self;
        }
        let cpu_us = read_cpu_us();
        let percent = 100 * (cpu_us - self.cpu_us) / elapsed_us;
        Self { measured_at_us: now_us, cpu_us, is_busy: percent >= BUSY_PERCENT }
    }
}

impl Pacer {
    /// Counts a read. `last_window` belongs to its connection, and starts at zero.
    #[inline]
    pub fn count_read(&mut self, last_window: &mut u32) {
        self.arrivals += 1;
        self.newcomers += u32::from(*last_window == 0);
        self.clients += u32::from(std::mem::replace(last_window, self.window) != self.window);
    }

    /// Ends a round. Returns how many events to wait for, within the bounded delay, before the next. `read_cpu_us`
    /// gives the thread's CPU time.
    #[inline]
    pub fn wanted(&mut self, now_us: u64, read_cpu_us: impl FnOnce() -> u64) -> Option<u32> {
        self.rounds += u32::from(self.arrivals > 0);
        if now_us >= self.window_ends_us {
            if self.wanted >= MIN_WANTED && self.arrivals < MIN_GATHERED * self.rounds {
                self.backoff_ends_us = now_us + BACKOFF_US;
            }
            let stale = now_us >= self.window_ends_us + 10 * WINDOW_US;
            let load = self.load.at(now_us, read_cpu_us);
            let is_worthwhile = load.is_busy || 2 * self.newcomers > self.arrivals;
            let wanted = if stale || now_us < self.backoff_ends_us || !is_worthwhile {
                0
            } else {
                self.clients / CLIENTS_PER_REQUEST
            };
            *self = Self {
                window: self.window.wrapping_add(1),
                window_ends_us: now_us + WINDOW_US,
                backoff_ends_us: self.backoff_ends_us,
                wanted: wanted.min(MAX_WANTED),
                load,
                ..Self::default()
            };
        }
        (self.wanted >= MIN_WANTED).then_some(self.wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the share of rounds that end in a wait, with a round every 20 µs and `per_round` reads in each.
    fn waiting_share(clients: usize, per_round: usize, busy_percent: u64) -> f64 {
        waiting_share_with(clients, per_round, |now_us| now_us * busy_percent / 100)
    }

    fn waiting_share_with(clients: usize, per_round: usize, cpu_us_at: impl Fn(u64) -> u64) -> f64 {
        let mut pacer = Pacer::default();
        let mut windows = vec![0; clients];
        let mut next = (0..clients).cycle();
        let waits = (0..50_000).filter(|round| {
            next.by_ref().take(per_round).for_each(|client| pacer.count_read(&mut windows[client]));
            pacer.wanted(round * 20, || cpu_us_at(round * 20)).is_some()
        });
        waits.count() as f64 / 50_000.0
    }

    #[test]
    fn a_few_clients_never_wait() {
        assert_eq!(waiting_share(1, 1, 100), 0.0);
        assert_eq!(waiting_share(8, 8, 100), 0.0);
    }

    #[test]
    fn many_busy_clients_share_wake_ups() {
        assert!(waiting_share(256, 8, 95) > 0.97);
    }

    #[test]
    fn on_a_core_with_time_to_spare_only_new_connections_wait() {
        assert!(waiting_share(256, 8, 60) < 0.01);
        assert!(waiting_share(1_000_000, 8, 60) > 0.99);
    }

    #[test]
    fn waits_end_soon_after_the_core_has_time_again() {
        let full_for_a_tenth = |now_us: u64| now_us * 3 / 4 + now_us.min(100_000) / 4;
        assert!((0.07..0.13).contains(&waiting_share_with(256, 8, full_for_a_tenth)));
    }

    #[test]
    fn one_client_that_keeps_reconnecting_seldom_waits() {
        assert!(waiting_share(50_000, 1, 100) < 0.02);
    }
}
