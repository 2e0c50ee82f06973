//! One process's part in a cluster, and the thread that plays it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shunt_clicks::{Clicks, Parcel};
use shunt_engine::{Freshness, Reader};
use shunt_primary::Writer;
use shunt_runtime::Seldom;
use shunt_snapshot::Hashes;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout, timeout_at};

use crate::contact::{Contact, Route};
use crate::downstream::Edges;
use crate::edge::Edge;
use crate::error::Error;
use crate::host::{Host, StartServices};
use crate::net::{Address, Lineage, Peer, Request, Stream, Trust};
use crate::standing::Member;
use crate::voter::{self, Voter};
use crate::{feed, marks};

/// Nodes that a request may pass. It ends the loop that two with old routes could make.
pub const MOST_HOPS: u8 = 32;
/// How long a request waits for a new route. One that has been lost for longer is not waited for.
const FAILOVER: Duration = Duration::from_secs(2);
const CLICKS_TIME: Duration = Duration::from_secs(10);

pub enum Role {
    Single,
    /// With all the first voters, itself among them.
    Voter(Vec<Member>),
    Edge(Vec<Address>),
}

pub struct Config {
    pub directory: PathBuf,
    pub name: String,
    pub role: Role,
    pub trust: Trust,
    /// The log that starts a checkpoint.
    pub log_bytes: usize,
    /// Past it, the node is not ready.
    pub max_lag: Option<Duration>,
}

pub(crate) enum Acting {
    Single,
    Voter(Arc<Voter>),
    Edge(Edge),
}

pub struct Node {
    pub(crate) name: String,
    /// Drawn at each start.
    pub(crate) run: u64,
    pub(crate) acting: Acting,
    pub(crate) host: Arc<Host>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) contact: watch::Sender<Contact>,
    pub(crate) edges: Edges,
    pub(crate) hashes: Hashes,
    pub(crate) forwarded: (mpsc::Sender<Stream>, tokio::sync::Mutex<mpsc::Receiver<Stream>>),
    pub(crate) recent_warnings: Seldom,
    pub(crate) credentials_peer: tokio::sync::Mutex<Option<Peer>>,
    max_lag: Option<Duration>,
    runtime: OnceLock<Handle>,
}

