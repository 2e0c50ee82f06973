//! The results as Markdown: each target with its verdict, then the figures behind them.

use shunt_server::Driver;

use crate::cluster::{ManyEdges, Replication};
use crate::creates::Creates;
use crate::figures::{Bound, figure, median, middle, ratios, spread, table, verdict};
use crate::load::Work;
use crate::peer::Peer;
use crate::run::{PeerResults, Plan, Results};

struct Target {
    what: &'static str,
    bound: Bound,
    /// For each round, with one driver.
    values: fn(&Comparison<'_>) -> Vec<f64>,
}

const TARGETS: [Target; 15] = [
    target("keep-alive, times nginx", Bound::AtLeast(1.2), |it| it.speed_over_nginx(Work::KeepAlive)),
    target("keep-alive, cost over the floor's", Bound::AtMost(1.1), |it| {
        ratios(&cpu(it.shunt, Work::KeepAlive), &cpu(it.floor, Work::KeepAlive))
    }),
    target("keep-alive from oha, times nginx", Bound::AtLeast(1.2), |it| it.speed_over_nginx(Work::Oha)),
    target("keep-alive, times a service on Redis", Bound::AtLeast(1.0), |it| {
        let stack = it.results.peers.iter().filter(|results| results.peer == Peer::Stack);
        ratios(
            &stack.flat_map(|stack| cpu(stack, Work::KeepAlive)).collect::<Vec<_>>(),
            &cpu(it.shunt, Work::KeepAlive),
        )
    }),
    target("pipelined 16, times nginx", Bound::AtLeast(12.0), |it| it.speed_over_nginx(Work::Pipelined)),
    target("new connections, times nginx", Bound::AtLeast(1.25), |it| it.speed_over_nginx(Work::NewConnection)),
    target("full TLS handshakes, times nginx", Bound::AtLeast(1.5), |it| it.speed_over_nginx(Work::TlsFull)),
    target("resumed TLS sessions, times nginx", Bound::AtLeast(1.5), |it| it.speed_over_nginx(Work::TlsResumed)),
    target("misses only, cost over pipelined 16", Bound::AtMost(1.2), |it| it.cost_over_pipelined(Work::Misses)),
    target("one link only, cost over pipelined 16", Bound::AtMost(1.2), |it| it.cost_over_pipelined(Work::OneLink)),
    target("resident bytes a link", Bound::AtMost(90.0), |it| ratios(&resident(it.shunt), &[it.links])),
    target("memory, times less than nginx", Bound::AtLeast(5.0), |it| {
        ratios(&it.best_nginx(resident), &resident(it.shunt))
    }),
    target("start, times sooner than nginx", Bound::AtLeast(100.0), |it| it.times_nginx_start(&it.shunt.start_seconds)),
    target("import, times nginx's load", Bound::AtLeast(2.0), |it| it.times_nginx_start(&it.results.import_seconds)),
    target("import on one core, times nginx's load", Bound::AtLeast(2.0), |it| {
        it.times_nginx_start(&it.results.one_core_import_seconds)
    }),
];

const fn target(what: &'static str, bound: Bound, values: fn(&Comparison<'_>) -> Vec<f64>) -> Target {
    Target { what, bound, values }
}

struct Comparison<'a> {
    results: &'a Results,
    shunt: &'a PeerResults,
    floor: &'a PeerResults,
    links: f64,
}

impl Comparison<'_> {
    /// The costs of the build whose median is lowest.
    fn best_nginx(&self, costs: impl Fn(&PeerResults) -> Vec<f64>) -> Vec<f64> {
        let builds = self.results.peers.iter().filter(|results| matches!(results.peer, Peer::Nginx(_))).map(costs);
        builds.min_by(|a, b| median(a).unwrap_or(0.0).total_cmp(&median(b).unwrap_or(0.0))).unwrap_or_default()
    }

    fn speed_over_nginx(&self, work: Work) -> Vec<f64> {
        ratios(&self.best_nginx(|nginx| cpu(nginx, work)), &cpu(self.shunt, work))
    }

    fn cost_over_pipelined(&self, work: Work) -> Vec<f64> {
        ratios(&cpu(self.shunt, work), &cpu(self.shunt, Work::Pipelined))
    }

    fn times_nginx_start(&self, seconds: &[f64]) -> Vec<f64> {
        ratios(&self.best_nginx(|nginx| nginx.start_seconds.clone()), seconds)
    }
}

