//! Appends to the newest log file, and removes records from either end of the log.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::disk::{Disk, DiskFile};
use crate::error::Error;
use crate::frame::{
    CHANGES, FILE_HEADER_BYTES, FileHeader, Frame, LogId, MARK, MAX_PAYLOAD_BYTES, PROPOSED, Record, SEAL,
};
use crate::recovery::{Tail, read_file};
use crate::{names, syncs};

/// Zeros that are written ahead of the frames. A sync over them stores no new length, which nearly halves its time.
const ROOM_BYTES: u64 = 256 << 10;
/// For a larger append, writing its bytes twice would cost more than that saves.
const SMALL_BYTES: u64 = ROOM_BYTES / 8;
/// The page cache would hold a larger write as one piece, and every sync would then go through all of it.
const PAGE_BYTES: u64 = 4096;

/// The most zeros that follow `length` bytes of frames. A quiet log stays small.
pub(crate) fn room_after(length: u64) -> u64 {
    length.min(ROOM_BYTES)
}

pub struct Wal {
    disk: Arc<dyn Disk>,
    newest: LogFile,
    committed: LogId,
    /// Why writes have stopped.
    stopped: Option<String>,
}

impl Wal {
    /// Replaces whatever log there is with an empty one that follows `previous`.
    pub(crate) fn start(disk: Arc<dyn Disk>, previous: LogId) -> Result<Self, Error> {
        remove_after(&*disk, previous.index)?;
        let newest = LogFile::create(&*disk, previous)?;
        cut(&*disk, previous.index);
        Ok(Self { disk, newest, committed: previous, stopped: None })
    }

    pub(crate) fn resume(disk: Arc<dyn Disk>, tail: &Tail, committed: LogId) -> Result<Self, Error> {
        Ok(Self { newest: LogFile::resume(&*disk, tail)?, disk, committed, stopped: None })
    }

    pub fn last(&self) -> LogId {
        self.newest.last
    }

