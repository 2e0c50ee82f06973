//! The loads, and the programs that apply them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::links;
use crate::machine::{Machine, output_of};
use crate::peer::{OPENSSL_CONFIG, Running};

pub const CONNECTIONS: usize = 256;
/// Of a larger set, a load visits a sample. It is still many times the processor's cache.
const MOST_REQUESTS: usize = 2_000_000;
const BROWSER: &str =
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Work {
    KeepAlive,
    /// Keep-alive, from oha in place of wrk
    Oha,
    Pipelined,
    NewConnection,
    TlsFull,
    TlsResumed,
    Misses,
    OneLink,
    /// Only for the cost of a click.
    #[value(skip)]
    Visitors,
}

impl Work {
    pub const ALL: [Self; 8] = [
        Self::KeepAlive,
        Self::Oha,
        Self::Pipelined,
        Self::NewConnection,
        Self::TlsFull,
        Self::TlsResumed,
        Self::Misses,
        Self::OneLink,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::KeepAlive => "keep-alive",
            Self::Oha => "keep-alive, from oha",
            Self::Pipelined => "pipelined 16",
            Self::NewConnection => "a new connection per request",
            Self::TlsFull => "a full TLS 1.3 handshake per request",
            Self::TlsResumed => "a resumed TLS 1.3 session per request",
            Self::Misses => "misses only, pipelined 16",
            Self::OneLink => "one link only, pipelined 16",
            Self::Visitors => "keep-alive, each from another visitor",
        }
    }

    /// The others compare shunt with itself.
    pub fn is_for_peers(self) -> bool {
        !matches!(self, Self::Misses | Self::OneLink)
    }

    pub fn is_tls(self) -> bool {
        matches!(self, Self::TlsFull | Self::TlsResumed)
    }

    pub fn request(self, code: &str) -> String {
        if self == Self::Visitors {
            let mut rng = fastrand::Rng::with_seed(code.bytes().fold(0, |seed, byte| seed << 8 | u64::from(byte)));
            let [agent, referrer, b, c, d] = [1000, 1000, 200, 200, 200].map(|end| rng.u32(100..end));
            return format!(
                "GET /{code} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: {BROWSER}.{agent}\r\nAccept: */*\r\n\
                 Referer: https://news{referrer}.example/item\r\nX-Forwarded-For: 10.{b}.{c}.{d}\r\n\r\n"
            );
        }
        let connection = if self == Self::NewConnection || self.is_tls() { "close" } else { "keep-alive" };
        format!(
            "GET /{code} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: {BROWSER}\r\nAccept: */*\r\n\
             Referer: https://news.example/item\r\nConnection: {connection}\r\n\r\n"
        )
    }

    pub fn request_bytes(self) -> usize {
        self.request("1234567").len()
    }

    fn depth(self) -> usize {
        if matches!(self, Self::Pipelined | Self::Misses | Self::OneLink) { 16 } else { 1 }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// User and system time of all the server's threads, for each answer.
    pub cpu_us: f64,
    pub user_us: f64,
    pub per_second: f64,
    pub answers: f64,
}

/// What a script prints last: answers, microseconds, refusals and socket errors.
pub fn counts(report: &str) -> Result<[f64; 4]> {
    let line = report.lines().find_map(|line| line.strip_prefix("counts ")).unwrap_or_default();
    let counts: Vec<f64> = line.split(' ').filter_map(|count| count.parse().ok()).collect();
    counts.try_into().ok().with_context(|| format!("cannot read:\n{report}"))
}

/// A load's requests, in a file for wrk.
pub struct Load {
    pub work: Work,
    links: usize,
    script: PathBuf,
    requests: PathBuf,
}

impl Load {
    /// For a table of so many `links`.
    pub fn prepare(work: Work, links: usize, folder: &Path) -> Result<Self> {
        let requests = folder.join(format!("{work:?}-{links}.requests"));
        let load = Self { work, links, script: folder.join("wrk.lua"), requests };
        fs::write(&load.script, include_str!("wrk.lua"))?;
        fs::write(&load.requests, Self::requests(work, links))?;
        // Otherwise a server's syncs would wait for it.
        fs::File::open(&load.requests)?.sync_all()?;
        Ok(load)
    }

