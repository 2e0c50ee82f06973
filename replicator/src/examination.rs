//! Asks a group's voters how they are, and works out what is wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shunt_engine::UnixSeconds;
use shunt_runtime::unix_now;

use crate::advice;
use crate::context::NodeContext;
use crate::error::Error;
use crate::net::{JoinStage, Member, NetError, NodeRole, NodeStatus, Problem, ProblemKind};
use crate::route::Route;
use crate::status::StatusReporter;

/// An edge with nothing wrong is examined this seldom, since a cluster may have very many.
const QUIET_EDGE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Examination<'a> {
    node: &'a NodeContext,
    pub own: NodeStatus,
    pub voters: Vec<(Member, Result<NodeStatus, Error>)>,
    /// Only an edge has one.
    upstream: Option<NodeStatus>,
}

impl<'a> Examination<'a> {
    pub async fn of(node: &'a NodeContext) -> Self {
        let ask_upstream = async {
            let Route::Via(address) = node.route().current() else { return None };
            if node.is_edge() { node.peer(&address).quick_status().await.ok() } else { None }
        };
        let (voters, upstream) = tokio::join!(StatusReporter::new(node).survey(), ask_upstream);
        if !node.is_edge() {
            let statuses = voters.iter().filter_map(|(_, status)| status.as_ref().ok());
            statuses.for_each(|status| node.observations().learn(&status.health));
        }
        Self { node, own: StatusReporter::new(node).own(), voters, upstream }
    }

    /// It asks no other node, and so finds only some problems.
    pub fn of_own_state(node: &'a NodeContext) -> Self {
        Self { node, own: StatusReporter::new(node).own(), voters: Vec::new(), upstream: None }
    }

    /// Whether a periodic examination can be left out.
    pub fn can_wait(node: &NodeContext, since_last: Duration) -> bool {
        node.is_edge()
            && since_last < QUIET_EDGE_INTERVAL
            && node.route().reaches_primary()
            && node.observations().is_quiet()
    }

    pub fn statuses(&self) -> impl Iterator<Item = &NodeStatus> {
        let of_voters = self.voters.iter().filter_map(|(_, status)| status.as_ref().ok());
        of_voters.chain(&self.upstream).chain([&self.own])
    }

    pub fn last_backup_at(&self) -> Option<UnixSeconds> {
        self.statuses().filter_map(|status| status.health.last_backup_at).max()
    }

    /// Returns the voters' names and ids, from the node that has most of the log.
    fn membership(&self) -> &[(String, u64)] {
        let informed = self.statuses().filter(|status| !status.health.voters.is_empty());
        informed.max_by_key(|status| status.index).map_or(&[], |status| &status.health.voters)
    }

    pub fn has_vote(&self, status: &NodeStatus) -> bool {
        // Nodes of the first release do not tell the membership.
        let is_listed = |id| self.membership().is_empty() || self.membership().iter().any(|(_, voter)| *voter == id);
        // A voter has a problem of its own only while Raft cannot run on it.
        status.member_id().is_some_and(is_listed) && status.problem.is_none()
    }

