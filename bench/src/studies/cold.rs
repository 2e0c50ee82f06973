//! A table four times the memory limit beside one in memory, and a start of each from an empty page cache.

use std::fs::File;
use std::num::NonZero;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use shunt_runtime::background;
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
const NAMES: [&str; 3] = ["in memory", "over the limit", "in memory, while another program reads as many pages"];
/// The last of those. It shows what a busy disk costs any server on this machine.
const CONTROL: usize = 2;
const PAGE_BYTES: u64 = 4096;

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

    let mut figures = [const { [const { Vec::new() }; 6] }; 3];
    for round in 1..=study.rounds as usize {
        eprintln!("cold links, round {round} of {}", study.rounds);
        for at in [round % 2, 1 - round % 2, CONTROL] {
            let (server, other) = (&servers[at % 2], &servers[1 - at % 2]);
            // The other's scrub must not run in this one's turn.
            other.process.pause(true)?;
            let [.., pages_over_limit, _] = &figures[1];
            let reader = pages_over_limit.last().filter(|_| at == CONTROL);
            let reader = reader.map(|&per_second| read_pages(study, per_second)).transpose()?;
            let pages_before = server.metric("shunt_cold_pages_total")?;
            let (visits, stolen) = study.machine.with_stolen_share(|| visit(study, server, study.seconds))?;
            let pages = (server.metric("shunt_cold_pages_total")? - pages_before) / f64::from(study.seconds);
            reader.map(|reader| reader.join().expect("it does not panic")).transpose()?;
            other.process.pause(false)?;
            let settled = study.seconds as f32 / 10.0;
            let [hot, others] =
                [0..HOT_LINKS, HOT_LINKS..u32::MAX].map(|it| visits.latency(it, settled.., [50.0, 99.0]));
            figures[at].iter_mut().zip([hot, others, [pages, stolen]].concat()).for_each(|(all, it)| all.push(it));
        }
    }
    let mut rows = Vec::new();
    for (at, (own, name)) in figures.iter().zip(NAMES).enumerate() {
        let mut row: Vec<String> = [name.to_owned()].into_iter().chain(own.iter().map(|it| middle(it))).collect();
        row.push(verdict(&ratios(&own[1], &figures[0][1]), (at == 1).then_some(Bound::AtMost(2.0))));
        row.push(servers[at % 2].process.workers_major_faults()?.to_string());
        rows.push(row);
    }
    let header = [
        "Table",
        "Hot links: median, ms",
        "p99",
        "Others: median",
        "p99",
        "Pages fetched a second",
        "Stolen time, %",
        "Hot p99 over that in memory",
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

/// Random pages of the list that was imported, as a pager would: on the server's core, and at a low priority.
fn read_pages(study: &Study<'_>, per_second: f64) -> Result<JoinHandle<Result<()>>> {
    let (machine, list) = (study.machine.clone(), File::open(&study.files.table)?);
    list.sync_all()?;
    fadvise(&list, 0, None, Advice::DontNeed)?;
    let (pages, count) = (list.metadata()?.len().div_ceil(PAGE_BYTES), per_second * f64::from(study.seconds));
    let read = move || {
        machine.pin_thread(0)?;
        let start = Instant::now();
        for number in 0..count as u32 {
            thread::sleep(Duration::from_secs_f64(f64::from(number) / per_second).saturating_sub(start.elapsed()));
            fadvise(&list, fastrand::u64(..pages) * PAGE_BYTES, NonZero::new(PAGE_BYTES), Advice::WillNeed)?;
        }
        Ok(())
    };
    Ok(background::spawn("reader", read)?)
}

fn empty_page_cache(data: &Path) -> Result<()> {
    files_in(data).iter().try_for_each(|file| Ok(fadvise(File::open(file)?, 0, None, Advice::DontNeed)?))
}
