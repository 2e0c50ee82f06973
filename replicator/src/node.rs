//! Puts a node together from its parts, and runs it on a thread of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use shunt_clicks::{ClickBatch, Clicks};
use shunt_engine::slots::GroupId;
use shunt_engine::{Freshness, Reader};
use shunt_primary::{Checkpointer, Writer};
use shunt_runtime::net::Accepted;
use shunt_runtime::time::sleep;
use shunt_snapshot::{Directory, IncomingCopy};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::AbortHandle;

use crate::config::{Bootstrap, Config, Hooks, Role};
use crate::context::{NodeContext, NodeKind};
use crate::credentials::CredentialStore;
use crate::data::{Data, DataEvents, RETENTION_TIME, markers};
use crate::edge::Follower;
use crate::error::Error;
use crate::net::{Address, Dialer, EdgeProgress, SharedSettings, Stream};
use crate::relay::ClickSender;
use crate::route::PrimaryRoute;
use crate::server::{NoExtension, RequestServer};
use crate::single;
use crate::status::StatusReporter;
use crate::voter::{MembershipChange, Voter};

/// How often a node with a limit on its lag checks it.
const LAG_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a stop waits for work on the blocking pool.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The part of a node that depends on its role.
enum Driver {
    Single(Option<Arc<dyn Bootstrap>>),
    Voter(Arc<Voter>),
    Edge(Follower),
}

/// One member of a group: a single node, a voter or an edge.
pub struct Node {
    context: Arc<NodeContext>,
    driver: Driver,
    server: Arc<RequestServer>,
    credentials: CredentialStore,
    /// The connections on which other nodes forward API requests.
    api_connections: Mutex<mpsc::Receiver<Stream>>,
}

impl Node {
    /// Opens and publishes what the directory holds, and waits for no other node. The caller holds the directory's lock.
    /// A single node's writer goes through `prepare` first.
    pub fn open<E: From<Error>>(
        config: Config,
        hooks: Hooks,
        prepare: impl FnOnce(&mut Writer) -> Result<(), E>,
    ) -> Result<Arc<Self>, E> {
        let Config { directory, name, role, trust, network, log_bytes, max_lag, shared_settings } = config;
        let dialer = Dialer::new(trust, network, name);
        let data = Data::new(directory, log_bytes, dialer.has_key(), hooks.writer);
        let kind = match &role {
            Role::Single => NodeKind::Single,
            Role::Voter(voters) => NodeKind::Voter(voters.clone()),
            Role::Edge(_) => hooks.external_tables.clone().map_or(NodeKind::Edge, NodeKind::TablelessEdge),
        };
        let instance_id = getrandom::u64().map_err(Error::from)?;
        let context = Arc::new(NodeContext::new(instance_id, kind, data, dialer, max_lag, shared_settings));

        let data = context.data();
        let driver = match role {
            Role::Single if hooks.bootstrap.is_some() && data.is_empty()? => Driver::Single(hooks.bootstrap),
            Role::Single => {
                let mut writer = single::open_writer(data)?;
                prepare(&mut writer)?;
                data.feed().trim(Duration::ZERO);
                data.serve_writer(writer, None)?;
                Driver::Single(None)
            }
            Role::Voter(_) => Driver::Voter(Voter::open(Arc::clone(&context), hooks)?),
            Role::Edge(upstreams) => Driver::Edge(Follower::open(Arc::clone(&context), upstreams)?),
        };
        Ok(Self::assemble(context, driver))
    }

    /// Opens one more edge in this process, with the same name and upstreams, which follows `group` into `directory`.
    pub fn open_edge_of(&self, group: GroupId, directory: PathBuf) -> Result<Arc<Self>, Error> {
        Directory::create(&directory)?;
        IncomingCopy::finish(&directory)?;
        let data = Data::new(directory, self.context.data().log_bytes(), true, None);
        let dialer = self.context.dialer().for_group(group);
        let context = Arc::new(NodeContext::new(
            self.context.instance_id(),
            NodeKind::Edge,
            data,
            dialer,
            None,
            SharedSettings::new(),
        ));
        let follower = Follower::open(Arc::clone(&context), self.upstreams().to_vec())?;
        Ok(Self::assemble(context, Driver::Edge(follower)))
    }

