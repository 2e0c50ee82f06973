//! The settings of an import, and its loop over a list's chunks.

use std::io::Read;

use shunt_primary::{ImportBatch, Imported, ListRuleset};

use super::chains::ChainFinder;
use super::chunks::Chunk;
use super::flatten::Shortcuts;
use super::pass::Pass;
use super::removals::{RemovalLimit, Removals};
use super::report::{Findings, Report, Summary};
use super::sync_check::SyncCheck;
use super::{chunks, rulesets, sync};
use crate::error::Error;
use crate::read::{List, Options};

#[derive(Debug, Clone, Default)]
pub struct Import {
    pub options: Options,
    /// Whether a row replaces an existing link that differs from it.
    pub replace: bool,
    /// Whether a deleted or expired link stays so.
    pub keep_ended: bool,
    pub dry_run: bool,
    /// The name of a synced list. Its links are made equal to the rows, and visitors get them all at once.
    pub sync: Option<String>,
    /// The name for the list's ruleset, in place of that of its file. A synced list's ruleset has the list's name.
    pub ruleset_name: Option<String>,
    /// Whether to name each change, and in a dry run the chains and loops too. Both cost time and memory.
    pub explain: bool,
    /// Whether a dry run leaves out the chains and loops, for which it would hold all the rows.
    pub skips_chains: bool,
    pub max_removals: Option<RemovalLimit>,
    /// These targets take the place of the rows' own. [`Self::flattening_trial`] finds them.
    pub shortcuts: Shortcuts,
}

impl Import {
    /// The most findings of each kind that the API returns.
    pub const MAX_FINDINGS: usize = 500_000;

    /// `on_findings` is called after each batch, with the number of the last line that was written.
    pub fn run<E: From<Error>>(
        &self,
        input: impl Read + Send + 'static,
        mut write: impl FnMut(ImportBatch) -> Result<Imported, E>,
        mut on_findings: impl FnMut(Findings, Option<u64>) -> Result<(), E>,
    ) -> Result<Summary, E> {
        // The table finds a repeated source too, but not if the first is never written, or may be replaced.
        let remember_all = self.options.remember_all || self.replace || self.dry_run || self.sync.is_some();
        let list = List::open(input, &Options { remember_all, ..self.options.clone() })?;
        list.ensure_readable()?;
        let mut pass = Pass {
            template: ImportBatch {
                replace: self.replace,
                keep_ended: self.keep_ended,
                dry_run: self.dry_run,
                sync: self.sync.clone(),
                file_name: self.options.file_name.clone(),
                ..ImportBatch::default()
            },
            ruleset_name: self.own_ruleset_name(),
            explain: self.explain,
            send: &mut write,
            on_findings: &mut on_findings,
            chain_finder: (self.explain && self.dry_run && !self.skips_chains).then(ChainFinder::new),
            summary: Summary { flattened: self.shortcuts.len() as u64, ..Summary::new(list.format()) },
            max_removals: self.max_removals,
            removals: Removals::default(),
        };
        let mut sync_check = self.sync.is_some().then(|| SyncCheck::new(&list));
        let chunks = chunks::stream(list)?.map(|chunk| chunk.map(|chunk| self.flattened(chunk)));
        if let Some(check) = &mut sync_check {
            sync::sync(&mut pass, chunks.map(|chunk| check.check(chunk?)))?;
        } else {
            for chunk in chunks {
                pass.write(chunk?, None)?;
            }
        }
        pass.finish()
    }

    /// Returns the dry run whose summary has the [`Self::shortcuts`]. It goes by the list alone where that differs
    /// from the links, which an earlier import may have flattened.
    pub fn flattening_trial(&self) -> Self {
        Self { dry_run: true, explain: true, replace: true, ..self.clone() }
    }

    fn flattened(&self, mut chunk: Chunk) -> Chunk {
        for row in chunk.rows.iter_mut().take_while(|_| !self.shortcuts.is_empty()) {
            if let Some(end) = row.key().and_then(|key| self.shortcuts.get(key)) {
                row.set_target(end.clone());
            }
        }
        chunk
    }

    fn own_ruleset_name(&self) -> String {
        let of_sync = self.sync.as_deref().map(ListRuleset::name_for);
        of_sync.or_else(|| self.ruleset_name.clone()).unwrap_or_else(|| rulesets::default_name(&self.options))
    }

    /// Runs the import, and collects up to `limit` findings of each kind.
    pub fn report<E: From<Error>>(
        &self,
        input: impl Read + Send + 'static,
        write: impl FnMut(ImportBatch) -> Result<Imported, E>,
        limit: usize,
    ) -> Result<Report, E> {
        let mut findings = Findings::default();
        let mut truncated = false;
        let summary = self.run(input, write, |more, _| {
            truncated |= findings.add(more, limit);
            Ok(())
        })?;
        findings.warnings.sort_by_key(|warning| warning.line);
        Ok(Report { summary, findings, truncated })
    }
}
