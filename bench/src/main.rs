//! Measures shunt beside its peers, by the method of `docs/performance.md`, and writes a table and a plot.

mod clicks;
mod cluster;
mod creates;
mod fixed_rate;
mod floor;
mod http2;
mod links;
mod load;
mod machine;
mod node;
mod peer;
mod plot;
mod process;
mod redis;
mod redis_service;
mod report;
mod run;
mod studies;
mod summary;
mod turns;
mod workload;
mod wrk;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use crate::machine::Machine;
use crate::peer::Files;
use crate::studies::Study;
use crate::workload::Workload;

/// Measures shunt beside nginx, HAProxy, Redis and the floor. Needs two idle cores
#[derive(Parser)]
struct Arguments {
    /// The binary to measure [default: built from this workspace]
    #[arg(long, global = true, value_name = "PATH")]
    shunt: Option<PathBuf>,

    /// A build of nginx; if repeated, the best in each row is the baseline [default: the installed one]
    #[arg(long, global = true, value_name = "PATH")]
    nginx: Vec<PathBuf>,

    /// The folder with the libraries of OpenSSL 3.5 or later, for wrk and nginx in the hybrid key exchange
    #[arg(long, global = true, value_name = "DIR")]
    openssl: Option<PathBuf>,
    /// [default: a million; ten million for `cold` and `accounts`, and a hundred for `scale`]
    #[arg(long, global = true, value_parser = clap::value_parser!(u32).range(1000..=1_000_000_000))]
    links: Option<u32>,

    #[arg(long, global = true, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Of each run [default: 3; 10 for `cold` and `accounts`, 15 for `tail` and 1,800 for `soak`]
    #[arg(long, global = true, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,

    /// Run only these loads, and time each start once
    #[arg(long, value_name = "LOAD", value_delimiter = ',')]
    only: Vec<Workload>,

    /// Measure durable creates too, when --only is given
    #[arg(long)]
    creates: bool,

    /// Measure the cost of a click too, when --only is given
    #[arg(long)]
    clicks: bool,

    /// Measure edges and voters too, when --only is given
    #[arg(long)]
    cluster: bool,

    /// Where the tables and plots go, and the data meanwhile
    #[arg(long, global = true, value_name = "DIR", default_value = "target/bench")]
    out: PathBuf,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Latency at half of nginx's top rate, during writes
    Tail,
    /// One client's latency, idle CPU and idle connections
    Quiet,
    /// The time to a visitor's first redirect, 80 ms away; run it with `sudo unshare --net`
    FirstVisit,
    /// A rebalance from one group to three, and a partial edge's cached hits
    Groups,
    /// The engine and the connection code on one core and on two
    Cores,
    /// Time, memory and disk against the number of links; needs 400 bytes of disk for each
    Scale,
    /// Only the last part of `scale`: creates by accounts, with tags and idempotency keys; needs 600 bytes of disk for each
    Accounts,
    /// A table four times the memory limit; needs root
    Cold,
    /// Redirects, writes, expiry and new connections for half an hour
    Soak,
    /// A tree of .htaccess files, beside Apache and beside links; needs apache2
    Rules,
    /// Links with routes by os and country, beside plain links
    Routes(studies::routes::Arguments),
    /// Stats by tag and listings by clicks, against the number of links
    Campaigns,
    /// The instructions for a redirect, beside those of other builds; needs valgrind
    Instructions(studies::instructions::Arguments),
    /// Other builds or settings beside the usual ones
    Variants(studies::variants::Arguments),
    /// Answer every request with fixed bytes
    #[command(hide = true)]
    Floor(floor::Arguments),
    /// Answer from Redis
    #[command(hide = true)]
    Stack(redis_service::Arguments),
}

/// What a command uses unless a flag says otherwise.
struct Defaults {
    file_name: &'static str,
    links: u32,
    seconds: u32,
}

