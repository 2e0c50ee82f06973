//! Latency at half of nginx's top rate, while shunt also takes writes and runs its background jobs.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use shunt_server::Driver;

use super::study::Study;
use super::visits::{Latencies, Visits};
use crate::fixed_rate::{self, Answer, Stream, Traffic};
use crate::links;
use crate::load::{CONNECTIONS, Load};
use crate::node::{CLUSTER_KEY, Node, free_address};
use crate::peer::{Peer, RunningServer, api_request};
use crate::summary::{Bound, column, format_median, format_number, format_verdict, median, ratios, table};
use crate::turns::in_turn;
use crate::workload::Workload;

const CREATES_PER_SECOND: f64 = 3500.0;
const WRITERS: usize = 128;
/// The fraction of a run that is left out, while its connections are new.
const WARM_UP: f32 = 0.05;

/// What the server does besides redirects.
#[derive(Clone, Copy, PartialEq)]
enum Background {
    Nothing,
    Creates,
    /// The created links also expire at once, and a new edge fetches the table.
    Everything,
}

impl Background {
    fn title(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::Creates => "3,500 creates a second",
            Self::Everything => "those, their sweeping, and a new edge",
        }
    }
}

struct Case {
    server: RunningServer,
    background: Background,
    rounds: Vec<Round>,
}

struct Round {
    median_ms: f64,
    p99_ms: f64,
    p999_ms: f64,
    stolen_percent: f64,
    creates_p99_ms: f64,
    checkpoints: f64,
    edge_sync_seconds: f64,
}

struct Creates {
    sent: usize,
    expire: bool,
    latencies_ms: Vec<f64>,
}

