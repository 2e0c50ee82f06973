//! Which runs and batches make up the figures.
//!
//! The newest batches are held in memory, with the spool as their log. A manifest names the runs together with the
//! first batch that they lack, so a batch that comes again after a crash counts once.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shunt_runtime::{Stop, background};
use shunt_snapshot::{Directory, Disk, Error as Storage, Sealed, Shelved};

use super::key::Key;
use super::run::{self, Facts, Reader, Run, Writer};
use super::{Retention, convert};
use crate::batch::Batch;
use crate::error::Error;
use crate::pipeline::folder_in;
use crate::sink::Sink;

const FORMAT: Sealed = Sealed { magic: *b"shuntsta", version: 1 };
const MANIFEST: &str = "manifest";
/// Batches become a run at this size or age. Every query reads them all.
const HELD_BYTES: usize = 2 << 20;
const HELD_TIME: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    next_sequence: u64,
    runs: Vec<Facts>,
}

pub(crate) struct Store {
    pub retention: Retention,
    disk: Arc<dyn Disk>,
    next_id: AtomicU64,
    state: Mutex<State>,
    /// Held while the manifest is written, which `state` never is.
    writing: Mutex<()>,
    /// Damaged or missing, and so left out of merges.
    pub(super) unsound_runs: Mutex<Vec<u64>>,
}

#[derive(Clone)]
pub(super) struct State {
    pub runs: Vec<Arc<Run>>,
    pub held: Vec<Arc<Batch>>,
    /// Of the first batch that the runs lack.
    next_sequence: u64,
}

impl Store {
    pub fn open(disk: Arc<dyn Disk>, retention: Retention) -> Result<Self, Error> {
        disk.sync_names()?;
        let Manifest { next_sequence, runs } = match read_manifest(&*disk)? {
            Some(manifest) => manifest,
            None => FORMAT.write(&*disk, MANIFEST, &Manifest::default()).map(|()| Manifest::default())?,
        };
        let named: hashbrown::HashSet<String> = runs.iter().map(Facts::name).collect();
        run_files(&*disk)?.iter().filter(|name| !named.contains(*name)).for_each(|name| _ = disk.remove(name));
        let next_id = AtomicU64::new(runs.iter().map(|facts| facts.id + 1).max().unwrap_or(1));
        let runs = runs.into_iter().map(|facts| Run::new(Arc::clone(&disk), facts)).collect();
        let state = Mutex::new(State { runs, held: Vec::new(), next_sequence });
        Ok(Self { retention, disk, next_id, state, writing: Mutex::default(), unsound_runs: Mutex::default() })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub(super) fn runs(&self) -> Vec<Arc<Run>> {
        self.state().runs.clone()
    }

    pub fn next_sequence(&self) -> u64 {
        self.state().next_sequence
    }

    pub(super) fn new_run(&self, facts: Facts) -> Result<Writer, Storage> {
        Writer::new(Arc::clone(&self.disk), Facts { id: self.next_id.fetch_add(1, Ordering::Relaxed), ..facts })
    }

    /// Puts `new` in the place of `old`, and of the held batches before `next_sequence`.
    pub(super) fn replace(
        &self,
        old: &[Arc<Run>],
        new: Vec<Arc<Run>>,
        next_sequence: Option<u64>,
    ) -> Result<(), Error> {
        let _writing = self.writing.lock().expect("no holder panics");
        self.disk.sync_names()?;
        let (mut runs, next_sequence) = (self.runs(), next_sequence.unwrap_or_else(|| self.next_sequence()));
        runs.retain(|run| old.iter().all(|old| !Arc::ptr_eq(run, old)));
        runs.extend(new.iter().cloned());
        let manifest = Manifest { next_sequence, runs: runs.iter().map(|run| run.facts).collect() };
        let written = FORMAT.write(&*self.disk, MANIFEST, &manifest);
        // After a failed sync the new manifest may be the one on disk, so the files of both must stay.
        new.iter().for_each(|run| run.set_obsolete(!matches!(written, Ok(()) | Err(Storage::Stopped(_)))));
        written?;
        old.iter().for_each(|run| run.set_obsolete(true));
        let mut state = self.state();
        state.held.retain(|batch| batch.sequence >= next_sequence);
        (state.runs, state.next_sequence) = (runs, next_sequence);
        Ok(())
    }

    /// Its files, and those that `beside` gives while they stay as they are. `folder` is its path within `data`.
    pub fn shelve(
        &self,
        data: &Path,
        folder: &str,
        beside: impl FnOnce() -> Result<Vec<Shelved>, Storage>,
    ) -> Result<Vec<Shelved>, Storage> {
        let _writing = self.writing.lock().expect("no holder panics");
        let mut files = beside()?;
        files.push(Shelved::whole(data, format!("{folder}/{MANIFEST}"))?);
        for run in self.runs() {
            files.push(Shelved::prefix(data, format!("{folder}/{}", run.facts.name()), None)?);
        }
        Ok(files)
    }

    /// Turns the held batches into runs.
    pub fn flush(&self) -> Result<(), Error> {
        let (held, mut runs) = (self.state().held.clone(), Vec::new());
        let Some(last) = held.last() else { return Ok(()) };
        for day in convert::days_of(&held) {
            let mut writer = self.new_run(Facts { day, ..Facts::default() })?;
            convert::cells(&held, day, &[Key::ALL], |key, body| writer.add(key, body))?;
            runs.extend(writer.finish()?);
        }
        for (day, cells) in held.iter().flat_map(|batch| &batch.cells) {
            let mut writer = self.new_run(Facts { day: *day, ..Facts::default() })?;
            cells.iter().try_for_each(|(key, body)| writer.add(Key(*key), body))?;
            runs.extend(writer.finish()?);
        }
        self.replace(&[], runs, Some(last.sequence + 1))
    }
}

pub(crate) struct StoreSink {
    store: Arc<Store>,
    most_bytes: usize,
    held_bytes: usize,
    held_since: Option<Instant>,
    holds_freed_memory: bool,
    last_delivery: Instant,
}

impl StoreSink {
    /// The spool must have room for what is held, as that is nowhere else on disk.
    pub fn new(store: Arc<Store>, spool_bytes: u64) -> Self {
        Self::holding_for(store, (spool_bytes / 4).min(HELD_BYTES as u64) as usize)
    }

