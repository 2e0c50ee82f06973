//! The table, kept durable.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use shunt_engine::{Reader, Shards, Table, View};

use crate::checkpoint::{Checkpoint, Checkpointed};
use crate::disk::Disk;
use crate::error::Error;
use crate::frame::{FILE_HEADER_BYTES, LogId};
use crate::manifest::{Identity, Manifest};
use crate::names::{self, MANIFEST};
use crate::notes::Notes;
use crate::recovery::Log;
use crate::wal::Wal;

pub struct Store {
    disk: Arc<dyn Disk>,
    identity: Identity,
    table: Table,
    notes: Option<Notes>,
    wal: Wal,
    last_segment_id: u64,
    log_bytes: usize,
    /// Why writes have stopped.
    stopped: Option<String>,
}

impl Store {
    /// Recovers the data on `disk`, or starts new data there. The caller holds its [`crate::Lock`].
    /// With no real directory for `notes`, they are not kept.
    pub fn open(disk: Arc<dyn Disk>, notes: Option<&Path>) -> Result<Self, Error> {
        let manifest = match Manifest::read(&*disk) {
            Err(Error::Missing { .. }) if holds_no_data(&*disk)? => start(&*disk)?,
            read => read?,
        };
        // The last process may have been killed between a rename and the sync of its name.
        disk.sync_names()?;
        let mut table = Table::new(manifest.restore(&*disk)?);
        let log = Log::read(&*disk, manifest.applied)?;
        let wal = Wal::resume(&*disk, &log.tail)?;
        log.replay(&*disk, &mut table)?;
        let notes = notes.map(|directory| Notes::open(directory, manifest.applied.index)).transpose()?;
        notes.iter().for_each(|notes| log.payloads().for_each(|payload| notes.apply(payload)));
        manifest.sweep(&*disk);
        let Manifest { identity, last_segment_id, .. } = manifest;
        Ok(Self { disk, identity, table, notes, wal, last_segment_id, log_bytes: log.payload_bytes(), stopped: None })
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn view(&self) -> &View {
        self.table.view()
    }

    pub fn notes(&self) -> Option<&Notes> {
        self.notes.as_ref()
    }

    pub fn reader(&mut self) -> Reader {
        self.table.reader()
    }

    /// See [`Table::reclaim`].
    pub fn reclaim(&mut self) {
        self.table.reclaim();
    }

    /// The size of the changes that no finished checkpoint holds, which a restart would replay.
    pub fn log_bytes(&self) -> usize {
        self.log_bytes
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// Appends a [`shunt_engine::Draft`]'s payload, syncs it, and only then publishes it.
    pub fn commit(&mut self, payload: &Bytes) -> Result<(), Error> {
        self.writing(|store| store.wal.append(payload))?;
        self.table.apply(payload).expect("a draft's payload is well formed");
        self.notes.iter().for_each(|notes| notes.apply(payload));
        self.log_bytes += payload.len();
        Ok(())
    }

    /// Starts a new log file, so that the old ones can go whole. One checkpoint runs at a time.
    pub fn begin_checkpoint(&mut self) -> Result<Checkpoint, Error> {
        self.writing(|store| {
            if store.wal.has_records() {
                store.wal.close()?;
                store.wal = Wal::create(&*store.disk, store.wal.last())?;
            }
            Ok(())
        })?;
        self.notes.iter().for_each(|notes| notes.seal(self.wal.last().index));
        Ok(Checkpoint {
            notes: self.notes.clone(),
            disk: Arc::clone(&self.disk),
            identity: self.identity,
            view: self.table.begin_fold(),
            applied: self.wal.last(),
            last_segment_id: self.last_segment_id,
            log_bytes: self.log_bytes,
        })
    }

    /// After an error the changes are still in the log and the delta, and a later checkpoint takes them.
    pub fn finish_checkpoint(&mut self, done: Checkpointed) -> Result<(), Error> {
        self.last_segment_id = done.last_segment_id;
        match done.shards {
            Ok(shards) => {
                self.table.finish_fold(shards);
                self.log_bytes -= done.log_bytes;
                Ok(())
            }
            Err(error) => {
                self.table.abandon_fold();
                self.writing(|_| Err(error))
            }
        }
    }

    /// For a [`Checkpoint`] that was dropped without being run.
    pub fn abandon_checkpoint(&mut self) {
        self.table.abandon_fold();
    }

    fn writing(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        if let Some(reason) = &self.stopped {
            return Err(Error::Stopped(reason.clone()));
        }
        write(self).inspect_err(|error| {
            if let Error::Stopped(reason) = error {
                self.stopped = Some(reason.clone());
            }
        })
    }
}

/// A first start that was cut short leaves at most a first log file with no record in it.
fn holds_no_data(disk: &dyn Disk) -> Result<bool, Error> {
    for name in disk.names()? {
        let is_data = match names::log_index(&name) {
            Some(1) => disk.read(&name).map_err(disk.failed(&name))?.len() > FILE_HEADER_BYTES,
            Some(_) => true,
            None => names::segment_id(&name).is_some(),
        };
        if is_data {
            return Ok(false);
        }
    }
    Ok(true)
}

fn start(disk: &dyn Disk) -> Result<Manifest, Error> {
    let identity = Identity::random().map_err(disk.failed(MANIFEST))?;
    Wal::create(disk, LogId::default())?;
    let manifest = Manifest {
        identity,
        applied: LogId::default(),
        last_segment_id: 0,
        shards: Manifest::describe(&Shards::default()),
        catalogue: View::empty(identity.seed).catalogue(),
    };
    manifest.write(disk)?;
    Ok(manifest)
}
