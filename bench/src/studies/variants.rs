//! Whether a change pays: the costs of other builds or settings, beside those of the usual one.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shunt_server::Driver;

use super::Study;
use crate::creates::{BATCH, post_links};
use crate::figures::{middle, ratios, spread, table};
use crate::load::{Load, Work};
use crate::machine::Machine;
use crate::peer::{Files, Peer};

#[derive(clap::Args)]
pub struct Arguments {
    /// Another binary, or a variable such as SHUNT_BATCH_WAIT_US=0
    #[arg(required = true)]
    variants: Vec<String>,

    /// Loads without TLS
    #[arg(long, value_name = "LOAD", value_delimiter = ',', default_value = "keep-alive,pipelined,new-connection")]
    only: Vec<Work>,

    /// Measure durable creates in their place
    #[arg(long, conflicts_with = "only")]
    creates: bool,
}

pub fn run(study: &Study<'_>, arguments: &Arguments) -> Result<String> {
    let names: Vec<&str> = ["as it is"].into_iter().chain(arguments.variants.iter().map(String::as_str)).collect();
    let mut servers = Vec::new();
    for (number, name) in names.iter().enumerate() {
        let variable = name.split_once('=');
        let binary = (number > 0 && variable.is_none()).then(|| PathBuf::from(name));
        let machine: Machine = study.machine.with_shunt(binary.unwrap_or_else(|| study.machine.shunt.clone()));
        let own = Study { machine: &machine, files: Files::new(&study.files.folder)?, ..*study };
        let server =
            own.start(Peer::Shunt(Driver::Uring), &own.import(&format!("data-{number}"))?, variable.as_slice());
        servers.push(server.with_context(|| format!("cannot start {name}"))?);
    }
    servers.iter().try_for_each(|server| server.cpu_once_idle().and_then(|_| server.check_answers(study.links)))?;

    let mut columns: Vec<(String, Vec<Vec<f64>>)> = Vec::new();
    let mut take_turns = |title: String, measure: &dyn Fn(usize) -> Result<f64>| {
        let mut figures = vec![Vec::new(); servers.len()];
        for round in 0..study.rounds as usize {
            eprintln!("{title}, round {} of {}", round + 1, study.rounds);
            for at in (0..servers.len()).map(|at| (at + round) % servers.len()) {
                servers.iter().enumerate().try_for_each(|(other, server)| server.process.pause(other != at))?;
                figures[at].push(measure(at)?);
            }
        }
        columns.push((title, figures));
        anyhow::Ok(())
    };
    if arguments.creates {
        for batch in [None, Some(BATCH)] {
            take_turns(format!("creates a second, {} a request", batch.unwrap_or(1)), &|at| {
                let url = format!("http://{}", servers[at].control);
                let (links, seconds) = post_links(study.machine, &url, &study.files.folder, batch, study.seconds)?;
                Ok(links / seconds)
            })?;
        }
    }
    for &work in arguments.only.iter().filter(|_| !arguments.creates) {
        let load = Load::prepare(work, study.links, &study.files.folder)?;
        let cost = |at: usize| Ok(load.apply(study.machine, &servers[at], study.seconds)?.cpu_us);
        take_turns(format!("{}, CPU µs", work.title()), &cost)?;
    }

    let row = |(at, name): (usize, &&str)| {
        let cell = |(_, figures): &(String, Vec<Vec<f64>>)| match at {
            0 => middle(&figures[0]),
            _ => format!("× {}", spread(&ratios(&figures[at], &figures[0]))),
        };
        [name.to_string()].into_iter().chain(columns.iter().map(cell)).collect()
    };
    let header: Vec<&str> = ["Variant"].into_iter().chain(columns.iter().map(|(title, _)| title.as_str())).collect();
    Ok(table(&header, names.iter().enumerate().map(row)))
}
