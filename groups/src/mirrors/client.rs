//! The mirror's end of its connection. It chooses a source, and finds another when that one fails or falls behind.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shunt_engine::Malformed;
use shunt_engine::slots::GroupId;
use shunt_replicator::extension::{
    ClusterId, Dialer, GOOD_LAG, MAX_LAG, NodeContext, Peer, REPORT_INTERVAL, SEARCH_INTERVAL, UPSTREAM_TIMEOUT,
    receive_reply, send,
};
use shunt_replicator::{Address, EdgeStatus, NetError, StatusReporter};
use shunt_runtime::time::{Instant, sleep, timeout_at};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};

use super::protocol::{Change, MirrorRequest, SUBSCRIBE_TAG, SourceStatus, Subscription, Update};
use super::table::MirrorTable;
use crate::routing::{Reach, RemoteTables, Want};

/// How long visits and calls wait for another node of the group, once one is lost.
const FAILOVER_TIME: Duration = Duration::from_secs(2);
/// The pause after every candidate has failed, during the failover time and after it.
const FAST_RETRY: Duration = Duration::from_millis(50);
const SLOW_RETRY: Duration = Duration::from_millis(250);
const MAX_IDLE_PEERS: usize = 256;

/// The nodes to which a mirror can subscribe.
#[derive(Clone, Default)]
pub(crate) struct MirrorSources {
    /// An edge's upstreams are tried first.
    pub upstreams: Vec<Address>,
    pub group_nodes: Vec<Address>,
}

#[derive(Clone)]
pub(crate) struct ConnectionState {
    /// The source, from its first heartbeat until the connection fails.
    pub address: Option<Address>,
    lost_at: Instant,
    pub index: u64,
    is_retired: bool,
    pub last_heartbeat: Option<SourceStatus>,
    pub problem: Option<String>,
}

impl ConnectionState {
    fn is_unreachable(&self) -> bool {
        self.address.is_none() && self.lost_at.elapsed() >= FAILOVER_TIME
    }
}

#[derive(Debug, thiserror::Error)]
enum MirrorError {
    #[error(transparent)]
    Net(#[from] NetError),

    #[error("{0} has sent a {1}")]
    Malformed(Address, Malformed),
}

/// It holds nothing of the node's data, so it can go on after that has closed.
pub(crate) struct MirrorClient {
    dialer: Dialer,
    cluster_id: Option<ClusterId>,
    instance_id: u64,
    subscriber: EdgeStatus,
    sources: Mutex<MirrorSources>,
    table: Mutex<MirrorTable>,
    state: watch::Sender<ConnectionState>,
    /// Further connections to the source, on which calls to its group have been made.
    idle_peers: Mutex<Vec<Peer>>,
}

impl MirrorClient {
    pub(super) fn new(node: &NodeContext, group: GroupId, remote_tables: RemoteTables) -> Self {
        let state = ConnectionState {
            address: None,
            lost_at: Instant::now(),
            index: 0,
            is_retired: false,
            last_heartbeat: None,
            problem: None,
        };
        Self {
            dialer: node.dialer().for_group(group),
            cluster_id: node.cluster_id(),
            instance_id: node.instance_id(),
            subscriber: StatusReporter::new(node).as_follower(),
            sources: Mutex::default(),
            table: Mutex::new(MirrorTable::new(group, remote_tables)),
            state: watch::Sender::new(state),
            idle_peers: Mutex::default(),
        }
    }

    pub(super) fn configure(&self, max_bytes: usize, sources: MirrorSources) {
        self.table.lock().max_bytes = max_bytes;
        *self.sources.lock() = sources;
    }

    /// The mirror publishes nothing after this.
    pub(super) fn retire(&self) {
        self.table.lock().retire();
        self.state.send_modify(|state| state.is_retired = true);
    }

    pub(super) fn look_up(&self, wants: Vec<Want>) {
        self.table.lock().look_up(wants);
    }

    /// Ends the waiting for a group that has not been found in time.
    pub(super) fn check_failover_time(&self) {
        let mut table = self.table.lock();
        if table.reach() == Reach::Seeking && self.state.borrow().is_unreachable() {
            table.set_reach(Reach::Away);
            self.state.send_modify(|_| ());
        }
    }

    pub fn state(&self) -> ConnectionState {
        self.state.borrow().clone()
    }

    pub fn address(&self) -> Option<Address> {
        self.state.borrow().address.clone()
    }

    /// Until when a call that arrives now may wait for an address.
    pub fn deadline(&self) -> Instant {
        let state = self.state.borrow();
        let since = if state.address.is_some() { Instant::now() } else { state.lost_at };
        since + FAILOVER_TIME
    }

    pub async fn await_address(&self, deadline: Instant) -> Option<Address> {
        _ = timeout_at(deadline, self.state.subscribe().wait_for(|state| state.address.is_some())).await;
        self.address()
    }

    /// Returns once an answer from `address` is no longer worth waiting for.
    pub async fn await_other_address(&self, address: &Address) {
        _ = self.state.subscribe().wait_for(|state| state.address.as_ref() != Some(address)).await;
        // A node that stops still answers what it has committed.
        sleep(UPSTREAM_TIMEOUT / 4).await;
    }

    /// Returns whether, by the deadline, the mirror serves that record or its group is given up. It returns `None` if
    /// the mirror is retired meanwhile, since whatever has replaced it must then be asked.
    pub async fn await_index(&self, index: u64, deadline: Instant) -> Option<bool> {
        let is_behind = self.state.borrow().index < index;
        if is_behind {
            self.table.lock().request(MirrorRequest::AwaitIndex(index));
        }
        let mut state = self.state.subscribe();
        let has_ended = |state: &ConnectionState| state.index >= index || state.is_unreachable() || state.is_retired;
        let is_served = timeout_at(deadline, state.wait_for(has_ended)).await.is_ok();
        (!self.state.borrow().is_retired).then_some(is_served)
    }

