//! The servers under test: how each is configured, started and watched.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use shunt_server::Driver;

use crate::links::{Link, Set};
use crate::load::Work;
use crate::machine::Machine;

const START_TIME: Duration = Duration::from_secs(600);
pub const ADMIN_KEY: &str = "benchmark-on-loopback";
pub const OPENSSL_CONFIG: &str = "openssl.cnf";
const SAMPLED_LINKS: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Shunt(Driver),
    Floor(Driver),
    /// By its place among the machine's builds.
    Nginx(usize),
    Haproxy,
}

/// The links, in each server's own format.
pub struct Files {
    pub folder: PathBuf,
    /// For `shunt import`, and HAProxy's map.
    pub table: PathBuf,
}

impl Files {
    pub fn write(links: &[Link], folder: &Path) -> Result<Self> {
        let lines = |line: fn(&Link) -> String| links.iter().map(line).collect::<String>();
        let files = Self { folder: folder.to_owned(), table: folder.join("links.tsv") };
        fs::write(&files.table, lines(|Link { code, target }| format!("/{code}\t{target}\n")))?;
        fs::write(folder.join("nginx.map"), lines(|Link { code, target }| format!("/{code} \"{target}\";\n")))?;
        let made = rcgen::generate_simple_self_signed(["s.example".to_owned()])?;
        fs::write(files.certificate(), made.cert.pem() + &made.signing_key.serialize_pem())?;
        fs::write(folder.join(OPENSSL_CONFIG), include_str!("openssl.cnf"))?;
        Ok(files)
    }

    /// With its ECDSA key, on P-256.
    fn certificate(&self) -> PathBuf {
        self.folder.join("certificate.pem")
    }

    pub fn data(&self, driver: Driver) -> PathBuf {
        self.folder.join(format!("data-{driver}"))
    }
}

impl Peer {
    pub fn name(self, machine: &Machine) -> String {
        match self {
            Self::Shunt(driver) => format!("shunt, {driver}"),
            Self::Floor(driver) => format!("floor, {driver}"),
            Self::Nginx(build) => machine.nginx[build].name.clone(),
            Self::Haproxy => machine.haproxy.name.clone(),
        }
    }

    /// Returns at the first redirect. `work` decides on TLS, and on the floor's answers.
    pub fn start(self, machine: &Machine, files: &Files, work: Work, first: &Link) -> Result<Running> {
        self.start_with(machine, files, work, first, &[])
    }

    /// `variables` are for shunt.
    pub fn start_with(
        self,
        machine: &Machine,
        files: &Files,
        work: Work,
        first: &Link,
        variables: &[(&str, &str)],
    ) -> Result<Running> {
        let bind = || TcpListener::bind("127.0.0.1:0");
        let free = [bind()?, bind()?, bind()?];
        let (address, control, tls) = (free[0].local_addr()?, free[1].local_addr()?, free[2].local_addr()?);
        drop(free);
        let log = files.folder.join("server.log");
        let mut command = self.command(machine, files, work, address, tls)?;
        command
            .env("SHUNT_CONTROL", control.to_string())
            .env("SHUNT_ADMIN_KEY", ADMIN_KEY)
            .envs(variables.iter().copied());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let started = Instant::now();
        let mut running = Running { peer: self, child: command.spawn()?, address, control, tls, start_seconds: 0.0 };
        while !visit(address, work, &first.code).is_ok_and(|(_, location)| location.is_some()) {
            let alive = running.child.try_wait()?.is_none() && started.elapsed() < START_TIME;
            ensure!(alive, "{} did not start:\n{}", self.name(machine), fs::read_to_string(&log)?);
            sleep((started.elapsed() / 100).max(Duration::from_micros(200)));
        }
        running.start_seconds = started.elapsed().as_secs_f64();
        Ok(running)
    }

