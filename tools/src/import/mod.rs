//! `shunt import`, and the imports of `serve`.

mod pass;
mod sink;

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use shunt::lists::{Format, Hosts, Options};
use shunt_engine::Host;
use shunt_primary::{Writer, parse_host};

use self::pass::Pass;
use self::sink::Sink;
use crate::client::Destination;

#[derive(clap::Args)]
pub struct Arguments {
    /// The list, or - for standard input
    file: PathBuf,

    #[command(flatten)]
    destination: Destination,

    /// The list's format [default: told from the content]
    #[arg(long, value_name = "F", ignore_case = true)]
    format: Option<Format>,

    /// Put every link on this host
    #[arg(long, value_name = "HOST", value_parser = parse_host, conflicts_with = "any_domain")]
    domain: Option<Host>,

    /// Drop the hosts of the sources, so that the links answer on every host
    #[arg(long)]
    any_domain: bool,

    /// The encoding of a file with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "E", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,

    /// Match the links in any letter case
    #[arg(long)]
    ignore_case: bool,

    /// Change existing links that differ from the list
    #[arg(long)]
    replace: bool,

    /// Import nothing, and fail, if any line cannot be used
    #[arg(long)]
    strict: bool,

    /// Report what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("is no known encoding; try windows-1252 or utf-16le")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { replace, strict, dry_run, .. } = arguments;
    let options = Options {
        format: arguments.format,
        encoding: arguments.encoding,
        hosts: match (arguments.domain, arguments.any_domain) {
            (None, false) => Hosts::AsWritten,
            (host, _) => Hosts::All(host),
        },
        ignore_case: arguments.ignore_case,
        remember_all: replace || strict || dry_run,
        ..options_for(&arguments.file)
    };
    let (name, mut file) = open(&arguments.file)?;
    let pass = |file: &File, dry_run, warn| {
        let mut sink = Sink::open(&arguments.destination, dry_run)?;
        let pass = Pass { name: &name, options: &options, replace, keep_ended: false, dry_run, warn };
        let summary = pass.run(file, |batch| sink.import(batch), &mut io::stdout())?;
        if !dry_run {
            sink.settle();
        }
        anyhow::Ok(summary)
    };

    if strict {
        file = rewindable(file).with_context(|| format!("cannot keep a copy of {name}"))?;
        let start = file.stream_position()?;
        let trial = pass(&file, true, true)?;
        if trial.unusable > 0 {
            bail!("{name}: {} not usable, so --strict imports nothing", pass::counted(trial.unusable, "line"));
        }
        if dry_run {
            return trial.print(&name);
        }
        file.seek(io::SeekFrom::Start(start))?;
    }
    let summary = pass(&file, dry_run, !strict)?;
    summary.print(&name)?;
    if strict && summary.unusable > 0 {
        bail!("{name}: links changed between the check and the import");
    }
    Ok(())
}

/// Standard output is kept for the ready line. This runs at every start, so it must not undo a delete.
pub fn before_serving(path: &Path, writer: &mut Writer) -> Result<()> {
    let (name, file) = open(path)?;
    let pass =
        Pass { name: &name, options: &options_for(path), replace: false, keep_ended: true, dry_run: false, warn: true };
    pass.run(&file, |batch| Ok(writer.import(batch)?), &mut io::stderr())?.print(&name)
}

fn options_for(path: &Path) -> Options {
    Options { has_netlify_name: path.file_name().is_some_and(|name| name == "_redirects"), ..Options::default() }
}

/// The input, and its name for messages.
fn open(path: &Path) -> Result<(String, File)> {
    if path == Path::new("-") {
        return Ok(("stdin".into(), io::stdin().as_fd().try_clone_to_owned()?.into()));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    Ok((name, file))
}

/// A pipe is copied to a temporary file.
fn rewindable(mut file: File) -> io::Result<File> {
    if file.stream_position().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}
