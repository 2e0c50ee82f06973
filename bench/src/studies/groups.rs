//! Three groups of one node: what a rebalance takes, how the links fall, and what a cached hit costs on a partial edge.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use shunt_server::Driver;

use super::{Study, files_in};
use crate::figures::{Bound, figure, middle, ratios, spread, table, verdict};
use crate::load::{Load, Work};
use crate::machine::output_of;
use crate::node::{CLUSTER_KEY, Node, free_address};
use crate::peer::{ADMIN_KEY, Peer, Running};

const FURTHER: [&str; 2] = ["second", "third"];

pub fn run(study: &Study<'_>) -> Result<String> {
    let (folder, shunt) = (&study.files.folder, || Command::new(&study.machine.shunt));
    let alone = study.start(Peer::Shunt(Driver::Uring), &study.import("alone")?, &[])?;
    let mut nodes = vec![Node::start(shunt(), &study.import("first")?, free_address()?, &[])?];
    let url = nodes[0].url();
    for name in FURTHER {
        nodes.push(Node::start(
            shunt(),
            &folder.join(name),
            free_address()?,
            &[format!("--group={name}"), format!("--join={url}")],
        )?);
    }
    nodes.iter().try_for_each(Node::await_ready)?;
    let start = Instant::now();
    output_of(shunt().args(["cluster", "rebalance", "--url", &url]).env("SHUNT_ADMIN_KEY", ADMIN_KEY))?;
    let rebalance_seconds = start.elapsed().as_secs_f64();
    // A table is folded once its writes have paused.
    std::thread::sleep(std::time::Duration::from_secs(u64::from(study.seconds) * 2));
    nodes.iter().try_for_each(|node| node.cpu_once_idle().map(drop))?;
    let megabytes = |name: &str| {
        let segments =
            files_in(&folder.join(name)).into_iter().filter(|file| file.extension().is_some_and(|it| it == "seg"));
        figure(segments.filter_map(|file| file.metadata().ok()).map(|file| file.len() as f64).sum::<f64>() / 1e6)
    };
    let [all, first, second, third] = ["alone", "first", FURTHER[0], FURTHER[1]].map(megabytes);

    let edge = |name: &str, hold: &[(&str, &str)]| {
        let variables = [&[("SHUNT_CLUSTER_KEY", CLUSTER_KEY), ("SHUNT_FOLLOW", &url)], hold].concat();
        study.start(Peer::Shunt(Driver::Uring), &folder.join(name), &variables)
    };
    let servers = [alone, edge("whole", &[])?, edge("partial", &[("SHUNT_HOLD", "none"), ("SHUNT_CACHE_MB", "1024")])?];
    servers.iter().try_for_each(|server| server.visit_all(study.links))?;
    servers.iter().try_for_each(|server| server.cpu_once_idle().and_then(|_| server.check_answers(study.links)))?;
    let mut rows = Vec::new();
    for work in [Work::KeepAlive, Work::Pipelined] {
        let [alone, whole, partial] = costs(study, &servers, &nodes, work)?;
        let (over_local, over_alone) = (ratios(&partial, &whole), ratios(&partial, &alone));
        let cells = [middle(&alone), middle(&whole), middle(&partial), verdict(&over_local, Bound::AtMost(1.2))];
        rows.push([work.title().to_owned()].into_iter().chain(cells).chain([spread(&over_alone)]).collect());
    }
    let header = [
        "CPU µs",
        "A single node",
        "An edge that holds all",
        "One that holds none",
        "Cached over local",
        "Over the single node",
    ];
    Ok(format!(
        "A rebalance from one group to three takes {} s. Their segments then have {first}, {second} and {third} MB, and a single \
         node's {all}. The partial edge is {} MB resident.\n\n{}",
        figure(rebalance_seconds),
        figure(servers[2].resident_bytes()? / 1e6),
        table(&header, rows.into_iter())
    ))
}

/// Of each server, in each round.
fn costs(study: &Study<'_>, servers: &[Running; 3], groups: &[Node], work: Work) -> Result<[Vec<f64>; 3]> {
    let (load, mut costs) = (Load::prepare(work, study.links, &study.files.folder)?, [const { Vec::new() }; 3]);
    for round in 0..study.rounds as usize {
        eprintln!("{}, round {} of {}", work.title(), round + 1, study.rounds);
        for at in (0..servers.len()).map(|at| (at + round) % servers.len()) {
            costs[at].push(load.apply(study.machine, &servers[at], study.seconds)?.cpu_us);
            // They are still taking in the clicks.
            groups.iter().try_for_each(|node| node.cpu_once_idle().map(drop))?;
        }
    }
    Ok(costs)
}
