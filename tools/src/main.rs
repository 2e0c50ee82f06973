//! The `shunt` command line.
//!
//! `commands` has a file for each command. Most of them only describe a call of the API, which `api` makes and prints.
//! `location` finds the server or the data directory that a command acts on. The server itself is in `shunt_daemon`.

mod api;
mod client;
mod commands;
mod location;
mod stdout;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use shunt_daemon::{UsageError, logging};
use shunt_runtime::allocator::Allocator;

use crate::api::ApiCommand;
use crate::commands::{
    account, backup, changes, check, cluster, domain, explain, export, file, import, key, link, manual, person, plan,
    restore, rule, ruleset, serve, stats, test, webhook,
};
use crate::location::DataFlags;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// A redirect appliance and link shortener
#[derive(Parser)]
#[command(name = "shunt", version)]
enum Command {
    /// Serve redirects, and the API on the control port
    Serve(Box<serve::Arguments>),
    /// Add the links of a redirect list, to a data directory or a running server
    Import(import::Arguments),
    /// Print all links as of one moment, for shunt, a spreadsheet or another server
    Export(export::Arguments),
    /// Say what a visit gets, and from which link or rule; no click is counted
    Explain(explain::Arguments),
    /// Check a table of addresses and answers, or replay an access log, against a server or a list
    Test(test::Arguments),
    /// List the imports, syncs, bulk edits and changes of rules, newest first
    Changes(changes::ListArguments),
    /// Take a whole change back, but for what has been changed since
    Undo(changes::UndoArguments),
    /// Show who changed what, newest first
    Audit(changes::ListArguments),
    /// Verify every byte of a data directory, and change none
    Check(DataFlags),
    /// Make, list, change and delete links, and show their clicks
    Link(Box<ApiCommand<link::LinkCommand>>),
    /// Show and export click stats, and add those of a CDN
    Stats(ApiCommand<stats::StatsCommand>),
    /// Manage accounts
    Account(ApiCommand<account::AccountCommand>),
    /// Manage an account's keys
    Key(ApiCommand<key::KeyCommand>),
    /// List the people who sign in through an identity provider, and end their sign-ins
    Person(ApiCommand<person::PersonCommand>),
    /// Manage the quotas and rates that accounts get
    Plan(ApiCommand<plan::PlanCommand>),
    /// Manage domains
    Domain(ApiCommand<domain::DomainCommand>),
    /// Manage a domain's own files, such as robots.txt
    File(ApiCommand<file::FileCommand>),
    /// Manage the webhooks that are told of changes to links
    Webhook(ApiCommand<webhook::WebhookCommand>),
    /// Allow and deny targets by their domain
    Rule(ApiCommand<rule::RuleCommand>),
    /// Manage rulesets, which redirect by expressions and conditions
    Ruleset(ApiCommand<ruleset::RulesetCommand>),
    /// Show a cluster's nodes, and change its voters and its leader
    Cluster(ApiCommand<cluster::ClusterCommand>),
    /// Copy a node's data as of one moment, also while it runs
    Backup(backup::Arguments),
    /// Make a single node's data from a backup
    Restore(restore::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Manual(manual::Arguments),
}

fn main() -> ExitCode {
    let command = Command::parse();
    logging::init();
    shunt_runtime::panics::install_hook();
    let Err(error) = run(command) else { return ExitCode::SUCCESS };
    if logging::is_json() {
        tracing::error!("{error:#}");
    } else {
        _ = writeln!(std::io::stderr(), "error: {error:#}");
    }
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Import(arguments) => import::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Test(arguments) => test::run(&arguments),
        Command::Changes(arguments) => changes::list(&arguments),
        Command::Undo(arguments) => changes::undo(&arguments),
        Command::Audit(arguments) => changes::audit(&arguments),
        Command::Check(data) => check::run(&data),
        Command::Link(arguments) => link::run(*arguments),
        Command::Stats(arguments) => stats::run(arguments),
        Command::Account(arguments) => account::run(arguments),
        Command::Key(arguments) => api::run(arguments),
        Command::Person(arguments) => api::run(arguments),
        Command::Plan(arguments) => api::run(arguments),
        Command::Domain(arguments) => domain::run(arguments),
        Command::File(arguments) => file::run(arguments),
        Command::Webhook(arguments) => api::run(arguments),
        Command::Rule(arguments) => api::run(arguments),
        Command::Ruleset(arguments) => ruleset::run(arguments),
        Command::Cluster(arguments) => cluster::run(arguments),
        Command::Backup(arguments) => backup::run(&arguments),
        Command::Restore(arguments) => restore::run(&arguments),
        Command::Manual(arguments) => manual::run(&arguments, Command::command()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "shunt", &mut script);
            stdout::print(&String::from_utf8_lossy(&script))
        }
    }
}
