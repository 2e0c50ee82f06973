//! Appends to the newest log file.

use std::path::PathBuf;

use crate::disk::{Disk, DiskFile};
use crate::error::Error;
use crate::frame::{CHANGES, FILE_HEADER_BYTES, FileHeader, Frame, LogId, MAX_PAYLOAD_BYTES, SEAL};
use crate::names;
use crate::recovery::Tail;

pub(crate) struct Wal {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    header: FileHeader,
    last: LogId,
    length: u64,
    synced_bytes: u64,
}

impl Wal {
    /// Starts the file that follows `previous`.
    pub fn create(disk: &dyn Disk, previous: LogId) -> Result<Self, Error> {
        let name = names::log(previous.index + 1);
        let salt = getrandom::u64().map_err(|cause| Error::io(&disk.file(&name), cause.into()))?;
        let header = FileHeader { previous, salt };
        let file = disk.write_whole(names::NEW_LOG, &name, &header.encode())?;
        let length = FILE_HEADER_BYTES as u64;
        Ok(Self { file, path: disk.file(&name), header, last: previous, length, synced_bytes: length })
    }

    /// Cuts a torn tail, and makes the rest durable before anyone is shown it.
    pub fn resume(disk: &dyn Disk, tail: &Tail) -> Result<Self, Error> {
        let mut file = disk.open(&tail.name).map_err(disk.failed(&tail.name))?;
        let (path, length) = (disk.file(&tail.name), tail.whole_bytes as u64);
        if tail.torn_bytes > 0 {
            tracing::warn!("cutting {} unacknowledged bytes from the end of {}", tail.torn_bytes, path.display());
            file.truncate(length).map_err(disk.failed(&tail.name))?;
        }
        // If an earlier sync failed, the page cache may hold these as clean though the disk lacks them.
        file.write_at(length - tail.unproven.len() as u64, &tail.unproven).map_err(disk.failed(&tail.name))?;
        file.sync().map_err(|cause| Error::failed_sync(&path, &cause))?;
        Ok(Self { file, path, header: tail.header, last: tail.last, length, synced_bytes: length })
    }

    pub fn last(&self) -> LogId {
        self.last
    }

    pub fn has_records(&self) -> bool {
        self.last != self.header.previous
    }

    /// Returns once the record is durable.
    pub fn append(&mut self, payload: &[u8]) -> Result<(), Error> {
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Error::io(&self.path, std::io::Error::other("the changes are too large for one record")));
        }
        let (id, before) = (LogId { index: self.last.index + 1, ..self.last }, self.length);
        self.write(CHANGES, id, payload)?;
        self.sync().inspect_err(|_| _ = self.file.truncate(before))?;
        self.last = id;
        // Without the seal, damage to this record would look like a torn write. It is not worth a sync of its own,
        // and the record stands without it: a half-written seal is shorter than the frame that overwrites it.
        _ = self.write(SEAL, id, &[]);
        Ok(())
    }

    /// Makes the file end exactly at its last frame, as all but the newest must.
    pub fn close(&mut self) -> Result<(), Error> {
        self.file.truncate(self.length).map_err(|cause| Error::io(&self.path, cause))?;
        self.sync()
    }

    fn sync(&mut self) -> Result<(), Error> {
        self.file.sync().map_err(|cause| Error::failed_sync(&self.path, &cause))?;
        self.synced_bytes = self.length;
        Ok(())
    }

    fn write(&mut self, kind: u8, id: LogId, payload: &[u8]) -> Result<(), Error> {
        let frame = Frame { kind, id, synced_bytes: self.synced_bytes, payload };
        let mut bytes = Vec::with_capacity(frame.bytes());
        frame.encode(self.header.salt, self.length, &mut bytes);
        if let Err(cause) = self.file.write_at(self.length, &bytes) {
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
