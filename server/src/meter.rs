//! What the workers count. Each writes only its own counters, so no count needs a locked instruction.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::time::Now;

pub const STATUSES: [u16; 22] =
    [200, 204, 301, 302, 303, 307, 308, 400, 401, 403, 404, 405, 406, 410, 414, 425, 429, 431, 451, 500, 503, 505];
/// The upper bounds of all but the last bucket of [`Readings::durations`].
pub const DURATION_BOUNDS_US: [u64; 11] = [50, 100, 250, 500, 1000, 2500, 5000, 10_000, 50_000, 250_000, 1_000_000];
const ROUNDS_PER_SAMPLE: u32 = 8;

/// Returns the index of a status in [`STATUSES`]. A rule may give one that is not listed, which counts as 400 or 500.
#[inline(always)]
pub(crate) fn status_index(status: u16) -> usize {
    const INDEXES: [u8; 600] = {
        let mut indexes = [0; 600];
        let mut index = 0;
        // A round status comes before the others of its class, and so fills in for all that are not listed.
        while index < STATUSES.len() {
            let status = STATUSES[index] as usize;
            let mut covered = if status.is_multiple_of(100) { status + 99 } else { status };
            while covered >= status {
                indexes[covered] = index as u8;
                covered -= 1;
            }
            index += 1;
        }
        indexes
    };
    INDEXES[usize::from(status)].into()
}

/// Only one thread may write a counter.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub fn add(&self, more: u64) {
        self.0.store(self.get() + more, Ordering::Relaxed);
    }

    #[inline(always)]
    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// One worker's counters. They share no cache line with another worker's.
#[derive(Default)]
#[repr(align(128))]
pub struct Meter {
    pub(crate) answers: [Counter; STATUSES.len()],
    pub(crate) full_handshakes: Counter,
    pub(crate) resumed_handshakes: Counter,
    pub(crate) failed_handshakes: Counter,
    pub(crate) early_data: Counter,
    pub(crate) http2_connections: Counter,
    pub(crate) http2_errors: Counter,
    pub(crate) unlogged: Counter,
    pub(crate) cold_pages: Counter,
    connections: AtomicU64,
    durations: [Counter; DURATION_BOUNDS_US.len() + 1],
    duration_sum_us: Counter,
}

impl Meter {
    #[inline]
    fn answered(&self) -> u64 {
        self.answers.iter().map(Counter::get).sum()
    }
}

/// Times some rounds. Each answer of such a round counts as having taken all of it.
#[derive(Default)]
pub(crate) struct Stopwatch {
    rounds_to_skip: u32,
    sample: Option<Sample>,
}

/// The start of a round that is being timed.
#[derive(Clone, Copy)]
struct Sample {
    started_us: u64,
    answered_before: u64,
}

impl Stopwatch {
    #[inline]
    pub fn begin_round(&mut self, meter: &Meter, now: Now) {
        self.sample = (self.rounds_to_skip == 0)
            .then(|| Sample { started_us: now.monotonic_us, answered_before: meter.answered() });
        self.rounds_to_skip = self.rounds_to_skip.saturating_sub(1);
    }

    #[inline]
    pub fn end_round(&mut self, meter: &Meter, connections: usize, clock: fn() -> Now) {
        meter.connections.store(connections as u64, Ordering::Relaxed);
        let Some(Sample { started_us, answered_before }) = self.sample else { return };
        let answers = meter.answered() - answered_before;
        if answers > 0 {
            let took_us = clock().monotonic_us - started_us;
            meter.durations[DURATION_BOUNDS_US.partition_point(|&bound| bound < took_us)].add(answers);
            meter.duration_sum_us.add(answers * took_us);
            self.rounds_to_skip = ROUNDS_PER_SAMPLE - 1;
        }
    }
}

/// The meters of all workers, including those that have ended.
#[derive(Clone, Default)]
pub struct Meters(Arc<Mutex<Vec<Arc<Meter>>>>);

pub struct Readings {
    /// The counts are in the order of [`STATUSES`].
    pub answers: [u64; STATUSES.len()],
    pub durations: [u64; DURATION_BOUNDS_US.len() + 1],
    pub duration_sum_us: u64,
    pub connections: u64,
    pub full_handshakes: u64,
    pub resumed_handshakes: u64,
    pub failed_handshakes: u64,
    /// Handshakes whose early data was accepted.
    pub early_data: u64,
    pub http2_connections: u64,
    /// Those that were ended because the client broke the protocol or a limit.
    pub http2_errors: u64,
    /// Answers for which the access log had no room, in memory or on disk.
    pub unlogged: u64,
    /// Pages of the table that visits have waited for.
    pub cold_pages: u64,
}

impl Meters {
    pub fn add(&self) -> Arc<Meter> {
        let meter = Arc::<Meter>::default();
        self.0.lock().expect("no holder panics").push(Arc::clone(&meter));
        meter
    }

    pub fn read(&self) -> Readings {
        let meters = self.0.lock().expect("no holder panics");
        let sum = |count: &dyn Fn(&Meter) -> &Counter| meters.iter().map(|meter| count(meter).get()).sum();
        Readings {
            answers: std::array::from_fn(|at| sum(&|meter| &meter.answers[at])),
            durations: std::array::from_fn(|at| sum(&|meter| &meter.durations[at])),
            duration_sum_us: sum(&|meter| &meter.duration_sum_us),
            connections: meters.iter().map(|meter| meter.connections.load(Ordering::Relaxed)).sum(),
            full_handshakes: sum(&|meter| &meter.full_handshakes),
            resumed_handshakes: sum(&|meter| &meter.resumed_handshakes),
            failed_handshakes: sum(&|meter| &meter.failed_handshakes),
            early_data: sum(&|meter| &meter.early_data),
            http2_connections: sum(&|meter| &meter.http2_connections),
            http2_errors: sum(&|meter| &meter.http2_errors),
            unlogged: sum(&|meter| &meter.unlogged),
            cold_pages: sum(&|meter| &meter.cold_pages),
        }
    }
}
