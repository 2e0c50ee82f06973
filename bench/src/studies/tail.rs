//! Latency at half of nginx's top rate, while shunt also takes writes and does its chores.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use shunt_server::Driver;

use super::Study;
use super::visits::Visits;
use crate::figures::{Bound, figure, median, middle, percentile, ratios, table, verdict};
use crate::fixed_rate::{self, Answer, Stream, Traffic};
use crate::links;
use crate::load::{CONNECTIONS, Load, Work};
use crate::node::{CLUSTER_KEY, Node, free_address};
use crate::peer::{Peer, Running, api_request};

const CREATES_PER_SECOND: f64 = 3500.0;
const WRITERS: usize = 128;
/// The share of a run that is left out, while its connections are new.
const WARM_UP: f32 = 0.05;
const FIGURES: [&str; 7] = [
    "Median, ms",
    "p99",
    "p99.9",
    "Stolen time, %",
    "Creates' p99, ms",
    "Checkpoints in a round",
    "The edge's sync, s",
];

#[derive(Clone, Copy, PartialEq)]
enum Beside {
    Nothing,
    Creates,
    /// The links expire at once, and a new edge fetches the table.
    Everything,
}

struct Creates {
    made: usize,
    expire: bool,
    latencies_ms: Vec<f64>,
}

