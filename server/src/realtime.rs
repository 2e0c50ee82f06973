//! Puts workers ahead of all other threads, as long as they leave those threads enough time.
//!
//! Niceness sets only a thread's share. A worker that wakes may still wait for a tick of the scheduler, behind each of
//! several threads. A real-time one does not, but in a flood it would starve the writer and the heartbeats.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

const CHECK_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// A worker loses its real-time priority when it uses more than the first share of a core, until it is below the
/// second.
const BUSY: f64 = 0.8;
const CALM: f64 = 0.6;

const NORMAL: i32 = 0;
const WORKER: i32 = 1;
/// The supervising thread must get a turn beside a worker that never sleeps.
const WATCHER: i32 = 2;

struct Worker {
    thread: Pid,
    cpu_time: Duration,
    priority: i32,
}

/// Adjusts the workers' priorities until `stop` is readable. It fails at once if the process may not use real time.
pub(crate) fn supervise(workers: &[Pid], stop: &OwnedFd) -> io::Result<()> {
    set_priority(rustix::thread::gettid(), WATCHER)?;
    let mut states: Vec<_> =
        workers.iter().map(|&thread| Worker { thread, cpu_time: cpu_time(thread), priority: NORMAL }).collect();
    let mut checked_at = Instant::now();
    while !poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&CHECK_PERIOD)).is_ok_and(|ready| ready > 0) {
        let elapsed = std::mem::replace(&mut checked_at, Instant::now()).elapsed();
        for worker in &mut states {
            let earlier = std::mem::replace(&mut worker.cpu_time, cpu_time(worker.thread));
            let share = worker.cpu_time.saturating_sub(earlier).div_duration_f64(elapsed);
            let limit = if worker.priority == WORKER { BUSY } else { CALM };
            let wanted = if share > limit { NORMAL } else { WORKER };
            if wanted != worker.priority {
                worker.priority = wanted;
                set_priority(worker.thread, wanted)?;
            }
        }
    }
    // A worker may have ended already.
    workers.iter().for_each(|&worker| _ = set_priority(worker, NORMAL));
    Ok(())
}

fn set_priority(thread: Pid, sched_priority: i32) -> io::Result<()> {
    let policy = if sched_priority == NORMAL { libc::SCHED_OTHER } else { libc::SCHED_RR };
    // The kernel's threads for io_uring would inherit real time, and nothing supervises them.
    let policy = policy | libc::SCHED_RESET_ON_FORK;
    // SAFETY: the kernel reads one `int` from the pointer, which outlives the call. musl has no wrapper that works.
    let status =
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, thread.as_raw_pid(), policy, &raw const sched_priority) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Returns zero once the thread has ended.
fn cpu_time(thread: Pid) -> Duration {
    // This is the kernel's name for that thread's clock. `pthread_getcpuclockid` would need the thread to be alive.
    let clock = !thread.as_raw_pid() << 3 | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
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
        let (id_sender, id_receiver) = mpsc::channel();
        thread::spawn(move || {
            id_sender.send(rustix::thread::gettid()).unwrap();
            loop {
                if !IS_FLOODED.load(Ordering::Relaxed) {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        });
        let worker = id_receiver.recv().unwrap();
        let stop = eventfd(0, EventfdFlags::CLOEXEC).unwrap();
        let signal = stop.try_clone().unwrap();
        let watcher = thread::spawn(move || supervise(&[worker], &stop));
        for (is_flooded, priority) in [(false, WORKER), (true, NORMAL), (false, WORKER)] {
            IS_FLOODED.store(is_flooded, Ordering::Relaxed);
            await_priority(worker, priority);
        }
        rustix::io::write(signal, &1u64.to_ne_bytes()).unwrap();
        watcher.join().unwrap().unwrap();
        await_priority(worker, NORMAL);
    }
}
