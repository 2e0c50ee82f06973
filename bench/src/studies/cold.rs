//! A table four times the memory limit beside one in memory, and a start of each from an empty page cache.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use shunt_server::Driver;

use super::memory_group::MemoryGroup;
use super::visits::Visits;
use super::{Study, files_in};
use crate::figures::{Bound, figure, middle, ratios, table, verdict};
use crate::fixed_rate;
use crate::peer::{Files, Peer, Running};

const PER_SECOND: f64 = 10_000.0;
/// So many that no visit waits for a connection that a cold one holds.
const CONNECTIONS: usize = 2048;
const HOT_LINKS: u32 = 1000;
/// The process does not run in less.
const LEAST_LIMIT: u64 = 64 << 20;
const NAMES: [&str; 2] = ["in memory", "over the limit"];

pub fn run(study: &Study<'_>) -> Result<String> {
    let data = [study.import("whole")?, study.import("limited")?];
    let segments = files_in(&data[1]).into_iter().filter(|file| file.extension().is_some_and(|end| end == "seg"));
    let table_bytes = segments.map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
    let limit = (table_bytes / 4).max(LEAST_LIMIT);
    let group = MemoryGroup::new(limit)?;
    let machine = study.machine.with_servers_in(group.members());
    let limited = Study { machine: &machine, files: Files::new(&study.files.folder)?, ..*study };

    let (mut servers, mut starts) = (Vec::new(), Vec::new());
    for ((study, data), name) in [study, &limited].into_iter().zip(&data).zip(NAMES) {
        eprintln!("a start from an empty page cache, {name}");
        empty_page_cache(data)?;
        let server = study.start(Peer::Shunt(Driver::Uring), data, &[])?;
        let visits = visit(study, &server, 2 * study.seconds)?;
        let mut row = vec![name.to_owned(), figure(server.start_seconds * 1e3)];
        for second in [0.0, 1.0, (2 * study.seconds - 1) as f32] {
            let [[hot], [other]] =
                [0..HOT_LINKS, HOT_LINKS..u32::MAX].map(|it| visits.latency(it, second..second + 1.0, [99.0]));
            row.push(format!("{}; {}", figure(hot), figure(other)));
        }
        row.push(figure(server.process.read_bytes()? / 1e6));
        starts.push(row);
        servers.push(server);
    }

    let mut latencies = [const { [const { Vec::new() }; 4] }; 2];
    for round in 1..=study.rounds as usize {
        eprintln!("cold links, round {round} of {}", study.rounds);
        for at in [round % 2, 1 - round % 2] {
            // The other's scrub must not run in this one's turn.
            servers[1 - at].process.pause(true)?;
            let visits = visit(study, &servers[at], study.seconds)?;
            servers[1 - at].process.pause(false)?;
            let settled = study.seconds as f32 / 10.0;
            let figures = [0..HOT_LINKS, HOT_LINKS..u32::MAX].map(|it| visits.latency(it, settled.., [50.0, 99.0]));
            latencies[at].iter_mut().zip(figures.concat()).for_each(|(all, it)| all.push(it));
        }
    }
    let mut rows = Vec::new();
    for ((server, own), name) in servers.iter().zip(&latencies).zip(NAMES) {
        let mut row: Vec<String> = [name.to_owned()].into_iter().chain(own.iter().map(|it| middle(it))).collect();
        row.push(verdict(&ratios(&own[1], &latencies[0][1]), Bound::AtMost(2.0)));
        row.extend(
            [server.metric("shunt_cold_pages_total")?, server.process.workers_major_faults()?].map(|it| it.to_string()),
        );
        rows.push(row);
    }
    let header = [
        "Table",
        "Hot links: median, ms",
        "p99",
        "Others: median",
        "p99",
        "Hot p99 over that in memory",
        "Pages fetched",
        "Waits of the worker",
    ];
    let start_header = [
        "From an empty page cache",
        "First redirect, ms",
        "p99 of hot links and others, ms: first second",
        "second",
        "last",
        "MB read",
    ];
    let [table_mb, limit_mb] = [table_bytes, limit].map(|bytes| bytes / 1_000_000);
    Ok(format!(
        "A table of {table_mb} MB, a limit of {limit_mb} MB, and {PER_SECOND} visits a second.\n\n{}\n{}",
        table(&header, rows.into_iter()),
        table(&start_header, starts.into_iter())
    ))
}

fn visit(study: &Study<'_>, server: &Running, seconds: u32) -> Result<Visits> {
    let mut visits = Visits::zipf(study.links);
    study
        .machine
        .as_client(|| fixed_rate::run(&mut [visits.stream(server.address, PER_SECOND, CONNECTIONS)], seconds))?;
    Ok(visits)
}

fn empty_page_cache(data: &Path) -> Result<()> {
    files_in(data).iter().try_for_each(|file| Ok(fadvise(File::open(file)?, 0, None, Advice::DontNeed)?))
}
