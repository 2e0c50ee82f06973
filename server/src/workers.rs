//! Starts a worker thread for each core, on the best driver that the kernel allows, and drains them.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};
use shunt_runtime::panics;

use crate::assignment::{Assignment, DrainSignal};
use crate::context::{Context, Timeouts};
use crate::limits::{self, HANDOVER_GRACE_MS, LISTENERS, SWEEP_MS};
use crate::listener::{Listener, Port};
use crate::protocol::{Drain, Protocol};
use crate::{epoll, realtime, uring};

/// Visitors cannot take the reserved descriptors, so that the log and the control port still get theirs.
const MIN_RESERVED_DESCRIPTORS: usize = 256;
const MAX_RESERVED_DESCRIPTORS: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    Uring,
    Epoll,
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Uring { "uring" } else { "epoll" })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Config {
    pub workers: usize,
    /// `None` tries io_uring and falls back to epoll.
    pub driver: Option<Driver>,
    pub timeouts: Timeouts,
    /// The limit is for all workers together. The limit on open files may lower it.
    pub max_connections: Option<usize>,
    /// The longest that a busy worker lets requests gather. Zero turns that off.
    pub batch_wait: Duration,
    /// Whether io_uring may keep sockets in its own table, on kernels where that is safe.
    pub direct_descriptors: bool,
    /// Whether a connection goes to the worker on whose core it arrives. That needs a worker for each core.
    pub steers_connections: bool,
    pub fast_open: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            workers: thread::available_parallelism().map_or(1, usize::from),
            driver: None,
            timeouts: Timeouts::default(),
            max_connections: None,
            batch_wait: Duration::from_micros(200),
            direct_descriptors: true,
            steers_connections: false,
            fast_open: true,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("a worker would listen on more than {LISTENERS} sockets")]
    Listeners,
    #[error("cannot start the {driver} driver: {cause}")]
    Driver { driver: Driver, cause: io::Error },
}

/// The running workers. Dropping this drains them.
pub struct Server {
    driver: Driver,
    spare_descriptors: usize,
    stop: Arc<DrainSignal>,
    threads: Vec<JoinHandle<()>>,
    thread_ids: Vec<Pid>,
}

impl Server {
    /// Returns once every worker serves. `protocol` is called on each worker's thread. The ports close with the drain,
    /// unless the caller keeps them.
    pub fn start<P: Protocol>(
        config: Config,
        ports: &[Port],
        protocol: impl Fn() -> P + Clone + Send + 'static,
    ) -> Result<Self, StartError> {
        if ports.iter().map(|port| port.sockets.len().div_ceil(config.workers)).sum::<usize>() > LISTENERS {
            return Err(StartError::Listeners);
        }
        ports.iter().for_each(|port| port.set_fast_open(config.fast_open));
        match Self::start_on(config.driver.unwrap_or(Driver::Uring), config, ports, protocol.clone()) {
            Err(StartError::Driver { cause, .. }) if config.driver.is_none() => {
                tracing::warn!("io_uring is not available ({cause}); falling back to epoll");
                Self::start_on(Driver::Epoll, config, ports, protocol)
            }
            started => started,
        }
    }

