//! One reading of a list: a thread parses batches while the caller's writes them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use shunt::lists::{Format, Item, List, Options};
use shunt_primary::{ImportBatch, ImportRow, Imported, Verdict};

/// With [`ImportBatch::MOST_ROWS`], it keeps a batch within the API's limit however its text is escaped.
const BATCH_TEXT_BYTES: usize = 3 << 20;

pub(super) struct Pass<'a> {
    pub name: &'a str,
    pub options: &'a Options,
    pub replace: bool,
    pub keep_ended: bool,
    pub dry_run: bool,
    pub warn: bool,
}

#[derive(Default)]
struct Chunk {
    rows: Vec<ImportRow>,
    /// Of each row.
    lines: Vec<u64>,
    text_bytes: usize,
    /// What is not a row.
    others: Vec<(u64, Item)>,
}

pub(super) struct Summary {
    format: Format,
    dry_run: bool,
    rows: u64,
    created: u64,
    replaced: u64,
    unchanged: u64,
    pub unusable: u64,
}

impl Pass<'_> {
    /// Problems go to standard error, and the codes of rows that had none to `pairs`.
    pub fn run(
        &self,
        file: &File,
        mut import: impl FnMut(ImportBatch) -> Result<Imported>,
        pairs: &mut dyn Write,
    ) -> Result<Summary> {
        let name = self.name;
        let bar = progress_bar(file);
        let list = List::open(bar.wrap_read(file.try_clone()?), self.options)
            .with_context(|| format!("cannot import {name}"))?;
        let (format, dry_run) = (list.format(), self.dry_run);
        let mut summary = Summary { format, dry_run, rows: 0, created: 0, replaced: 0, unchanged: 0, unusable: 0 };
        let (sender, chunks) = mpsc::sync_channel(2);
        // Not joined: after an error it may be waiting on a pipe.
        thread::Builder::new().name("parser".into()).spawn(move || read_chunks(list, &sender))?;

        let (mut last_rank, mut last_line) = (0, 0);
        for chunk in chunks {
            let stopped = || match last_line {
                0 => format!("cannot import {name}"),
                _ => format!("the import of {name} stopped after line {last_line}; run it again to go on"),
            };
            let Chunk { rows, lines, others, .. } = chunk.with_context(stopped)?;
            let codeless: Vec<_> =
                rows.iter().filter(|row| row.key().is_none()).map(|row| row.target().clone()).collect();
            let imported =
                import(ImportBatch { rows, replace: self.replace, keep_ended: self.keep_ended, dry_run, last_rank })
                    .with_context(stopped)?;
            (last_rank, last_line) = (imported.last_rank, lines.last().copied().unwrap_or(last_line));

            let mut messages = summary.count(lines.into_iter().zip(imported.results), others, self.warn);
            messages.sort_by_key(|&(line, _)| line);
            let messages: String =
                messages.iter().map(|(line, text)| format!("{name}: line {line}: {text}\n")).collect();
            let minted = imported.codes.iter().zip(codeless).filter(|_| !dry_run);
            let minted: String = minted
                .filter_map(|(code, target)| Some(format!("{}\t{}\n", code.as_ref()?, target.as_str())))
                .collect();
            bar.suspend(|| {
                _ = io::stderr().write_all(messages.as_bytes());
                pairs.write_all(minted.as_bytes()).context("cannot print the new codes; run the import again")
            })?;
        }
        Ok(summary)
    }
}

/// Sends at least one chunk, so that even an empty list shows whether its destination can be reached.
fn read_chunks(list: List<impl Read>, sender: &SyncSender<io::Result<Chunk>>) {
    let mut chunk = Chunk::default();
    for item in list {
        match item {
            Err(error) => return drop(sender.send(Err(error))),
            Ok((line, Item::Row(row))) => {
                chunk.text_bytes += row.target().as_str().len() + row.key().map_or(0, |key| key.code.as_str().len());
                chunk.rows.push(row);
                chunk.lines.push(line);
            }
            Ok(other) => chunk.others.push(other),
        }
        let full =
            chunk.rows.len().max(chunk.others.len()) == ImportBatch::MOST_ROWS || chunk.text_bytes >= BATCH_TEXT_BYTES;
        if full && sender.send(Ok(std::mem::take(&mut chunk))).is_err() {
            return;
        }
    }
    _ = sender.send(Ok(chunk));
}

/// Drawn only on a terminal, and cleared when dropped.
fn progress_bar(file: &File) -> ProgressBar {
    let (bar, template) = match file.metadata().ok().filter(std::fs::Metadata::is_file) {
        Some(metadata) => (ProgressBar::new(metadata.len()), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

impl Summary {
    /// Returns the messages, each with its line.
    fn count(
        &mut self,
        verdicts: impl Iterator<Item = (u64, Verdict)>,
        others: Vec<(u64, Item)>,
        warn: bool,
    ) -> Vec<(u64, String)> {
        let mut messages = Vec::new();
        let mut warnings = Vec::new();
        for (line, verdict) in verdicts {
            self.rows += 1;
            match verdict {
                Verdict::Created => self.created += 1,
                Verdict::Replaced => self.replaced += 1,
                Verdict::Unchanged => self.unchanged += 1,
                Verdict::Refused(cause) => messages.push((line, cause)),
            }
        }
        for (line, item) in others {
            match item {
                Item::Unusable(_, cause) => messages.push((line, cause)),
                Item::Warning(warning) => warnings.extend(warn.then(|| (line, format!("warning: {warning}")))),
                Item::Repeat | Item::Row(_) => self.unchanged += 1,
            }
        }
        self.unusable += messages.len() as u64;
        messages.extend(warnings);
        messages
    }

    /// Fails if the list held nothing but unusable lines.
    pub fn print(&self, name: &str) -> Result<()> {
        let Self { format, created, replaced, unchanged, .. } = self;
        ensure!(self.rows > 0 || self.unusable == 0, "{name} has no usable line, read as: {format}");
        let (unusable, note) =
            (counted(self.unusable, "line"), if self.dry_run { "; dry run, nothing changed" } else { "" });
        _ = writeln!(
            io::stderr(),
            "{name} ({format}): {created} imported, {replaced} replaced, {unchanged} unchanged, {unusable} skipped{note}"
        );
        Ok(())
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
