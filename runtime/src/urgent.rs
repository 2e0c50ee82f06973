//! Lists the threads that do little, but whose every delay is another node's lag.
//!
//! Whoever gives the workers real time gives it to these too, one step lower.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;
use rustix::thread::gettid;

static THREADS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Keeps a thread on the list.
pub struct UrgentThread(Pid);

impl UrgentThread {
    /// Drop it before this thread ends, as the kernel may then give the id to another.
    pub fn mark_current() -> Self {
        threads().push(gettid());
        Self(gettid())
    }
}

impl Drop for UrgentThread {
    fn drop(&mut self) {
        threads().retain(|&thread| thread != self.0);
    }
}

/// None of them ends while the list is held.
pub fn threads() -> MutexGuard<'static, Vec<Pid>> {
    THREADS.lock().unwrap_or_else(PoisonError::into_inner)
}
