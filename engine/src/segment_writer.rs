//! Lays links out as a segment.

use crate::bucket::{self, SLOTS};
use crate::key::Hashes;
use crate::record::Record;
use crate::segment::{COMPRESSED, HAS_CASELESS, HEADER_BYTES, Header, SYMBOLS, entry_check};
use crate::symbols::{Encoder, Symbols};
use crate::wire::put_field;

/// Of ten. Fuller buckets overflow more often; emptier ones cost memory.
const MEAN_SLOTS_USED: usize = 8;
/// Training takes milliseconds, which a handful of links does not repay.
const FEWEST_LINKS_TO_COMPRESS: usize = 128;
const SAMPLE_TARGETS: usize = 1024;

/// A link on its way into a segment.
pub(crate) struct Item<'a> {
    pub body: &'a [u8],
    pub symbols: Option<&'a Symbols>,
    pub details: &'a [u8],
    pub hashes: Hashes,
    pub weight: usize,
}

impl<'a> Item<'a> {
    pub fn record(&self) -> Record<'a> {
        Record::parse(self.body, self.symbols).expect("an item is made from a parsed record")
    }

    /// The hash of the second slot that a link needs in order to be found in any letter case.
    fn caseless_hash(&self) -> Option<u64> {
        (self.hashes.home != self.hashes.exact && self.record().ignores_case()).then_some(self.hashes.home)
    }
}

/// The sections of a segment, in file order. The items' weights must add up to less than 2 GiB.
pub(crate) fn write(id: u64, items: &[Item<'_>]) -> [Vec<u8>; 4] {
    let slots = items.len() + items.iter().filter_map(Item::caseless_hash).count();
    let buckets = slots / MEAN_SLOTS_USED + 1;
    let mut front = vec![0; HEADER_BYTES + buckets * bucket::BYTES];
    let (header, index) = front.split_at_mut(HEADER_BYTES);
    let index = index.as_chunks_mut().0;
    let weight = items.iter().map(|item| item.weight).sum();
    let mut records = Vec::with_capacity(weight);
    let mut detail_offsets = vec![0; buckets * SLOTS * 4];
    let mut details = Vec::new();

    let encoder = (items.len() >= FEWEST_LINKS_TO_COMPRESS).then(|| train(items));
    let mut flags = 0;
    if let Some(encoder) = &encoder {
        encoder.write_symbols(&mut header[SYMBOLS]);
        flags |= COMPRESSED;
    }

    let (mut body, mut target) = (Vec::new(), Vec::new());
    for item in items {
        let record = item.record();
        if record.ignores_case() {
            flags |= HAS_CASELESS;
        }
        target.clear();
        record.write_target(&mut target);
        body.clear();
        body.extend_from_slice(&item.body[..item.body.len() - record.stored_target.len()]);
        match &encoder {
            Some(encoder) => encoder.encode(&target, &mut body),
            None => body.extend_from_slice(&target),
        }

        let offset = records.len();
        let [record_offset, details_offset] =
            [offset, details.len()].map(|offset| u32::try_from(offset).expect("folding keeps segments under 4 GiB"));
        for hash in [item.hashes.exact].into_iter().chain(item.caseless_hash()) {
            let slot = bucket::insert(index, hash, record_offset);
            detail_offsets.as_chunks_mut().0[slot] = details_offset.to_le_bytes();
        }
        put_entry(&mut records, &body, offset);
        put_entry(&mut details, item.details, offset);
    }
    bucket::seal(index);
    Header { id, flags, buckets, record_bytes: records.len(), detail_bytes: details.len(), weight }.write(header);
    [front, records, detail_offsets, details]
}

fn put_entry(section: &mut Vec<u8>, body: &[u8], record_offset: usize) {
    section.extend_from_slice(&entry_check(body, record_offset).to_le_bytes());
    put_field(section, body);
}

fn train(items: &[Item<'_>]) -> Encoder {
    let targets = items.iter().step_by(items.len().div_ceil(SAMPLE_TARGETS)).map(|item| {
        let mut target = Vec::new();
        item.record().write_target(&mut target);
        target
    });
    Encoder::train(&targets.filter(|target| !target.is_empty()).collect::<Vec<_>>())
}
