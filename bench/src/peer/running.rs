//! A server that has been started, and what can be asked of it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{ADMIN_KEY, Peer, START_TIME};
use crate::links;
use crate::load::Work;
use crate::process::{CpuSeconds, Process};

const SAMPLED_LINKS: usize = 500;

pub struct Running {
    pub peer: Peer,
    pub process: Process,
    /// The stack's, whose costs count as its own.
    pub(super) redis: Option<Process>,
    pub address: SocketAddr,
    /// Only shunt listens on it.
    pub control: SocketAddr,
    /// Open only for a load with TLS.
    pub tls: SocketAddr,
    pub start_seconds: f64,
}

impl Running {
    /// Of a sample of so many `links`, and of codes that none has.
    pub fn check_answers(&self, links: usize) -> Result<()> {
        for number in (0..links).step_by(links.div_ceil(SAMPLED_LINKS)) {
            let (link, absent) = (links::nth(number), links::code(links + number));
            for (code, status, location) in [(&link.code, "302", Some(link.target)), (&absent, "404", None)] {
                let answer = visit(self.address, Work::NewConnection, code)?;
                ensure!(answer == (status.into(), location), "{:?} answered /{code} with {answer:?}", self.peer);
            }
        }
        Ok(())
    }

    /// Each of so many `links` once, on many connections and with no click.
    pub fn visit_all(&self, links: usize) -> Result<()> {
        const CONNECTIONS: usize = 64;
        let visit_share = |first: usize| {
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
            let visitors: Vec<_> = (0..CONNECTIONS).map(|first| scope.spawn(move || visit_share(first))).collect();
            visitors.into_iter().try_for_each(|visitor| visitor.join().expect("it does not panic"))
        })
    }

    pub fn cpu(&self) -> Result<CpuSeconds> {
        let (own, redis) =
            (self.process.cpu()?, self.redis.as_ref().map(Process::cpu).transpose()?.unwrap_or_default());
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

    /// Clicks counted, those of them that lost their detail, and those not counted.
    pub fn click_counts(&self) -> Result<[f64; 3]> {
        let names = ["total", r#"shed_total{what="detail"}"#, r#"shed_total{what="totals"}"#];
        let [all, detail, totals] = names.map(|name| self.metric(&format!("shunt_clicks_{name}")));
        Ok([all?, detail?, totals?])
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

    /// Mapped pages included.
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

/// The status and `Location` of the answer.
pub(super) fn visit(address: SocketAddr, work: Work, code: &str) -> io::Result<(String, Option<String>)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(START_TIME))?;
    stream.write_all(work.request(code).as_bytes())?;
    let mut head = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let status = head.next().and_then(|line| line.split(' ').nth(1).map(str::to_owned)).unwrap_or_default();
    let is_location = |(name, _): &(&str, &str)| name.eq_ignore_ascii_case("location");
    Ok((status, head.find_map(|line| Some(line.split_once(": ").filter(is_location)?.1.into()))))
}
