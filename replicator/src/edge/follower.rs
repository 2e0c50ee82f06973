//! Chooses an edge's upstream, and finds another when that one fails or falls behind.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shunt_primary::Checkpointer;
use shunt_runtime::time::{Instant, sleep};

use super::upstream::{Upstream, serve_stored_table};
use crate::context::NodeContext;
use crate::data::markers;
use crate::error::Error;
use crate::net::timing::{GOOD_LAG, MAX_LAG, SEARCH_INTERVAL, UPSTREAM_TIMEOUT};
use crate::net::{Address, NetError, NodeStatus};
use crate::route::Route;

/// The pause after every candidate has failed.
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const CHECKPOINT_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Follower {
    node: Arc<NodeContext>,
    /// The upstreams that the settings name.
    upstreams: Vec<Address>,
    fallback_upstreams: Mutex<Vec<Address>>,
}

impl Follower {
    /// Publishes the table that the directory holds, if it holds a sound one.
    pub fn open(node: Arc<NodeContext>, upstreams: Vec<Address>) -> Result<Self, Error> {
        markers::claim_for_edge(node.data().directory())?;
        if node.has_table() && node.data().has_manifest() {
            match serve_stored_table(node.data()) {
                Err(error) if error.is_damage() => tracing::error!("{error}; the edge fetches its data anew"),
                served => served?,
            }
        }
        Ok(Self { node, upstreams, fallback_upstreams: Mutex::default() })
    }

    pub fn upstreams(&self) -> &[Address] {
        &self.upstreams
    }

    pub fn set_fallback_upstreams(&self, addresses: Vec<Address>) {
        *self.fallback_upstreams.lock() = addresses;
    }

    /// Never returns.
    pub async fn run(&self) {
        let follow = async {
            let mut preferred = None;
            loop {
                preferred = self.try_candidates(preferred).await;
                if preferred.is_none() {
                    sleep(RETRY_PAUSE).await;
                }
            }
        };
        let make_checkpoints = async {
            loop {
                sleep(CHECKPOINT_CHECK_INTERVAL).await;
                self.node.data().with_checkpointer(Checkpointer::maintain);
            }
        };
        tokio::join!(follow, make_checkpoints);
    }

    /// The upstreams of the settings, then the nodes above the last upstream, then the voters, then the fallbacks.
    fn candidates(&self) -> Vec<Address> {
        let above = self.node.route().state().addresses_above.clone();
        let voters = self.node.members().into_iter().map(|member| member.address);
        let fallbacks = self.fallback_upstreams.lock().clone();
        let mut candidates = Vec::new();
        for address in self.upstreams.iter().cloned().chain(above).chain(voters).chain(fallbacks) {
            if !candidates.contains(&address) {
                candidates.push(address);
            }
        }
        candidates
    }

    /// Follows each candidate until it fails. Returns early with a better upstream, if one turns up.
    async fn try_candidates(&self, preferred: Option<Address>) -> Option<Address> {
        let is_unreachable = |error: &Error| error.net().is_some_and(NetError::is_connection_failure);
        let mut failures = Vec::new();
        for address in preferred.into_iter().chain(self.candidates()) {
            let started = Instant::now();
            let upstream = Upstream { node: &self.node, address: &address };
            let ended = tokio::select! {
                Err(error) = upstream.follow() => Err(error),
                better = self.find_better_than(&address) => Ok(better),
            };
            self.node.route().update(|state| {
                state.route = Route::Nowhere;
                state.instances_above.clear();
            });
            let was_following = self.node.route().state().valid_until > started + UPSTREAM_TIMEOUT;
            match ended {
                Ok(better) => return Some(better),
                Err(error) if was_following => tracing::warn!("{error}"),
                Err(Error::Net(NetError::GroupNotHeld(_))) => {}
                Err(error) => {
                    // The operator hears of a refusal even if another upstream will do.
                    if !is_unreachable(&error) {
                        self.node.warn(&error);
                    }
                    failures.push(error);
                }
            }
        }
        // A refusal says more than that some other node is down.
        if let Some(error) = failures.iter().find(|error| !is_unreachable(error)).or(failures.first()) {
            self.node.set_problem(error);
        }
        None
    }

    /// Leaves an upstream that is cut off itself, and goes back to one of the settings when it can.
    async fn find_better_than(&self, current: &Address) -> Address {
        let route = self.node.route();
        loop {
            sleep(SEARCH_INTERVAL).await;
            let is_late = route.lag().is_none_or(|lag| lag > MAX_LAG);
            if route.current() == Route::Nowhere || !is_late && self.upstreams.contains(current) {
                continue;
            }
            let candidates = if is_late { self.candidates() } else { self.upstreams.clone() };
            // This edge's own backlog is no reason to move.
            let primary_index = route.state().primary_index;
            if is_late && primary_index > self.node.index() && self.status_if_current(current).await.is_some() {
                continue;
            }
            for address in candidates.into_iter().filter(|address| address != current) {
                if let Some(other) = self.status_if_current(&address).await
                    && other.has_synced
                    && !other.is_or_follows(self.node.instance_id())
                    // A resync that has begun meanwhile must not be cut off.
                    && route.current() != Route::Nowhere
                {
                    return address;
                }
            }
        }
    }

    /// The status of a node that answers and hardly lags.
    async fn status_if_current(&self, address: &Address) -> Option<NodeStatus> {
        let status = self.node.peer(address).status().await.ok()?;
        status.lag.is_some_and(|lag| lag < GOOD_LAG).then_some(status)
    }
}
