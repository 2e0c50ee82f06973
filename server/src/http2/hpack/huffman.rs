//! Decodes HPACK's Huffman code.

use httlib_huffman::encoder::table::ENCODE_TABLE;

const END_OF_STRING: u16 = 256;
/// The letters, the digits and the usual signs have codes of at most this many bits.
const SHORT_BITS: u32 = 10;

#[derive(Clone, Copy)]
struct Code {
    /// The code is in the highest bits.
    aligned: u32,
    bits: u8,
    symbol: u16,
}

/// All codes in ascending order. Some bits start with the last code that is not above them.
static SORTED: [Code; 257] = {
    let mut sorted = [Code { aligned: 0, bits: 0, symbol: 0 }; 257];
    let mut symbol = 0;
    while symbol < sorted.len() {
        let (bits, code) = ENCODE_TABLE[symbol];
        let aligned = code << (32 - bits);
        let mut at = symbol;
        while at > 0 && sorted[at - 1].aligned > aligned {
            sorted[at] = sorted[at - 1];
            at -= 1;
        }
        sorted[at] = Code { aligned, bits, symbol: symbol as u16 };
        symbol += 1;
    }
    sorted
};

/// The length and the symbol of the short code that an index starts with. The length is zero if there is none.
static SHORT: [(u8, u8); 1 << SHORT_BITS] = {
    let mut short = [(0, 0); 1 << SHORT_BITS];
    let mut symbol = 0;
    while symbol < 256 {
        let (bits, code) = ENCODE_TABLE[symbol];
        if let Some(spare_bits) = SHORT_BITS.checked_sub(bits as u32) {
            let mut index = code << spare_bits;
            while index >> spare_bits == code {
                short[index as usize] = (bits, symbol as u8);
                index += 1;
            }
        }
        symbol += 1;
    }
    short
};

/// Appends the text. Returns `None` if the code is not valid.
#[inline]
pub(super) fn decode(mut input: &[u8], out: &mut Vec<u8>) -> Option<()> {
    // The unread bits are the highest `count` of this, and ones follow them, as they do in the padding.
    let mut pending = u64::MAX;
    let mut count = 0;
    loop {
        while count <= 56
            && let [byte, rest @ ..] = input
        {
            pending ^= u64::from(!byte) << (56 - count);
            count += 8;
            input = rest;
        }
        let (bits, symbol) = next_code((pending >> 32) as u32);
        if bits > count || symbol == END_OF_STRING {
            return (count < 8 && pending == u64::MAX).then_some(());
        }
        out.push(symbol as u8);
        pending = !(!pending << bits);
        count -= bits;
    }
}

#[inline]
fn next_code(window: u32) -> (u8, u16) {
    match SHORT[(window >> (32 - SHORT_BITS)) as usize] {
        (0, _) if window == u32::MAX => (30, END_OF_STRING),
        (0, _) => {
            let code = SORTED[SORTED.partition_point(|code| code.aligned <= window) - 1];
            (code.bits, code.symbol)
        }
        (bits, symbol) => (bits, symbol.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(input: &[u8]) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        decode(input, &mut text).map(|()| text)
    }

    #[test]
    fn any_text_comes_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..3000 {
            let highest = if round % 2 == 0 { 127 } else { 255 };
            let text: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(..=highest)).collect();
            let mut coded = Vec::new();
            httlib_huffman::encode(&text, &mut coded).unwrap();
            assert_eq!(decoded(&coded), Some(text));
        }
    }

    #[test]
    fn padding_is_short_and_all_ones() {
        assert_eq!(decoded(&[0b0001_1111]), Some(b"a".to_vec()));
        for wrong in [&[0b0001_1110][..], &[0b0001_1111, 0xff], &[0xff; 4], &[0xff, 0xff, 0xff, 0xfc, 0x1f]] {
            assert_eq!(decoded(wrong), None, "{wrong:x?}");
        }
    }
}