    /// An open connection to that address, which an earlier call has left.
    pub fn take_idle_peer(&self, address: &Address) -> Option<Peer> {
        let mut idle_peers = self.idle_peers.lock();
        while let Some(mut peer) = idle_peers.pop() {
            if peer.address() == address && peer.is_open() {
                return Some(peer);
            }
        }
        None
    }

    pub fn put_idle_peer(&self, peer: Peer) {
        let mut idle_peers = self.idle_peers.lock();
        if idle_peers.len() < MAX_IDLE_PEERS {
            idle_peers.push(peer);
        }
    }

    /// The list of the group's nodes starts at one that differs from process to process, which spreads the load.
    fn candidates(&self) -> Vec<Address> {
        let MirrorSources { upstreams, mut group_nodes } = self.sources.lock().clone();
        let start = self.instance_id as usize % group_nodes.len().max(1);
        group_nodes.rotate_left(start);
        group_nodes.retain(|node| !upstreams.contains(node));
        [upstreams, group_nodes].concat()
    }

    /// Never returns.
    pub(super) async fn run(self: Arc<Self>) {
        let mut preferred = None;
        loop {
            preferred = self.try_candidates(preferred).await;
            if preferred.is_none() {
                let is_unreachable = self.state.borrow().is_unreachable();
                sleep(if is_unreachable { SLOW_RETRY } else { FAST_RETRY }).await;
            }
        }
    }

    /// Subscribes to each candidate until it fails. Returns early with a better source, if one turns up.
    async fn try_candidates(&self, preferred: Option<Address>) -> Option<Address> {
        for address in preferred.into_iter().chain(self.candidates()) {
            tokio::select! {
                Err(error) = self.subscribe(&address) => self.disconnect(Some(error)),
                better = self.find_better_than(&address) => {
                    self.disconnect(None);
                    return Some(better);
                }
            }
        }
        None
    }

    fn disconnect(&self, error: Option<MirrorError>) {
        let mut table = self.table.lock();
        self.state.send_modify(|state| {
            if state.address.take().is_some() {
                state.lost_at = Instant::now();
                // Across a partition, these connections would not learn for minutes that they are dead.
                self.idle_peers.lock().clear();
            }
            match error {
                None | Some(MirrorError::Net(NetError::GroupNotHeld(_))) => {}
                Some(error) => state.problem = Some(error.to_string()),
            }
        });
        table.disconnect();
    }

    /// Leaves a node that is cut off from its group, once another is not.
    async fn find_better_than(&self, current: &Address) -> Address {
        let is_below = |lag: Option<Duration>, limit| lag.is_some_and(|lag| lag < limit);
        loop {
            sleep(SEARCH_INTERVAL).await;
            let state = self.state();
            if state.address.is_none() || state.last_heartbeat.is_some_and(|source| is_below(source.lag, MAX_LAG)) {
                continue;
            }
            for address in self.candidates().into_iter().filter(|address| address != current) {
                let status = self.dialer.peer(&address, self.cluster_id).hello(UPSTREAM_TIMEOUT).await;
                if status.is_ok_and(|status| status.has_synced && is_below(status.lag, GOOD_LAG)) {
                    return address;
                }
            }
        }
    }

    async fn subscribe(&self, address: &Address) -> Result<Infallible, MirrorError> {
        let mut peer = self.dialer.peer(address, self.cluster_id);
        peer.connect().await?;
        let requests = self.table.lock().connect();
        let subscription = {
            let table = self.table.lock();
            Subscription { resume_at: table.position(), filter: table.filter(), subscriber: self.subscriber.clone() }
        };
        let first_update = peer.ask(&(SUBSCRIBE_TAG, subscription), UPSTREAM_TIMEOUT).await?;
        let (mut incoming, mut outgoing) = tokio::io::split(peer.take_stream());
        tokio::select! {
            failure = self.receive_updates(address, first_update, &mut incoming) => failure,
            Err(cause) = send_requests(requests, &mut outgoing) => Err(NetError::lost(address, cause).into()),
        }
    }

    async fn receive_updates(
        &self,
        address: &Address,
        mut update: Update,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Result<Infallible, MirrorError> {
        let mut reported_index = 0;
        let mut reported_at = Instant::now();
        loop {
            let index = update.position.id.index;
            if let Change::Heartbeat(source) = &update.change
                && (reported_index < source.awaited_index.min(index) || reported_at.elapsed() >= REPORT_INTERVAL)
            {
                reported_index = index;
                reported_at = Instant::now();
                self.table.lock().request(MirrorRequest::Report(index));
            }
            self.apply(address, update).map_err(|malformed| MirrorError::Malformed(address.clone(), malformed))?;
            update = receive_reply(stream, address, UPSTREAM_TIMEOUT).await?;
        }
    }

    fn apply(&self, address: &Address, update: Update) -> Result<(), Malformed> {
        let mut table = self.table.lock();
        table.apply(&update)?;
        self.state.send_modify(|state| {
            state.index = update.position.id.index;
            if let Change::Heartbeat(source) = update.change {
                state.address = Some(address.clone());
                state.last_heartbeat = Some(source);
                state.problem = None;
            }
        });
        Ok(())
    }
}

async fn send_requests(
    mut requests: mpsc::UnboundedReceiver<MirrorRequest>,
    stream: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    while let Some(request) = requests.recv().await {
        send(stream, &request, UPSTREAM_TIMEOUT).await?;
    }
    Ok(())
}
