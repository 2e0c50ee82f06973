//! Lays links out as a segment.

use crate::bucket::{self, SLOTS};
use crate::cpu;
use crate::key::Hashes;
use crate::record::Record;
use crate::segment::{COMPRESSED, HAS_CASELESS, HEADER_BYTES, Header, SYMBOLS, entry_check};
use crate::symbols::{Encoder, Symbols};
use crate::wire::put_field;

/// Of ten. Fuller buckets overflow more often; emptier ones cost memory.
const MEAN_SLOTS_USED: usize = 8;
/// Training takes milliseconds, which a handful of links does not repay.
const FEWEST_LINKS_TO_COMPRESS: usize = 128;
/// A large table gets hundreds of smaller segments at each checkpoint, and to train for each would be most of its cost.
const LEAST_BYTES_TO_TRAIN_AGAIN: usize = 1 << 20;
const SAMPLE_TARGETS: usize = 1024;
/// Links compressed together. Their targets stay in the cache.
const BATCH: usize = 256;
/// An entry's check and its usual length.
const ENTRY_BYTES: usize = 6;
const PREFETCH_AHEAD: usize = 8;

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
        (self.hashes.home != self.hashes.exact && Record::body_ignores_case(self.body)).then_some(self.hashes.home)
    }
}

/// The sections of a segment, in file order. The items' weights must add up to less than 2 GiB.
///
/// It keeps the `inherited` symbols while they compress about as well as new ones, which spares recoding each target.
pub(crate) fn write(id: u64, items: &[Item<'_>], inherited: Option<&Symbols>) -> [Vec<u8>; 4] {
    let slots = items.len() + items.iter().filter_map(Item::caseless_hash).count();
    let buckets = slots / MEAN_SLOTS_USED + 1;
    let mut front = vec![0; HEADER_BYTES + buckets * bucket::BYTES];
    let (header, index) = front.split_at_mut(HEADER_BYTES);
    let index: &mut [[u8; bucket::BYTES]] = index.as_chunks_mut().0;
    let weight = items.iter().map(|item| item.weight).sum();
    let mut records = Vec::with_capacity(weight);
    let mut detail_offsets = vec![0; buckets * SLOTS * 4];
    let mut details = Vec::with_capacity(items.iter().map(|item| item.details.len() + ENTRY_BYTES).sum());

    let encoder = (items.len() >= FEWEST_LINKS_TO_COMPRESS).then(|| choose_encoder(items, weight, inherited));
    let mut flags = 0;
    if let Some(encoder) = &encoder {
        encoder.write_symbols(&mut header[SYMBOLS]);
        flags |= COMPRESSED;
    }

    let own_symbols = encoder.as_ref().and_then(|_| Symbols::read(&header[SYMBOLS]));
    let mut compared: (*const Symbols, bool) = (std::ptr::null(), false);
    let mut is_coded = |item: &Item<'_>| match item.symbols {
        Some(symbols) if std::ptr::eq(symbols, compared.0) => compared.1,
        Some(symbols) => {
            compared = (symbols, own_symbols.as_deref() == Some(symbols));
            compared.1
        }
        None => own_symbols.is_none(),
    };

    let (mut space, mut targets) = (Vec::new(), Targets::default());
    for batch in items.chunks(BATCH) {
        let is_verbatim = batch.iter().all(&mut is_coded);
        targets.prepare(if is_verbatim { &[] } else { batch }, encoder.as_ref());
        let mut recoded = targets.stored();
        for (at, item) in batch.iter().enumerate() {
            if let Some(later) = batch.get(at + PREFETCH_AHEAD) {
                let number = bucket::first(later.hashes.exact, buckets);
                cpu::prefetch(&index[number][0]);
                cpu::prefetch(&detail_offsets[number * SLOTS * 4]);
            }
            if Record::body_ignores_case(item.body) {
                flags |= HAS_CASELESS;
            }
            let body = recoded.next().map_or(item.body, |target| {
                space.clear();
                space.extend_from_slice(&item.body[..item.body.len() - item.record().stored_target.len()]);
                space.extend_from_slice(target);
                &space
            });

            let offset = records.len();
            let [record_offset, details_offset] = [offset, details.len()]
                .map(|offset| u32::try_from(offset).expect("folding keeps segments under 4 GiB"));
            for hash in [item.hashes.exact].into_iter().chain(item.caseless_hash()) {
                let slot = bucket::insert(index, hash, record_offset);
                detail_offsets.as_chunks_mut().0[slot] = details_offset.to_le_bytes();
            }
            put_entry(&mut records, body, offset);
            put_entry(&mut details, item.details, offset);
        }
    }
    bucket::seal(index);
    Header { id, flags, buckets, record_bytes: records.len(), detail_bytes: details.len(), weight }.write(header);
    [front, records, detail_offsets, details]
}

