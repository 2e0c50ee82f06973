//! Lets a visit wait for another thread without blocking its worker.
//!
//! A protocol that cannot answer yet ends its turn with [`crate::Then::Park`] and a [`WaitToken`]. The driver keeps the
//! connection until [`Wakeups`] says that the token is ready, and then gives it another turn. The request is parsed and
//! answered again from its start, so a token that is ready too early does no harm.
//!
//! To add a reason to wait:
//!
//! 1. Give the thread that does the slow work a [`Notifier`], and have each worker [`Wakeups::subscribe`] to it.
//! 2. On the worker, take a [`Subscription::token`] for a key, and only then queue the work.
//! 3. On the other thread, publish the result, and then [`Notifier::notify`] that key.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use rustix::event::{EventfdFlags, eventfd};

/// A notifier's keys are spread over this many counters. Visits that share a counter are tried again together.
const COUNTERS: usize = 4096;

/// Says when a parked connection is worth another turn. It is valid only on the worker that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WaitToken(Condition);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Condition {
    /// The worker's own queue of jobs has got this far. The count wraps.
    JobsDone(u32),
    /// A counter of one of the worker's subscriptions has moved on from the value that was seen.
    Notified { subscription: u8, counter: u16, seen: u16 },
    /// [`Wakeups::events`] has moved on from this, so some other token may be ready.
    AnyEvent(u32),
}

impl WaitToken {
    /// Returns a token that is ready once [`Waker::finish_jobs`] has counted `jobs` in all.
    #[inline]
    pub(crate) fn after_jobs(jobs: u64) -> Self {
        Self(Condition::JobsDone(jobs as u32))
    }

    /// Whether it is one of the tokens that become ready in the order in which they were made.
    #[inline]
    pub(crate) fn is_ordered(self) -> bool {
        matches!(self.0, Condition::JobsDone(_))
    }
}

/// Wakes one worker from another thread.
pub(crate) struct Waker {
    event: OwnedFd,
    /// Counts the jobs done by the one thread that works for this worker alone, and in order.
    jobs_done: AtomicU32,
}

impl Waker {
    pub fn new() -> io::Result<Arc<Self>> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self { event, jobs_done: AtomicU32::new(0) }))
    }

    pub fn finish_jobs(&self, jobs: usize) {
        self.jobs_done.fetch_add(jobs as u32, Ordering::Release);
        self.wake();
    }

    fn wake(&self) {
        _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
    }
}

/// Wakes the visits that wait for a key, on every worker that has subscribed. Its clones share one state.
#[derive(Clone)]
pub struct Notifier(Arc<NotifierState>);

struct NotifierState {
    counters: Box<[AtomicU16]>,
    notifications: AtomicU64,
    /// Workers lock this only as they start.
    wakers: Mutex<Vec<Weak<Waker>>>,
}

impl Default for Notifier {
    fn default() -> Self {
        let counters = (0..COUNTERS).map(|_| AtomicU16::new(0)).collect();
        Self(Arc::new(NotifierState { counters, notifications: AtomicU64::new(0), wakers: Mutex::default() }))
    }
}

impl Notifier {
    /// Makes the tokens of these keys ready. It takes a lock, so it must not be called on a worker.
    pub fn notify(&self, keys: impl IntoIterator<Item = u64>) {
        for key in keys {
            self.0.counters[usize::from(counter_of(key))].fetch_add(1, Ordering::Release);
        }
        self.0.notifications.fetch_add(1, Ordering::Release);
        let mut wakers = self.0.wakers.lock().expect("no holder panics");
        wakers.retain(|waker| waker.strong_count() > 0);
        for waker in wakers.iter().filter_map(Weak::upgrade) {
            waker.wake();
        }
    }

    pub fn notify_all(&self) {
        self.notify(0..COUNTERS as u64);
    }

    #[inline]
    fn read(&self, counter: u16) -> u16 {
        self.0.counters[usize::from(counter)].load(Ordering::Acquire)
    }
}

#[inline]
fn counter_of(key: u64) -> u16 {
    (key % COUNTERS as u64) as u16
}

