//! FSST compression of targets, with one symbol table for each segment.
#![allow(unsafe_code)]

use fsst::{Compressor, Decompressor, Symbol};

const COUNT: usize = 255;
pub(crate) const STORED_BYTES: usize = COUNT * 9;

pub(crate) struct Symbols {
    symbols: [Symbol; COUNT],
    lengths: [u8; COUNT],
}

impl Symbols {
    pub fn read(stored: &[u8]) -> Option<Box<Self>> {
        let (symbols, lengths) = stored.split_at_checked(COUNT * 8)?;
        let lengths: [u8; COUNT] = lengths.try_into().ok()?;
        let symbols = std::array::from_fn(|code| Symbol::from_slice(&symbols.as_chunks().0[code]));
        // The decoder trusts that no symbol is longer than the eight bytes it writes.
        lengths.iter().all(|&length| length <= 8).then(|| Box::new(Self { symbols, lengths }))
    }

    /// Appends the plain text. Grows `out` only if it lacks the room for the longest target.
    #[inline]
    pub fn decode(&self, compressed: &[u8], out: &mut Vec<u8>) {
        out.reserve((8 * compressed.len()).min(crate::limits::TARGET_BYTES) + 8);
        let length =
            Decompressor::new(&self.symbols, &self.lengths).decompress_into(compressed, out.spare_capacity_mut());
        // SAFETY: the decoder initialised the first `length` bytes of the spare capacity.
        unsafe { out.set_len(out.len() + length) }
    }
}

pub(crate) struct Encoder(Compressor);

impl Encoder {
    pub fn train(sample: &[Vec<u8>]) -> Self {
        Self(Compressor::train(&sample.iter().map(Vec::as_slice).collect()))
    }

    pub fn write_symbols(&self, stored: &mut [u8]) {
        let (symbols, lengths) = stored.split_at_mut(COUNT * 8);
        for (bytes, symbol) in symbols.as_chunks_mut().0.iter_mut().zip(self.0.symbol_table()) {
            *bytes = symbol.to_u64().to_le_bytes();
        }
        lengths[..self.0.n_symbols()].copy_from_slice(self.0.symbol_lengths());
    }

    pub fn encode(&self, plain: &[u8], out: &mut Vec<u8>) {
        out.reserve(2 * plain.len() + 2);
        // SAFETY: the spare capacity holds the worst case, an escape before every byte, and the encoder initialises
        // as many bytes of it as it returns.
        unsafe {
            let length = self.0.compress_into(plain, out.spare_capacity_mut());
            out.set_len(out.len() + length);
        }
    }
}
