//! The servers under test: how each is configured, started and watched.

mod files;
mod kind;
mod server;

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use shunt_server::Driver;

use self::files::REDIS_SOCKET;
pub use self::files::{Files, OPENSSL_CONFIG};
pub use self::kind::Peer;
pub use self::server::{ADMIN_KEY, ClickCounts, RunningServer, api_request};
use self::server::{START_TIMEOUT, visit};
use crate::links::Link;
use crate::machine::Machine;
use crate::process::Process;
use crate::workload::Workload;

/// This variable turns early data on, for nginx too.
pub const EARLY_DATA: (&str, &str) = ("SHUNT_TLS_EARLY_DATA", "true");

impl Peer {
    /// Returns once the server redirects `first`. `workload` decides on TLS, and on the floor's answers.
    pub fn start(self, machine: &Machine, files: &Files, workload: Workload, first: &Link) -> Result<RunningServer> {
        self.start_with(machine, files, workload, first, &[])
    }

    /// `variables` are added to the server's environment.
    pub fn start_with(
        self,
        machine: &Machine,
        files: &Files,
        workload: Workload,
        first: &Link,
        variables: &[(&str, &str)],
    ) -> Result<RunningServer> {
        let bind = || TcpListener::bind((machine.server_ip, 0));
        // All three are bound at once, so that they differ.
        let free = [bind()?, bind()?, bind()?];
        let address = free[0].local_addr()?;
        let control = free[1].local_addr()?;
        let tls = free[2].local_addr()?;
        drop(free);
        let log = files.folder.join("server.log");
        let mut command = self.command(machine, files, workload, address, tls, variables)?;
        command
            .env("SHUNT_CONTROL", control.to_string())
            .env("SHUNT_ADMIN_KEY", ADMIN_KEY)
            .envs(variables.iter().copied());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let started = Instant::now();
        let redis = (self == Self::RedisService)
            .then(|| Process::start(&mut files.redis(machine.on_server_core(&machine.redis))));
        let redis = redis.transpose()?;
        let process = Process::start(&mut command)?;
        let mut running = RunningServer { peer: self, process, redis, address, control, tls, start_seconds: 0.0 };
        while !visit(address, workload, &first.code).is_ok_and(|answer| answer.location.is_some()) {
            let is_starting = !running.process.has_ended()? && started.elapsed() < START_TIMEOUT;
            ensure!(is_starting, "{} did not start:\n{}", self.name(machine), fs::read_to_string(&log)?);
            sleep((started.elapsed() / 100).max(Duration::from_micros(200)));
        }
        running.start_seconds = started.elapsed().as_secs_f64();
        Ok(running)
    }

    fn command(
        self,
        machine: &Machine,
        files: &Files,
        workload: Workload,
        address: SocketAddr,
        tls: SocketAddr,
        variables: &[(&str, &str)],
    ) -> Result<Command> {
        // wrk resumes whenever it has been given a ticket.
        let resumes = workload == Workload::TlsResumed;
        let certificate = files.certificate().display().to_string();
        // nginx is given what shunt is given.
        let early_data = if variables.contains(&EARLY_DATA) { "on" } else { "off" };
        let nginx_tls = format!(
            "listen {tls} ssl backlog=4096 deferred fastopen=4096; ssl_protocols TLSv1.3; ssl_session_cache off;\n\
             ssl_early_data {early_data};\n\
             ssl_certificate {certificate}; ssl_certificate_key {certificate}; ssl_conf_command NumTickets {};",
            u8::from(resumes)
        );
        // Before 1.25, a plain port of nginx speaks only one version.
        let nginx_http2 = format!("listen {tls} http2 backlog=4096;");
        let shunt_tls =
            ["--listen-tls", &tls.to_string(), "--certificate", &certificate, "--tls-resumption", &resumes.to_string()];
        let configured = |template: &str| {
            let path = files.folder.join(format!("{}.conf", address.port()));
            let text = template
                .replace("@FOLDER@", &files.folder.to_string_lossy())
                .replace("@TLS@", if workload.is_tls() { &nginx_tls } else { &nginx_http2 })
                .replace("@PORT@", &address.port().to_string())
                .replace("@USER@", if rustix::process::geteuid().is_root() { "user: root" } else { "" })
                .replace("@ADDRESS@", &address.to_string());
            fs::write(&path, text).map(|()| path)
        };
        let mut command = machine.on_server_core(&match self {
            Self::Shunt(_) => machine.shunt.clone(),
            Self::Floor(_) | Self::RedisService => std::env::current_exe()?,
            Self::Nginx(build) => machine.nginx[build].path.clone(),
            Self::Haproxy => machine.haproxy.path.clone(),
            Self::H2o => machine.h2o.clone().context("h2o is not installed")?,
        });
        match self {
            Self::Shunt(driver) => command
                .args(["serve", "--listen", &address.to_string()])
                .args(["--io", &driver.to_string()])
                .args(shunt_tls.iter().filter(|_| workload.is_tls()))
                .env("SHUNT_DATA", files.data(driver)),
            Self::Floor(driver) => command
                .args(["floor", &address.to_string(), &workload.request_bytes().to_string()])
                .args((driver == Driver::Epoll).then_some("--epoll"))
                .args((workload == Workload::NewConnection).then_some("--close")),
            Self::Nginx(_) => command.args(["-e", "stderr", "-c"]).arg(configured(include_str!("nginx.conf"))?),
            Self::H2o => command.arg("-c").arg(configured(include_str!("h2o.conf"))?),
            Self::RedisService => {
                command.args(["stack", &address.to_string(), REDIS_SOCKET]).current_dir(&files.folder)
            }
            Self::Haproxy => command.args(["-db", "-f"]).arg(configured(include_str!("haproxy.cfg"))?),
        };
        machine.choose_key_exchange(&mut command, workload, &files.folder.join(OPENSSL_CONFIG));
        Ok(command)
    }
}
