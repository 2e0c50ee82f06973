//! Threads for work that must not get in the way of redirects.
#![allow(unsafe_code)]

use std::io;
use std::thread::{self, JoinHandle};

use rustix::process::{getpid, getpriority_process, setpriority_process};

/// Against a busy worker on the same core, about a tenth of the time.
const CHORE_NICENESS: i32 = 10;
/// About a quarter.
const WRITE_NICENESS: i32 = 5;

/// For work that nobody waits for.
pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(|| {
        lower_this_thread(CHORE_NICENESS);
        work()
    })
}

/// For a thread that a client of the API waits for: it comes after redirects, and before chores.
pub fn give_way_to_redirects() {
    lower_this_thread(WRITE_NICENESS);
}

/// Counts from the main thread, since a thread starts at the priority of the one that made it.
fn lower_this_thread(niceness: i32) {
    // On Linux each thread has its own priority, and the process's id names the main one.
    _ = getpriority_process(Some(getpid())).and_then(|main| setpriority_process(None, main + niceness));
}

/// A fold frees many megabytes in small pieces, which glibc would keep.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and locks the arenas that it trims.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// For a process that runs long. Left alone, glibc lets each thread keep up to 64 MiB free, which no trim returns.
pub fn keep_little_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 1 << 20), (libc::M_TRIM_THRESHOLD, 2 << 20)] {
        // SAFETY: the call takes no pointer, and changes only when the allocator asks the kernel.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