/// One worker's source of tokens for one [`Notifier`].
pub struct Subscription {
    notifier: Notifier,
    index: u8,
}

impl Subscription {
    /// Returns a token that the next notification of `key` makes ready. Keys should be hashes.
    #[inline]
    pub fn token(&self, key: u64) -> WaitToken {
        let counter = counter_of(key);
        WaitToken(Condition::Notified { subscription: self.index, counter, seen: self.notifier.read(counter) })
    }
}

/// All that can end a wait on one worker. Checking a token takes no lock and allocates nothing.
#[derive(Default)]
pub struct Wakeups {
    waker: Option<Arc<Waker>>,
    notifiers: Vec<Notifier>,
}

impl Wakeups {
    pub(crate) fn new(waker: Option<Arc<Waker>>) -> Self {
        Self { waker, notifiers: Vec::new() }
    }

    pub fn subscribe(&mut self, notifier: &Notifier) -> Subscription {
        let index = u8::try_from(self.notifiers.len()).expect("a worker has only a few reasons to wait");
        self.notifiers.push(notifier.clone());
        notifier.0.wakers.lock().expect("no holder panics").extend(self.waker.as_ref().map(Arc::downgrade));
        Subscription { notifier: notifier.clone(), index }
    }

    #[inline]
    pub fn is_ready(&self, token: WaitToken) -> bool {
        match token.0 {
            Condition::JobsDone(wanted) => self.waker.as_ref().is_none_or(|waker| {
                let done = waker.jobs_done.load(Ordering::Acquire);
                done.wrapping_sub(wanted).cast_signed() >= 0
            }),
            Condition::Notified { subscription, counter, seen } => {
                self.notifiers[usize::from(subscription)].read(counter) != seen
            }
            Condition::AnyEvent(seen) => self.events() != seen,
        }
    }

    /// The descriptor is written whenever a token may have become ready. It is never read, so watch it edge-triggered.
    /// Without one, nothing can wake the worker, and no visit may be parked.
    #[inline]
    pub(crate) fn event(&self) -> Option<&OwnedFd> {
        self.waker.as_ref().map(|waker| &waker.event)
    }

    /// Returns a token for a connection that waits for several others. It is ready whenever one of those may be.
    pub(crate) fn next_event(&self) -> WaitToken {
        WaitToken(Condition::AnyEvent(self.events()))
    }

    /// Counts the notifications and the finished jobs, and wraps. While it stays the same, no token has become ready.
    #[inline]
    pub(crate) fn events(&self) -> u32 {
        let jobs = self.waker.as_ref().map_or(0, |waker| waker.jobs_done.load(Ordering::Acquire));
        let notifications = self.notifiers.iter().map(|notifier| notifier.0.notifications.load(Ordering::Acquire));
        jobs.wrapping_add(notifications.sum::<u64>() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notification_readies_only_earlier_tokens_of_its_key_and_its_notifier() {
        let mut wakeups = Wakeups::new(Some(Waker::new().unwrap()));
        let notifier = Notifier::default();
        let unrelated = wakeups.subscribe(&Notifier::default());
        let subscription = wakeups.subscribe(&notifier);
        let tokens = [subscription.token(1), subscription.token(2), unrelated.token(1)];
        notifier.notify([1]);
        assert_eq!(tokens.map(|token| wakeups.is_ready(token)), [true, false, false]);
        assert!(!wakeups.is_ready(subscription.token(1)));
        assert_eq!(rustix::io::read(wakeups.event().unwrap(), &mut [0; 8]), Ok(8));
    }

    #[test]
    fn ordered_tokens_work_across_the_wrap_of_the_count() {
        let waker = Waker::new().unwrap();
        let wakeups = Wakeups::new(Some(Arc::clone(&waker)));
        let done = u64::from(u32::MAX) - 1;
        waker.finish_jobs(done as usize);
        let tokens = [done, done + 3, done + 4].map(WaitToken::after_jobs);
        assert_eq!(tokens.map(|token| wakeups.is_ready(token)), [true, false, false]);
        waker.finish_jobs(3);
        assert_eq!(tokens.map(|token| wakeups.is_ready(token)), [true, true, false]);
    }
}
