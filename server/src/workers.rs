//! Starts a worker thread for each core, on the best driver that the kernel allows, and drains them.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::context::{Context, Timeouts};
use crate::protocol::Protocol;
use crate::{epoll, listener, uring};

/// Descriptors that visitors cannot take, so that the log and the control port still get theirs.
const FEWEST_RESERVED_DESCRIPTORS: usize = 256;
const MOST_RESERVED_DESCRIPTORS: usize = 8192;
const DEFAULT_CONNECTIONS_PER_WORKER: usize = 65_536;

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
    pub address: SocketAddr,
    pub workers: usize,
    /// `None` tries io_uring and falls back to epoll.
    pub driver: Option<Driver>,
    pub timeouts: Timeouts,
    /// Over all workers. The limit on open files may lower it.
    pub max_connections: Option<usize>,
    /// The longest that a busy worker lets requests gather. Zero turns that off.
    pub batch_wait: Duration,
    /// Whether io_uring may keep sockets in its own table, on kernels where that is safe.
    pub direct_descriptors: bool,
}

impl Config {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            workers: thread::available_parallelism().map_or(1, usize::from),
            driver: None,
            timeouts: Timeouts::default(),
            max_connections: None,
            batch_wait: Duration::from_micros(200),
            direct_descriptors: true,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot start the {driver} driver: {cause}")]
    Driver { driver: Driver, cause: io::Error },
}

/// What a driver is given.
pub(crate) struct Assignment<P> {
    pub listener: OwnedFd,
    /// Becomes readable, for good, when the server is to drain.
    pub stop: Arc<OwnedFd>,
    pub context: Context<P>,
    pub max_connections: usize,
    pub config: Config,
}

/// The running workers. Dropping it drains them.
pub struct Server {
    address: SocketAddr,
    driver: Driver,
    spare_descriptors: usize,
    stop: Arc<OwnedFd>,
    threads: Vec<JoinHandle<()>>,
}

/// The kernel frees a killed process's ring, and the port with it, some time after the process has gone.
const RING_TEARDOWN: Duration = Duration::from_secs(2);

/// The bound port, before anything serves it. Visitors wait in the kernel's queue.
pub struct Listeners {
    config: Config,
    sockets: Vec<OwnedFd>,
    address: SocketAddr,
}

impl Listeners {
    pub fn bind(config: Config) -> Result<Self, StartError> {
        let start = Instant::now();
        let (sockets, address) = loop {
            match listener::bind(config.address, config.workers) {
                Err(cause) if cause.kind() == io::ErrorKind::AddrInUse && start.elapsed() < RING_TEARDOWN => {
                    thread::sleep(Duration::from_millis(5));
                }
                bound => break bound.map_err(|cause| StartError::Listen { address: config.address, cause })?,
            }
        };
        Ok(Self { config, sockets, address })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns once every worker serves. `protocol` is called on each worker's thread.
    pub fn serve<P: Protocol>(self, protocol: impl Fn() -> P + Clone + Send + 'static) -> Result<Server, StartError> {
        match Server::start_on(self.config.driver.unwrap_or(Driver::Uring), &self, protocol.clone()) {
            Err(StartError::Driver { cause, .. }) if self.config.driver.is_none() => {
                tracing::warn!("io_uring is not available ({cause}); falling back to epoll");
                Server::start_on(Driver::Epoll, &self, protocol)
            }
            started => started,
        }
    }
}

impl Server {
    /// Binds and serves.
    pub fn start<P: Protocol>(
        config: Config,
        protocol: impl Fn() -> P + Clone + Send + 'static,
    ) -> Result<Self, StartError> {
        Listeners::bind(config)?.serve(protocol)
    }

    fn start_on<P: Protocol>(
        driver: Driver,
        &Listeners { config, ref sockets, address }: &Listeners,
        protocol: impl Fn() -> P + Clone + Send + 'static,
    ) -> Result<Self, StartError> {
        let failed = |cause| StartError::Driver { driver, cause };
        let (usable, spare_descriptors) = share_descriptors();
        let wanted = config.max_connections.unwrap_or(DEFAULT_CONNECTIONS_PER_WORKER * config.workers);
        let max_connections = (wanted.min(usable) / config.workers).max(1);
        let listeners = sockets.iter().map(OwnedFd::try_clone).collect::<io::Result<Vec<_>>>().map_err(failed)?;
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC).map_err(|errno| failed(errno.into()))?);
        let mut server = Self { address, driver, spare_descriptors, stop, threads: Vec::new() };

        let (report, reports) = mpsc::channel();
        let mut go_signals = Vec::new();
        for (number, listener) in listeners.into_iter().enumerate() {
            let (protocol, report, stop) = (protocol.clone(), report.clone(), Arc::clone(&server.stop));
            let (go, await_go) = mpsc::channel();
            go_signals.push(go);
            let work = move || {
                pin(number, config.workers);
                let context = Context::new(protocol(), config.timeouts);
                let assignment = Assignment { listener, stop, context, max_connections, config };
                let all_started = || report.send(Ok(())).is_ok() && await_go.recv().is_ok();
                let ran = match driver {
                    Driver::Uring => uring::Worker::new(assignment).map(|worker| all_started().then(|| worker.run())),
                    Driver::Epoll => epoll::Worker::new(assignment).map(|worker| all_started().then(|| worker.run())),
                };
                _ = ran.map_err(|cause| report.send(Err(cause)));
            };
            server.threads.push(thread::Builder::new().name(format!("worker-{number}")).spawn(work).map_err(failed)?);
        }
        drop(report);
        reports.iter().take(config.workers).try_for_each(|started| started.map_err(failed))?;
        go_signals.iter().for_each(|go| _ = go.send(()));
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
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
        rustix::io::write(&self.stop, &1u64.to_ne_bytes()).expect("an eventfd takes a write");
    }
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
    let reserved = (limit / 8).clamp(FEWEST_RESERVED_DESCRIPTORS, MOST_RESERVED_DESCRIPTORS).min(limit / 2);
    (limit - reserved, reserved)
}

/// Pins only when there is a worker for each core. With fewer, two servers would both choose the first cores.
fn pin(worker: usize, workers: usize) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let core = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(worker);
    if let Some(core) = core.filter(|_| allowed.count() as usize == workers) {
        let mut only = CpuSet::new();
        only.set(core);
        _ = sched_setaffinity(None, &only);
    }
}
