//! Durable creates over HTTP, beside Redis's `SET NX` with a sync for every write.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use shunt_server::Driver;

use crate::links;
use crate::machine::{Machine, output_of};
use crate::peer::{ADMIN_KEY, Files, Peer};
use crate::redis::Redis;
use crate::workload::Workload;
use crate::wrk::WrkCounts;

pub const CONNECTIONS: &str = "64";
pub const BATCH: usize = 1000;
/// A real target is seldom sent twice, so there are more different ones than a round uses.
const TARGETS: usize = 256 * BATCH;

/// Batches are kept up for this long, or in a brief run for so many times the length of all its rounds.
const SUSTAINED_SECONDS: u32 = 60;
const SUSTAINED_ROUNDS: u32 = 5;

/// Each list has the links a second of each round.
#[derive(Default)]
pub struct Creates {
    pub redis: Vec<f64>,
    pub single: Vec<f64>,
    pub batched: Vec<f64>,
    /// There is one such run, of batches.
    pub sustained: Vec<f64>,
}

pub fn measure(machine: &Machine, files: &Files, links: usize, rounds: u32, seconds: u32) -> Result<Creates> {
    let redis = Redis::start(machine.on_server_core(&machine.redis), &files.folder, links)?;
    let mut creates = Creates::default();
    for round in 1..=rounds {
        eprintln!("creates, round {round} of {rounds}");
        let expected = creates.redis.last().map_or(20_000.0, |&rate| rate) * f64::from(seconds);
        creates.redis.push(redis.set_keys(machine, CONNECTIONS, expected as usize, &links::nth(0).target)?);
        // shunt is started again for each round, so that none of its checkpoints runs in Redis's turn.
        let shunt = Peer::Shunt(Driver::Uring).start(machine, files, Workload::KeepAlive, &links::nth(0))?;
        shunt.cpu_once_idle()?;
        for (rates, batch) in [(&mut creates.single, None), (&mut creates.batched, Some(BATCH))] {
            let created = post_links(machine, &format!("http://{}", shunt.control), &files.folder, batch, seconds)?;
            rates.push(created.per_second);
        }
    }
    let shunt = Peer::Shunt(Driver::Uring).start(machine, files, Workload::KeepAlive, &links::nth(0))?;
    shunt.cpu_once_idle()?;
    let seconds = SUSTAINED_SECONDS.min(rounds * seconds * SUSTAINED_ROUNDS);
    let created = post_links(machine, &format!("http://{}", shunt.control), &files.folder, Some(BATCH), seconds)?;
    creates.sustained.push(created.per_second);
    Ok(creates)
}

pub struct Created {
    pub links: f64,
    pub per_second: f64,
}

/// Creates links for so many `seconds`, one a request or `batch` a request.
pub fn post_links(machine: &Machine, url: &str, folder: &Path, batch: Option<usize>, seconds: u32) -> Result<Created> {
    let script = folder.join("creates.lua");
    let file = folder.join(format!("bodies-{}", batch.unwrap_or(1)));
    if !file.exists() {
        fs::write(&script, concat!(include_str!("refusals.lua"), include_str!("creates.lua")))?;
        fs::write(&file, bodies(batch).join("\n"))?;
        fs::File::open(&file)?.sync_all()?;
    }
    let mut wrk = machine.on_client_core(&machine.wrk);
    wrk.args(["-t1", "-c", CONNECTIONS, &format!("-d{seconds}s"), "--timeout", "60s", "-s"]).arg(script);
    wrk.args([&format!("{url}/v1/links{}", if batch.is_some() { "/batch" } else { "" }), "--", ADMIN_KEY]).arg(file);
    let report = output_of(&mut wrk)?;
    let counts = WrkCounts::parse(&report)?;
    ensure!(counts.is_clean(), "creates failed:\n{report}");
    let links_per_request = batch.unwrap_or(1) as f64;
    Ok(Created { links: counts.answers * links_per_request, per_second: counts.per_second() * links_per_request })
}

fn bodies(batch: Option<usize>) -> Vec<String> {
    let links = (0..TARGETS).map(|number| format!(r#"{{"long_url":"{}"}}"#, links::nth(number).target));
    let links: Vec<String> = links.collect();
    match batch {
        Some(size) => links.chunks(size).map(|links| format!(r#"{{"links":[{}]}}"#, links.join(","))).collect(),
        None => links,
    }
}
