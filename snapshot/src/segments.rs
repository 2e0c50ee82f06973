//! Opens, verifies and writes the files of the table's segments.

use std::collections::VecDeque;

use bytes::Bytes;
use shunt_engine::{Damage, OpenError, Segment, SegmentSink};

use crate::disk::{Disk, DiskFile};
use crate::error::Error;
use crate::names;

/// The disk writes this many segments while the next ones are encoded.
const UNSYNCED_SEGMENTS: usize = 8;

/// Maps the segment into memory, and reads only its header.
pub(crate) fn map(disk: &dyn Disk, id: u64) -> Result<Segment, Error> {
    let name = names::segment(id);
    open(disk, id, disk.map(&name).map_err(disk.failed(&name))?)
}

/// Checks every byte. It reads a copy: through the mapping, the links' details would become resident and a bad sector
/// would be a SIGBUS.
pub(crate) fn verify(disk: &dyn Disk, id: u64) -> Result<(), Error> {
    let name = names::segment(id);
    let segment = open(disk, id, disk.read(&name).map_err(disk.failed(&name))?)?;
    segment.verify().map_err(|damage| damaged_entry(disk, damage))
}

fn open(disk: &dyn Disk, id: u64, bytes: Bytes) -> Result<Segment, Error> {
    Segment::open(id, bytes).map_err(|error| {
        let file = disk.file(&names::segment(id));
        match error {
            OpenError::Version(version) => Error::Version { file, version },
            OpenError::Damage(damage) => Error::damaged(file, damage.offset, "its header or length is wrong"),
        }
    })
}

fn damaged_entry(disk: &dyn Disk, damage: Damage) -> Error {
    Error::damaged(disk.file(&names::segment(damage.segment)), damage.offset, "an entry fails its checksum")
}

/// Stores the segments that a compaction produces.
pub(crate) struct SegmentFiles<'a> {
    disk: &'a dyn Disk,
    /// The last id that was given out.
    pub last_id: u64,
    unsynced: VecDeque<(u64, Box<dyn DiskFile>)>,
}

impl<'a> SegmentFiles<'a> {
    pub fn new(disk: &'a dyn Disk, last_id: u64) -> Self {
        Self { disk, last_id, unsynced: VecDeque::new() }
    }

    /// No manifest may name the segments before this has succeeded.
    pub fn sync_all(&mut self) -> Result<(), Error> {
        self.sync_all_but(0)
    }

    fn sync_all_but(&mut self, newest: usize) -> Result<(), Error> {
        let mut oldest = self.unsynced.drain(..self.unsynced.len().saturating_sub(newest));
        oldest.try_for_each(|(id, mut file)| self.disk.sync_new(&names::segment(id), &mut *file))
    }
}

impl SegmentSink for SegmentFiles<'_> {
    type Error = Error;

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The file is written, not mapped and filled, so a full disk is an error here and never a SIGBUS later.
    fn store(&mut self, id: u64, sections: &[Vec<u8>]) -> Result<Segment, Error> {
        let file = self.disk.write_unsynced(&names::segment(id), sections)?;
        file.start_sync();
        self.unsynced.push_back((id, file));
        self.sync_all_but(UNSYNCED_SEGMENTS)?;
        map(self.disk, id)
    }

    fn report(&mut self, damage: Damage) {
        tracing::error!("{}", damaged_entry(self.disk, damage));
    }
}
