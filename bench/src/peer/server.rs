//! A server that has been started, and what can be asked of it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::kind::Peer;
use crate::links;
use crate::process::{CpuSeconds, Process};
use crate::workload::Workload;

pub const ADMIN_KEY: &str = "benchmark-on-loopback";
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(600);
const SAMPLED_LINKS: usize = 500;

pub struct RunningServer {
    pub peer: Peer,
    pub process: Process,
    /// The Redis behind [`Peer::RedisService`]. Its costs count as the service's.
    pub(super) redis: Option<Process>,
    pub address: SocketAddr,
    /// Only shunt listens on it.
    pub control: SocketAddr,
    /// It has TLS for a load with TLS. For any other, nginx speaks HTTP/2 on it.
    pub tls: SocketAddr,
    pub start_seconds: f64,
}

pub struct ClickCounts {
    pub clicks: f64,
    /// Clicks that were counted without their detail.
    pub shed_detail: f64,
    /// Clicks that were not counted.
    pub shed_totals: f64,
}

#[derive(Debug, PartialEq)]
pub(super) struct VisitAnswer {
    status: String,
    pub location: Option<String>,
}

impl RunningServer {
    pub fn http2_address(&self) -> SocketAddr {
        if let Peer::Nginx(_) = self.peer { self.tls } else { self.address }
    }

    /// Checks the answers for a sample of so many `links`, and for codes that no link has.
    pub fn check_answers(&self, links: usize) -> Result<()> {
        if self.peer == Peer::H2o {
            return Ok(());
        }
        for number in (0..links).step_by(links.div_ceil(SAMPLED_LINKS)) {
            let link = links::nth(number);
            let absent = links::code(links + number);
            let redirect = VisitAnswer { status: "302".into(), location: Some(link.target) };
            let not_found = VisitAnswer { status: "404".into(), location: None };
            for (code, expected) in [(&link.code, redirect), (&absent, not_found)] {
                let answer = visit(self.address, Workload::NewConnection, code)?;
                ensure!(answer == expected, "{:?} answered /{code} with {answer:?}", self.peer);
            }
        }
        Ok(())
    }

    /// Visits each of so many `links` once, on many connections and with no click.
    pub fn visit_all(&self, links: usize) -> Result<()> {
        const CONNECTIONS: usize = 64;
        let visit_every_nth = |first: usize| {
            let mut stream = TcpStream::connect(self.address)?;
            let mut lines = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
            for numbers in Vec::from_iter((first..links).step_by(CONNECTIONS)).chunks(64) {
                let heads = numbers
                    .iter()
                    .map(|&number| format!("HEAD /{} HTTP/1.1\r\nHost: s.example\r\n\r\n", links::code(number)));
                stream.write_all(heads.collect::<String>().as_bytes())?;
                let statuses = lines.by_ref().filter(|line| line.starts_with("HTTP/")).take(numbers.len());
                ensure!(
                    statuses.filter(|line| line.contains(" 302 ")).count() == numbers.len(),
                    "a link was not served"
                );
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let visitors: Vec<_> = (0..CONNECTIONS).map(|first| scope.spawn(move || visit_every_nth(first))).collect();
            visitors.into_iter().try_for_each(|visitor| visitor.join().expect("it does not panic"))
        })
    }

    pub fn cpu(&self) -> Result<CpuSeconds> {
        let own = self.process.cpu()?;
        let redis = self.redis.as_ref().map(Process::cpu).transpose()?.unwrap_or_default();
        Ok(CpuSeconds { user: own.user + redis.user, total: own.total + redis.total })
    }

    /// `route` starts with its method.
    pub fn call(&self, route: &str, body: &str) -> Result<()> {
        let mut stream = TcpStream::connect(self.control)?;
        stream.write_all(api_request(route, body).as_bytes())?;
        stream.shutdown(std::net::Shutdown::Write)?;
        let answer = io::read_to_string(stream)?;
        ensure!(answer.starts_with("HTTP/1.1 2"), "{route} was answered with {answer:.500}");
        Ok(())
    }

    pub fn click_counts(&self) -> Result<ClickCounts> {
        Ok(ClickCounts {
            clicks: self.metric("shunt_clicks_total")?,
            shed_detail: self.metric(r#"shunt_clicks_shed_total{what="detail"}"#)?,
            shed_totals: self.metric(r#"shunt_clicks_shed_total{what="totals"}"#)?,
        })
    }

    pub fn metric(&self, series: &str) -> Result<f64> {
        let mut answer = shunt_runtime::outbound::agent(None).get(format!("http://{}/metrics", self.control)).call()?;
        let text = answer.body_mut().read_to_string()?;
        text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).context("a metric is missing")
    }

    pub fn click_threads_seconds(&self) -> Result<f64> {
        self.process.thread_seconds(|name| ["clicks", "stats", "stats-merge"].contains(&name))
    }

    /// Work that a load leaves behind is part of its cost. The last clicks are stored within a second and a half.
    pub fn cpu_once_idle(&self) -> Result<CpuSeconds> {
        if matches!(self.peer, Peer::Shunt(_)) {
            sleep(Duration::from_millis(1300));
        }
        let mut last = self.cpu()?;
        for _ in 0..1500 {
            sleep(Duration::from_millis(200));
            if std::mem::replace(&mut last, self.cpu()?) == last {
                break;
            }
        }
        Ok(last)
    }

    /// This includes the pages of mapped files.
    pub fn resident_bytes(&self) -> Result<f64> {
        [&self.process].into_iter().chain(&self.redis).map(Process::resident_bytes).sum()
    }
}

/// `route` starts with its method.
pub fn api_request(route: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "{route} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}

pub(super) fn visit(address: SocketAddr, workload: Workload, code: &str) -> io::Result<VisitAnswer> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(START_TIMEOUT))?;
    stream.write_all(workload.request(code).as_bytes())?;
    let mut head = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let status = head.next().and_then(|line| line.split(' ').nth(1).map(str::to_owned)).unwrap_or_default();
    let is_location = |(name, _): &(&str, &str)| name.eq_ignore_ascii_case("location");
    let location = head.find_map(|line| Some(line.split_once(": ").filter(is_location)?.1.into()));
    Ok(VisitAnswer { status, location })
}
