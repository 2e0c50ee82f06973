//! What counting costs: one server that counts clicks beside one that does not.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use shunt_server::Driver;

use crate::links;
use crate::load::{Load, Work};
use crate::machine::Machine;
use crate::peer::{Files, Peer};

pub struct ClickCost {
    pub work: Work,
    /// The difference in all CPU time, for each round.
    pub nanoseconds: Vec<f64>,
    /// Of the threads that fold, store and merge, over all rounds.
    pub background_nanoseconds: f64,
    pub clicks: f64,
    pub shed_detail: f64,
    pub shed_totals: f64,
}

pub fn measure(machine: &Machine, files: &Files, links: usize, rounds: u32, seconds: u32) -> Result<Vec<ClickCost>> {
    let cost = |(work, seconds)| {
        let load = Load::prepare(work, links, &files.folder)?;
        let start = |data: PathBuf, counts| {
            let variables = [
                ("SHUNT_DATA", &*data.to_string_lossy()),
                ("SHUNT_CLICKS", counts),
                ("SHUNT_TRUSTED_PROXY", "127.0.0.1"),
            ];
            Peer::Shunt(Driver::Uring).start_with(machine, files, work, &links::nth(0), &variables)
        };
        let (counting, plain) = (start(files.data(Driver::Uring), "true")?, start(files.data(Driver::Epoll), "false")?);
        plain.cpu_once_idle()?;
        let (before, mut nanoseconds, mut answers) = (counting.click_threads_seconds()?, Vec::new(), 0.0);
        for round in 1..=rounds {
            eprintln!("the cost of a click, {}, round {round} of {rounds}", work.title());
            let (with, without) = (load.apply(machine, &counting, seconds)?, load.apply(machine, &plain, seconds)?);
            nanoseconds.push((with.cpu_us - without.cpu_us) * 1e3);
            answers += with.answers;
        }
        counting.cpu_once_idle()?;
        let [clicks, shed_detail, shed_totals] = counting.click_counts()?;
        // wrk leaves the last answers unread.
        ensure!(clicks + shed_totals >= answers, "{answers} redirects were counted as {clicks} clicks");
        let background_nanoseconds = (counting.click_threads_seconds()? - before) * 1e9 / clicks;
        Ok(ClickCost { work, nanoseconds, background_nanoseconds, clicks, shed_detail, shed_totals })
    };
    // The first is long enough for runs to be merged.
    [(Work::Pipelined, 2 * seconds), (Work::Visitors, seconds)].into_iter().map(cost).collect()
}
