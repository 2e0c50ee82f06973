//! Applies a workload to a server with wrk, oha or h2load, and measures the server's CPU time.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::machine::{Machine, output_of};
use crate::peer::{OPENSSL_CONFIG, RunningServer};
use crate::workload::{BROWSER, Workload};
use crate::wrk::WrkCounts;
use crate::{http2, links};

pub const CONNECTIONS: usize = 256;
/// A load visits only a sample of a larger set. That is still many times the processor's cache.
const MAX_REQUESTS: usize = 2_000_000;

/// The result of applying a load once.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// User and system time of all the server's threads, for each answer.
    pub cpu_us: f64,
    pub user_us: f64,
    pub per_second: f64,
    pub answers: f64,
}

pub struct Throughput {
    pub answers: f64,
    pub per_second: f64,
}

/// A workload's requests, in a file for wrk.
pub struct Load {
    pub workload: Workload,
    links: usize,
    script: PathBuf,
    requests: PathBuf,
    request_bytes: usize,
    /// The files for h2load.
    addresses: Vec<PathBuf>,
}

impl Load {
    /// Writes the requests for a table of so many `links`.
    pub fn prepare(workload: Workload, links: usize, folder: &Path) -> Result<Self> {
        let file = folder.join(format!("{workload:?}-{links}.requests"));
        let mut load = Self::write(workload, links, file, &Self::requests(workload, links), workload.request_bytes())?;
        if workload == Workload::Http2 {
            load.addresses = http2::write_addresses(&Vec::from_iter(Self::codes(workload, links)), folder)?;
        }
        Ok(load)
    }

    /// Writes requests that the caller has made. They must all have one length.
    pub fn of_requests(workload: Workload, requests: &[String], file: PathBuf) -> Result<Self> {
        Self::write(workload, 0, file, &requests.concat(), requests[0].len())
    }

    fn write(workload: Workload, links: usize, file: PathBuf, requests: &str, request_bytes: usize) -> Result<Self> {
        let load = Self {
            workload,
            links,
            script: file.with_file_name("wrk.lua"),
            requests: file,
            request_bytes,
            addresses: Vec::new(),
        };
        fs::write(&load.script, include_str!("wrk.lua"))?;
        fs::write(&load.requests, requests)?;
        // Otherwise a server's syncs would wait for it.
        fs::File::open(&load.requests)?.sync_all()?;
        Ok(load)
    }

    pub fn requests(workload: Workload, links: usize) -> String {
        Self::codes(workload, links).map(|code| workload.request(&code)).collect()
    }

    fn codes(workload: Workload, links: usize) -> impl Iterator<Item = String> {
        let mut numbers: Vec<usize> = (0..links).step_by(links.div_ceil(MAX_REQUESTS)).collect();
        // In the order of the import, records would be read in sequence, which no visitors do.
        fastrand::Rng::with_seed(2).shuffle(&mut numbers);
        numbers.into_iter().map(move |number| match workload {
            Workload::Misses => links::code(links + number),
            Workload::OneLink => links::code(0),
            _ => links::code(number),
        })
    }

    pub fn apply(&self, machine: &Machine, server: &RunningServer, seconds: u32) -> Result<Sample> {
        let before = server.cpu()?;
        let Throughput { answers, per_second } = match self.workload {
            Workload::Oha => self.run_oha(machine, server, seconds)?,
            Workload::Http2 => {
                let answers = http2::run_h2load(machine, server.http2_address(), &self.addresses, seconds)?;
                Throughput { answers, per_second: answers / f64::from(seconds) }
            }
            Workload::BehindProxy => {
                let folder = self.script.parent().context("the script is in a folder")?;
                let (_proxy, address) = http2::start_proxy(machine, server.http2_address(), folder)?;
                self.run_wrk_at(machine, &format!("http://{address}"), seconds)?
            }
            _ => self.run_wrk(machine, server, seconds)?,
        };
        let after = server.cpu_once_idle()?;
        let cpu_us = (after.total - before.total) * 1e6 / answers;
        let user_us = (after.user - before.user) * 1e6 / answers;
        Ok(Sample { cpu_us, user_us, answers, per_second })
    }

    fn run_wrk(&self, machine: &Machine, server: &RunningServer, seconds: u32) -> Result<Throughput> {
        let url = if self.workload.is_tls() {
            format!("https://{}", server.tls)
        } else {
            format!("http://{}", server.address)
        };
        self.run_wrk_at(machine, &url, seconds)
    }

    pub fn run_wrk_at(&self, machine: &Machine, url: &str, seconds: u32) -> Result<Throughput> {
        let mut wrk = machine.on_client_core(&machine.wrk);
        machine.choose_key_exchange(&mut wrk, self.workload, &self.script.with_file_name(OPENSSL_CONFIG));
        wrk.args(["-t1", &format!("-c{CONNECTIONS}"), &format!("-d{seconds}s"), "--timeout", "10s", "-s"]);
        wrk.arg(&self.script).args([url, "--"]).arg(&self.requests);
        let bytes_per_write = self.request_bytes * self.workload.depth();
        let first_request = fastrand::usize(..1 << 30);
        wrk.args([bytes_per_write.to_string(), first_request.to_string()]);
        let report = output_of(&mut wrk)?;
        let counts = WrkCounts::parse(&report)?;
        let misses = if self.workload == Workload::Misses { counts.answers } else { 0.0 };
        let is_expected = counts.answers > 0.0 && counts.refusals == misses && counts.socket_errors == 0.0;
        ensure!(is_expected, "wrong answers or errors:\n{report}");
        Ok(Throughput { answers: counts.answers, per_second: counts.per_second() })
    }

    fn run_oha(&self, machine: &Machine, server: &RunningServer, seconds: u32) -> Result<Throughput> {
        let urls = Self::codes(self.workload, self.links).map(|code| format!("http://{}/{code}\n", server.address));
        fs::write(&self.requests, urls.collect::<String>())?;
        let mut oha = machine.on_client_core(machine.oha.as_ref().context("this load needs oha on the path")?);
        oha.args(["--no-tui", "--output-format", "json", "--redirect", "0", "--wait-ongoing-requests-after-deadline"]);
        oha.args(["-c", &CONNECTIONS.to_string(), "-z", &format!("{seconds}s"), "--host", "s.example"]);
        oha.args(["-H", &format!("User-Agent: {BROWSER}"), "-H", "Referer: https://news.example/item"]);
        let report: Value = serde_json::from_str(&output_of(oha.arg("--urls-from-file").arg(&self.requests))?)?;
        let statuses = &report["statusCodeDistribution"];
        let summary = &report["summary"];
        let is_clean =
            statuses.as_object().is_some_and(|statuses| statuses.len() == 1) && summary["successRate"] == 1.0;
        let counts = statuses["302"].as_f64().zip(summary["requestsPerSec"].as_f64()).filter(|_| is_clean);
        let (answers, per_second) = counts.with_context(|| format!("wrong answers or errors:\n{report}"))?;
        Ok(Throughput { answers, per_second })
    }
}