    /// The gravest comes first.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.why_excluded().map_or_else(|| self.problems_of_members(), |problem| vec![problem]);
        problems.sort_by_key(|problem| problem.kind);
        problems
    }

    /// Returns the problems that this node is to log and count. An edge leaves those of others to the voters.
    pub fn own_problems(&self) -> Vec<Problem> {
        let is_own = |problem: &Problem| {
            problem.subject == self.own.name || self.own.health.refusals.iter().any(|own| own.is_same_as(problem))
        };
        self.problems().into_iter().filter(|problem| !self.node.is_edge() || is_own(problem)).collect()
    }

    /// A node that is shut out cannot judge the others.
    fn why_excluded(&self) -> Option<Problem> {
        let name = &self.own.name;
        if self.node.is_edge() {
            let lasting = self.node.has_replaced_data().then_some(ProblemKind::ReplacedData);
            let kind = lasting.or_else(|| self.node.route().problem()?.kind)?;
            return Some(advice::refused(kind, name, false, "its upstream"));
        }
        let is_listed = self.membership().is_empty() || self.membership().iter().any(|(voter, _)| voter == name);
        if !is_listed {
            let own = self.node.configured_voters().iter().find(|member| member.name == *name);
            return Some(advice::not_a_member(name, own));
        }
        // If a majority refuse this voter, it is the one that differs.
        let refusals: Vec<_> =
            self.voters.iter().filter_map(|(member, status)| Some((member, refusal_in(status)?))).collect();
        let &(_, kind) = refusals.first().filter(|_| 2 * refusals.len() > self.voters.len())?;
        let others: Vec<_> = refusals.iter().map(|(member, _)| format!("`{}`", member.name)).collect();
        // A restored voter is alone with its data until the others have been emptied.
        (kind != ProblemKind::ReplacedData).then(|| advice::refused(kind, name, true, &others.join(" and ")))
    }

    fn problems_of_members(&self) -> Vec<Problem> {
        let mut problems: Vec<_> =
            self.voters.iter().filter_map(|(member, status)| self.problem_of(member, status)).collect();
        if 2 * problems.len() >= self.voters.len() && !self.voters.is_empty() && !self.has_primary() {
            let lacking: Vec<_> = problems.iter().map(|problem| problem.cause.clone()).collect();
            // What holds for one lost voter is wrong for a majority.
            problems.retain(|problem| problem.kind.is_refusal());
            problems.push(advice::no_majority(self.voters.len(), &lacking));
        } else {
            problems.extend(self.nodes_without_primary(&problems));
        }

        for refusal in self.statuses().flat_map(|status| &status.health.refusals) {
            let is_known = problems.iter().any(|problem| problem.is_same_as(refusal));
            let is_connected =
                self.statuses().any(|status| status.name == refusal.subject) || self.has_edge(&refusal.subject);
            problems.extend((!is_known && !is_connected).then(|| refusal.clone()));
        }
        problems.extend(self.missing_edges(&problems));
        problems.extend(self.differing_settings());
        problems.extend(self.duplicate_names());
        problems
    }

    /// A leader that has lost its majority goes on sending heartbeats to a learner, so its own word counts too.
    fn has_primary(&self) -> bool {
        let denies_leading =
            |status: &NodeStatus| self.own.leader.as_ref() == Some(&status.name) && status.leader.is_none();
        self.node.route().reaches_primary() && !self.statuses().any(denies_leading)
    }

    fn problem_of(&self, member: &Member, status: &Result<NodeStatus, Error>) -> Option<Problem> {
        match (status, refusal_in(status)) {
            (_, Some(kind)) => Some(advice::refused(kind, &member.name, true, &format!("`{}`", self.own.name))),
            (Err(error), None) => Some(advice::unreachable_voter(member, &error.to_string())),
            (Ok(status), None) if self.has_vote(status) => None,
            (Ok(status), None) => {
                let is_empty = matches!(status.voter, Some((JoinStage::Empty, _))).then_some("it has no data yet");
                Some(advice::voter_without_vote(&member.name, status.problem.as_deref().or(is_empty)))
            }
        }
    }

    fn nodes_without_primary(&self, known: &[Problem]) -> Vec<Problem> {
        let mut problems = Vec::<Problem>::new();
        for status in self.statuses() {
            let is_cut_off = match status.role {
                NodeRole::Single => !self.node.route().reaches_primary() && status.name == self.own.name,
                _ => status.leader.is_none(),
            };
            if is_cut_off && known.iter().chain(&problems).all(|problem| problem.subject != status.name) {
                problems.push(advice::no_primary(&status.name, status.problem.as_deref()));
            }
        }
        problems
    }

    fn has_edge(&self, name: &str) -> bool {
        self.statuses().flat_map(|status| &status.edges).any(|edge| edge.name == name)
    }

    fn duplicate_names(&self) -> Vec<Problem> {
        let edges = self.statuses().flat_map(|status| &status.edges);
        let processes: BTreeSet<_> = edges.map(|edge| (edge.name.as_str(), edge.instance_id)).collect();
        let names: Vec<_> = processes.into_iter().map(|(name, _)| name).collect();
        let repeated = names.chunk_by(|one, next| one == next).filter(|same| same.len() > 1);
        repeated.map(|same| advice::duplicate_name(same[0])).collect()
    }

    /// An edge may have moved to another node, which only a primary or a voter can rule out.
    fn missing_edges(&self, known: &[Problem]) -> Vec<Problem> {
        let mut sightings = BTreeMap::new();
        let can_tell = |status: &&NodeStatus| status.role == NodeRole::Single || !self.voters.is_empty();
        for status in self.statuses().filter(|status| status.role != NodeRole::Edge).filter(can_tell) {
            for (name, &sighting) in &status.health.known_edges {
                let newest = sightings.entry(name).or_insert(sighting);
                *newest = sighting.max(*newest);
            }
        }
        let connected =
            self.statuses().flat_map(|status| status.edges.iter().map(|edge| &edge.name).chain([&status.name]));
        for name in connected.chain(known.iter().map(|problem| &problem.subject)) {
            sightings.remove(name);
        }
        let missing = sightings.into_iter().filter(|(_, sighting)| !sighting.is_retired);
        missing.map(|(name, sighting)| advice::missing_edge(name, unix_now().saturating_sub(sighting.at))).collect()
    }

    /// Each node is compared with the upstream of an edge, or with the voter that most others agree with.
    fn differing_settings(&self) -> Vec<Problem> {
        let agreeing = |one: &&NodeStatus| {
            let of_voters = self.voters.iter().filter_map(|(_, status)| status.as_ref().ok());
            of_voters.filter(|other| other.health.settings == one.health.settings).count()
        };
        let informed = self.statuses().filter(|status| !status.health.settings.is_empty());
        let Some(usual) =
            informed.filter(|status| status.role != NodeRole::Edge).max_by_key(agreeing).or(self.upstream.as_ref())
        else {
            return Vec::new();
        };
        let others = self
            .voters
            .iter()
            .filter_map(|(_, status)| status.as_ref().ok())
            .chain(self.node.is_edge().then_some(&self.own));
        let compare = |status: &NodeStatus| {
            advice::differing_settings((&status.name, &status.health.settings), (&usual.name, &usual.health.settings))
        };
        others.filter_map(compare).collect()
    }
}

fn refusal_in(status: &Result<NodeStatus, Error>) -> Option<ProblemKind> {
    status.as_ref().err()?.net().and_then(NetError::problem_kind)
}
