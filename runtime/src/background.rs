//! Threads for work that must not get in the way of redirects.
#![allow(unsafe_code)]

use std::io;
use std::thread::{self, JoinHandle};

/// Against a busy worker on the same core, about a tenth of the time.
const NICENESS: i32 = 10;

pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(|| {
        // On Linux this changes the calling thread alone.
        _ = rustix::process::nice(NICENESS);
        work()
    })
}

/// A fold frees many megabytes in small pieces, which glibc would keep.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and locks the arenas that it trims.
    unsafe {
        libc::malloc_trim(0)
    };
}
