//! What is durable, for any thread to read. The queries are in the modules of their subjects.

use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::de::DeserializeOwned;
use shunt_engine::Reader;
use shunt_snapshot::Notes;

use crate::error::Error;
use crate::keyspace::{NoteKey, decode};
use crate::policy::Judge;

#[derive(Clone)]
pub struct Reads {
    pub table: Reader,
    pub(crate) notes: Notes,
    pub(crate) cursors: Arc<aes::Aes256>,
    pub(crate) judge: Arc<ArcSwap<Judge>>,
}

impl Reads {
    pub(crate) fn get<T: DeserializeOwned>(&self, key: &NoteKey) -> Result<Option<T>, Error> {
        read(&self.notes, key)
    }
}

pub(crate) fn read<T: DeserializeOwned>(notes: &Notes, key: &NoteKey) -> Result<Option<T>, Error> {
    notes.get(&key.0)?.map(|value| decode(&value)).transpose()
}

pub(crate) fn scan<T: DeserializeOwned>(
    notes: &Notes,
    keys: Range<NoteKey>,
) -> impl DoubleEndedIterator<Item = Result<(NoteKey, T), Error>> {
    let pairs = (keys.start < keys.end).then(|| notes.range(keys.start.0..keys.end.0)).into_iter().flatten();
    pairs.map(|pair| pair.map_err(Error::from).and_then(|(key, value)| Ok((NoteKey(key.to_vec()), decode(&value)?))))
}

pub(crate) fn values<T: DeserializeOwned>(notes: &Notes, keys: Range<NoteKey>, most: usize) -> Result<Vec<T>, Error> {
    scan(notes, keys).take(most).map(|pair| Ok(pair?.1)).collect()
}
