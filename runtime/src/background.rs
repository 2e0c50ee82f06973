//! Threads for work that must not get in the way of redirects.
use std::io;
use std::thread::{self, JoinHandle};

use rustix::process::{getpid, getpriority_process, setpriority_process};

/// Such a thread gets about a tenth of a core that it shares with a busy worker.
const BACKGROUND_NICENESS: i32 = 10;
/// Such a thread gets about a quarter of that core.
const WRITE_NICENESS: i32 = 5;

/// Starts a low-priority thread, for work that nobody waits for.
pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(|| {
        lower_priority(BACKGROUND_NICENESS);
        work()
    })
}

/// Puts this thread after redirects and before background jobs. It suits a thread that a client of the API waits for.
pub fn give_way_to_redirects() {
    lower_priority(WRITE_NICENESS);
}

/// `niceness` is relative to the main thread, since a new thread inherits the priority of the one that started it.
fn lower_priority(niceness: i32) {
    // A simulation waits for every thread, so a starved one would hold up the whole test.
    #[cfg(feature = "simulation")]
    if crate::simulation::clock::is_running() {
        return;
    }
    // On Linux each thread has its own priority, and the process's id names the main one.
    _ = getpriority_process(Some(getpid())).and_then(|main| setpriority_process(None, main + niceness));
}
