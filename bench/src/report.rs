//! The results as Markdown: each target with its verdict, then the measurements behind them.

use shunt_server::Driver;

use crate::cluster::{CreateRates, Lag, Lags, ManyEdges, VotingCosts};
use crate::creates::Creates;
use crate::peer::Peer;
use crate::run::{PeerResults, Plan, Results};
use crate::summary::{
    Bound, column, format_median, format_number, format_range, format_verdict, median, ratios, table,
};
use crate::workload::Workload;

struct Target {
    what: &'static str,
    bound: Bound,
    /// Returns the measure's value in each round, with one driver.
    values: fn(&Comparison<'_>) -> Vec<f64>,
}

const TARGETS: [Target; 18] = [
    target("keep-alive, times nginx", Bound::AtLeast(1.6), |run| run.speed_over_nginx(Workload::KeepAlive)),
    target("keep-alive, cost over the floor's", Bound::AtMost(1.1), |run| {
        ratios(&cpu(run.shunt, Workload::KeepAlive), &cpu(run.floor, Workload::KeepAlive))
    }),
    target("keep-alive from oha, times nginx", Bound::AtLeast(1.6), |run| run.speed_over_nginx(Workload::Oha)),
    target("keep-alive, times a service on Redis", Bound::AtLeast(1.0), |run| {
        let service = run.results.peers.iter().filter(|results| results.peer == Peer::RedisService);
        ratios(
            &service.flat_map(|service| cpu(service, Workload::KeepAlive)).collect::<Vec<_>>(),
            &cpu(run.shunt, Workload::KeepAlive),
        )
    }),
    target("pipelined 16, times nginx", Bound::AtLeast(18.0), |run| run.speed_over_nginx(Workload::Pipelined)),
    target("HTTP/2, times nginx", Bound::AtLeast(8.0), |run| run.speed_over_nginx(Workload::Http2)),
    target("HTTP/2 from HAProxy, times nginx", Bound::AtLeast(1.0), |run| run.speed_over_nginx(Workload::BehindProxy)),
    target("new connections, times nginx", Bound::AtLeast(1.8), |run| run.speed_over_nginx(Workload::NewConnection)),
    target("full TLS handshakes, times nginx", Bound::AtLeast(2.0), |run| run.speed_over_nginx(Workload::TlsFull)),
    target("hybrid TLS handshakes, times nginx", Bound::AtLeast(2.0), |run| run.speed_over_nginx(Workload::TlsHybrid)),
    target("resumed TLS sessions, times nginx", Bound::AtLeast(2.0), |run| run.speed_over_nginx(Workload::TlsResumed)),
    target("misses only, cost over pipelined 16", Bound::AtMost(1.2), |run| run.cost_over_pipelined(Workload::Misses)),
    target("one link only, cost over pipelined 16", Bound::AtMost(1.2), |run| {
        run.cost_over_pipelined(Workload::OneLink)
    }),
    target("resident bytes a link", Bound::AtMost(90.0), |run| ratios(&resident(run.shunt), &[run.links])),
    target("memory, times less than nginx", Bound::AtLeast(5.0), |run| {
        ratios(&run.best_nginx(resident), &resident(run.shunt))
    }),
    target("start, times sooner than nginx", Bound::AtLeast(100.0), |run| {
        run.times_nginx_start(&run.shunt.start_seconds)
    }),
    target("import, times nginx's load", Bound::AtLeast(2.0), |run| run.times_nginx_start(&run.results.import_seconds)),
    target("import on one core, times nginx's load", Bound::AtLeast(2.0), |run| {
        run.times_nginx_start(&run.results.one_core_import_seconds)
    }),
];

const fn target(what: &'static str, bound: Bound, values: fn(&Comparison<'_>) -> Vec<f64>) -> Target {
    Target { what, bound, values }
}