impl Traffic for Creates {
    fn ask(&mut self) -> (String, usize) {
        self.made += 1;
        let (target, life) = (links::nth(self.made).target, if self.expire { r#","ttl_seconds":2"# } else { "" });
        (api_request("POST /v1/links", &format!(r#"{{"long_url":"{target}"{life}}}"#)), 0)
    }

    fn check(&mut self, _: usize, answer: &Answer<'_>) -> Result<()> {
        ensure!(answer.status == 201, "a create failed");
        self.latencies_ms.push(answer.latency_ms);
        Ok(())
    }
}

pub fn run(study: &Study<'_>) -> Result<String> {
    let (nginx, top_rate) = fastest_nginx(study)?;
    let mut servers = vec![(nginx, Beside::Nothing)];
    for (number, beside) in [Beside::Nothing, Beside::Creates, Beside::Everything].into_iter().enumerate() {
        let all = [("SHUNT_CLUSTER_KEY", CLUSTER_KEY), ("SHUNT_GONE_SECONDS", "2")];
        let (data, variables) = (study.import(&format!("data-{number}"))?, &all[..]);
        let variables = if beside == Beside::Everything { variables } else { &[] };
        servers.push((study.start(Peer::Shunt(Driver::Uring), &data, variables)?, beside));
    }
    let mut latencies = vec![[const { Vec::new() }; FIGURES.len()]; servers.len()];
    for round in 1..=study.rounds {
        eprintln!("the tail, round {round} of {}", study.rounds);
        let mut order: Vec<_> = servers.iter().zip(&mut latencies).collect();
        order.rotate_left(round as usize % servers.len());
        for ((server, beside), all) in order {
            all.iter_mut().zip(measure(study, server, *beside, top_rate / 2.0)?).for_each(|(all, it)| all.push(it));
        }
    }

    let row = |((server, beside), own): (&(Running, Beside), &[Vec<f64>; FIGURES.len()])| {
        let what = ["nothing", "3,500 creates a second", "those, their sweeping, and a new edge"][*beside as usize];
        let mut row = vec![server.peer.name(study.machine), what.to_owned()];
        row.extend(own.iter().map(|values| middle(values)));
        let bound = (*beside != Beside::Nothing).then_some(Bound::AtMost(1.0));
        row.extend([1, 2].map(|at| verdict(&ratios(&own[at], &latencies[0][at]), bound)));
        row
    };
    let header = [&["Server", "Beside"][..], &FIGURES, &["p99 over nginx's", "p99.9 over nginx's"]].concat();
    Ok(format!(
        "{} redirects a second.\n\n{}",
        figure(top_rate / 2.0),
        table(&header, servers.iter().zip(&latencies).map(row))
    ))
}

/// With its requests a second.
fn fastest_nginx(study: &Study<'_>) -> Result<(Running, f64)> {
    study.files.write_nginx_map(study.links)?;
    let (load, mut builds) = (Load::prepare(Work::KeepAlive, study.links, &study.files.folder)?, Vec::new());
    for build in 0..study.machine.nginx.len() {
        let nginx = study.start(Peer::Nginx(build), &study.files.folder, &[])?;
        let rates = (0..study.rounds).map(|_| Ok(load.apply(study.machine, &nginx, study.seconds.min(2))?.per_second));
        let rate = median(&rates.collect::<Result<Vec<_>>>()?).context("there is a round")?;
        builds.push((nginx, rate));
    }
    builds.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("there is a build")
}

/// Returns the [`FIGURES`].
fn measure(study: &Study<'_>, server: &Running, beside: Beside, per_second: f64) -> Result<[f64; FIGURES.len()]> {
    let (mut visits, mut creates) = (
        Visits::uniform(study.links),
        Creates { made: 0, expire: beside == Beside::Everything, latencies_ms: Vec::new() },
    );
    let checkpoints = || server.metric(r#"shunt_checkpoints_total{outcome="done"}"#).unwrap_or(0.0);
    let checkpoints_before = checkpoints();
    let load = || {
        let mut streams = vec![visits.stream(server.address, per_second, CONNECTIONS)];
        streams.extend((beside != Beside::Nothing).then_some(Stream {
            address: server.control,
            per_second: CREATES_PER_SECOND,
            connections: WRITERS,
            traffic: &mut creates,
        }));
        fixed_rate::run(&mut streams, study.seconds)
    };
    let (stolen, checkpoints_made, edge) = thread::scope(|scope| {
        let edge = (beside == Beside::Everything).then(|| scope.spawn(|| start_edge(study, server)));
        let ((), stolen) = study.machine.with_stolen_share(|| study.machine.as_client(load))?;
        let checkpoints_made = checkpoints() - checkpoints_before;
        anyhow::Ok((stolen, checkpoints_made, edge.map(|edge| edge.join().expect("it does not panic")).transpose()?))
    })?;
    let sync_seconds = edge.as_ref().map_or(0.0, |(_, seconds)| *seconds);
    if let Some(edge) = edge {
        drop(edge);
        fs::remove_dir_all(study.files.folder.join("edge"))?;
    }
    // Its last checkpoint must not run in another's turn.
    thread::sleep(Duration::from_secs(if beside == Beside::Nothing { 0 } else { study.seconds.min(6).into() }));
    server.cpu_once_idle()?;
    let [half, p99, p999] = visits.latency(.., WARM_UP * study.seconds as f32.., [50.0, 99.0, 99.9]);
    creates.latencies_ms.sort_by(f64::total_cmp);
    let creates_p99 = if beside == Beside::Nothing { 0.0 } else { percentile(&creates.latencies_ms, 99.0) };
    Ok([half, p99, p999, stolen, creates_p99, checkpoints_made, sync_seconds])
}

/// It stands for another machine, so it gets only the time that the server's core has left. Also returns how long it takes.
fn start_edge(study: &Study<'_>, server: &Running) -> Result<(Node, f64)> {
    thread::sleep(Duration::from_secs(study.seconds.into()) / 4);
    let mut idle = study.machine.on_server_core("chrt".as_ref());
    idle.args(["--idle", "0"]).arg(&study.machine.shunt);
    let start = Instant::now();
    let edge = Node::start(
        idle,
        &study.files.folder.join("edge"),
        free_address()?,
        &[format!("--follow=http://{}", server.control)],
    )?;
    study.machine.as_client(|| edge.await_ready()).map(|()| (edge, start.elapsed().as_secs_f64()))
}