fn cpu(results: &PeerResults, work: Work) -> Vec<f64> {
    results.values(work, |sample| sample.cpu_us)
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
    let of = |peer| results.peers.iter().find(|results| results.peer == peer).expect("every peer has its results");
    let rows = TARGETS.iter().map(|target| {
        let verdicts = [Driver::Uring, Driver::Epoll].map(|driver| {
            let (shunt, floor) = (of(Peer::Shunt(driver)), of(Peer::Floor(driver)));
            verdict(&(target.values)(&Comparison { results, shunt, floor, links: plan.links as f64 }), target.bound)
        });
        let bound = match target.bound {
            Bound::AtLeast(least) => format!("≥ {least}"),
            Bound::AtMost(most) => format!("≤ {most}"),
        };
        [target.what.to_owned(), bound].into_iter().chain(verdicts).collect()
    });
    table(&["Measure", "Target", "uring", "epoll"], rows)
}

fn loads(plan: &Plan, results: &Results) -> String {
    let rows = plan.works.iter().flat_map(|&work| {
        results.peers.iter().filter_map(move |results| {
            let middle = |value| median(&results.values(work, value)).map(figure);
            let figures = [middle(|it| it.cpu_us)?, middle(|it| it.user_us)?, middle(|it| it.per_second.round())?];
            Some([work.title().to_owned(), results.name.clone()].into_iter().chain(figures).collect())
        })
    });
    table(&["Load", "Server", "CPU µs an answer", "of it in user space", "Answers a second"], rows)
}

fn starts(results: &Results) -> String {
    let rows = results.peers.iter().filter_map(|results| {
        let (start, megabytes) = (median(&results.start_seconds)?, results.resident_bytes? / 1e6);
        Some(vec![results.name.clone(), figure(start * 1e3), figure(megabytes)])
    });
    let [both, one] =
        [&results.import_seconds, &results.one_core_import_seconds].map(|all| figure(median(all).unwrap_or(0.0)));
    let table = table(&["Server", "Start to first redirect, ms", "Resident, MB"], rows);
    format!("{table}\n`shunt import` takes {both} s, and {one} s on one core.\n")
}

fn clicks(results: &Results) -> String {
    let rows = results.clicks.iter().map(|cost| {
        let share = |shed: f64| format!("{:.1}%", 100.0 * shed / (cost.clicks + cost.shed_totals));
        let whole = spread(&cost.nanoseconds);
        let background = figure(cost.background_nanoseconds);
        vec![
            cost.work.title().into(),
            figure(cost.clicks),
            whole,
            background,
            share(cost.shed_detail),
            share(cost.shed_totals),
        ]
    });
    table(
        &["Counting, under the load", "Clicks", "CPU ns a click", "off the worker", "Detail shed", "Totals shed"],
        rows,
    )
}

fn creates(results: &Results) -> String {
    let Creates { redis, single, batched } = &results.creates;
    let runs = [
        ("Redis, `SET NX`", redis, None),
        ("shunt, one a request", single, Some(0.7)),
        ("shunt, 1,000 a request", batched, Some(4.0)),
    ];
    let rows = runs.into_iter().filter_map(|(name, rates, least)| {
        let judged = least.map(|least| [format!("≥ {least}"), verdict(&ratios(rates, redis), Bound::AtLeast(least))]);
        Some([name.to_owned(), figure(median(rates)?)].into_iter().chain(judged.unwrap_or_default()).collect())
    });
    table(&["Durable creates, 64 connections", "Links a second", "Target", "Times Redis"], rows)
}

fn replication(results: &Results) -> String {
    let Replication { lag_ms, creates, many_edges: Some(many) } = &results.replication else { return String::new() };
    let judged = [Vec::new(), vec!["≤ 2".into(), verdict(&ratios(&lag_ms[1][1], &lag_ms[0][1]), Bound::AtMost(2.0))]];
    let lags =
        ["a Redis replica", "an edge"].into_iter().zip(lag_ms).zip(judged).map(|((name, figures), mut judged)| {
            judged.resize(2, String::new());
            [name.to_owned()].into_iter().chain(figures.iter().map(|it| middle(it))).chain(judged).collect()
        });
    let lags = table(
        &["From acknowledged to served by", "Median, ms", "p99, ms", "Writes a second", "Target", "Times Redis's p99"],
        lags,
    );
    let costs = ["one a request", "1,000 a request"].into_iter().zip(creates).map(|(name, [single, leader])| {
        vec![
            name.into(),
            middle(single),
            middle(leader),
            "≥ 0.5".into(),
            verdict(&ratios(leader, single), Bound::AtLeast(0.5)),
        ]
    });
    let costs = table(&["Creates for each CPU-second", "A single node", "A leader of three", "Target", "Share"], costs);
    let ManyEdges { edges, links, sync_seconds, creates_per_second, wait_ms } = *many;
    let [sync, rate, wait] = [sync_seconds, creates_per_second, wait_ms].map(figure);
    format!(
        "{lags}\n{costs}\n{edges} edges on the same two cores start and fetch {links} links in {sync} s. Their primary then takes \
         {rate} creates a second, after which all have its digest. A create with `?wait=edges` takes {wait} ms.\n"
    )
}
