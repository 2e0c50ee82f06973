//! `shunt import`.

mod destination;
mod printer;
mod shlink;

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use shunt_daemon::UsageError;
use shunt_daemon::import::{ListFile, messages};
use shunt_engine::rulesets::{InvalidRuleset, Ruleset};
use shunt_lists::{Format, Import, Options, RemovalLimit, Report, Shortcuts, Summary};
use shunt_primary::{Id, parse_sync_name};

use self::destination::Destination;
use self::printer::{Printer, print_new_directory};
use super::list_flags::ListFlags;
use crate::api::{self, ApiCall, MissingData};
use crate::location::Location;

#[derive(clap::Args)]
pub struct Arguments {
    /// The list, a folder with .htaccess files, - for standard input, or the URL of a Shlink whose key is in SHLINK_API_KEY
    file: PathBuf,

    #[command(flatten)]
    location: Location,

    #[command(flatten)]
    list: ListFlags,
    /// Give every link to this account
    #[arg(long, value_name = "ID", value_parser = parse_account, conflicts_with_all = ["sync", "ruleset"])]
    account: Option<Id>,
    /// Change existing links and rules that differ from the list
    #[arg(long)]
    replace: bool,

    /// Make the links of the list called NAME equal to the file, for visitors all at once
    #[arg(long, value_name = "NAME", value_parser = parse_sync_name)]
    sync: Option<String>,

    /// The name of the ruleset for what links cannot say [default: the file's name]
    #[arg(long, value_name = "NAME", value_parser = parse_ruleset_name, conflicts_with = "sync")]
    ruleset: Option<String>,

    /// Import nothing, and fail, if any line cannot be used
    #[arg(long)]
    strict: bool,

    /// Print what would change, with chains and loops, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Refuse a sync that would remove more links and rules than this number, or this share, such as 10%
    #[arg(long, value_name = "N", requires = "sync")]
    max_removals: Option<RemovalLimit>,
    /// Import nothing, and fail, if the links would make any of these
    #[arg(long, value_name = "FAULTS", value_delimiter = ',', ignore_case = true)]
    fail_on: Vec<Fault>,
    /// Make each link that starts a chain lead straight to its end
    #[arg(long)]
    flatten: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Fault {
    Loops,
    Chains,
}

impl Arguments {
    fn to_import(&self, list: &ListFile) -> Import {
        let options = Options { account: self.account, remember_all: self.strict, ..self.list.options_for(list) };
        Import {
            options,
            replace: self.replace,
            keep_ended: false,
            dry_run: self.dry_run,
            sync: self.sync.clone(),
            ruleset_name: self.ruleset.clone(),
            explain: self.dry_run,
            skips_chains: false,
            max_removals: self.max_removals,
            shortcuts: Shortcuts::new(),
        }
    }

    /// Fails if the dry run has found what the flags forbid.
    fn check(&self, name: &str, trial: &Summary) -> Result<()> {
        let skipped = messages::line_count(trial.skipped);
        ensure!(!self.strict || trial.skipped == 0, "{name}: {skipped} not usable, so --strict imports nothing");
        for (fault, count, word) in [(Fault::Loops, trial.loops, "loops"), (Fault::Chains, trial.chains, "chains")] {
            let lines = messages::line_count(count);
            ensure!(
                count == 0 || !self.fail_on.contains(&fault),
                "{name}: {lines} in {word}, so --fail-on imports nothing"
            );
        }
        Ok(())
    }
}

fn parse_ruleset_name(name: &str) -> Result<String, InvalidRuleset> {
    Ruleset::check_name(name).map(|()| name.to_owned())
}

fn parse_account(id: &str) -> Result<Id, &'static str> {
    id.parse().map_err(|()| "must be an id that `shunt account list` shows")
}

fn open_list(arguments: &Arguments) -> Result<ListFile> {
    let Some(url) = arguments.file.to_str().filter(|name| name.starts_with("http://") || name.starts_with("https://"))
    else {
        return ListFile::open(&arguments.file);
    };
    let advice = "an address is read only with --format shlink; save any other list as a file first";
    ensure!(arguments.list.format == Some(Format::Shlink), UsageError::new(advice));
    shlink::download(url)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    shunt_runtime::allocator::prefer_huge_pages();
    // An import makes an account that does not exist, which a mistyped id must not do.
    if let Some(account) = arguments.account.filter(|&account| account != Id::ADMIN) {
        let show_account = ApiCall::new("GET", &["accounts", &account.to_string()]);
        api::with_client(&arguments.location, MissingData::Refuse, |client| show_account.send(client))?;
    }
    let mut list = open_list(arguments)?;
    let mut import = arguments.to_import(&list);
    let location = &arguments.location;
    let needs_trial = arguments.strict || !arguments.fail_on.is_empty();
    let mut start = None;
    if needs_trial || arguments.flatten {
        list.file = rewindable(list.file).with_context(|| format!("cannot keep a copy of {}", list.name))?;
        start = Some(list.file.stream_position()?);
    }
    let rewind = || start.map_or(Ok(0), |start| (&list.file).seek(io::SeekFrom::Start(start)));
    let name = &list.name;

    if arguments.flatten {
        let mut destination = Destination::open(location, true)?;
        let trial = list.import(&import.flattening_trial(), |batch| destination.import(batch), |_| Ok(()))?;
        import.shortcuts = trial.shortcuts;
        rewind()?;
    }
    let printer = Printer { list_name: name, shows_warnings: true, shows_changes: import.dry_run };
    if needs_trial {
        let explain = import.dry_run || !arguments.fail_on.is_empty();
        let trial = run_pass(&Import { dry_run: true, explain, ..import.clone() }, &list, location, &printer)?;
        arguments.check(name, &trial)?;
        if import.dry_run {
            return printer.summary(&trial, &import);
        }
        rewind()?;
    }
    // A trial has printed the warnings already.
    let printer = Printer { shows_warnings: !needs_trial, ..printer };
    let summary = run_pass(&import, &list, location, &printer)?;
    printer.summary(&summary, &import)?;
    ensure!(!arguments.strict || summary.skipped == 0, "{name}: links changed between the check and the import");
    Ok(())
}

/// Reads the list once, and prints what it finds on the way.
fn run_pass(import: &Import, list: &ListFile, location: &Location, printer: &Printer<'_>) -> Result<Summary> {
    let mut destination = Destination::open(location, import.dry_run)?;
    let summary = if import.sync.is_some() {
        sync(import, &list.file, &mut destination, printer).with_context(|| format!("cannot sync {}", list.name))
    } else {
        list.import(import, |batch| destination.import(batch), |findings| printer.findings(findings))
    };
    // This comes after the list's problems, which may be many, and is printed even if the import has failed.
    if let Some(directory) = destination.created_directory() {
        print_new_directory(directory);
    }
    let summary = summary?;
    if !import.dry_run {
        destination.finish();
    }
    Ok(summary)
}

/// Nothing is printed until the sync is made, since a later line may still refuse it.
fn sync(import: &Import, file: &File, destination: &mut Destination, printer: &Printer<'_>) -> Result<Summary> {
    let Report { summary, findings, .. } = destination.sync(import, file.try_clone()?)?;
    printer.findings(&findings)?;
    Ok(summary)
}

/// Returns a file that can be read twice. A pipe is copied to a temporary file.
fn rewindable(mut file: File) -> io::Result<File> {
    if file.stream_position().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}