    pub fn holding_for(store: Arc<Store>, most_bytes: usize) -> Self {
        Self {
            store,
            most_bytes,
            held_bytes: 0,
            held_since: None,
            holds_freed_memory: false,
            last_delivery: Instant::now(),
        }
    }
}

impl Sink for StoreSink {
    fn deliver(&mut self, batches: &[Arc<Batch>], _: &mut Vec<u8>, _: &Stop) -> Result<(), Error> {
        // While the disk takes no run, it takes no further batch.
        self.settle()?;
        let next_sequence = self.store.next_sequence();
        for batch in batches.iter().filter(|batch| batch.sequence >= next_sequence) {
            self.store.state().held.push(Arc::clone(batch));
            self.held_bytes += batch.weight_bytes();
            self.held_since.get_or_insert_with(Instant::now);
        }
        self.last_delivery = Instant::now();
        Ok(())
    }

    fn settle(&mut self) -> Result<bool, Error> {
        if self.held_bytes >= self.most_bytes || self.held_since.is_some_and(|since| since.elapsed() >= HELD_TIME) {
            self.store.flush()?;
            self.holds_freed_memory |= self.held_bytes >= HELD_BYTES / 8;
            (self.held_bytes, self.held_since) = (0, None);
        }
        if self.last_delivery.elapsed() >= Duration::from_secs(2) && std::mem::take(&mut self.holds_freed_memory) {
            background::return_freed_memory();
        }
        Ok(self.held_since.is_none())
    }
}

/// Reads every cell in the data directory `data`, and changes nothing. A server may be running on it.
pub fn check(data: &Path) -> Vec<Storage> {
    let Ok(disk) = Directory::new(&folder_in(data, "store")).map(Arc::new) else { return Vec::new() };
    let runs = || read_manifest(&*disk).map(|manifest| manifest.unwrap_or_default().runs);
    let read_all = |facts: Facts| {
        let run = Run::new(disk.clone(), facts);
        let mut reader = Reader::new(&run)?;
        while reader.advance()?.is_some() {}
        Ok(())
    };
    let is_replaced = |id| runs().is_ok_and(|runs| runs.iter().all(|facts| facts.id != id));
    let fault = |facts: Facts| read_all(facts).err().filter(|_| !is_replaced(facts.id));
    runs().map_or_else(|error| vec![error], |runs| runs.into_iter().filter_map(fault).collect())
}

fn run_files(disk: &dyn Disk) -> Result<Vec<String>, Storage> {
    Ok(disk.names()?.into_iter().filter(|name| name.ends_with(run::SUFFIX)).collect())
}

/// `None` for a store that is being made: a first start makes the folder, and then the manifest.
fn read_manifest(disk: &dyn Disk) -> Result<Option<Manifest>, Storage> {
    match FORMAT.read(disk, MANIFEST) {
        Err(Storage::Missing { .. }) if run_files(disk)?.is_empty() => Ok(None),
        read => read.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_manifest_is_damage_only_beside_a_run() {
        let data = tempfile::tempdir().unwrap();
        let disk = Directory::create(&folder_in(data.path(), "store")).unwrap();
        assert!(check(data.path()).is_empty());
        disk.create(&format!("1{}", run::SUFFIX)).unwrap();
        assert!(matches!(check(data.path())[..], [Storage::Missing { .. }]));
    }
}
