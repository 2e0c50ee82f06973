//! `shunt stats import`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use shunt::logs::{Entry, Log};
use shunt_control::{AddedClicks, LoggedClicks};

use super::output;
use crate::client::Client;

/// For each file. The rest are counted.
const REPORTED_LINES: u64 = 10;
/// Escaped, this much text is still within the limit of a body.
const BATCH_BYTES: usize = 2 << 20;

#[derive(Default, Serialize)]
struct Summary {
    #[serde(flatten)]
    added: AddedClicks,
    not_cached: u64,
    no_click: u64,
    unreadable: u64,
}

pub(super) fn import(
    client: &Client,
    files: &[PathBuf],
    domain: Option<&str>,
    only_hits: bool,
    json: bool,
) -> Result<()> {
    let mut summary = Summary::default();
    for file in files {
        summary
            .add_file(client, file, domain, only_hits)
            .with_context(|| format!("cannot import {}", file.display()))?;
    }
    let summary = serde_json::to_value(summary)?;
    output::print(&if json { format!("{summary}\n") } else { output::fields(&summary) })
}

impl Summary {
    fn add_file(&mut self, client: &Client, file: &Path, domain: Option<&str>, only_hits: bool) -> Result<()> {
        let input: Box<dyn Read> =
            if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
        let (mut batch, mut bytes, mut lines, mut unreadable) = (LoggedClicks::default(), 0, 0, 0);
        let mut log = Log::new(input);
        log.has_only_hits = only_hits;
        for line in &mut log {
            lines += 1;
            match line? {
                (_, Entry::Click(mut click)) => {
                    click.host = click.host.or_else(|| domain.map(str::to_owned));
                    let texts = [&click.host, &click.agent, &click.referrer].into_iter().flatten();
                    bytes += click.path.len() + texts.map(String::len).sum::<usize>();
                    batch.clicks.push(click);
                }
                (_, Entry::NotCached) => self.not_cached += 1,
                (_, Entry::NoClick) => self.no_click += 1,
                (number, Entry::Unreadable(why)) => {
                    unreadable += 1;
                    if unreadable <= REPORTED_LINES {
                        tracing::warn!("{} line {number}: {}", file.display(), why.escape_debug());
                    }
                }
            }
            if batch.clicks.len() == LoggedClicks::MOST || bytes >= BATCH_BYTES {
                bytes = 0;
                self.send(client, &std::mem::take(&mut batch))?;
            }
        }
        if log.presumed_hits > 0 {
            tracing::warn!("{}: {} lines have no cache status, and count as hits", file.display(), log.presumed_hits);
        }
        ensure!(lines == 0 || unreadable < lines, "none of its lines can be read");
        self.unreadable += unreadable;
        self.send(client, &batch)
    }

    fn send(&mut self, client: &Client, batch: &LoggedClicks) -> Result<()> {
        let AddedClicks { counted, repeated, out_of_time, no_link } = client.call("POST", "/v1/clicks", Some(batch))?;
        self.added.counted += counted;
        self.added.repeated += repeated;
        self.added.out_of_time += out_of_time;
        self.added.no_link += no_link;
        Ok(())
    }
}