    fn command(
        self,
        machine: &Machine,
        files: &Files,
        work: Work,
        address: SocketAddr,
        tls: SocketAddr,
    ) -> Result<Command> {
        // wrk resumes whenever it has been given a ticket.
        let (resumes, certificate) = (work == Work::TlsResumed, files.certificate().display().to_string());
        let nginx_tls = format!(
            "listen {tls} ssl backlog=4096 deferred; ssl_protocols TLSv1.3; ssl_session_cache off;\n\
             ssl_certificate {certificate}; ssl_certificate_key {certificate}; ssl_conf_command NumTickets {};",
            u8::from(resumes)
        );
        let shunt_tls =
            ["--listen-tls", &tls.to_string(), "--certificate", &certificate, "--tls-resumption", &resumes.to_string()];
        let configured = |template: &str| {
            let path = files.folder.join(format!("{}.conf", address.port()));
            let text = template
                .replace("@FOLDER@", &files.folder.to_string_lossy())
                .replace("@TLS@", if work.is_tls() { &nginx_tls } else { "" })
                .replace("@ADDRESS@", &address.to_string());
            fs::write(&path, text).map(|()| path)
        };
        let mut command = machine.on_server_core(&match self {
            Self::Shunt(_) => machine.shunt.clone(),
            Self::Floor(_) => std::env::current_exe()?,
            Self::Nginx(build) => machine.nginx[build].path.clone(),
            Self::Haproxy => machine.haproxy.path.clone(),
        });
        match self {
            Self::Shunt(driver) => command
                .args(["serve", "--listen", &address.to_string()])
                .args(["--io", &driver.to_string()])
                .args(shunt_tls.iter().filter(|_| work.is_tls()))
                .env("SHUNT_DATA", files.data(driver)),
            Self::Floor(driver) => command
                .args(["floor", &address.to_string(), &work.request_bytes().to_string()])
                .args((driver == Driver::Epoll).then_some("--epoll"))
                .args((work == Work::NewConnection).then_some("--close")),
            Self::Nginx(_) => command
                .args(["-e", "stderr", "-c"])
                .arg(configured(include_str!("nginx.conf"))?)
                .env("OPENSSL_CONF", files.folder.join(OPENSSL_CONFIG)),
            Self::Haproxy => command.args(["-db", "-f"]).arg(configured(include_str!("haproxy.cfg"))?),
        };
        Ok(command)
    }
}

/// Killed when dropped.
pub struct Running {
    pub peer: Peer,
    child: Child,
    pub address: SocketAddr,
    /// Only shunt listens on it.
    pub control: SocketAddr,
    /// Open only for a load with TLS.
    pub tls: SocketAddr,
    pub start_seconds: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CpuSeconds {
    pub user: f64,
    pub total: f64,
}

impl Running {
    pub fn check_answers(&self, set: &Set) -> Result<()> {
        for (link, absent) in set.links.iter().zip(&set.absent).step_by(set.links.len().div_ceil(SAMPLED_LINKS)) {
            for (code, status, location) in [(&link.code, "302", Some(link.target.clone())), (absent, "404", None)] {
                let answer = visit(self.address, Work::NewConnection, code)?;
                ensure!(answer == (status.into(), location), "{:?} answered /{code} with {answer:?}", self.peer);
            }
        }
        Ok(())
    }

    pub fn cpu(&self) -> Result<CpuSeconds> {
        cpu_of(&self.child)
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
        let mut nanoseconds = 0.0;
        for task in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let task = task?.path();
            let read = |name| fs::read_to_string(task.join(name)).unwrap_or_default();
            if ["clicks", "stats", "stats-merge"].contains(&read("comm").trim()) {
                nanoseconds += read("schedstat").split(' ').next().unwrap_or_default().parse::<f64>()?;
            }
        }
        Ok(nanoseconds / 1e9)
    }

    /// Work that a load leaves behind is part of its cost. The last clicks are stored within a second and a half.
    pub fn cpu_once_idle(&self) -> Result<CpuSeconds> {
        if matches!(self.peer, Peer::Shunt(_)) {
            sleep(Duration::from_millis(1300));
        }
        let mut last = self.cpu()?;
        for _ in 0..100 {
            sleep(Duration::from_millis(200));
            if std::mem::replace(&mut last, self.cpu()?) == last {
                break;
            }
        }
        Ok(last)
    }

    /// Mapped pages included.
    pub fn resident_bytes(&self) -> Result<f64> {
        Ok(statistic(&self.child, 24)? * rustix::param::page_size() as f64)
    }
}

pub fn cpu_of(process: &Child) -> Result<CpuSeconds> {
    let [user, system] = [statistic(process, 14)?, statistic(process, 15)?]
        .map(|ticks| ticks / rustix::param::clock_ticks_per_second() as f64);
    Ok(CpuSeconds { user, total: user + system })
}

/// A field of `/proc/PID/stat`, numbered as in its manual.
fn statistic(process: &Child, field: usize) -> Result<f64> {
    let line = fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    let after_name = line.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(field - 3));
    Ok(after_name.context("an unknown layout of /proc")?.parse()?)
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The status and `Location` of the answer.
fn visit(address: SocketAddr, work: Work, code: &str) -> io::Result<(String, Option<String>)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(START_TIME))?;
    stream.write_all(work.request(code).as_bytes())?;
    let mut head = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let status = head.next().and_then(|line| line.split(' ').nth(1).map(str::to_owned)).unwrap_or_default();
    let is_location = |(name, _): &(&str, &str)| name.eq_ignore_ascii_case("location");
    Ok((status, head.find_map(|line| Some(line.split_once(": ").filter(is_location)?.1.into()))))
}
