//! Measures shunt beside its peers, by the method of `docs/performance.md`, and writes a table and a plot.

mod clicks;
mod cluster;
mod creates;
mod floor;
mod links;
mod load;
mod machine;
mod peer;
mod plot;
mod report;
mod run;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use crate::load::Work;

/// Measures shunt beside nginx, HAProxy, Redis and the floor. Needs two idle cores
#[derive(Parser)]
struct Arguments {
    /// The binary to measure [default: built from this workspace]
    #[arg(long, value_name = "PATH")]
    shunt: Option<PathBuf>,

    /// A build of nginx; if repeated, the best in each row is the baseline [default: the installed one]
    #[arg(long, value_name = "PATH")]
    nginx: Vec<PathBuf>,

    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1000..=10_000_000))]
    links: u32,

    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Of each run of wrk
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,

    /// Run only these loads, and time each start once
    #[arg(long, value_name = "LOAD", value_delimiter = ',')]
    only: Vec<Work>,

    /// Measure durable creates too, when --only is given
    #[arg(long)]
    creates: bool,

    /// Measure the cost of a click too, when --only is given
    #[arg(long)]
    clicks: bool,

    /// Measure edges and voters too, when --only is given
    #[arg(long)]
    cluster: bool,

    /// Where results.md and results.svg go
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    out: PathBuf,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Answer every request with fixed bytes
    #[command(hide = true)]
    Floor(floor::Arguments),
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(Command::Floor(floor)) = arguments.command {
        return floor::serve(&floor);
    }
    let machine = machine::Machine::find(arguments.shunt, arguments.nginx)?;
    let plan = run::Plan {
        links: arguments.links as usize,
        rounds: arguments.rounds,
        start_rounds: if arguments.only.is_empty() { arguments.rounds } else { 1 },
        seconds: arguments.seconds,
        creates: arguments.creates || arguments.only.is_empty(),
        clicks: arguments.clicks || arguments.only.is_empty(),
        cluster: arguments.cluster || arguments.only.is_empty(),
        works: Work::ALL
            .into_iter()
            .filter(|work| arguments.only.is_empty() || arguments.only.contains(work))
            .collect(),
    };
    fs::create_dir_all(&arguments.out).with_context(|| format!("cannot make {}", arguments.out.display()))?;
    let results = run::measure(&machine, &plan, &arguments.out)?;
    let table = report::markdown(&machine, &plan, &results);
    print!("{table}");
    fs::write(arguments.out.join("results.md"), table)?;
    plot::draw(&results, &arguments.out.join("results.svg"))?;
    eprintln!("wrote results.md and results.svg in {}", arguments.out.display());
    Ok(())
}
