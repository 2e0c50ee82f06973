//! Reads the log back, and tells a torn tail from damage. It changes nothing.

use bytes::Bytes;
use shunt_engine::Table;

use crate::disk::Disk;
use crate::error::Error;
use crate::frame::{BadHeader, CHANGES, FILE_HEADER_BYTES, FileHeader, Frame, LogId, SEAL};
use crate::names;

/// How the newest log file ends.
pub(crate) struct Tail {
    pub name: String,
    pub header: FileHeader,
    pub last: LogId,
    pub whole_bytes: usize,
    pub torn_bytes: usize,
    /// The last whole frames, which no later frame shows to have been synced.
    pub unproven: Bytes,
}

pub(crate) struct Log {
    /// The payloads of the records after the checkpoint, each with the index of its file and its offset.
    records: Vec<(u64, usize, Bytes)>,
    pub tail: Tail,
}

impl Log {
    /// Reads the files that follow the checkpoint at `applied`.
    pub fn read(disk: &dyn Disk, applied: LogId) -> Result<Self, Error> {
        let mut firsts: Vec<u64> = disk.names()?.iter().filter_map(|name| names::log_index(name)).collect();
        firsts.retain(|&first| first > applied.index);
        firsts.sort_unstable();

        let mut records = Vec::new();
        let mut tail = read_file(disk, applied, &mut records)?;
        for &first in firsts.iter().skip(1) {
            if tail.torn_bytes > 0 || first <= tail.last.index {
                return Err(Error::damaged(
                    disk.file(&tail.name),
                    tail.whole_bytes,
                    "a frame there is bad, and a later log file follows",
                ));
            }
            if first != tail.last.index + 1 {
                let problem = format!("it ends at record {}, and the next log file starts at {first}", tail.last.index);
                return Err(Error::damaged(disk.file(&tail.name), tail.whole_bytes, problem));
            }
            tail = read_file(disk, tail.last, &mut records)?;
        }
        Ok(Self { records, tail })
    }

    pub fn records(&self) -> usize {
        self.records.len()
    }

    pub fn payloads(&self) -> impl Iterator<Item = &Bytes> {
        self.records.iter().map(|(_, _, payload)| payload)
    }

    pub fn payload_bytes(&self) -> usize {
        self.payloads().map(Bytes::len).sum()
    }

    pub fn replay(&self, disk: &dyn Disk, table: &mut Table) -> Result<(), Error> {
        self.records.iter().try_for_each(|(first, offset, payload)| {
            table.apply(payload).map_err(|malformed| Error::damaged(disk.file(&names::log(*first)), *offset, malformed))
        })
    }
}

fn read_file(disk: &dyn Disk, previous: LogId, records: &mut Vec<(u64, usize, Bytes)>) -> Result<Tail, Error> {
    let name = names::log(previous.index + 1);
    let file = disk.read(&name).map_err(disk.failed(&name))?;
    let damaged = |offset, problem: &str| Error::damaged(disk.file(&name), offset, problem);
    let header = match FileHeader::decode(&file) {
        Ok(header) if header.previous == previous => header,
        Ok(_) => return Err(damaged(0, "it does not follow the log before it")),
        Err(BadHeader::Damaged) => return Err(damaged(0, "its header fails its checksum")),
        Err(BadHeader::Version(version)) => return Err(Error::Version { file: disk.file(&name), version }),
    };

    let (mut offset, mut proven, mut last) = (FILE_HEADER_BYTES, FILE_HEADER_BYTES, previous);
    while let Some(frame) = Frame::decode(&file, header.salt, offset) {
        match frame.kind {
            SEAL if frame.id == last => {}
            CHANGES if frame.id.index == last.index + 1 && frame.id.term >= last.term => {
                records.push((previous.index + 1, offset, file.slice_ref(frame.payload)));
                last = frame.id;
            }
            SEAL | CHANGES => return Err(damaged(offset, "a record is out of order")),
            _ => return Err(damaged(offset, "a record is of a kind that needs a newer shunt")),
        }
        proven = frame.synced_bytes as usize;
        offset += frame.bytes();
    }

    // Unsynced sectors reach the disk in any order, so a good frame after a bad one proves nothing by itself.
    let mut later = (offset + 1..file.len()).filter_map(|at| Frame::decode(&file, header.salt, at));
    if later.any(|frame| frame.synced_bytes > offset as u64) {
        return Err(damaged(offset, "a frame that had been synced fails its checksum"));
    }
    let unproven = file.slice(proven..offset);
    Ok(Tail { name, header, last, whole_bytes: offset, torn_bytes: file.len() - offset, unproven })
}