/// The results of one driver, with all that they are compared with.
struct Comparison<'a> {
    results: &'a Results,
    shunt: &'a PeerResults,
    floor: &'a PeerResults,
    links: f64,
}

impl Comparison<'_> {
    /// Returns the costs of the build whose median is lowest.
    fn best_nginx(&self, costs: impl Fn(&PeerResults) -> Vec<f64>) -> Vec<f64> {
        let builds = self.results.peers.iter().filter(|results| matches!(results.peer, Peer::Nginx(_))).map(costs);
        builds.min_by(|a, b| median(a).unwrap_or(0.0).total_cmp(&median(b).unwrap_or(0.0))).unwrap_or_default()
    }

    fn speed_over_nginx(&self, workload: Workload) -> Vec<f64> {
        ratios(&self.best_nginx(|nginx| cpu(nginx, workload)), &cpu(self.shunt, workload))
    }

    fn cost_over_pipelined(&self, workload: Workload) -> Vec<f64> {
        ratios(&cpu(self.shunt, workload), &cpu(self.shunt, Workload::Pipelined))
    }

    fn times_nginx_start(&self, seconds: &[f64]) -> Vec<f64> {
        ratios(&self.best_nginx(|nginx| nginx.start_seconds.clone()), seconds)
    }
}

fn cpu(results: &PeerResults, workload: Workload) -> Vec<f64> {
    results.values(workload, |sample| sample.cpu_us)
}

fn resident(results: &PeerResults) -> Vec<f64> {
    results.resident_bytes.into_iter().collect()
}

pub fn markdown(plan: &Plan, results: &Results) -> String {
    [
        targets(plan, results),
        loads(plan, results),
        starts(results),
        clicks(results),
        creates(results),
        replication(results),
    ]
    .join("\n")
}

fn targets(plan: &Plan, results: &Results) -> String {
    let results_of =
        |peer| results.peers.iter().find(|results| results.peer == peer).expect("every peer has its results");
    let rows = TARGETS.iter().map(|target| {
        let verdicts = [Driver::Uring, Driver::Epoll].map(|driver| {
            let shunt = results_of(Peer::Shunt(driver));
            let floor = results_of(Peer::Floor(driver));
            format_verdict(
                &(target.values)(&Comparison { results, shunt, floor, links: plan.links as f64 }),
                target.bound,
            )
        });
        let bound = match target.bound {
            Bound::AtLeast(min) => format!("≥ {min}"),
            Bound::AtMost(max) => format!("≤ {max}"),
        };
        [target.what.to_owned(), bound].into_iter().chain(verdicts).collect()
    });
    table(&["Measure", "Target", "uring", "epoll"], rows)
}

fn loads(plan: &Plan, results: &Results) -> String {
    let rows = plan.workloads.iter().flat_map(|&workload| {
        results.peers.iter().filter_map(move |peer| {
            let cell = |field| median(&peer.values(workload, field)).map(format_number);
            Some(vec![
                workload.title().to_owned(),
                peer.name.clone(),
                cell(|sample| sample.cpu_us)?,
                cell(|sample| sample.user_us)?,
                cell(|sample| sample.per_second.round())?,
            ])
        })
    });
    table(&["Load", "Server", "CPU µs an answer", "of it in user space", "Answers a second"], rows)
}

fn starts(results: &Results) -> String {
    let rows = results.peers.iter().filter_map(|peer| {
        let start_ms = median(&peer.start_seconds)? * 1e3;
        let megabytes = peer.resident_bytes? / 1e6;
        Some(vec![peer.name.clone(), format_number(start_ms), format_number(megabytes)])
    });
    let table = table(&["Server", "Start to first redirect, ms", "Resident, MB"], rows);
    let all_cores = format_number(median(&results.import_seconds).unwrap_or(0.0));
    let one_core = format_number(median(&results.one_core_import_seconds).unwrap_or(0.0));
    format!("{table}\n`shunt import` takes {all_cores} s, and {one_core} s on one core.\n")
}