    pub fn requests(work: Work, links: usize) -> String {
        Self::codes(work, links).map(|code| work.request(&code)).collect()
    }

    fn codes(work: Work, links: usize) -> impl Iterator<Item = String> {
        let mut numbers: Vec<usize> = (0..links).step_by(links.div_ceil(MOST_REQUESTS)).collect();
        // In the order of the import, records would be read in sequence, which no visitors do.
        fastrand::Rng::with_seed(2).shuffle(&mut numbers);
        numbers.into_iter().map(move |number| match work {
            Work::Misses => links::code(links + number),
            Work::OneLink => links::code(0),
            _ => links::code(number),
        })
    }

    pub fn apply(&self, machine: &Machine, server: &Running, seconds: u32) -> Result<Sample> {
        let before = server.cpu()?;
        let (answers, per_second) = match self.work {
            Work::Oha => self.run_oha(machine, server, seconds)?,
            _ => self.run_wrk(machine, server, seconds)?,
        };
        let after = server.cpu_once_idle()?;
        let [cpu_us, user_us] = [after.total - before.total, after.user - before.user].map(|all| all * 1e6 / answers);
        Ok(Sample { cpu_us, user_us, answers, per_second })
    }

    /// The answers, and how many came in a second.
    fn run_wrk(&self, machine: &Machine, server: &Running, seconds: u32) -> Result<(f64, f64)> {
        let url =
            if self.work.is_tls() { format!("https://{}", server.tls) } else { format!("http://{}", server.address) };
        let mut wrk = machine.on_client_core(&machine.wrk);
        wrk.env("OPENSSL_CONF", self.script.with_file_name(OPENSSL_CONFIG));
        wrk.args(["-t1", &format!("-c{CONNECTIONS}"), &format!("-d{seconds}s"), "--timeout", "10s", "-s"]);
        wrk.arg(&self.script).args([&url, "--"]).arg(&self.requests);
        wrk.args([self.work.request_bytes() * self.work.depth(), fastrand::usize(..1 << 30)].map(|n| n.to_string()));
        let report = output_of(&mut wrk)?;
        let [answers, microseconds, not_redirects, failures] = counts(&report)?;
        let misses = if self.work == Work::Misses { answers } else { 0.0 };
        ensure!(answers > 0.0 && not_redirects == misses && failures == 0.0, "wrong answers or errors:\n{report}");
        Ok((answers, answers * 1e6 / microseconds))
    }

    fn run_oha(&self, machine: &Machine, server: &Running, seconds: u32) -> Result<(f64, f64)> {
        let urls = Self::codes(self.work, self.links).map(|code| format!("http://{}/{code}\n", server.address));
        fs::write(&self.requests, urls.collect::<String>())?;
        let mut oha = machine.on_client_core(machine.oha.as_ref().context("this load needs oha on the path")?);
        oha.args(["--no-tui", "--output-format", "json", "--redirect", "0", "--wait-ongoing-requests-after-deadline"]);
        oha.args(["-c", &CONNECTIONS.to_string(), "-z", &format!("{seconds}s"), "--host", "s.example"]);
        oha.args(["-H", &format!("User-Agent: {BROWSER}"), "-H", "Referer: https://news.example/item"]);
        let report: Value = serde_json::from_str(&output_of(oha.arg("--urls-from-file").arg(&self.requests))?)?;
        let (statuses, summary) = (&report["statusCodeDistribution"], &report["summary"]);
        let is_sound = statuses.as_object().is_some_and(|it| it.len() == 1) && summary["successRate"] == 1.0;
        let figures = statuses["302"].as_f64().zip(summary["requestsPerSec"].as_f64()).filter(|_| is_sound);
        figures.with_context(|| format!("wrong answers or errors:\n{report}"))
    }
}