/// The targets of a batch, one after another.
#[derive(Default)]
struct Targets {
    bytes: Vec<u8>,
    ends: Vec<u64>,
    spare: Vec<u8>,
}

impl Targets {
    fn prepare(&mut self, batch: &[Item<'_>], encoder: Option<&Encoder>) {
        self.bytes.clear();
        self.ends.clear();
        for item in batch {
            item.record().write_target(&mut self.bytes);
            self.ends.push(self.bytes.len() as u64);
        }
        let Some(encoder) = encoder else { return };
        let (mut compressed, mut ends) = (std::mem::take(&mut self.spare), Vec::new());
        compressed.clear();
        encoder.encode(&self.stored().collect::<Vec<_>>(), &mut compressed, &mut ends);
        (self.spare, self.ends) = (std::mem::replace(&mut self.bytes, compressed), ends);
    }

    fn stored(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start as usize..end as usize])
    }
}

fn put_entry(section: &mut Vec<u8>, body: &[u8], record_offset: usize) {
    section.extend_from_slice(&entry_check(body, record_offset).to_le_bytes());
    put_field(section, body);
}

fn choose_encoder(items: &[Item<'_>], weight: usize, inherited: Option<&Symbols>) -> Encoder {
    let targets = items.iter().step_by(items.len().div_ceil(SAMPLE_TARGETS)).map(|item| {
        let mut target = Vec::new();
        item.record().write_target(&mut target);
        target
    });
    let sample: Vec<Vec<u8>> = targets.filter(|target| !target.is_empty()).collect();
    let Some(kept) = inherited.map(Encoder::of) else { return Encoder::train(&sample) };
    let kept_bytes = kept.encoded_bytes(&sample);
    if weight < LEAST_BYTES_TO_TRAIN_AGAIN && kept_bytes <= sample.iter().map(Vec::len).sum() {
        return kept;
    }
    let trained = Encoder::train(&sample);
    // The sample flatters the symbols that were trained on it.
    if 16 * kept_bytes <= 17 * trained.encoded_bytes(&sample) { kept } else { trained }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domains::DomainId;
    use crate::link::Rules;
    use crate::record;

    #[test]
    fn a_small_segment_keeps_symbols_that_compress_at_all_and_a_large_one_only_good_ones() {
        let mut stored = [0; SYMBOLS.end - SYMBOLS.start];
        Encoder::train(&vec![b"https://www.example.com/docs/".to_vec(); 50]).write_symbols(&mut stored);
        let inherited = Symbols::read(&stored).unwrap();
        let keeps = |target: &str, weight| {
            let mut body = Vec::new();
            record::encode(&mut body, DomainId::ANY, b"code", 1, &Rules::default(), target.as_bytes());
            let item =
                || Item { body: &body, symbols: None, details: &[], hashes: Hashes { exact: 0, home: 0 }, weight };
            let mut chosen = [0; SYMBOLS.end - SYMBOLS.start];
            choose_encoder(&[(); 50].map(|()| item()), weight, Some(&inherited)).write_symbols(&mut chosen);
            chosen == stored
        };
        let [small, large] = [LEAST_BYTES_TO_TRAIN_AGAIN - 1, LEAST_BYTES_TO_TRAIN_AGAIN];
        assert!(keeps("https://www.example.com/docs/", large));
        assert!(keeps("https://www.example.com/docs/NEW_PART", small));
        assert!(!keeps("https://www.example.com/docs/NEW_PART", large));
        assert!(!keeps("FTP:ALL_UNKNOWN_BYTES", small));
    }
}
