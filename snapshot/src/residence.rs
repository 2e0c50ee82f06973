//! Which pages of the table are brought into memory before visitors ask for them.

use std::sync::{Arc, Weak};

use shunt_engine::{Segment, Shards};

use crate::disk::Disk;
use crate::{mapping, names};

const PAGE_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// All that redirects read.
    Whole,
    Indexes,
    Nothing,
}

impl Fit {
    pub fn of(shards: &Shards, room_bytes: usize) -> Self {
        let [indexes, records] = [0, 1].map(|at| shards.segments().map(|it| it.served()[at].len()).sum::<usize>());
        match room_bytes {
            room if indexes + records <= room => Self::Whole,
            room if indexes <= room => Self::Indexes,
            _ => Self::Nothing,
        }
    }
}

/// Reads in as much of `segments` as fits, the indexes first. One that a checkpoint replaces meanwhile is left out.
pub(crate) fn bring_in(segments: &[Weak<Segment>], fit: Fit) {
    let in_use = || segments.iter().filter_map(Weak::upgrade);
    if fit != Fit::Whole {
        in_use().for_each(|segment| give_up(&segment));
    }
    in_use().filter(|_| fit != Fit::Nothing).for_each(|segment| touch(segment.served()[0]));
    for segment in in_use().filter(|_| fit == Fit::Whole) {
        touch(segment.served()[1]);
        segment.set_resident(true);
    }
}

/// For the shards of a checkpoint, whose segments after `last_old_id` have just been written.
pub(crate) fn bring_in_new(disk: &dyn Disk, shards: &Shards, last_old_id: u64, room_bytes: usize) {
    let fit = Fit::of(shards, room_bytes);
    if fit != Fit::Whole {
        // Writing left them in the page cache, in pieces so large that one visited link would hold megabytes there.
        let new = shards.segments().filter(|segment| segment.id() > last_old_id);
        new.for_each(|segment| disk.forget(&names::segment(segment.id())));
    }
    let changes = |segment: &&Arc<Segment>| segment.id() > last_old_id || segment.is_resident() != (fit == Fit::Whole);
    bring_in(&shards.segments().filter(changes).map(Arc::downgrade).collect::<Vec<_>>(), fit);
}

fn give_up(segment: &Segment) {
    segment.set_resident(false);
    mapping::use_small_pages(segment.bytes());
}

fn touch(bytes: &[u8]) {
    bytes.iter().step_by(PAGE_BYTES).chain(bytes.last()).for_each(|&byte| _ = std::hint::black_box(byte));
}
