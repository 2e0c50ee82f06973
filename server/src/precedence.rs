//! Puts workers ahead of all other threads, while they leave those enough time.
//!
//! Niceness sets only a thread's share. A worker that wakes may still wait for a tick of the scheduler, behind each of
//! several threads. A real-time one does not, but in a flood it would starve the writer and the heartbeats.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// Shares of a core: a worker loses its precedence above the first, and gets it back below the second.
const BUSY: f64 = 0.8;
const CALM: f64 = 0.6;

const USUAL: i32 = 0;
const WORKER: i32 = 1;
/// It must get a turn beside a worker that never sleeps.
const WATCHER: i32 = 2;

/// Until `stop` is readable. It fails at once if the process may not use real time.
pub(crate) fn keep(workers: &[Pid], stop: &OwnedFd) -> io::Result<()> {
    set_priority(rustix::thread::gettid(), WATCHER)?;
    let mut states: Vec<_> = workers.iter().map(|&worker| (worker, cpu_time(worker), USUAL)).collect();
    let mut looked = Instant::now();
    while !poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&LOOK)).is_ok_and(|ready| ready > 0) {
        let passed = std::mem::replace(&mut looked, Instant::now()).elapsed();
        for (worker, used, priority) in &mut states {
            let earlier = std::mem::replace(used, cpu_time(*worker));
            let share = used.saturating_sub(earlier).div_duration_f64(passed);
            let wanted = if share > if *priority == WORKER { BUSY } else { CALM } { USUAL } else { WORKER };
            if std::mem::replace(priority, wanted) != wanted {
                set_priority(*worker, wanted)?;
            }
        }
    }
    // One may have ended already.
    workers.iter().for_each(|&worker| _ = set_priority(worker, USUAL));
    Ok(())
}

fn set_priority(thread: Pid, sched_priority: i32) -> io::Result<()> {
    let policy = if sched_priority == USUAL { libc::SCHED_OTHER } else { libc::SCHED_RR };
    // SAFETY: the kernel reads one `int` from the pointer, which outlives the call. musl has no wrapper that works.
    let status =
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, thread.as_raw_pid(), policy, &raw const sched_priority) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Zero once the thread has ended.
fn cpu_time(thread: Pid) -> Duration {
    // The kernel's name for that thread's clock. `pthread_getcpuclockid` would need the thread to be alive.
    let (clock, mut time) = (!thread.as_raw_pid() << 3 | 6, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the pointer is to a `timespec` that outlives the call.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::mpsc;
    use std::thread;

    use rustix::event::{EventfdFlags, eventfd};

    use super::*;

    fn await_priority(thread: Pid, wanted: i32) {
        let read = || {
            let status = std::fs::read_to_string(format!("/proc/self/task/{}/stat", thread.as_raw_pid())).unwrap();
            status.rsplit(')').next().unwrap().split_whitespace().nth(37).unwrap().parse::<i32>().unwrap()
        };
        let has_come = (0..6000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            read() == wanted
        });
        assert!(has_come, "its priority never became {wanted}");
    }

    #[test]
    #[ignore = "needs root, or `ulimit -r 2`"]
    fn a_worker_has_precedence_only_while_it_leaves_time() {
        static IS_FLOODED: AtomicBool = AtomicBool::new(false);
        let (tell, told) = mpsc::channel();
        thread::spawn(move || {
            tell.send(rustix::thread::gettid()).unwrap();
            loop {
                if !IS_FLOODED.load(Ordering::Relaxed) {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        });
        let (worker, stop) = (told.recv().unwrap(), eventfd(0, EventfdFlags::CLOEXEC).unwrap());
        let signal = stop.try_clone().unwrap();
        let watcher = thread::spawn(move || keep(&[worker], &stop));
        for (is_flooded, priority) in [(false, WORKER), (true, USUAL), (false, WORKER)] {
            IS_FLOODED.store(is_flooded, Ordering::Relaxed);
            await_priority(worker, priority);
        }
        rustix::io::write(signal, &1u64.to_ne_bytes()).unwrap();
        watcher.join().unwrap().unwrap();
        await_priority(worker, USUAL);
    }
}
