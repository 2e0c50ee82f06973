//! The batches that some sink has not yet taken, in files that are appended to and removed whole.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, RwLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shunt_snapshot::{Disk, DiskFile, Error, Sealed, Shelved};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::Batch;

const FILE: Sealed = Sealed { magic: *b"shuntspl", version: 1 };
const CURSOR: Sealed = Sealed { magic: *b"shuntcur", version: 1 };
const FILE_SUFFIX: &str = ".spool";
const CURSOR_SUFFIX: &str = ".cursor";
/// The sealed place of a file's first batch.
const HEADER_BYTES: u64 = 64;
/// A length and a checksum.
const FRAME_HEADER_BYTES: u64 = 12;
const MOST_FILE_BYTES: u64 = 16 << 20;
/// Room comes free a file at a time, so a small budget has small files.
const FILES_IN_BUDGET: u64 = 8;

/// Before a batch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    #[serde(with = "postcard::fixint::le")]
    file: u64,
    #[serde(with = "postcard::fixint::le")]
    offset: u64,
    #[serde(with = "postcard::fixint::le")]
    pub sequence: u64,
    /// In all the batches before it.
    #[serde(with = "postcard::fixint::le")]
    pub clicks: u64,
    /// The number of the last parcel before it.
    #[serde(with = "postcard::fixint::le")]
    pub parcel: u64,
}

/// How far a sink has safely got.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub place: Place,
    /// The sink's own record of its progress.
    pub mark: Vec<u8>,
}

pub(crate) struct Spool {
    disk: Arc<dyn Disk>,
    budget_bytes: u64,
    /// Held across a write to the disk, which `state` never is.
    appender: Mutex<Appender>,
    state: Mutex<State>,
    grown: Condvar,
    /// Read across the saving of a cursor.
    is_closed: RwLock<bool>,
}

struct Appender {
    incarnation: u64,
    /// `None` at the start and after an error, so that nothing is ever written behind doubtful bytes.
    file: Option<Box<dyn DiskFile>>,
}

#[derive(Default)]
struct State {
    /// The first place and the size of each, oldest first.
    files: VecDeque<(Place, u64)>,
    /// All before it is durable.
    head: Place,
    cursors: BTreeMap<String, Cursor>,
}

fn file_name(number: u64) -> String {
    format!("{number:020}{FILE_SUFFIX}")
}