/// Dropping it ends the talk with other nodes, finishes the writes that wait, and closes the data.
pub struct Running {
    node: Arc<Node>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Node {
    /// Opens and publishes what the directory holds, and waits for no other node. The caller holds its lock.
    /// A single node's writer goes through `prepare` first.
    pub fn open<E: From<Error>>(
        config: Config,
        prepare: impl FnOnce(&mut Writer) -> Result<(), E>,
    ) -> Result<Arc<Self>, E> {
        let Config { directory, name, role, trust, log_bytes, max_lag } = config;
        let (host, contact) =
            (Arc::new(Host::new(directory, log_bytes, trust.key.is_some())), watch::Sender::new(Contact::new()));
        let acting = match role {
            Role::Single => {
                let mut writer = open_single(&host)?;
                prepare(&mut writer)?;
                host.feed.trim(Duration::ZERO);
                host.serve_writer(writer, None)?;
                Acting::Single
            }
            Role::Voter(peers) => Acting::Voter(Voter::open(&host, &name, peers, contact.clone())?),
            Role::Edge(upstreams) => Acting::Edge(Edge::open(&host, upstreams)?),
        };
        let (sender, receiver) = mpsc::channel(1);
        let (edges, hashes, recent_warnings, credentials_peer, runtime) = Default::default();
        let (run, trust, forwarded) = (random()?, Arc::new(trust), (sender, receiver.into()));
        let max_lag = max_lag.filter(|_| !matches!(acting, Acting::Single));
        let node = Self {
            name,
            run,
            acting,
            host,
            trust,
            contact,
            edges,
            hashes,
            forwarded,
            recent_warnings,
            credentials_peer,
            max_lag,
            runtime,
        };
        if node.host.is_open() && !marks::is_unsynced(&node.host.directory) {
            node.show_freshness();
        }
        Ok(Arc::new(node))
    }

    pub fn start(self: &Arc<Self>, services: StartServices) -> Result<Running, Error> {
        let mut running = Running { node: Arc::clone(self), stop: None, thread: None };
        self.host.set_services(services)?;
        // The blocking threads read and apply the log. Heartbeats stay at the workers' priority.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .on_thread_start(shunt_runtime::background::give_way_to_redirects)
            .enable_all()
            .build()
            .map_err(Error::Thread)?;
        _ = self.runtime.set(runtime.handle().clone());
        let (node, (stop, stopping)) = (Arc::clone(self), oneshot::channel());
        let run = move || {
            runtime.block_on(node.run(stopping));
            runtime.shutdown_timeout(Duration::from_secs(2));
        };
        running.thread = Some(thread::Builder::new().name("cluster".into()).spawn(run).map_err(Error::Thread)?);
        running.stop = Some(stop);
        Ok(running)
    }

    async fn run(self: &Arc<Self>, stopping: oneshot::Receiver<()>) {
        let act = async {
            match &self.acting {
                Acting::Single => std::future::pending().await,
                Acting::Voter(voter) => voter.run(self).await,
                Acting::Edge(edge) => edge.run(self).await,
            }
        };
        let tick = async {
            loop {
                sleep(if self.max_lag.is_some() { Duration::from_millis(100) } else { feed::KEPT / 4 }).await;
                self.host.feed.trim(feed::KEPT);
                if self.host.reader.freshness() != Freshness::Incomplete {
                    self.show_freshness();
                }
            }
        };
        tokio::select! {
            _ = stopping => {}
            () = act => {}
            () = tick => {}
        }
        if let Acting::Voter(voter) = &self.acting {
            voter.stop().await;
        }
    }

    pub(crate) fn runtime(&self) -> &Handle {
        self.runtime.get().expect("the node has been started")
    }

    /// For a node that has once had the whole table.
    pub(crate) fn show_freshness(&self) {
        let is_behind = self.max_lag.is_some_and(|most| self.contact.borrow().lag().is_none_or(|lag| lag > most));
        self.host.reader.set_freshness(if is_behind { Freshness::Behind } else { Freshness::Current });
    }

    pub(crate) fn set_problem(&self, error: Option<&Error>) {
        let problem = error.map(Error::to_string);
        problem.clone().into_iter().for_each(|problem| self.warn_seldom(problem));
        self.contact.send_if_modified(|contact| {
            (contact.problem, contact.is_disk_full) = (problem, error.is_some_and(Error::is_full_disk));
            false
        });
    }

    pub fn reader(&self) -> &Reader {
        &self.host.reader
    }

    pub fn directory(&self) -> &Path {
        &self.host.directory
    }

    /// While its data is open, and it is no edge.
    pub fn clicks(&self) -> Option<Arc<Clicks>> {
        self.host.core()?.clicks()
    }

    pub fn is_single(&self) -> bool {
        matches!(self.acting, Acting::Single)
    }

    pub fn is_edge(&self) -> bool {
        matches!(self.acting, Acting::Edge(_))
    }

    /// Whether other nodes may be serving the same links.
    pub fn has_others(&self) -> bool {
        self.trust.key.is_some()
    }

    /// The last record that it serves.
    pub fn index(&self) -> u64 {
        self.host.feed.index()
    }

    /// Returns whether it serves that record in time.
    pub async fn await_index(&self, index: u64, most: Duration) -> bool {
        timeout(most, self.host.feed.head.subscribe().wait_for(|at| at.id.index >= index)).await.is_ok()
    }

    /// `None` until it has data.
    pub fn visitor_key(&self) -> Option<u64> {
        self.host.feed.identity().as_ref().map(shunt_primary::visitor_key)
    }

    pub(crate) fn lineage(&self) -> Option<Lineage> {
        let own = self.host.feed.identity().as_ref().map(Lineage::of);
        own.or_else(|| if let Acting::Voter(voter) = &self.acting { voter.lineage() } else { None })
    }

    pub(crate) fn peer(&self, address: &Address) -> Peer {
        Peer::new(address.clone(), Arc::clone(&self.trust), self.name.clone(), self.lineage())
    }

    /// The voters that its table names, or else those of its settings.
    pub(crate) fn members(&self) -> Vec<Member> {
        let members = voter::members_of(self.host.reader.load().members());
        match &self.acting {
            Acting::Voter(voter) if members.is_empty() => voter.peers.clone(),
            _ => members,
        }
    }

    pub fn route(&self) -> Route {
        if self.is_single() { Route::Here } else { self.contact.borrow().route() }
    }

    /// Whether a write can be expected to get there.
    pub fn reaches_primary(&self) -> bool {
        self.is_single()
            || self.route() != Route::Nowhere && self.contact.borrow().lag().is_some_and(|lag| lag < FAILOVER)
    }

    /// Until when a request that comes now may wait for a route.
    pub fn route_deadline(&self) -> Instant {
        Instant::now().min(self.contact.borrow().until) + FAILOVER
    }

    pub async fn await_route(&self, deadline: Instant) -> Route {
        let mut contact = self.contact.subscribe();
        while self.route() == Route::Nowhere && timeout_at(deadline.into(), contact.changed()).await.is_ok() {}
        self.route()
    }

    /// Why there is no route, if the cause is on this node, and whether that is a full disk.
    pub fn problem(&self) -> Option<(String, bool)> {
        let contact = self.contact.borrow();
        contact.problem.clone().map(|problem| (problem, contact.is_disk_full))
    }

    /// A connection on which the other node takes API requests, and believes what this one says of their callers.
    pub async fn dial_api(&self, address: &Address) -> Result<Stream, Error> {
        let mut peer = self.peer(address);
        peer.ask::<()>(&Request::Forward, FAILOVER).await?;
        Ok(peer.take_stream())
    }

    /// The other end of [`Node::dial_api`].
    pub async fn accept_api(&self) -> Stream {
        self.forwarded.1.lock().await.recv().await.expect("the node holds the sender")
    }

    /// For an outbox's thread. The function returns once the parcel is in the log.
    pub fn clicks_sender(self: &Arc<Self>) -> impl FnMut(Parcel) -> Result<(), String> + Clone + Send + use<> {
        let (node, held) = (Arc::clone(self), Arc::new(tokio::sync::Mutex::new(None)));
        move |parcel| {
            let (runtime, node, held) =
                (node.runtime.get().ok_or("the node is starting")?, Arc::clone(&node), Arc::clone(&held));
            let (done, sent) = oneshot::channel();
            runtime.spawn(async move { done.send(node.send_clicks(parcel, 0, &mut *held.lock().await).await) });
            sent.blocking_recv().map_err(|_| "the node is stopping")?.map_err(|error| error.to_string())
        }
    }

    /// `held` keeps the connection from one call to the next.
    pub(crate) async fn send_clicks(&self, parcel: Parcel, hops: u8, held: &mut Option<Peer>) -> Result<(), Error> {
        match (self.route(), self.host.core().map(|core| core.primary.clone())) {
            (Route::Here, Some(primary)) => Ok(primary.write(move |changes| changes.relay_clicks(&parcel)).await?),
            (Route::Via(address), _) if hops < MOST_HOPS => {
                held.take_if(|peer| peer.address != address);
                let (peer, request) =
                    (held.get_or_insert_with(|| self.peer(&address)), Request::Clicks { parcel, hops: hops + 1 });
                tokio::select! {
                    sent = peer.ask(&request, CLICKS_TIME) => sent,
                    () = self.await_other_route(&address) => Err(Error::NotNow(format!("{address} no longer leads to the primary"))),
                }
            }
            _ => Err(Error::NotNow("no primary can be reached".into())),
        }
    }

    /// Returns once an answer from `address` is no longer worth waiting for.
    pub async fn await_other_route(&self, address: &Address) {
        // Two looks in a row, as a leader that hands over still answers what it has committed.
        let mut misses = 0;
        while misses < 2 {
            sleep(Duration::from_millis(200)).await;
            misses = if matches!(self.route(), Route::Via(now) if now == *address) { 0 } else { misses + 1 };
        }
    }
}

impl Running {
    /// Lets another voter lead, if this one does, so that a stop costs no election timeout.
    pub fn hand_over(&self) {
        if let Acting::Voter(voter) = &self.node.acting {
            self.node.runtime().block_on(voter.hand_over());
        }
    }

