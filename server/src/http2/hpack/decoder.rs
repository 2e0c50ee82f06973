//! Decodes a block of fields.

use super::field::{Field, Name};
use super::huffman;
use super::table::{self, Table};

/// The block cannot be decoded, so the two ends no longer agree on the table.
#[derive(Debug, PartialEq)]
pub(in crate::http2) struct Corrupt;

/// What one connection remembers between blocks.
pub(in crate::http2) struct Decoder {
    table: Table,
}

impl Decoder {
    pub fn new() -> Self {
        Self { table: Table::new() }
    }

    /// `line` is room for a field that is spelt out.
    #[inline]
    pub fn decode(
        &mut self,
        mut block: &[u8],
        line: &mut Vec<u8>,
        mut emit: impl FnMut(Field<'_>),
    ) -> Result<(), Corrupt> {
        while let [0x20..0x40, ..] = block {
            let size = integer(&mut block, 5).filter(|&size| size <= table::MAX_SIZE);
            self.table.resize(size.ok_or(Corrupt)?);
        }
        while let [first, ..] = *block {
            match first {
                0x80.. => emit(integer(&mut block, 7).and_then(|index| self.table.get(index)).ok_or(Corrupt)?),
                0x40.. => {
                    let field = self.literal(&mut block, 6, line).ok_or(Corrupt)?;
                    self.table.insert(field);
                    emit(field);
                }
                // The table's size may change only before the first field.
                0x20.. => return Err(Corrupt),
                _ => emit(self.literal(&mut block, 4, line).ok_or(Corrupt)?),
            }
        }
        Ok(())
    }

    #[inline]
    fn literal<'a>(&self, block: &mut &[u8], prefix_bits: u8, line: &'a mut Vec<u8>) -> Option<Field<'a>> {
        line.clear();
        let name = match integer(block, prefix_bits)? {
            0 => string(block, line).map(|()| Name::of(line))?,
            index => {
                let named = self.table.get(index)?;
                line.extend_from_slice(named.name_text());
                named.name
            }
        };
        let name_bytes = line.len();
        line.extend_from_slice(b": ");
        string(block, line)?;
        line.extend_from_slice(b"\r\n");
        Some(Field::new(line, name_bytes, name))
    }
}

/// No index or length that fits in a block needs more than four further bytes.
#[inline]
fn integer(block: &mut &[u8], prefix_bits: u8) -> Option<usize> {
    let full = (1 << prefix_bits) - 1;
    let mut value = usize::from(*block.split_off_first()?) & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *block.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline]
fn string(block: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let is_coded = *block.first()? >= 0x80;
    let length = integer(block, 7)?;
    let bytes = block.split_off(..length)?;
    if is_coded {
        return huffman::decode(bytes, out);
    }
    out.extend_from_slice(bytes);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    type Fields = Vec<(Vec<u8>, Vec<u8>)>;

    fn decode(decoder: &mut Decoder, block: &[u8]) -> Result<Fields, Corrupt> {
        let mut fields = Vec::new();
        let collect = |field: Field<'_>| fields.push((field.name_text().to_vec(), field.value().to_vec()));
        decoder.decode(block, &mut Vec::new(), collect).map(|()| fields)
    }

    #[test]
    fn the_static_table_is_the_standard_one() {
        let block: Vec<u8> = (0x81..=0x80 + 61).collect();
        assert_eq!(decode(&mut Decoder::new(), &block).ok(), loona_hpack::Decoder::new().decode(&block).ok());
    }

    #[test]
    fn another_encoder_s_fields_come_back_while_the_table_turns_over() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut encoder = loona_hpack::Encoder::new();
        let mut decoder = Decoder::new();
        for _ in 0..2000 {
            let mut field = || {
                let number = rng.usize(..150);
                let length = if number == 0 { 5000 } else { number };
                (format!("name-{number}").into_bytes(), vec![b'a' + rng.u8(..2); length])
            };
            let fields: Fields = (0..5).map(|_| field()).collect();
            let block = encoder.encode(fields.iter().map(|(name, value)| (&name[..], &value[..])));
            assert_eq!(decode(&mut decoder, &block), Ok(fields));
        }
    }

    #[test]
    fn a_table_cannot_grow_past_its_limit_or_change_within_a_block() {
        assert_eq!(decode(&mut Decoder::new(), &[0x3f, 0xe1, 0x1f]), Ok(Vec::new()));
        for wrong in [&[0x3f, 0xe2, 0x1f][..], &[0x82, 0x20], &[0x80], &[0xbe], &[0xff, 0x80, 0x80, 0x80, 0x80, 0]] {
            assert_eq!(decode(&mut Decoder::new(), wrong), Err(Corrupt), "{wrong:x?}");
        }
    }
}