impl Spool {
    /// No new batch gets a sequence below `least_sequence`.
    pub fn open(disk: Arc<dyn Disk>, budget_bytes: u64, least_sequence: u64) -> Result<Self, Error> {
        let (mut state, mut names) = (State::default(), disk.names()?);
        names.sort_unstable();
        disk.sync_names()?;
        for name in &names {
            if let Some(sink) = name.strip_suffix(CURSOR_SUFFIX) {
                state.cursors.insert(sink.to_owned(), CURSOR.read(&*disk, name)?);
            } else if name.ends_with(FILE_SUFFIX) {
                let file = disk.open_to_read(name).map_err(disk.failed(name))?;
                let header = file.read_at(0, HEADER_BYTES as usize).map_err(disk.failed(name))?;
                let length = file.length().map_err(disk.failed(name))?;
                state.files.push_back((FILE.unseal(&header, disk.file(name))?, length));
            }
        }
        if let Some(&(first, _)) = state.files.back() {
            let cursors = state.cursors.values().map(|cursor| cursor.place).filter(|place| place.file == first.file);
            state.head = find_end(&*disk, cursors.max_by_key(|place| place.offset).unwrap_or(first))?;
        }
        // Damage may have cut the last file short of where the sinks have been.
        let cursors = state.cursors.values().map(|cursor| cursor.place);
        state.head = cursors.fold(state.head, |head, place| if place.sequence > head.sequence { place } else { head });
        state.head.sequence = state.head.sequence.max(least_sequence);
        state.head.file = state.head.file.max(state.files.back().map_or(0, |(first, _)| first.file));
        let incarnation = getrandom::u64().map_err(|cause| disk.failed("")(cause.into()))?;
        let appender = Mutex::new(Appender { incarnation, file: None });
        Ok(Self {
            disk,
            budget_bytes,
            appender,
            state: Mutex::new(state),
            grown: Condvar::new(),
            is_closed: false.into(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub fn head(&self) -> Place {
        self.state().head
    }

    pub fn bytes(&self) -> u64 {
        self.state().files.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Those that have a cursor, whether or not they are running.
    pub fn sinks(&self) -> Vec<String> {
        self.state().cursors.keys().cloned().collect()
    }

    pub fn cursor_file(&self, sink: &str) -> std::path::PathBuf {
        self.disk.file(&format!("{sink}{CURSOR_SUFFIX}"))
    }

    /// Its files as they are at one moment. `folder` is its path within `data`.
    pub fn shelve(&self, data: &Path, folder: &str) -> Result<Vec<Shelved>, Error> {
        let state = self.state();
        let files = state
            .files
            .iter()
            .map(|(first, bytes)| Shelved::prefix(data, format!("{folder}/{}", file_name(first.file)), Some(*bytes)));
        let cursors = state.cursors.iter().map(|(sink, cursor)| {
            Ok(Shelved::Whole { path: format!("{folder}/{sink}{CURSOR_SUFFIX}"), bytes: CURSOR.seal(cursor).into() })
        });
        files.chain(cursors).collect()
    }

    /// Numbers the batch, and returns once it is durable.
    pub fn append(&self, batch: &mut Batch) -> Result<(), Error> {
        let (mut appender, mut head) = (self.appender.lock().expect("no holder panics"), self.head());
        let file_bytes = MOST_FILE_BYTES.min(self.budget_bytes / FILES_IN_BUDGET);
        let mut file = match appender.file.take().filter(|_| head.offset < file_bytes) {
            Some(file) => file,
            None => {
                head = Place { file: head.file + 1, offset: HEADER_BYTES, ..head };
                let file = self.disk.write_whole("spool.new", &file_name(head.file), &FILE.seal(&head))?;
                let mut state = self.state();
                state.head = head;
                state.files.push_back((head, HEADER_BYTES));
                file
            }
        };
        batch.sequence = head.sequence;
        if batch.parcel == 0 {
            (batch.incarnation, batch.born) = (appender.incarnation, head.sequence);
        }
        let frame = frame_of(batch, head.sequence);
        if let Err(cause) = file.write_at(head.offset, &frame).and_then(|()| file.sync()) {
            // On a full disk, a new file for each try would use up what room comes free.
            appender.file = file.truncate(head.offset).and_then(|()| file.sync()).is_ok().then_some(file);
            return Err(self.disk.failed(&file_name(head.file))(cause));
        }
        appender.file = Some(file);
        let mut state = self.state();
        state.head = head.after(batch, frame.len() as u64);
        state.files.back_mut().expect("one is open").1 = state.head.offset;
        self.grown.notify_all();
        self.trim(state);
        Ok(())
    }

    /// Removes the files that every sink has taken, and the oldest while there are too many.
    fn trim(&self, mut state: MutexGuard<'_, State>) {
        let needed = state.cursors.values().map(|cursor| cursor.place.sequence).min().unwrap_or(0);
        let (mut bytes, mut removed) = (state.files.iter().map(|(_, bytes)| bytes).sum::<u64>(), Vec::new());
        while state.files.get(1).is_some_and(|(next, _)| next.sequence <= needed || bytes > self.budget_bytes) {
            let (first, length) = state.files.pop_front().expect("there are two");
            bytes -= length;
            removed.push(first.file);
        }
        drop(state);
        removed.into_iter().for_each(|number| _ = self.disk.remove(&file_name(number)));
    }

    /// A sink that has none starts with the next batch.
    pub fn cursor(&self, sink: &str) -> Result<Cursor, Error> {
        let held = self.state().cursors.get(sink).cloned();
        held.map_or_else(|| self.save_cursor(sink, Cursor { place: self.head(), mark: Vec::new() }), Ok)
    }

    pub fn save_cursor(&self, sink: &str, cursor: Cursor) -> Result<Cursor, Error> {
        let is_closed = self.is_closed.read().expect("no holder panics");
        if *is_closed {
            return Ok(cursor);
        }
        CURSOR.write(&*self.disk, &format!("{sink}{CURSOR_SUFFIX}"), &cursor)?;
        let mut state = self.state();
        state.cursors.insert(sink.to_owned(), cursor.clone());
        self.trim(state);
        Ok(cursor)
    }

    /// The files may be a successor's from now on, so a sink that returns late changes none.
    pub fn close(&self) {
        *self.is_closed.write().expect("no holder panics") = true;
    }

    /// Waits until there is a batch at `place`, or [`Spool::wake`] is called.
    pub fn wait(&self, place: Place, most: Duration) {
        let state = self.state();
        if state.head.sequence <= place.sequence {
            drop(self.grown.wait_timeout(state, most));
        }
    }

    pub fn wake(&self) {
        self.grown.notify_all();
    }

    /// Where reading from `place` goes on: further, if what was there has been removed.
    pub fn resume(&self, place: Place) -> Place {
        let state = self.state();
        let at = state.files.partition_point(|(first, _)| first.sequence <= place.sequence);
        match state.files.get(at.saturating_sub(1)) {
            Some(&(first, _)) if place.sequence < state.head.sequence && first.file > place.file => first,
            _ => place,
        }
    }

    /// The batch at `place` and the place after it, or `None` at the head. After damage there is only a place.
    pub fn read(&self, place: Place) -> Result<Option<(Option<Batch>, Place)>, Error> {
        let next_file = {
            let state = self.state();
            if place.sequence >= state.head.sequence {
                return Ok(None);
            }
            state.files.iter().map(|&(first, _)| first).find(|first| first.file > place.file).unwrap_or(state.head)
        };
        let name = file_name(place.file);
        let read = self.disk.open_to_read(&name).and_then(|file| read_frame(&*file, place));
        match read.map_err(self.disk.failed(&name)) {
            Ok(Some((batch, after))) => Ok(Some((Some(batch), after))),
            Ok(None) | Err(Error::Missing { .. }) => {
                if next_file.clicks > place.clicks {
                    tracing::error!(
                        "{} is damaged or gone at offset {}",
                        self.disk.file(&name).display(),
                        place.offset
                    );
                }
                Ok(Some((None, next_file)))
            }
            Err(error) => Err(error),
        }
    }
}

impl Place {
    fn after(self, batch: &Batch, bytes: u64) -> Self {
        let (clicks, parcel) = (self.clicks + batch.clicks(), self.parcel.max(batch.parcel));
        Self { offset: self.offset + bytes, sequence: self.sequence + 1, clicks, parcel, ..self }
    }
}

fn frame_of(batch: &Batch, sequence: u64) -> Vec<u8> {
    let mut frame = Vec::with_capacity(batch.weight_bytes() / 2);
    frame.resize(FRAME_HEADER_BYTES as usize, 0);
    let mut frame = postcard::to_extend(batch, frame).expect("a batch is plain data");
    let (header, body) = frame.split_at_mut(FRAME_HEADER_BYTES as usize);
    header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&xxh3_64_with_seed(body, sequence).to_le_bytes());
    frame
}

/// `None` unless a whole and sound one is there.
fn read_frame(file: &dyn DiskFile, place: Place) -> std::io::Result<Option<(Batch, Place)>> {
    let Some(room) = file.length()?.checked_sub(place.offset + FRAME_HEADER_BYTES) else { return Ok(None) };
    let header = file.read_at(place.offset, FRAME_HEADER_BYTES as usize)?;
    let (length, check) = header.split_first_chunk().expect("it was read whole");
    let length = u64::from(u32::from_le_bytes(*length));
    if length > room {
        return Ok(None);
    }
    let body = file.read_at(place.offset + FRAME_HEADER_BYTES, length as usize)?;
    let is_sound = check == xxh3_64_with_seed(&body, place.sequence).to_le_bytes();
    let batch: Option<Batch> = is_sound.then(|| postcard::from_bytes(&body).ok()).flatten();
    Ok(batch.map(|batch| {
        let after = place.after(&batch, FRAME_HEADER_BYTES + length);
        (batch, after)
    }))
}

/// The place after the last sound batch of the last file, which is durable by then.
fn find_end(disk: &dyn Disk, mut place: Place) -> Result<Place, Error> {
    let name = file_name(place.file);
    disk.open(&name).and_then(|mut file| file.sync()).map_err(disk.failed(&name))?;
    let file = disk.open_to_read(&name).map_err(disk.failed(&name))?;
    while let Some((_, after)) = read_frame(&*file, place).map_err(disk.failed(&name))? {
        place = after;
    }
    Ok(place)
}
