//! The files that say whose a data directory is, so that it is not used in a role that would harm it.

use std::path::Path;

use shunt_snapshot::{Directory, Disk, Saved, holds_no_data};

use crate::error::Error;

/// It is empty.
pub(crate) const EDGE: &str = "edge";
/// Beside an edge's first checkpoint, until the records after it have come too.
const UNSYNCED: &str = "unsynced";
pub(crate) const VOTER: &str = "voter";
pub(crate) const BACKUP: &str = "backup";

fn refuse(directory: &Path, mark: &str, why: &str) -> Result<(), Error> {
    if directory.join(mark).exists() { Err(Error::Wrong(format!("{} {why}", directory.display()))) } else { Ok(()) }
}

/// An edge's has no notes.
pub fn is_edges(directory: &Path) -> bool {
    directory.join(EDGE).exists()
}

pub(crate) fn is_unsynced(directory: &Path) -> bool {
    directory.join(UNSYNCED).exists()
}

pub(crate) fn set_unsynced(directory: &Path, is_unsynced: bool) -> Result<(), Error> {
    let disk: &dyn Disk = &Directory::new(directory)?;
    match (self::is_unsynced(directory), is_unsynced) {
        (false, true) => drop(disk.write_whole("unsynced.new", UNSYNCED, &[])?),
        (true, false) => disk.remove(UNSYNCED).map_err(disk.failed(UNSYNCED)).and_then(|()| disk.sync_names())?,
        _ => {}
    }
    Ok(())
}

/// Refuses a directory that no writer may open.
pub fn check_writable(directory: &Path) -> Result<(), Error> {
    refuse(directory, BACKUP, "is a backup, which would mint old codes again; use `shunt restore`")?;
    refuse(directory, EDGE, "is an edge's, and holds no accounts; it is used only by `shunt serve --follow`")
}

pub(crate) fn check_for_edge(directory: &Path) -> Result<(), Error> {
    let disk: &dyn Disk = &Directory::new(directory)?;
    if is_edges(directory) {
        return Ok(());
    }
    if !holds_no_data(disk)? || directory.join(BACKUP).exists() {
        let why = "holds data that is not an edge's; give the edge an empty directory";
        return Err(Error::Wrong(format!("{} {why}", directory.display())));
    }
    clear_unused(disk)?;
    Ok(disk.write_whole("edge.new", EDGE, &[]).map(drop)?)
}

/// Removes the manifest of data to which nothing was ever written, so that it does not pass for another cluster's.
pub(crate) fn clear_unused(disk: &dyn Disk) -> Result<(), Error> {
    if holds_no_data(disk)? && Saved::read(disk).is_ok_and(|saved| saved.applied.index == 0) {
        disk.remove("manifest").map_err(disk.failed("manifest"))?;
    }
    Ok(())
}