impl Traffic for Creates {
    fn next_request(&mut self) -> (String, usize) {
        self.sent += 1;
        let target = links::nth(self.sent).target;
        let life = if self.expire { r#","ttl_seconds":2"# } else { "" };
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
    let per_second = top_rate / 2.0;
    let mut cases = vec![Case { server: nginx, background: Background::Nothing, rounds: Vec::new() }];
    for (number, background) in
        [Background::Nothing, Background::Creates, Background::Everything].into_iter().enumerate()
    {
        let data = study.import(&format!("data-{number}"))?;
        let variables: &[_] = match background {
            Background::Everything => &[("SHUNT_CLUSTER_KEY", CLUSTER_KEY), ("SHUNT_GONE_SECONDS", "2")],
            _ => &[],
        };
        let server = study.start(Peer::Shunt(Driver::Uring), &data, variables)?;
        cases.push(Case { server, background, rounds: Vec::new() });
    }
    for round in 1..=study.rounds {
        eprintln!("the tail, round {round} of {}", study.rounds);
        for index in in_turn(cases.len(), round) {
            let case = &mut cases[index];
            case.rounds.push(measure(study, &case.server, case.background, per_second)?);
        }
    }

    let header = [
        "Server",
        "Beside",
        "Median, ms",
        "p99",
        "p99.9",
        "Stolen time, %",
        "Creates' p99, ms",
        "Checkpoints in a round",
        "The edge's sync, s",
        "Median over nginx's",
        "p99 over nginx's",
        "p99.9 over nginx's",
    ];
    let rows = cases.iter().map(|case| row(study, case, &cases[0]));
    Ok(format!("{} redirects a second.\n\n{}", format_number(per_second), table(&header, rows)))
}

fn row(study: &Study<'_>, case: &Case, nginx: &Case) -> Vec<String> {
    let cell = |field: fn(&Round) -> f64| format_median(&column(&case.rounds, field));
    let over_nginx = |field: fn(&Round) -> f64, most: f64| {
        let bound = (case.background != Background::Nothing).then_some(Bound::AtMost(most));
        format_verdict(&ratios(&column(&case.rounds, field), &column(&nginx.rounds, field)), bound)
    };
    vec![
        case.server.peer.name(study.machine),
        case.background.title().to_owned(),
        cell(|round| round.median_ms),
        cell(|round| round.p99_ms),
        cell(|round| round.p999_ms),
        cell(|round| round.stolen_percent),
        cell(|round| round.creates_p99_ms),
        cell(|round| round.checkpoints),
        cell(|round| round.edge_sync_seconds),
        over_nginx(|round| round.median_ms, 2.0),
        over_nginx(|round| round.p99_ms, 1.0),
        over_nginx(|round| round.p999_ms, 1.0),
    ]
}

/// Returns the fastest build of nginx, and its requests a second.
fn fastest_nginx(study: &Study<'_>) -> Result<(RunningServer, f64)> {
    study.files.write_nginx_map(study.links)?;
    let load = Load::prepare(Workload::KeepAlive, study.links, &study.files.folder)?;
    let mut builds = Vec::new();
    for build in 0..study.machine.nginx.len() {
        let nginx = study.start(Peer::Nginx(build), &study.files.folder, &[])?;
        let rates = (0..study.rounds).map(|_| Ok(load.apply(study.machine, &nginx, study.seconds.min(2))?.per_second));
        let rate = median(&rates.collect::<Result<Vec<_>>>()?).context("there is a round")?;
        builds.push((nginx, rate));
    }
    builds.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("there is a build")
}

fn measure(study: &Study<'_>, server: &RunningServer, background: Background, per_second: f64) -> Result<Round> {
    let mut visits = Visits::uniform(study.links);
    let mut creates = Creates { sent: 0, expire: background == Background::Everything, latencies_ms: Vec::new() };
    let checkpoints = || server.metric(r#"shunt_checkpoints_total{outcome="done"}"#).unwrap_or(0.0);
    let checkpoints_before = checkpoints();
    let load = || {
        let mut streams = vec![visits.stream(server.address, per_second, CONNECTIONS)];
        streams.extend((background != Background::Nothing).then_some(Stream {
            address: server.control,
            per_second: CREATES_PER_SECOND,
            connections: WRITERS,
            traffic: &mut creates,
        }));
        fixed_rate::run(&mut streams, study.seconds)
    };
    let mut stolen_percent = 0.0;
    let mut checkpoints_after = 0.0;
    let edge = thread::scope(|scope| {
        let edge = (background == Background::Everything).then(|| scope.spawn(|| start_edge(study, server)));
        ((), stolen_percent) = study.machine.with_stolen_percent(|| study.machine.as_client(load))?;
        checkpoints_after = checkpoints();
        edge.map(|edge| edge.join().expect("it does not panic")).transpose()
    })?;
    let mut edge_sync_seconds = 0.0;
    if let Some((edge, seconds)) = edge {
        edge_sync_seconds = seconds;
        drop(edge);
        fs::remove_dir_all(study.files.folder.join("edge"))?;
    }
    let mut creates_p99_ms = 0.0;
    if background != Background::Nothing {
        creates_p99_ms = Latencies::new(creates.latencies_ms).percentile_ms(99.0);
        // The server's last checkpoint must not run in another's turn.
        thread::sleep(Duration::from_secs(study.seconds.min(6).into()));
    }
    server.cpu_once_idle()?;
    let latencies = visits.latencies(.., WARM_UP * study.seconds as f32..);
    Ok(Round {
        median_ms: latencies.percentile_ms(50.0),
        p99_ms: latencies.percentile_ms(99.0),
        p999_ms: latencies.percentile_ms(99.9),
        stolen_percent,
        creates_p99_ms,
        checkpoints: checkpoints_after - checkpoints_before,
        edge_sync_seconds,
    })
}

/// Starts an edge, and returns it with the seconds that its first sync took. The edge stands in for another machine, so
/// it gets only the time that the server's core has left.
fn start_edge(study: &Study<'_>, server: &RunningServer) -> Result<(Node, f64)> {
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
