//! An edge that holds only chosen groups has no table of its own, and follows no log itself. It polls an upstream, which
//! is its way to a primary and tells it which groups there are.

use std::time::Duration;

use shunt_replicator::extension::{HEARTBEAT_INTERVAL, MAX_LAG, UPSTREAM_TIMEOUT};
use shunt_replicator::{Address, Error, RouteError};
use shunt_runtime::time::{Instant, sleep};

use super::messages::GroupRequest;
use super::topology::{Topology, addresses_of};

/// The mirrors bring later slot maps, but only once one of them is connected. An upstream that was itself still joining
/// has named no group, so it must be asked again.
const INTRODUCTION_INTERVAL: Duration = Duration::from_secs(1);

/// Never returns.
pub(super) async fn keep_route(topology: &Topology, upstreams: &[Address]) {
    let node = &topology.node;
    loop {
        let candidates = candidates(topology, upstreams);
        for address in &candidates {
            if let Err(error) = route_through(topology, address, candidates.len() > 1).await {
                node.route().clear();
                node.set_problem(&error);
                sleep(HEARTBEAT_INTERVAL / candidates.len() as u32).await;
            }
        }
    }
}

/// The upstreams of the settings, and then the voters of their group.
fn candidates(topology: &Topology, upstreams: &[Address]) -> Vec<Address> {
    let upstream_group = topology.node.identity().map(|identity| identity.group);
    let group = topology.groups().into_iter().find(|(id, _)| Some(*id) == upstream_group);
    let voters = group.iter().flat_map(|(_, group)| addresses_of(group));
    upstreams.iter().cloned().chain(voters).collect()
}

/// Returns `Ok` when another upstream may be better.
async fn route_through(topology: &Topology, address: &Address, has_choice: bool) -> Result<(), Error> {
    let node = &topology.node;
    let mut peer = node.peer(address);
    let started = Instant::now();
    let mut introduction_due = started;
    loop {
        if Instant::now() >= introduction_due {
            topology.remote.set_introduction(peer.ask(&GroupRequest::Introduce, UPSTREAM_TIMEOUT).await?);
            introduction_due = Instant::now() + INTRODUCTION_INTERVAL;
        }
        let upstream = peer.hello(UPSTREAM_TIMEOUT).await?;
        if upstream.is_or_follows(node.instance_id()) {
            return Err(RouteError::Loop(address.clone()).into());
        }
        node.clear_problem();
        node.route().set_upstream(address, &upstream, UPSTREAM_TIMEOUT);
        let can_serve = topology.remote.has_any_table();
        if can_serve && !node.has_synced() {
            node.publish_freshness();
        }
        if has_choice && started.elapsed() > MAX_LAG && upstream.lag.is_none_or(|lag| lag > MAX_LAG) {
            return Ok(());
        }
        sleep(if can_serve { HEARTBEAT_INTERVAL } else { HEARTBEAT_INTERVAL / 10 }).await;
    }
}
