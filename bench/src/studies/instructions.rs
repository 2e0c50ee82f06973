//! How many instructions a worker takes for a redirect, as counted by valgrind. Unlike a time, this is exact enough to
//! show a difference of one percent.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::study::Study;
use crate::load::Load;
use crate::peer::Files;
use crate::process::Process;
use crate::summary::table;
use crate::workload::Workload;

/// The cost of starting and stopping is taken out by comparing two runs, with these numbers of visits.
const VISITS: [usize; 2] = [3200, 32_000];
const WORKLOADS: [Workload; 2] = [Workload::KeepAlive, Workload::Pipelined];

#[derive(clap::Args)]
pub struct Arguments {
    /// Other binaries
    builds: Vec<PathBuf>,
}

pub fn run(study: &Study<'_>, arguments: &Arguments) -> Result<String> {
    let mut rows = Vec::new();
    let mut of_first = None;
    for (number, binary) in [&study.machine.shunt].into_iter().chain(&arguments.builds).enumerate() {
        let machine = study.machine.with_shunt(binary.clone());
        let build = Study { machine: &machine, files: Files::new(&study.files.folder)?, ..*study };
        let data = build.import(&format!("data-{number}"))?;
        let counts = WORKLOADS.iter().map(|&workload| for_each_visit(&build, &data, workload));
        let counts = counts.collect::<Result<Vec<_>>>()?;
        let first_counts = of_first.get_or_insert_with(|| counts.clone());
        let cells =
            counts.iter().zip(first_counts).map(|(count, first)| format!("{count:.0} (× {:.3})", count / *first));
        rows.push([binary.display().to_string()].into_iter().chain(cells).collect());
    }
    let header: Vec<&str> = ["Build"].into_iter().chain(WORKLOADS.map(Workload::title)).collect();
    Ok(table(&header, rows.into_iter()))
}

fn for_each_visit(study: &Study<'_>, data: &Path, workload: Workload) -> Result<f64> {
    let few = count_in_worker(study, data, workload, VISITS[0])?;
    let many = count_in_worker(study, data, workload, VISITS[1])?;
    Ok((many - few) / (VISITS[1] - VISITS[0]) as f64)
}

/// valgrind cannot run io_uring, so the driver is epoll.
fn count_in_worker(study: &Study<'_>, data: &Path, workload: Workload, visits: usize) -> Result<f64> {
    let profiles = tempfile::tempdir_in(&study.files.folder)?;
    let mut command = Command::new("valgrind");
    command.args(["--quiet", "--tool=callgrind", "--separate-threads=yes", "--fair-sched=yes"]);
    // It runs in the folder of the profiles, where a relative path would lead elsewhere.
    command.arg(absolute(&study.machine.shunt)?).args(["serve", "--workers", "1", "--io", "epoll"]);
    command.arg("--data").arg(absolute(data)?);
    command.args(["--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]).current_dir(&profiles);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = std::thread::spawn(move || start_without_auxv(command)).join().expect("it does not panic")?;
    let mut ready_line = String::new();
    BufReader::new(server.0.stdout.as_mut().expect("it is piped")).read_line(&mut ready_line)?;
    let address = ready_line.split_whitespace().find_map(|word| word.strip_prefix("redirects="));
    visit(address.context("shunt did not start under valgrind")?, workload, study.links, visits)?;
    server.stop()?;

    for file in fs::read_dir(&profiles)? {
        let profile = fs::read_to_string(file?.path())?;
        if profile.contains("shunt_server::epoll") {
            let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
            return total.context("a profile has no total");
        }
    }
    bail!("no thread has run the driver")
}

/// rustix asks the kernel where the vDSO is, which valgrind has unmapped. If that call fails, it reads the copy that
/// valgrind has corrected. The filter stays on the calling thread, so give this one of its own.
fn start_without_auxv(mut command: Command) -> Result<Process> {
    const PR_GET_AUXV: u64 = 0x4155_5856;
    let asks_for_auxv = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, PR_GET_AUXV)?;
    let rules = [(libc::SYS_prctl, vec![SeccompRule::new(vec![asks_for_auxv])?])].into();
    let refusal = SeccompAction::Errno(libc::EINVAL as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    Process::start(&mut command)
}

fn visit(address: &str, workload: Workload, links: usize, visits: usize) -> Result<()> {
    let requests = Load::requests(workload, links);
    let mut stream = TcpStream::connect(address)?;
    let mut lines = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
    let depth = workload.depth();
    for batch in requests.as_bytes().chunks_exact(depth * workload.request_bytes()).cycle().take(visits / depth) {
        stream.write_all(batch)?;
        for _ in 0..depth {
            let status = lines.find(|line| line.starts_with("HTTP/")).context("shunt has closed the connection")?;
            ensure!(status.contains(" 302 "), "a link was answered with `{status}`");
        }
    }
    Ok(())
}
