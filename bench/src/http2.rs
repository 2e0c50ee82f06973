//! The two loads of HTTP/2: from h2load, and through a HAProxy.

use std::fs;
use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::machine::{Machine, installed};
use crate::node::{free_address, wait_until};
use crate::process::Process;
use crate::workload::BROWSER;

const CONNECTIONS: usize = 32;
const STREAMS: &str = "16";

/// Writes the addresses that each connection visits.
///
/// The connections of one h2load all visit the same addresses in the same order, which would find most links in the
/// processor's cache. So each connection has an h2load and addresses of its own.
pub fn write_addresses(codes: &[String], folder: &Path) -> Result<Vec<PathBuf>> {
    let write = |(number, codes): (usize, &[String])| {
        let file = folder.join(format!("h2load-{number}.txt"));
        fs::write(&file, codes.iter().map(|code| format!("/{code}\n")).collect::<String>())?;
        Ok(file)
    };
    codes.chunks(codes.len().div_ceil(CONNECTIONS)).enumerate().map(write).collect()
}

/// Returns the number of answers, all of which were redirects.
pub fn run_h2load(machine: &Machine, server: SocketAddr, addresses: &[PathBuf], seconds: u32) -> Result<f64> {
    let h2load =
        installed("h2load").context("this load needs h2load. On Debian: sudo apt-get install nghttp2-client")?;
    let start = |file: &PathBuf| {
        let mut command = machine.on_client_core(&h2load);
        command.args(["-m", STREAMS, "-D", &seconds.to_string(), "-B", &format!("http://{server}"), "-i"]).arg(file);
        command.args(["-H", ":authority: s.example", "-H", &format!("user-agent: {BROWSER}"), "-H", "accept: */*"]);
        Process::start(command.args(["-H", "referer: https://news.example/item"]).stdout(Stdio::piped()))
    };
    let mut answers = 0.0;
    for mut client in addresses.iter().map(start).collect::<Result<Vec<_>>>()? {
        let mut report = String::new();
        client.0.stdout.take().context("it is piped")?.read_to_string(&mut report)?;
        let statuses = report
            .lines()
            .find_map(|line| line.strip_prefix("status codes: 0 2xx, ")?.strip_suffix(" 3xx, 0 4xx, 0 5xx"));
        let redirects = statuses.filter(|_| report.contains(" 0 failed, 0 errored"));
        answers += redirects.with_context(|| format!("wrong answers or errors:\n{report}"))?.parse::<f64>()?;
    }
    ensure!(answers > 0.0, "h2load got no answer");
    Ok(answers)
}

/// Starts a HAProxy on the client's core, so that its time is not counted. Returns it with its address.
pub fn start_proxy(machine: &Machine, server: SocketAddr, folder: &Path) -> Result<(Process, SocketAddr)> {
    let address = free_address()?;
    let config = folder.join("proxy.cfg");
    let text = include_str!("proxy.cfg").replace("@ADDRESS@", &address.to_string());
    fs::write(&config, text.replace("@SERVER@", &server.to_string()))?;
    let mut proxy =
        Process::start(machine.on_client_core(&machine.haproxy.path).args(["-q", "-db", "-f"]).arg(config))?;
    wait_until("HAProxy", || {
        TcpStream::connect(address).is_ok() || proxy.0.try_wait().is_ok_and(|ended| ended.is_some())
    })?;
    Ok((proxy, address))
}
