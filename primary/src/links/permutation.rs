//! FF1, of NIST SP 800-38G, for base-62 numbers whose halves fit a machine word.
//!
//! The `fpe` crate works in big integers, which made it the largest cost of a create. A test compares the two.

use aes::Aes256;
use aes::cipher::{BlockCipherEncrypt, KeyInit};

pub(super) const RADIX: u64 = 62;
/// Ten digits to a half.
pub(super) const MOST_DIGITS: u32 = 20;
const ROUNDS: u8 = 10;

pub(super) struct Permutation(Aes256);

impl Permutation {
    pub fn new(key: [u8; 32]) -> Self {
        Self(Aes256::new(&key.into()))
    }

    /// `number` has at most `length` digits, and so has the result. There is no tweak.
    pub fn apply(&self, number: u128, length: u32) -> u128 {
        let lengths = [length / 2, length - length / 2];
        let sizes = lengths.map(|length| u128::from(RADIX).pow(length));
        let half_bytes = ((sizes[1] - 1).ilog2() + 1).div_ceil(8);
        let output_bytes = 4 * half_bytes.div_ceil(4) + 4;
        let start = self.encrypt(u128::from_be_bytes([
            1,
            2,
            1,
            0,
            0,
            RADIX as u8,
            ROUNDS,
            lengths[0] as u8,
            0,
            0,
            0,
            length as u8,
            0,
            0,
            0,
            0,
        ]));
        let (mut left, mut right) = (number / sizes[1], number % sizes[1]);
        for round in 0..ROUNDS {
            let mixed =
                self.encrypt(start ^ (u128::from(round) << (8 * half_bytes) | right)) >> (128 - 8 * output_bytes);
            (left, right) = (right, (left + mixed) % sizes[usize::from(round % 2)]);
        }
        left * sizes[1] + right
    }

    fn encrypt(&self, block: u128) -> u128 {
        let mut block = block.to_be_bytes().into();
        self.0.encrypt_block(&mut block);
        u128::from_be_bytes(block.into())
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::{FF1, FlexibleNumeralString};

    use super::*;
    use crate::links::mint::digits;

    #[test]
    fn it_agrees_with_the_fpe_crate_at_every_length() {
        let (ours, theirs) = (Permutation::new([9; 32]), FF1::<Aes256>::new(&[9; 32], RADIX as u32).unwrap());
        for length in 4..=MOST_DIGITS {
            let size = u128::from(RADIX).pow(length);
            for number in (0..50).flat_map(|step| [step, size / 50 * step, size - 1 - step]) {
                let plain = FlexibleNumeralString::from(digits(number, length));
                assert_eq!(digits(ours.apply(number, length), length), Vec::from(theirs.encrypt(&[], &plain).unwrap()));
            }
        }
    }
}
