//! Puts workers ahead of all other threads, as long as they leave those threads enough time.
//!
//! Niceness sets only a thread's share. A worker that wakes may still wait for a tick of the scheduler, behind each of
//! several threads. A real-time one does not, but in a flood it would starve the writer and the heartbeats.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;
use shunt_runtime::urgent;

const CHECK_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const NORMAL: i32 = 0;

/// What a kind of thread is given.
#[derive(Clone, Copy)]
struct Terms {
    priority: i32,
    /// A thread loses the priority when it uses more than this share of a core.
    busy: f64,
    /// It gets the priority back below this share.
    calm: f64,
}

struct Supervised {
    cpu_time: Duration,
    is_realtime: bool,
}

/// Adjusts the priorities of the workers and of the [`urgent`] threads until `stop` is readable. It fails at once if the
/// process may not use real time.
pub(crate) fn supervise(workers: &[Pid], stop: &OwnedFd) -> io::Result<()> {
    // This thread must get a turn beside a worker that never sleeps. A limit of 2 leaves no step for urgent threads.
    let take_priority = |priority| set_priority(rustix::thread::gettid(), priority).map(|()| priority);
    let own_priority = take_priority(3).or_else(|_| take_priority(2))?;
    let for_workers = Terms { priority: own_priority - 1, busy: 0.8, calm: 0.75 };
    let for_urgent = Terms { priority: own_priority - 2, busy: 0.2, calm: 0.15 };

    let mut states = HashMap::new();
    let mut checked_at = Instant::now();
    while !poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&CHECK_PERIOD)).is_ok_and(|ready| ready > 0) {
        let elapsed = std::mem::replace(&mut checked_at, Instant::now()).elapsed();
        let urgent = urgent::threads();
        states.retain(|thread, _| workers.contains(thread) || urgent.contains(thread));
        for (threads, terms) in [(workers, for_workers), (&urgent, for_urgent)] {
            for &thread in threads {
                let state = states.entry(thread).or_insert_with(|| Supervised::new(thread));
                state.adjust(thread, terms, elapsed);
            }
        }
    }
    workers.iter().chain(&*urgent::threads()).for_each(|&thread| set_if_alive(thread, NORMAL));
    Ok(())
}

impl Supervised {
    fn new(thread: Pid) -> Self {
        Self { cpu_time: cpu_time(thread), is_realtime: false }
    }

    fn adjust(&mut self, thread: Pid, terms: Terms, elapsed: Duration) {
        let earlier = std::mem::replace(&mut self.cpu_time, cpu_time(thread));
        let share = self.cpu_time.saturating_sub(earlier).div_duration_f64(elapsed);
        self.is_realtime = share <= if self.is_realtime { terms.busy } else { terms.calm };
        // It is set each time, because the supervisor of the workers before a reload takes it away as it ends.
        set_if_alive(thread, if self.is_realtime { terms.priority } else { NORMAL });
    }
}

/// A worker may have ended already. Nothing else can fail once a higher priority has been set.
fn set_if_alive(thread: Pid, priority: i32) {
    _ = set_priority(thread, priority);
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
    #[ignore = "needs root, or `ulimit -r 3`"]
    fn a_thread_has_precedence_only_while_it_leaves_time() {
        static IS_FLOODED: AtomicBool = AtomicBool::new(false);
        let [worker, urgent] = [false, true].map(|is_urgent| {
            let (id_sender, id_receiver) = mpsc::channel();
            thread::spawn(move || {
                let _urgent = is_urgent.then(urgent::UrgentThread::mark_current);
                id_sender.send(rustix::thread::gettid()).unwrap();
                loop {
                    if !IS_FLOODED.load(Ordering::Relaxed) {
                        thread::sleep(Duration::from_millis(1));
                    }
                }
            });
            id_receiver.recv().unwrap()
        });
        let stop = eventfd(0, EventfdFlags::CLOEXEC).unwrap();
        let signal = stop.try_clone().unwrap();
        let watcher = thread::spawn(move || supervise(&[worker], &stop));
        let await_priorities = |priorities: [i32; 2]| {
            await_priority(worker, priorities[0]);
            await_priority(urgent, priorities[1]);
        };
        for (is_flooded, priorities) in [(false, [2, 1]), (true, [NORMAL; 2]), (false, [2, 1])] {
            IS_FLOODED.store(is_flooded, Ordering::Relaxed);
            await_priorities(priorities);
        }
        rustix::io::write(signal, &1u64.to_ne_bytes()).unwrap();
        watcher.join().unwrap().unwrap();
        await_priorities([NORMAL; 2]);
    }
}