    pub fn newest_file_bytes(&self) -> u64 {
        self.newest.length
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// Returns once the record is durable.
    pub(crate) fn commit(&mut self, record: &Record) -> Result<(), Error> {
        self.writing(|wal| wal.newest.append_durably(CHANGES, std::slice::from_ref(record)))
    }

    /// For a record that is durable on another node, from where it comes again after a power cut.
    pub(crate) fn keep(&mut self, record: &Record) -> Result<(), Error> {
        self.writing(|wal| wal.newest.append(CHANGES, std::slice::from_ref(record)))
    }

    /// Returns once they are durable. A restart applies them only as far as [`Wal::mark_committed`] has got.
    pub fn propose(&mut self, records: &[Record]) -> Result<(), Error> {
        self.writing(|wal| wal.newest.append_durably(PROPOSED, records))
    }

    /// It is not synced: if it is lost, the leader tells again.
    pub fn mark_committed(&mut self, id: LogId) {
        if id.index <= self.last().index {
            self.committed = id;
            _ = self.writing(|wal| wal.newest.write(MARK, [(id, &[][..])]));
        }
    }

    /// Starts a new file, so that the old ones can go whole.
    pub fn rotate(&mut self) -> Result<(), Error> {
        self.writing(|wal| {
            if wal.last() != wal.newest.header.previous {
                wal.newest.close()?;
                wal.newest = LogFile::create(&*wal.disk, wal.last())?;
            }
            Ok(())
        })
    }

    /// Removes the records after `last`, durably. After an error, only opening the log again tells what it holds.
    pub fn truncate_after(&mut self, last: LogId) -> Result<(), Error> {
        if last.index >= self.last().index {
            return Ok(());
        }
        self.writing(|wal| {
            let disk = &*wal.disk;
            let Some(first) = remove_after(disk, last.index)? else {
                wal.newest = LogFile::create(disk, last)?;
                return Ok(());
            };
            let mut records = Vec::new();
            let tail = read_file(disk, first, &mut records, &mut LogId::default())?;
            let conflicting = records.iter().find(|placed| placed.record.id.index > last.index);
            let length = conflicting.map_or(tail.whole_bytes, |placed| placed.offset) as u64;
            wal.newest = LogFile { last, length, ..LogFile::resume(disk, &tail)? };
            wal.newest.close()?;
            _ = wal.newest.write(SEAL, [(last, &[][..])]);
            Ok(())
        })?;
        self.mark_committed(self.committed);
        Ok(())
    }

    /// Lets go of the records up to `last`, which a checkpoint holds. The next record may be the one after it.
    pub fn cut(&mut self, last: LogId) -> Result<(), Error> {
        self.writing(|wal| {
            if last.index >= wal.last().index && last != wal.newest.header.previous {
                *wal = Self::start(Arc::clone(&wal.disk), last)?;
            }
            cut(&*wal.disk, last.index);
            Ok(())
        })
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

/// Removes the files that hold nothing after record `index`. One that stays is only waste.
pub(crate) fn cut(disk: &dyn Disk, index: u64) {
    let firsts = names::logs(&disk.list().unwrap_or_default());
    for name in firsts.windows(2).filter(|pair| pair[1] <= index + 1).map(|pair| names::log(pair[0])) {
        if let Err(error) = disk.remove(&name) {
            tracing::warn!("cannot remove {}: {error}", disk.file(&name).display());
        }
    }
}

/// Removes the files after the one that record `index + 1` belongs in, and returns that one's first index.
fn remove_after(disk: &dyn Disk, index: u64) -> Result<Option<u64>, Error> {
    let mut firsts = names::logs(&disk.names()?);
    // One at a time from the end, so that a crash leaves no hole.
    while let Some(name) = firsts.pop_if(|first| *first > index + 1).map(names::log) {
        disk.remove(&name).map_err(disk.failed(&name))?;
        disk.sync_names()?;
    }
    Ok(firsts.pop())
}

struct LogFile {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    header: FileHeader,
    last: LogId,
    /// Up to the end of the last frame.
    length: u64,
    synced_bytes: u64,
    /// Where the zeros after the frames end.
    room_end: u64,
}

impl LogFile {
    fn create(disk: &dyn Disk, previous: LogId) -> Result<Self, Error> {
        let name = names::log(previous.index + 1);
        let salt = getrandom::u64().map_err(|cause| Error::io(&disk.file(&name), cause.into()))?;
        let header = FileHeader { previous, salt };
        let file = disk.write_whole(names::NEW_LOG, &name, &header.encode())?;
        let length = FILE_HEADER_BYTES as u64;
        Ok(Self { file, path: disk.file(&name), header, last: previous, length, synced_bytes: length, room_end: 0 })
    }

    /// Cuts a torn tail, and makes the rest durable before anyone is shown it.
    fn resume(disk: &dyn Disk, tail: &Tail) -> Result<Self, Error> {
        let mut file = disk.open(&tail.name).map_err(disk.failed(&tail.name))?;
        let (path, length) = (disk.file(&tail.name), tail.whole_bytes as u64);
        if tail.torn_bytes > 0 {
            tracing::warn!("cutting {} unacknowledged bytes from the end of {}", tail.torn_bytes, path.display());
        }
        if tail.torn_bytes + tail.room_bytes > 0 {
            file.truncate(length).map_err(disk.failed(&tail.name))?;
        }
        // If an earlier sync failed, the page cache may hold these as clean though the disk lacks them.
        file.write_at(length - tail.unproven.len() as u64, &tail.unproven).map_err(disk.failed(&tail.name))?;
        file.sync().map_err(|cause| Error::failed_sync(&path, &cause))?;
        Ok(Self { file, path, header: tail.header, last: tail.last, length, synced_bytes: length, room_end: 0 })
    }

    fn append(&mut self, kind: u8, records: &[Record]) -> Result<(), Error> {
        if records.iter().any(|record| record.payload.len() > MAX_PAYLOAD_BYTES) {
            return Err(Error::io(&self.path, std::io::Error::other("the changes are too large for one record")));
        }
        self.write(kind, records.iter().map(|record| (record.id, &*record.payload)))?;
        self.last = records.last().map_or(self.last, |record| record.id);
        Ok(())
    }

    fn append_durably(&mut self, kind: u8, records: &[Record]) -> Result<(), Error> {
        let before = self.length;
        self.append(kind, records)?;
        if self.length >= self.room_end && self.length - before <= SMALL_BYTES {
            self.make_room();
        }
        self.sync().inspect_err(|_| _ = self.file.truncate(before))?;
        // Without the seal, damage to these records would look like a torn write. It is not worth a sync of its own,
        // and they stand without it: a half-written seal is shorter than the frame that overwrites it.
        _ = self.write(SEAL, [(self.last, &[][..])]);
        Ok(())
    }

    /// On a full disk the log does without.
    fn make_room(&mut self) {
        let end = self.length + room_after(self.length);
        self.room_end = self.length;
        while self.room_end < end {
            let zeros = &[0; PAGE_BYTES as usize][(self.room_end % PAGE_BYTES) as usize..];
            let zeros = &zeros[..zeros.len().min((end - self.room_end) as usize)];
            if self.file.write_at(self.room_end, zeros).is_err() {
                return;
            }
            self.room_end += zeros.len() as u64;
        }
    }

    /// Makes the file end exactly at its last frame, as all but the newest must.
    fn close(&mut self) -> Result<(), Error> {
        self.room_end = 0;
        self.file.truncate(self.length).map_err(|cause| Error::io(&self.path, cause))?;
        self.sync()
    }

    fn sync(&mut self) -> Result<(), Error> {
        let start = Instant::now();
        self.file.sync().map_err(|cause| Error::failed_sync(&self.path, &cause))?;
        syncs::count(start.elapsed());
        self.synced_bytes = self.length;
        Ok(())
    }

    fn write<'a>(&mut self, kind: u8, frames: impl IntoIterator<Item = (LogId, &'a [u8])>) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for (id, payload) in frames {
            let frame = Frame { kind, id, synced_bytes: self.synced_bytes, payload };
            bytes.reserve(frame.bytes());
            frame.encode(self.header.salt, self.length + bytes.len() as u64, &mut bytes);
        }
        if let Err(cause) = self.file.write_at(self.length, &bytes) {
            self.room_end = 0;
            return Err(match self.file.truncate(self.length) {
                Ok(()) => Error::io(&self.path, cause),
                Err(_) => Error::Stopped(format!(
                    "a write to {} failed and could not be undone: {cause}",
                    self.path.display()
                )),
            });
        }
        self.length += bytes.len() as u64;
        Ok(())
    }
}
