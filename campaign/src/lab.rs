//! The nodes, each with a network namespace, a small file system and a clock of its own.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::distance::{self, Distance};
use crate::layout::{Layout, NAMES, voters};

pub const ADMIN_KEY: &str = "campaign-admin-key";
pub const CONTROL_PORT: u16 = 8081;
const PATIENCE: Duration = Duration::from_secs(60);
const REQUEST_TIME: Duration = Duration::from_secs(10);

pub struct Lab {
    pub layout: Layout,
    distance: Option<Distance>,
    binary: PathBuf,
    logs: PathBuf,
    is_planted: bool,
    processes: [Mutex<Option<Child>>; NAMES.len()],
    /// Odd while a node is down or frozen on purpose. It counts up, so a client can tell that it was in between.
    pub lives: [AtomicU64; NAMES.len()],
    /// The same, while a whole region is down or cut off.
    pub outages: AtomicU64,
    agent: ureq::Agent,
    folder: TempDir,
}

pub struct Answer {
    pub status: u16,
    pub location: String,
    pub date: String,
    pub json: Value,
}

/// The clients' address in that region.
fn gateway(region: usize) -> String {
    format!("10.77.{region}.1")
}

fn shell(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap_or_default())
        .args(words)
        .output()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

pub fn await_that<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        ensure!(start.elapsed() < PATIENCE, "{what} did not come in {PATIENCE:?}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Lab {
    pub fn build(layout: Layout, binary: &Path, logs: &Path, is_planted: bool) -> Result<Self> {
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_global(Some(REQUEST_TIME)).max_idle_connections(0).build().into();
        let binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
        let ((processes, lives, outages), folder) = (Default::default(), TempDir::new()?);
        let distance = (layout == Layout::Regions).then(Distance::start).transpose()?;
        let lab =
            Self { layout, distance, binary, logs: logs.into(), is_planted, processes, lives, outages, agent, folder };
        fs::create_dir_all(logs).and_then(|()| fs::create_dir_all("/run/netns"))?;
        shell("mount -t tmpfs none /run/netns").and_then(|()| lab.lay_regions())?;
        for (at, name) in layout.nodes().zip(NAMES) {
            fs::create_dir(lab.data(at)).and_then(|()| File::create(lab.log_file(at)))?;
            let (region, mtu) = (layout.region_of(at), distance::MTU);
            for line in [
                format!("ip netns add {name}"),
                format!("ip link add name to-{name} mtu {mtu} type veth peer name wire mtu {mtu} netns {name}"),
                format!("ip link set dev to-{name} master hub{region} up"),
                format!("ip -n {name} address add {}/24 dev wire", layout.host(at)),
                format!("ip -n {name} link set dev wire up"),
                format!("ip -n {name} route add default via {}", gateway(region)),
                format!("mount -t tmpfs -o size=512m none {}", lab.data(at).display()),
            ] {
                shell(&line)?;
            }
            lab.set_clock(at, 0)?;
            lab.lives[at].store(1, Ordering::SeqCst);
            lab.start(at)?;
        }
        Ok(lab)
    }

    /// A bridge for each. What leaves one for another goes the distance.
    fn lay_regions(&self) -> Result<()> {
        for region in self.layout.regions() {
            shell(&format!("ip link add name hub{region} up type bridge"))?;
            shell(&format!("ip address add {}/24 dev hub{region}", gateway(region)))?;
            self.distance.iter().try_for_each(|_| shell(&format!("ip rule add iif hub{region} table 77")))?;
        }
        if self.distance.is_some() {
            shell(&format!("ip route add default dev {} table 77", distance::DEVICE))?;
            let unfiltered = ["all", distance::DEVICE].map(|device| (format!("conf/{device}/rp_filter"), "0"));
            for (setting, value) in unfiltered.into_iter().chain([("ip_forward".into(), "1")]) {
                fs::write(format!("/proc/sys/net/ipv4/{setting}"), value)?;
            }
        }
        Ok(())
    }

    pub fn cut_off(&self, region: Option<usize>) -> Result<()> {
        self.distance.as_ref().map(|distance| distance.cut_off(region)).context("there is one region")
    }

    pub fn data(&self, at: usize) -> PathBuf {
        self.folder.path().join(NAMES[at])
    }

    fn log_file(&self, at: usize) -> PathBuf {
        self.logs.join(format!("{}.log", NAMES[at]))
    }

    pub fn times_logged(&self, at: usize, text: &str) -> usize {
        fs::read_to_string(self.log_file(at)).unwrap_or_default().matches(text).count()
    }

    /// It takes up to a second to show.
    pub fn set_clock(&self, at: usize, offset_seconds: i64) -> Result<()> {
        let new = self.folder.path().join("clock.new");
        Ok(fs::write(&new, format!("{offset_seconds:+}\n"))
            .and_then(|()| fs::rename(new, self.data(at).with_extension("clock")))?)
    }

    pub fn start(&self, at: usize) -> Result<()> {
        self.launch(at).map(|()| _ = self.lives[at].fetch_add(1, Ordering::SeqCst))
    }

    pub fn launch(&self, at: usize) -> Result<()> {
        let (own, mut command) = (self.layout.host(at), Command::new("ip"));
        command
            .args(["netns", "exec", NAMES[at]])
            .arg(&self.binary)
            .args(["serve", "--node", NAMES[at], "--data"])
            .arg(self.data(at));
        command.args(
            format!("--listen {own}:8080 --control {own}:{CONTROL_PORT} --workers 1 --checkpoint-kb 128").split(' '),
        );
        command.args(self.layout.flags(at));
        command.env("SHUNT_ADMIN_KEY", ADMIN_KEY).env("SHUNT_CLUSTER_KEY", "campaign-cluster-key");
        command.envs(self.is_planted.then_some(("SHUNT_PLANT_EARLY_ACK", "1")));
        command
            .envs((self.layout == Layout::OneGroup).then_some(("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")));
        command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        command
            .env("FAKETIME_TIMESTAMP_FILE", self.data(at).with_extension("clock"))
            .env("FAKETIME_CACHE_DURATION", "1");
        let mut child =
            command.stdout(Stdio::piped()).stderr(File::options().append(true).open(self.log_file(at))?).spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().context("it is piped")?).read_line(&mut line)?;
        *self.processes[at].lock().expect("no holder panics") = Some(child);
        ensure!(line.starts_with("ready "), "`{}` did not start", NAMES[at]);
        Ok(())
    }

    pub fn kill(&self, at: usize) -> Result<()> {
        self.lives[at].fetch_add(1, Ordering::SeqCst);
        let mut child = self.processes[at].lock().expect("no holder panics").take().context("it does not run")?;
        Ok(child.kill().and_then(|()| child.wait()).map(drop)?)
    }

    pub fn freeze(&self, at: usize, is_frozen: bool) -> Result<()> {
        let pid = self.processes[at].lock().expect("no holder panics").as_ref().map(Pid::from_child);
        self.lives[at].fetch_add(1, Ordering::SeqCst);
        Ok(kill_process(pid.context("it does not run")?, if is_frozen { Signal::STOP } else { Signal::CONT })?)
    }

    /// Drops the packets that reach the node and match `rule`. The clients' never do.
    pub fn drop_packets(&self, at: usize, rule: &str) -> Result<()> {
        let chain = "add table ip f; add chain ip f i { type filter hook input priority 0; };";
        shell(&format!("ip netns exec {} nft {chain} add rule ip f i ip saddr != 10.77.0.1 {rule} drop", NAMES[at]))
    }

    pub fn heal(&self, at: usize) -> Result<()> {
        shell(&format!("ip netns exec {} nft flush ruleset", NAMES[at]))
    }

    pub fn call(&self, at: usize, key: &str, route: &str, once: Option<&str>, body: &Value) -> Result<Answer> {
        let (method, path) = route.split_once(' ').context("a route has a method")?;
        let port = if path.starts_with("/v1/") || path == "/readyz" { CONTROL_PORT } else { 8080 };
        let request =
            ureq::http::Request::builder().method(method).uri(format!("http://{}:{port}{path}", self.layout.host(at)));
        let request = once.iter().fold(request, |request, once| request.header("Idempotency-Key", *once));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let mut response = self.agent.run(request.header("Authorization", format!("Bearer {key}")).body(body)?)?;
        let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();
        let (status, location, date) = (response.status().as_u16(), header("location"), header("date"));
        Ok(Answer {
            status,
            location,
            date,
            json: serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default(),
        })
    }

    /// From either port.
    pub fn get(&self, at: usize, path: &str) -> Result<Answer> {
        self.call(at, ADMIN_KEY, &format!("GET {path}"), None, &Value::Null)
    }

    pub fn leader(&self, region: usize) -> Result<usize> {
        let leads = |&at: &usize| self.get(at, "/v1/cluster").is_ok_and(|status| status.json["role"] == "leader");
        await_that("a leader", || voters(region).find(leads))
    }

    /// Until every node reaches every primary, and every voter has a vote again.
    pub fn await_health(&self) -> Result<()> {
        for (at, name) in self.layout.nodes().zip(NAMES) {
            let reaches_all = || {
                let groups = self.get(at, "/v1/cluster").ok()?.json["groups"].take();
                Some(
                    groups.as_array()?.iter().filter(|it| it["state"] == "ready").count().max(1)
                        == self.layout.regions().end,
                )
            };
            let is_ready = |path| self.get(at, path).is_ok_and(|answer| answer.status == 200);
            await_that(&format!("the recovery of `{name}`"), || {
                (is_ready("/readyz") && is_ready("/_/ready") && reaches_all()?).then_some(())
            })?;
        }
        // It waits for a change of the members that is under way, and then changes nothing.
        let hand_to_itself = |region| {
            let (leader, route) = (self.leader(region).ok()?, "POST /v1/cluster/transfer");
            let answer = self.call(leader, ADMIN_KEY, route, None, &serde_json::json!({"to": NAMES[leader]})).ok()?;
            (answer.status == 200).then_some(())
        };
        self.layout.regions().try_for_each(|region| await_that("a settled leader", || hand_to_itself(region)))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for at in self.layout.nodes() {
            _ = self.kill(at);
            _ = shell(&format!("umount {}", self.data(at).display()));
        }
    }
}
