//! A backup is a data directory at one checkpoint, with a list of its files' hashes.
//!
//! Taking one again fetches only the files that differ, and replaces the old one in one step.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use shunt_clicks::Clicks;
use shunt_primary::Writer;
use shunt_snapshot::{Directory, Hashes, Incoming, Listing, Lock, Notes, Saved, Sealed, shelve_checkpoint};

use crate::copy::{Folder, Remote};
use crate::error::Error;
use crate::marks::{BACKUP, VOTER};
use crate::net::{Address, Lineage, Peer, Request, Trust};
use crate::standing::Standing;

const FORMAT: Sealed = Sealed { magic: *b"shuntbak", version: 1 };
pub(crate) const ADMIN_KEY: &str = "admin.key";
/// Skipped besides what time allows for. It is more than all codes of up to six characters, since a short code grows
/// into the first counter values of the next length.
const MARGIN: u64 = 60_000_000_000;

#[derive(Serialize, Deserialize)]
struct Contents {
    /// No later than the checkpoint.
    taken_at: SystemTime,
    listing: Listing,
}

pub struct Copied {
    pub checkpoint: Saved,
    pub fetched_bytes: u64,
}

/// From a running node. `trust` holds the admin key.
pub fn take(from: Address, trust: Trust, to: &Path) -> Result<Copied, Error> {
    let (_lock, taken_at) = (open_target(to)?, SystemTime::now());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Thread)?;
    let (peer, directory) = (Peer::new(from, Arc::new(trust), String::new(), None), to.to_owned());
    let mut source = Remote { peer, runtime: runtime.handle().clone() };
    let pull = move || {
        let standing: Standing = source.runtime.block_on(source.peer.ask(&Request::Hello, Duration::from_secs(10)))?;
        if standing.lag.is_none_or(|lag| lag > Duration::from_secs(2)) {
            tracing::warn!(
                "`{}` is out of touch with the primary, so the backup may lack the last writes",
                standing.name
            );
        }
        // The primary may have minted for as long as that node has been behind.
        let taken_at = taken_at - standing.lag.unwrap_or_default();
        source.pull(&directory, true, standing.index, &Hashes::default(), |listing| seal(listing, taken_at, &directory))
    };
    finish(runtime.block_on(async { crate::node::blocking(pull).await })?)
}

/// When a directory that is about to be opened last had all writes. Other voters may have gone on without it.
pub fn current_until(directory: &Path) -> SystemTime {
    let files = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let logs = files.filter(|file| file.extension().is_some_and(|it| it == "wal"));
    let last_write = logs.filter_map(|log| log.metadata().ok()?.modified().ok()).max();
    last_write.filter(|_| directory.join(VOTER).exists()).unwrap_or_else(SystemTime::now)
}

/// From a directory that no server has open. The writer has just made a checkpoint.
pub fn take_offline(
    from: &Path,
    as_of: SystemTime,
    notes: &Notes,
    clicks: &Clicks,
    to: &Path,
) -> Result<Copied, Error> {
    let (_lock, hashes) = (open_target(to)?, Hashes::default());
    notes.verify(&hashes)?;
    shunt_clicks::check(from).pop().map_or(Ok(()), Err)?;
    let shelved = shelve_checkpoint(from, true)?.into_iter().chain(clicks.shelve(from)?).collect();
    let mut listing = Listing::of(from, shelved, &hashes)?;
    add_admin_key(&mut listing, from);
    seal(&mut listing, as_of, to)?;
    finish(Incoming::fetch(to, listing, &mut Folder(from), &hashes)?)
}

pub(crate) fn add_admin_key(listing: &mut Listing, directory: &Path) {
    if let Ok(key) = std::fs::read(directory.join(ADMIN_KEY)) {
        listing.put(ADMIN_KEY, key);
    }
}

fn holds_only(directory: &Path, names: &[&str]) -> bool {
    let mut entries = directory.read_dir().into_iter().flatten().flatten();
    entries.all(|entry| ["lock", "incoming", "lost+found"].iter().chain(names).any(|name| entry.file_name() == *name))
}

fn open_target(to: &Path) -> Result<Lock, Error> {
    let is_half_installed = to.join("incoming/journal").exists();
    if !to.join(BACKUP).exists() && !is_half_installed && !holds_only(to, &[]) {
        return Err(Error::Wrong(format!("{} is neither empty nor a backup", to.display())));
    }
    Ok(Lock::acquire(to)?)
}

fn seal(listing: &mut Listing, taken_at: SystemTime, to: &Path) -> Result<(), Error> {
    let new = Lineage::of(&listing.checkpoint()?.identity).name();
    if let Ok(old) = Saved::read(&Directory::new(to)?).map(|old| Lineage::of(&old.identity).name())
        && old != new
    {
        return Err(Error::Wrong(format!("{} is a backup of another cluster, {old} and not {new}", to.display())));
    }
    let contents = Contents { taken_at, listing: listing.clone() };
    listing.put(BACKUP, FORMAT.seal(&contents));
    Ok(())
}

fn finish(incoming: Incoming) -> Result<Copied, Error> {
    let copied = Copied { checkpoint: incoming.checkpoint.clone(), fetched_bytes: incoming.fetched_bytes };
    Ok(incoming.install().map(|()| copied)?)
}

/// Makes `to` a single node's data, in a new history. Its minting counter is past whatever `creates_per_second` can
/// have reached since the backup. That also holds for a second restore, as it skips further than the first.
pub fn restore(from: &Path, to: &Path, creates_per_second: u64) -> Result<Copied, Error> {
    if !from.join(BACKUP).exists() && !from.join("incoming/journal").exists() {
        return Err(Error::Wrong(format!("{} is not a backup", from.display())));
    }
    // It may be on a disk that cannot be written, where no one can be changing it either.
    let _source_lock = match Lock::acquire(from) {
        Err(error @ shunt_snapshot::Error::Locked { .. }) => return Err(error.into()),
        locked => locked.ok(),
    };
    if !holds_only(to, &[ADMIN_KEY]) {
        return Err(Error::Wrong(format!("{} is not empty; move it away first", to.display())));
    }
    let (_lock, Contents { taken_at, mut listing }) =
        (Lock::acquire(to)?, FORMAT.read(&Directory::new(from)?, BACKUP)?);
    let age = taken_at.elapsed().unwrap_or_else(|_| {
        tracing::warn!("this clock is behind the backup's, so only the margin of codes is skipped");
        Duration::ZERO
    });
    let skipped = MARGIN + (age.as_secs_f64() * creates_per_second as f64) as u64;
    listing.branch_off(skipped)?;
    if to.join(ADMIN_KEY).exists() {
        listing.remove(ADMIN_KEY);
    }
    let copied = finish(Incoming::fetch(to, listing, &mut Folder(from), &Hashes::default())?)?;
    Writer::open(to)?.write(|changes| changes.skip_event_ids(skipped))?;
    Ok(copied)
}
