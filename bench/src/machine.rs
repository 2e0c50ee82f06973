//! The programs and cores that a run uses.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::param::clock_ticks_per_second;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::workload::Workload;

const MISSING_PEERS: &str = "the benchmark needs its peers. On Debian: sudo apt-get install wrk nginx-light haproxy redis-server nghttp2-client h2o";

#[derive(Clone, Copy)]
pub enum Core {
    Server,
    Client,
}

#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    /// The name includes the version.
    pub name: String,
}

#[derive(Clone)]
pub struct Machine {
    pub shunt: PathBuf,
    pub nginx: Vec<Program>,
    pub haproxy: Program,
    pub wrk: PathBuf,
    pub redis: PathBuf,
    pub oha: Option<PathBuf>,
    pub h2o: Option<PathBuf>,
    /// The folder with the libraries of an OpenSSL that knows X25519MLKEM768.
    pub openssl: Option<PathBuf>,
    /// The address that servers listen on.
    pub server_ip: Ipv4Addr,
    /// The `cgroup.procs` file of a control group that servers join.
    server_cgroup: Option<PathBuf>,
    server_core: usize,
    client_core: usize,
}

impl Machine {
    pub fn find(shunt: Option<PathBuf>, nginx: Vec<PathBuf>, openssl: Option<PathBuf>) -> Result<Self> {
        let nginx = if nginx.is_empty() { installed("nginx").into_iter().collect() } else { nginx };
        ensure!(!nginx.is_empty(), MISSING_PEERS);
        let wrk = installed("wrk").context(MISSING_PEERS)?;
        let haproxy = installed("haproxy").context(MISSING_PEERS)?;
        let redis = installed("redis-server").context(MISSING_PEERS)?;
        let max_files = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: max_files, maximum: max_files })?;
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (server_core, client_core) = cores.next().zip(cores.next()).context("the benchmark needs two cores")?;
        Ok(Self {
            nginx: nginx.into_iter().map(|path| versioned("nginx", path)).collect::<Result<_>>()?,
            haproxy: versioned("HAProxy", haproxy)?,
            shunt: shunt.map_or_else(build_shunt, Ok)?,
            wrk,
            redis,
            oha: installed("oha"),
            h2o: installed("h2o"),
            openssl,
            server_ip: Ipv4Addr::LOCALHOST,
            server_cgroup: None,
            server_core,
            client_core,
        })
    }

    pub fn on_server_core(&self, program: &Path) -> Command {
        let pinned = pinned(self.server_core, program);
        let Some(members) = &self.server_cgroup else { return pinned };
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"echo $$ >"$0" && exec "$@""#])
            .arg(members)
            .arg(pinned.get_program())
            .args(pinned.get_args());
        command
    }

    /// Makes a program that uses OpenSSL offer only the workload's key exchange, so that no other can be agreed on.
    pub fn choose_key_exchange(&self, program: &mut Command, workload: Workload, config: &Path) {
        program.env("OPENSSL_CONF", config).env("KEY_EXCHANGE", "X25519");
        if workload == Workload::TlsHybrid {
            program
                .env("KEY_EXCHANGE", "X25519MLKEM768")
                .envs(self.openssl.iter().map(|folder| ("LD_LIBRARY_PATH", folder)));
        }
    }

    pub fn with_shunt(&self, shunt: PathBuf) -> Self {
        Self { shunt, ..self.clone() }
    }

    pub fn with_servers_in(&self, members: PathBuf) -> Self {
        Self { server_cgroup: Some(members), ..self.clone() }
    }

    pub fn pin_thread(&self, core: Core) -> Result<()> {
        let mut only = CpuSet::new();
        only.set(match core {
            Core::Server => self.server_core,
            Core::Client => self.client_core,
        });
        Ok(sched_setaffinity(None, &only)?)
    }

    /// Runs `work` on a thread of its own, on the client's core.
    pub fn as_client(&self, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        let pinned = || self.pin_thread(Core::Client).and_then(|()| work());
        std::thread::scope(|scope| scope.spawn(pinned).join().expect("a client does not panic"))
    }

    pub fn on_client_core(&self, program: &Path) -> Command {
        pinned(self.client_core, program)
    }

    /// Returns the result of `work`, and the percentage of its time in which a virtual machine's host kept the server's
    /// core waiting.
    pub fn with_stolen_percent<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let stolen_ticks = || {
            let all = fs::read_to_string("/proc/stat")?;
            let name = format!("cpu{} ", self.server_core);
            let ticks = all.lines().find_map(|line| line.strip_prefix(&name)?.split(' ').nth(7)?.parse::<f64>().ok());
            ticks.context("the kernel does not count stolen time")
        };
        let start = Instant::now();
        let before = stolen_ticks()?;
        let outcome = work()?;
        let seconds = (stolen_ticks()? - before) / clock_ticks_per_second() as f64;
        Ok((outcome, 100.0 * seconds / start.elapsed().as_secs_f64()))
    }

    pub fn describe(&self) -> String {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let version = kernel.trim().split('-').next().unwrap_or_default();
        format!("{}, Linux {version}, loopback", model.map_or("An unnamed processor", |(_, model)| model))
    }
}

fn pinned(core: usize, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &core.to_string()]).arg(program);
    command
}

/// Debian keeps servers in `/usr/sbin`, which only root has on its path.
pub fn installed(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|file| file.is_file())
}

fn versioned(name: &str, path: PathBuf) -> Result<Program> {
    let text = output_of(Command::new(&path).arg("-v"))?;
    let from_digits = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let version: Vec<&str> = from_digits.split(|c: char| !c.is_ascii_digit()).take(2).collect();
    Ok(Program { path, name: format!("{name} {}", version.join(".")) })
}

/// Builds shunt and returns its path, which is beside this program.
fn build_shunt() -> Result<PathBuf> {
    ensure!(!cfg!(debug_assertions), "run the benchmark with --release");
    let cargo = env::var_os("CARGO").context("run the benchmark with `cargo run`, or name a binary with --shunt")?;
    ensure!(Command::new(cargo).args(["build", "--release", "-p", "shunt"]).status()?.success(), "the build failed");
    Ok(env::current_exe()?.with_file_name("shunt"))
}

/// Returns both output streams of a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{command:?} failed:\n{text}");
    Ok(text)
}