    fn assemble(context: Arc<NodeContext>, driver: Driver) -> Arc<Self> {
        if context.data().is_open() && !markers::is_unsynced(context.data().directory()) {
            context.reader().set_freshness(Freshness::Current);
        }
        if context.has_synced() {
            context.publish_freshness();
        }
        let raft_server = if let Driver::Voter(voter) = &driver { Some(voter.raft_server()) } else { None };
        let (api_sender, api_receiver) = mpsc::channel(1);
        Arc::new(Self {
            server: Arc::new(RequestServer::new(Arc::clone(&context), raft_server, api_sender)),
            credentials: CredentialStore::new(Arc::clone(&context)),
            api_connections: Mutex::new(api_receiver),
            context,
            driver,
        })
    }

    /// Starts the node's thread. From now on `events` is told as the data opens and closes, first of all if it is open.
    pub fn start(self: &Arc<Self>, events: Arc<dyn DataEvents>) -> Result<RunningNode, Error> {
        self.start_with_task(events, std::future::pending())
    }

    /// Like [`Node::start`], and runs `task` on the node's thread until it ends or the node stops.
    pub fn start_with_task(
        self: &Arc<Self>,
        events: Arc<dyn DataEvents>,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Result<RunningNode, Error> {
        // It comes first, so that an error below closes the data.
        let mut running = RunningNode { node: Arc::clone(self), stop: None, thread: None };
        self.context.data().set_events(events)?;
        // The blocking threads read and apply the log. Heartbeats and edges stay ahead of them.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .on_thread_start(shunt_runtime::background::give_way_to_redirects)
            .enable_all()
            .build()
            .map_err(Error::Thread)?;
        self.context.set_runtime(runtime.handle().clone());
        let node = Arc::clone(self);
        let (stop, stopping) = oneshot::channel();
        let run = move || {
            let _urgent = shunt_runtime::urgent::UrgentThread::mark_current();
            runtime.block_on(node.run_until(stopping, task));
            runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        };
        running.thread = Some(thread::Builder::new().name("cluster".into()).spawn(run).map_err(Error::Thread)?);
        running.stop = Some(stop);
        Ok(running)
    }

    /// Runs an edge from [`Node::open_edge_of`] on the thread of the node that opened it.
    pub fn start_on(self: &Arc<Self>, runtime: &Handle) -> AbortHandle {
        let node = Arc::clone(self);
        self.context.set_runtime(runtime.clone());
        runtime.spawn(async move { node.run().await }).abort_handle()
    }

    async fn run_until(&self, stopping: oneshot::Receiver<()>, task: impl Future<Output = ()>) {
        tokio::select! {
            _ = stopping => {}
            _ = async { tokio::join!(self.run(), task) } => {}
        }
        if let Driver::Voter(voter) = &self.driver {
            voter.stop().await;
        }
    }

    /// Never returns.
    async fn run(&self) {
        let drive = async {
            match &self.driver {
                Driver::Single(Some(bootstrap)) => single::bootstrap(&self.context, &**bootstrap).await,
                Driver::Voter(voter) => voter.run().await,
                Driver::Edge(follower) if self.context.has_table() => follower.run().await,
                Driver::Single(None) | Driver::Edge(_) => {}
            }
        };
        tokio::join!(drive, self.track_lag_and_trim_feed());
    }

    async fn track_lag_and_trim_feed(&self) {
        let interval = if self.context.has_lag_limit() { LAG_CHECK_INTERVAL } else { RETENTION_TIME / 4 };
        loop {
            if self.context.has_synced() {
                self.context.publish_freshness();
            }
            sleep(interval).await;
            self.context.data().feed().trim(RETENTION_TIME);
        }
    }

    pub fn context(&self) -> &Arc<NodeContext> {
        &self.context
    }

    pub fn primary_route(&self) -> &PrimaryRoute {
        self.context.route()
    }

    pub fn status(&self) -> StatusReporter<'_> {
        StatusReporter::new(&self.context)
    }

