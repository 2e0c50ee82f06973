//! The loads, and wrk, which applies them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::links::Set;
use crate::machine::{Machine, output_of};
use crate::peer::{OPENSSL_CONFIG, Running};

const CONNECTIONS: u32 = 256;
const BROWSER: &str =
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Work {
    KeepAlive,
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
    pub const ALL: [Self; 7] = [
        Self::KeepAlive,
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
    script: PathBuf,
    requests: PathBuf,
}

impl Load {
    pub fn prepare(work: Work, set: &Set, folder: &Path) -> Result<Self> {
        let mut codes: Vec<&str> = match work {
            Work::Misses => set.absent.iter().map(String::as_str).collect(),
            Work::OneLink => vec![&set.links[0].code; set.links.len()],
            _ => set.links.iter().map(|link| link.code.as_str()).collect(),
        };
        // In the order of the import, records would be read in sequence, which no visitors do.
        fastrand::Rng::with_seed(2).shuffle(&mut codes);
        let load = Self { work, script: folder.join("wrk.lua"), requests: folder.join(format!("{work:?}.requests")) };
        fs::write(&load.script, include_str!("wrk.lua"))?;
        fs::write(&load.requests, codes.into_iter().map(|code| work.request(code)).collect::<String>())?;
        Ok(load)
    }

    pub fn apply(&self, machine: &Machine, server: &Running, seconds: u32) -> Result<Sample> {
        let url =
            if self.work.is_tls() { format!("https://{}", server.tls) } else { format!("http://{}", server.address) };
        let before = server.cpu()?;
        let report = output_of(
            machine
                .on_client_core(&machine.wrk)
                .env("OPENSSL_CONF", self.script.with_file_name(OPENSSL_CONFIG))
                .args(["-t1", &format!("-c{CONNECTIONS}"), &format!("-d{seconds}s"), "--timeout", "10s", "-s"])
                .arg(&self.script)
                .args([&url, "--"])
                .arg(&self.requests)
                .args(
                    [self.work.request_bytes() * self.work.depth(), fastrand::usize(..1 << 30)].map(|n| n.to_string()),
                ),
        )?;
        let after = server.cpu_once_idle()?;

        let [answers, microseconds, not_redirects, failures] = counts(&report)?;
        let misses = if self.work == Work::Misses { answers } else { 0.0 };
        ensure!(answers > 0.0 && not_redirects == misses && failures == 0.0, "wrong answers or errors:\n{report}");
        Ok(Sample {
            cpu_us: (after.total - before.total) * 1e6 / answers,
            user_us: (after.user - before.user) * 1e6 / answers,
            answers,
            per_second: answers * 1e6 / microseconds,
        })
    }
}