impl Defaults {
    fn of(command: Option<&Command>) -> Self {
        let usual = |file_name| Self { file_name, links: 1_000_000, seconds: 3 };
        match command {
            Some(Command::Tail) => Self { seconds: 15, ..usual("tail") },
            Some(Command::Groups) => usual("groups"),
            Some(Command::Quiet) => usual("quiet"),
            Some(Command::FirstVisit) => Self { links: 1000, ..usual("first-visit") },
            Some(Command::Cores) => usual("cores"),
            Some(Command::Scale) => Self { links: 100_000_000, ..usual("scale") },
            Some(Command::Accounts) => Self { file_name: "accounts", links: 10_000_000, seconds: 10 },
            Some(Command::Cold) => Self { file_name: "cold", links: 10_000_000, seconds: 10 },
            Some(Command::Soak) => Self { seconds: 1800, ..usual("soak") },
            Some(Command::Rules) => usual("rules"),
            Some(Command::Routes(_)) => usual("routes"),
            Some(Command::Campaigns) => usual("campaigns"),
            Some(Command::Instructions(_)) => usual("instructions"),
            Some(Command::Variants(_)) => usual("variants"),
            None | Some(Command::Floor(_) | Command::Stack(_)) => usual("results"),
        }
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match &arguments.command {
        Some(Command::Floor(floor)) => return floor::serve(floor),
        Some(Command::Stack(service)) => return redis_service::serve(service),
        _ => {}
    }
    let defaults = Defaults::of(arguments.command.as_ref());
    let links = arguments.links.unwrap_or(defaults.links) as usize;
    let seconds = arguments.seconds.unwrap_or(defaults.seconds);
    let machine = &Machine::find(arguments.shunt.clone(), arguments.nginx.clone(), arguments.openssl.clone())?;
    let out = &arguments.out;
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    // The usual temporary folder may be memory, where a sync costs nothing.
    let folder = tempfile::tempdir_in(std::path::absolute(out)?)?;
    let study = Study { machine, files: Files::new(folder.path())?, links, rounds: arguments.rounds, seconds };
    let table_file = out.join(defaults.file_name).with_extension("md");
    let plot_file = table_file.with_extension("svg");
    let tables = match &arguments.command {
        Some(Command::Variants(variants)) => studies::variants::run(&study, variants)?,
        Some(Command::Rules) => studies::rules::run(&study)?,
        Some(Command::Routes(routes)) => studies::routes::run(&study, routes)?,
        Some(Command::Campaigns) => studies::campaigns::run(&study)?,
        Some(Command::Instructions(builds)) => studies::instructions::run(&study, builds)?,
        Some(Command::Tail) => studies::tail::run(&study)?,
        Some(Command::Groups) => studies::groups::run(&study)?,
        Some(Command::Quiet) => studies::quiet::run(&study)?,
        Some(Command::FirstVisit) => studies::first_visit::run(&study)?,
        Some(Command::Cores) => studies::cores::run(&study)?,
        Some(Command::Scale) => studies::scale::run(&study, &plot_file)?,
        Some(Command::Accounts) => studies::accounts::run(&study, links)?,
        Some(Command::Cold) => studies::cold::run(&study)?,
        Some(Command::Soak) => studies::soak::run(&study)?,
        _ => {
            let plan = plan(&arguments, &study);
            let results = run::measure(machine, &plan, study.files)?;
            plot::draw(&results, &plot_file)?;
            report::markdown(&plan, &results)
        }
    };
    let text = format!("{}. {links} links; rounds of {seconds} s.\n\n{tables}", machine.describe());
    print!("{text}");
    fs::write(&table_file, text)?;
    eprintln!("wrote {}", table_file.display());
    Ok(())
}

fn plan(arguments: &Arguments, study: &Study<'_>) -> run::Plan {
    let &Study { machine, links, rounds, seconds, .. } = study;
    let is_full_run = arguments.only.is_empty();
    let is_possible = |workload: Workload| match workload {
        Workload::Oha => machine.oha.is_some(),
        Workload::TlsHybrid => machine.openssl.is_some(),
        _ => true,
    };
    let is_wanted = |workload: &Workload| arguments.only.contains(workload) || is_full_run && is_possible(*workload);
    run::Plan {
        links,
        rounds,
        start_rounds: if is_full_run { rounds } else { 1 },
        seconds,
        creates: arguments.creates || is_full_run,
        clicks: arguments.clicks || is_full_run,
        cluster: arguments.cluster || is_full_run,
        workloads: Workload::ALL.into_iter().filter(is_wanted).collect(),
    }
}