    pub fn credential_store(&self) -> &CredentialStore {
        &self.credentials
    }

    pub fn request_server(&self) -> &Arc<RequestServer> {
        &self.server
    }

    pub fn reader(&self) -> &Reader {
        self.context.reader()
    }

    pub fn directory(&self) -> &Path {
        self.context.data().directory()
    }

    /// `None` on an edge, and while the data is closed.
    pub fn clicks(&self) -> Option<Arc<Clicks>> {
        self.context.data().clicks()
    }

    pub fn is_single(&self) -> bool {
        self.context.is_single()
    }

    pub fn is_edge(&self) -> bool {
        self.context.is_edge()
    }

    /// Whether it has a cluster key, so that other nodes may be serving the same links.
    pub fn has_others(&self) -> bool {
        self.context.dialer().has_key()
    }

    /// See [`NodeContext::index`].
    pub fn index(&self) -> u64 {
        self.context.index()
    }

    /// Returns whether this node serves that record within `limit`.
    pub async fn await_index(&self, index: u64, limit: Duration) -> bool {
        self.context.await_index(index, limit).await
    }

    /// On the primary: waits, for a bounded time, until the edges below every voter serve record `index`.
    pub async fn await_edges(&self, index: u64) -> EdgeProgress {
        self.status().await_edges(index).await
    }

    /// The upstreams that an edge's settings name. Any other node has none.
    pub fn upstreams(&self) -> &[Address] {
        if let Driver::Edge(follower) = &self.driver { follower.upstreams() } else { &[] }
    }

    /// Gives an edge further nodes to follow when all others fail.
    pub fn set_fallback_upstreams(&self, addresses: Vec<Address>) {
        if let Driver::Edge(follower) = &self.driver {
            follower.set_fallback_upstreams(addresses);
        }
    }

    /// Works only on the leader. Once begun, the change goes on whether or not anyone waits for it.
    pub async fn change_members(&self, change: MembershipChange) -> Result<(), Error> {
        let Driver::Voter(voter) = &self.driver else {
            return Err(Error::Operator("this is a single node; start it with --node and --peer first".into()));
        };
        let voter = Arc::clone(voter);
        self.context.spawn(async move { voter.membership().change(change).await }).await
    }

    /// See [`RequestServer::serve`].
    pub async fn answer(&self, connection: impl Into<Accepted>, admitted: oneshot::Sender<()>) {
        self.server.serve(connection.into(), admitted, Arc::new(NoExtension)).await;
    }

    /// The next connection on which another node forwards API requests. What it says of their callers can be trusted.
    pub async fn accept_api(&self) -> Stream {
        self.api_connections.lock().await.recv().await.expect("the request server holds the sender")
    }

    /// A function for a thread that may block, which returns once its batch is in the primary's log.
    pub fn clicks_sender(&self) -> impl FnMut(ClickBatch) -> Result<(), Error> + Clone + Send + use<> {
        let sender = ClickSender::new(Arc::clone(&self.context));
        move |batch| sender.send(batch)
    }
}

/// Dropping it ends all connections with other nodes, finishes the writes that wait, and closes the data.
pub struct RunningNode {
    node: Arc<Node>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl RunningNode {
    /// Lets another voter lead, if this one does, so that a stop costs no election timeout.
    pub fn hand_over(&self) {
        if let Driver::Voter(voter) = &self.node.driver
            && let Ok(runtime) = self.node.context.runtime()
        {
            runtime.block_on(voter.membership().hand_over());
        }
    }

    /// Ends the node's thread, and leaves the data open.
    pub fn stop_thread(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
        if self.node.is_edge() {
            self.node.context.data().with_checkpointer(Checkpointer::settle);
        }
    }

    /// Does what dropping it does, but returns only once no thread has the files open, so that they can be opened again.
    pub fn close_and_wait(&mut self) {
        self.stop_thread();
        self.node.context.data().close_and_wait();
    }
}

impl Drop for RunningNode {
    fn drop(&mut self) {
        self.stop_thread();
        self.node.context.data().close();
    }
}
