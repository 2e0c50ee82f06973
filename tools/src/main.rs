//! The `shunt` command.

mod check;
mod import;
mod keys;
mod serve;
mod settings;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// A redirect appliance and link shortener
#[derive(Parser)]
#[command(name = "shunt", version)]
enum Command {
    /// Serve redirects, and the API on the control port
    Serve(serve::Arguments),
    /// Add the links of a redirect list, to a data directory or a running server
    Import(import::Arguments),
    /// Verify every byte of a data directory, and change none
    Check(settings::Place),
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    let done = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Check(place) => check::run(&place),
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<settings::WrongUsage>() { 2 } else { 1 })
}