    fn start_on<P: Protocol>(
        driver: Driver,
        config: Config,
        ports: &[Port],
        protocol: impl Fn() -> P + Clone + Send + 'static,
    ) -> Result<Self, StartError> {
        let failed = |cause| StartError::Driver { driver, cause };
        let (usable, spare_descriptors) = share_descriptors();
        let wanted = config.max_connections.unwrap_or(limits::connections() * config.workers);
        let max_connections = (wanted.min(usable) / config.workers).max(1);
        let stop = Arc::new(DrainSignal::new().map_err(failed)?);
        let mut server = Self { driver, spare_descriptors, stop, threads: Vec::new(), thread_ids: Vec::new() };

        let (report, reports) = mpsc::channel();
        let mut go_signals = Vec::new();
        for number in 0..config.workers {
            let listeners = listeners_of(number, config.workers, ports);
            let protocol = protocol.clone();
            let report = report.clone();
            let stop = Arc::clone(&server.stop);
            let (go, await_go) = mpsc::channel();
            go_signals.push(go);
            let work = move || {
                panics::failpoint("worker");
                let core = pin(number, config.workers).filter(|_| config.steers_connections);
                if config.steers_connections && core.is_none() && number == 0 {
                    tracing::warn!("--steer-connections has no effect, as there is not one worker for each core");
                }
                // A socket that was taken over may still be steered.
                listeners.iter().for_each(|listener| listener.steer(core));
                let context = Context::new(protocol(), config.timeouts);
                let assignment = Assignment {
                    listeners,
                    stop,
                    context,
                    max_connections,
                    batch_wait: config.batch_wait,
                    direct_descriptors: config.direct_descriptors,
                };
                let all_started = || report.send(Ok(gettid())).is_ok() && await_go.recv().is_ok();
                let ran = match driver {
                    Driver::Uring => uring::Worker::new(assignment).map(|worker| all_started().then(|| worker.run())),
                    Driver::Epoll => epoll::Worker::new(assignment).map(|worker| all_started().then(|| worker.run())),
                };
                _ = ran.map_err(|cause| report.send(Err(cause)));
            };
            server.threads.push(thread::Builder::new().name(format!("worker-{number}")).spawn(work).map_err(failed)?);
        }
        drop(report);
        server.thread_ids = reports.iter().take(config.workers).collect::<Result<_, _>>().map_err(failed)?;
        go_signals.iter().for_each(|go| _ = go.send(()));
        Ok(server)
    }

    /// Runs each worker in real time while it has time to spare, until the drain. Where that is not allowed, it warns
    /// if it `was_asked_for`.
    pub fn enable_realtime(&self, was_asked_for: bool) -> io::Result<()> {
        let workers = self.thread_ids.clone();
        let stop = Arc::clone(&self.stop);
        let supervise = move || {
            if let Ok(Err(cause)) = panics::contain("realtime", || realtime::supervise(&workers, stop.event()))
                && was_asked_for
            {
                tracing::warn!("--realtime has no effect ({cause}); it needs CAP_SYS_NICE, or `ulimit -r 3`");
            }
        };
        thread::Builder::new().name("realtime".into()).spawn(supervise).map(drop)
    }

    pub fn driver(&self) -> Driver {
        self.driver
    }

    /// How many descriptors visitors leave to the rest of the process.
    pub fn spare_descriptors(&self) -> usize {
        self.spare_descriptors
    }

    /// Tells the workers to finish the requests under way and take no more. It does not wait for them.
    pub fn start_draining(&self) {
        self.stop.raise(Drain::Stop);
    }

    /// Leaves new visitors to the successor that serves the same ports. Returns once only requests that had begun are
    /// left to answer.
    pub fn hand_over(&self) {
        self.stop.raise(Drain::Handover);
        let start = Instant::now();
        let longest = Duration::from_millis(HANDOVER_GRACE_MS + SWEEP_MS);
        while start.elapsed() < longest && !self.has_ended() {
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn has_ended(&self) -> bool {
        self.threads.iter().all(JoinHandle::is_finished)
    }
}

fn listeners_of(worker: usize, workers: usize, ports: &[Port]) -> Vec<Listener> {
    let mut listeners = Vec::new();
    for &Port { ref sockets, kind, .. } in ports {
        let own = sockets.iter().skip(worker).step_by(workers);
        listeners.extend(own.map(|socket| Listener { socket: Arc::clone(socket), kind }));
    }
    listeners
}

impl Drop for Server {
    fn drop(&mut self) {
        self.start_draining();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// Raises the limit on open files as far as it goes. Returns the visitors' share of it, and the rest.
fn share_descriptors() -> (usize, usize) {
    let hard = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    let reserved = (limit / 8).clamp(MIN_RESERVED_DESCRIPTORS, MAX_RESERVED_DESCRIPTORS).min(limit / 2);
    (limit - reserved, reserved)
}

/// Pins only when there is a worker for each core. With fewer, two servers would both choose the first cores.
fn pin(worker: usize, workers: usize) -> Option<usize> {
    let allowed = sched_getaffinity(None).ok().filter(|allowed| allowed.count() as usize == workers)?;
    let core = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(worker)?;
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).ok().map(|()| core)
}
