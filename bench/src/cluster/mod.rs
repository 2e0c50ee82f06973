//! Replication: an edge's lag beside a Redis replica's, what voting costs the leader, and many edges on one primary.

mod lag;

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use self::lag::Store;
use crate::creates::{BATCH, Redis, post_links};
use crate::links;
use crate::machine::{Machine, output_of};
use crate::node::{Node, await_that, free_address};
use crate::peer::Files;

const EDGES: usize = 50;
/// Each edge has a copy.
const LINKS_FOR_MANY_EDGES: usize = 100_000;

/// Each list has a value for each round.
#[derive(Default)]
pub struct Replication {
    /// Of Redis and of shunt: the median, the 99th percentile, and the writes a second.
    pub lag_ms: [[Vec<f64>; 3]; 2],
    /// One a request and in batches, each of a single node and of a leader: links for each second of its CPU.
    pub creates: [[Vec<f64>; 2]; 2],
    pub many_edges: Option<ManyEdges>,
}

pub struct ManyEdges {
    pub edges: usize,
    pub links: usize,
    pub sync_seconds: f64,
    pub creates_per_second: f64,
    pub wait_ms: f64,
}

pub fn measure(machine: &Machine, files: &Files, links: usize, rounds: u32, seconds: u32) -> Result<Replication> {
    let (bench, mut results) = (Bench { machine, files, links, seconds }, Replication::default());
    bench.lag(rounds, &mut results)?;
    bench.voting(rounds, &mut results)?;
    results.many_edges = Some(bench.many_edges()?);
    Ok(results)
}

struct Bench<'a> {
    machine: &'a Machine,
    files: &'a Files,
    links: usize,
    seconds: u32,
}

impl Bench<'_> {
    fn unpinned(&self) -> Command {
        Command::new(&self.machine.shunt)
    }

    fn node(&self, shunt: Command, name: &str, flags: &[String]) -> Result<Node> {
        Node::start(shunt, &self.files.folder.join(name), free_address()?, flags)
    }

    fn import(&self, name: &str, links: usize) -> Result<()> {
        let table = self.files.folder.join("part.tsv");
        links::write_table(links, &table)?;
        output_of(self.unpinned().arg("import").arg(table).arg("--data").arg(self.files.folder.join(name))).map(drop)
    }

    fn lag(&self, rounds: u32, results: &mut Replication) -> Result<()> {
        self.import("primary", self.links)?;
        let primary = self.node(self.unpinned(), "primary", &[])?;
        let edge = self.node(self.unpinned(), "edge", &[format!("--follow={}", primary.url())])?;
        let redis = Redis::start(Command::new(&self.machine.redis), &self.files.folder.join("redis"), self.links)?;
        let replica = redis.replica(Command::new(&self.machine.redis), &self.files.folder.join("replica"))?;
        edge.await_ready()?;
        let stores =
            [(Store::Redis, [redis.address, replica.address]), (Store::Shunt, [primary.control, edge.redirects])];
        for round in 1..=rounds {
            eprintln!("an edge's lag, round {round} of {rounds}");
            for at in [round as usize % 2, 1 - round as usize % 2] {
                let figures = lag::measure(stores[at].0, stores[at].1, &links::nth(0).target, round, self.seconds)?;
                results.lag_ms[at].iter_mut().zip(figures).for_each(|(all, figure)| all.push(figure));
            }
        }
        Ok(())
    }

    fn voting(&self, rounds: u32, results: &mut Replication) -> Result<()> {
        let (machine, shunt) = (self.machine, &self.machine.shunt);
        ["single", "a"].iter().try_for_each(|name| self.import(name, self.links))?;
        let single = self.node(machine.on_server_core(shunt), "single", &[])?;
        let (names, addresses) = (["a", "b", "c"], [free_address()?, free_address()?, free_address()?]);
        let peers = names.iter().zip(addresses).map(|(name, address)| format!("--peer={name}=http://{address}"));
        let voter = |at: usize| {
            let command = if at == 0 { machine.on_server_core(shunt) } else { machine.on_client_core(shunt) };
            let flags: Vec<String> = peers.clone().chain([format!("--node={}", names[at])]).collect();
            Node::start(command, &self.files.folder.join(names[at]), addresses[at], &flags)
        };
        let voters = [voter(0)?, voter(1)?, voter(2)?];
        voters.iter().try_for_each(Node::await_ready)?;
        for round in 1..=rounds {
            eprintln!("creates on three voters, round {round} of {rounds}");
            for (rates, batch) in results.creates.iter_mut().zip([None, Some(BATCH)]) {
                for at in [round as usize % 2, 1 - round as usize % 2] {
                    await_that("a leader", || voters[0].post("/v1/cluster/transfer", r#"{"to":"a"}"#).is_ok())?;
                    let node = [&single, &voters[0]][at];
                    let before = node.cpu_once_idle()?;
                    let (links, _) = post_links(machine, &node.url(), &self.files.folder, batch, self.seconds)?;
                    rates[at].push(links / (node.cpu_once_idle()? - before));
                    voters.iter().try_for_each(|voter| voter.cpu_once_idle().map(drop))?;
                }
            }
        }
        Ok(())
    }

    fn many_edges(&self) -> Result<ManyEdges> {
        eprintln!("{EDGES} edges");
        let links = self.links.min(LINKS_FOR_MANY_EDGES);
        self.import("root", links)?;
        let (primary, start) = (self.node(self.unpinned(), "root", &[])?, Instant::now());
        let flags = [format!("--follow={}", primary.url()), "--workers=1".into()];
        let edges = (0..EDGES)
            .map(|at| self.node(self.unpinned(), &format!("edge-{at}"), &flags))
            .collect::<Result<Vec<_>>>()?;
        edges.iter().try_for_each(Node::await_ready)?;
        let sync_seconds = start.elapsed().as_secs_f64();
        let (made, seconds) = post_links(self.machine, &primary.url(), &self.files.folder, None, self.seconds)?;
        await_that("the same links on every edge", || {
            edges.iter().all(|edge| edge.digest().is_some_and(|own| Some(own) == primary.digest()))
        })?;
        let mut waits = Vec::new();
        for _ in 0..21 {
            let start = Instant::now();
            let headers = primary.post("/v1/links?wait=edges", r#"{"long_url":"https://t.example/"}"#)?;
            waits.push(start.elapsed().as_secs_f64() * 1e3);
            ensure!(headers["shunt-edges-serving"] == EDGES.to_string(), "not every edge served a link: {headers:?}");
        }
        let wait_ms = crate::figures::median(&waits).unwrap_or_default();
        Ok(ManyEdges { edges: EDGES, links, sync_seconds, creates_per_second: made / seconds, wait_ms })
    }
}
