//! The `shunt` command.

mod admin;
mod check;
mod client;
mod counting;
mod import;
mod keys;
mod serve;
mod service;
mod settings;
mod sinks;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A redirect appliance and link shortener
#[derive(Parser)]
#[command(name = "shunt", version)]
enum Command {
    /// Serve redirects, and the API on the control port
    Serve(Box<serve::Arguments>),
    /// Add the links of a redirect list, to a data directory or a running server
    Import(import::Arguments),
    /// Verify every byte of a data directory, and change none
    Check(settings::Place),
    /// Make, list, change and delete links, and show their clicks
    Link(Box<admin::Arguments<admin::Link>>),
    /// Show and export figures of clicks, and add those of a CDN
    Stats(admin::Arguments<admin::stats::Stats>),
    /// Manage accounts
    Account(admin::Arguments<admin::Account>),
    /// Manage an account's keys
    Key(admin::Arguments<admin::Key>),
    /// Manage the quotas and rates that accounts get
    Plan(admin::Arguments<admin::Plan>),
    /// Manage domains
    Domain(admin::Arguments<admin::Domain>),
    /// Allow and deny targets by their domain
    Rule(admin::Arguments<admin::Rule>),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    let done = match command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Check(place) => check::run(&place),
        Command::Link(arguments) => admin::run(*arguments),
        Command::Stats(arguments) => admin::stats::run(arguments),
        Command::Account(arguments) => admin::run(arguments),
        Command::Key(arguments) => admin::run(arguments),
        Command::Plan(arguments) => admin::run(arguments),
        Command::Domain(arguments) => admin::run(arguments),
        Command::Rule(arguments) => admin::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "shunt", &mut script);
            admin::print(&String::from_utf8_lossy(&script))
        }
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<settings::WrongUsage>() { 2 } else { 1 })
}