fn clicks(results: &Results) -> String {
    let rows = results.clicks.iter().map(|cost| {
        let counts = &cost.counts;
        let percent = |shed: f64| format!("{:.1}%", 100.0 * shed / (counts.clicks + counts.shed_totals));
        vec![
            cost.workload.title().into(),
            format_number(counts.clicks),
            format_range(&cost.nanoseconds),
            format_number(cost.background_nanoseconds),
            percent(counts.shed_detail),
            percent(counts.shed_totals),
        ]
    });
    table(
        &["Counting, under the load", "Clicks", "CPU ns a click", "off the worker", "Detail shed", "Totals shed"],
        rows,
    )
}

fn creates(results: &Results) -> String {
    let Creates { redis, single, batched, sustained } = &results.creates;
    let row = |name: &str, rates: &[f64], redis: &[f64], min_ratio: Option<f64>| {
        let target = min_ratio.map(|min| format!("≥ {min}"));
        let verdict = min_ratio.map(|min| format_verdict(&ratios(rates, redis), Bound::AtLeast(min)));
        Some(vec![
            name.to_owned(),
            format_number(median(rates)?),
            target.unwrap_or_default(),
            verdict.unwrap_or_default(),
        ])
    };
    let rows = [
        row("Redis, `SET NX`", redis, redis, None),
        row("shunt, one a request", single, redis, Some(1.0)),
        row("shunt, 1,000 a request", batched, redis, Some(4.0)),
        row("the same, kept up", sustained, median(redis).as_slice(), Some(4.0)),
    ];
    table(&["Durable creates, 64 connections", "Links a second", "Target", "Times Redis"], rows.into_iter().flatten())
}

fn replication(results: &Results) -> String {
    let Some(replication) = &results.replication else { return String::new() };
    [lags(&replication.lags), voting_costs(&replication.voting), many_edges(&replication.many_edges)].join("\n")
}

fn lags(lags: &Lags) -> String {
    let p99 = |rounds: &[Lag]| column(rounds, |lag| lag.p99_ms);
    let row = |name: &str, rounds: &[Lag], target: &str, verdict: String| {
        vec![
            name.to_owned(),
            format_median(&column(rounds, |lag| lag.median_ms)),
            format_median(&p99(rounds)),
            format_median(&column(rounds, |lag| lag.writes_per_second)),
            target.to_owned(),
            verdict,
        ]
    };
    let verdict = format_verdict(&ratios(&p99(&lags.shunt), &p99(&lags.redis)), Bound::AtMost(2.0));
    let rows = [row("a Redis replica", &lags.redis, "", String::new()), row("an edge", &lags.shunt, "≤ 2", verdict)];
    table(
        &["From acknowledged to served by", "Median, ms", "p99, ms", "Writes a second", "Target", "Times Redis's p99"],
        rows.into_iter(),
    )
}

fn voting_costs(costs: &VotingCosts) -> String {
    let row = |name: &str, rates: &CreateRates| {
        let verdict = format_verdict(&ratios(&rates.leader, &rates.single_node), Bound::AtLeast(0.5));
        vec![name.into(), format_median(&rates.single_node), format_median(&rates.leader), "≥ 0.5".into(), verdict]
    };
    let rows = [row("one a request", &costs.unbatched), row("1,000 a request", &costs.batched)];
    table(&["Creates for each CPU-second", "A single node", "A leader of three", "Target", "Share"], rows.into_iter())
}

fn many_edges(results: &ManyEdges) -> String {
    let ManyEdges { edges, links, .. } = results;
    let sync = format_number(results.sync_seconds);
    let rate = format_number(results.creates_per_second);
    let wait = format_number(results.wait_ms);
    format!(
        "{edges} edges on the same two cores start and fetch {links} links in {sync} s. Their primary then takes \
         {rate} creates a second, after which all have its digest. A create with `?wait=edges` takes {wait} ms.\n"
    )
}