    /// Like dropping it, but returns only once no thread has the files open, so that another may.
    pub fn make_way(mut self) {
        self.stop();
        self.node.host.close_for_good();
    }

    fn stop(&mut self) {
        self.stop.take();
        _ = self.thread.take().map(JoinHandle::join);
        if self.node.is_edge() {
            self.node.host.with_steward(shunt_primary::Steward::settle);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
        self.node.host.close();
    }
}

fn open_single(host: &Host) -> Result<Writer, Error> {
    marks::check_writable(&host.directory)?;
    let writer = Writer::new(host.steward(host.load(true)?.with_own_log()?))?;
    if writer.is_shared() {
        let advice =
            "start it with --node and --peer, or make a single node from it by `shunt backup` and `shunt restore`";
        return Err(Error::Wrong(format!("{} is a voter's; {advice}", host.directory.display())));
    }
    Ok(writer)
}

pub(crate) fn random() -> Result<u64, Error> {
    getrandom::u64().map_err(|cause| Error::Wrong(format!("cannot draw a random number: {cause}")))
}

/// For work that waits for the disk, which would hold up heartbeats.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is ending, and this task with it.
        Err(_) => std::future::pending().await,
    }
}

/// [`blocking`], for work that starts lasting threads. They would keep the lower priority of the pool's.
pub(crate) async fn starting<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let runtime = Handle::current();
    let thread = thread::spawn(move || {
        let _entered = runtime.enter();
        work()
    });
    blocking(|| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).await
}
