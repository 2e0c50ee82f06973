//! Codes that no one chose.

use std::ops::RangeInclusive;

use sha2::{Digest, Sha256};
use shunt_engine::{Code, Draft, Target};

use super::permutation::{MOST_DIGITS, Permutation, RADIX};
use crate::caller::random_bytes;

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const SHORTEST: u32 = 7;
/// 95 bits.
const RANDOM_LENGTH: u32 = 16;

#[derive(Debug, Clone, Copy, Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum CodeStyle {
    /// Short, and never the same twice.
    #[default]
    Sequence,
    /// For a link that must not be guessed.
    Random,
}

/// Counter values reserved in the log at a time. A restart skips what is left of them.
const BLOCK: u64 = 4096;

impl CodeStyle {
    /// FF1 needs a million values to be sound.
    pub fn lengths(self) -> RangeInclusive<u32> {
        4..=if let Self::Sequence = self { MOST_DIGITS } else { 64 }
    }
}

pub(crate) struct Minter {
    key: [u8; 32],
    permutation: Permutation,
    counter: u64,
}

impl Minter {
    /// `counter` is the first value that was never reserved.
    pub fn new(key: [u8; 32], counter: u64) -> Self {
        Self { key, permutation: Permutation::new(key), counter }
    }

    /// A code of the sequence is covered by a reservation in `draft`, so its counter value is never used again.
    pub(super) fn next(&mut self, style: CodeStyle, length: Option<u32>, draft: &mut Draft<'_>) -> Code {
        if let CodeStyle::Random = style {
            // Dropping the bytes past the last whole run of 62 keeps the digits uniform.
            let bytes = std::iter::repeat_with(random_bytes::<32>).flatten().filter(|&byte| byte < 4 * RADIX as u8);
            let digits = bytes.map(|byte| u16::from(byte) % RADIX as u16);
            return spell(digits.take(length.unwrap_or(RANDOM_LENGTH) as usize).collect());
        }
        if self.counter >= draft.reserved() {
            draft.reserve(self.counter + BLOCK);
        }
        self.counter += 1;
        self.code_at(self.counter - 1, length.unwrap_or(SHORTEST))
    }

    /// Changing this function would mint old codes again.
    fn code_at(&self, mut counter: u64, mut length: u32) -> Code {
        while let Some(later) = RADIX.checked_pow(length).and_then(|codes| counter.checked_sub(codes)) {
            (counter, length) = (later, length + 1);
        }
        spell(digits(self.permutation.apply(counter.into(), length), length))
    }

    /// A code that depends only on the target, so that a list with no codes imports the same way twice.
    pub fn derive(&self, target: &Target, attempt: u32) -> Code {
        let hash = Sha256::new_with_prefix(self.key).chain_update(attempt.to_le_bytes()).chain_update(target.as_str());
        spell(digits(u64::from_le_bytes(hash.finalize().as_chunks().0[0]).into(), SHORTEST))
    }
}

/// The lowest `length` digits, most significant first.
pub(super) fn digits(mut number: u128, length: u32) -> Vec<u16> {
    let mut digits = vec![0; length as usize];
    for digit in digits.iter_mut().rev() {
        (number, *digit) = (number / u128::from(RADIX), (number % u128::from(RADIX)) as u16);
    }
    digits
}

fn spell(digits: Vec<u16>) -> Code {
    let text: String = digits.into_iter().map(|digit| char::from(ALPHABET[usize::from(digit)])).collect();
    Code::from_path(&text).expect("letters and digits make a code")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The vectors come from a separate implementation of NIST SP 800-38G.
    #[test]
    fn the_sequence_never_changes_and_grows_when_seven_characters_are_spent() {
        let minter = Minter::new(std::array::from_fn(|at| at as u8), 0);
        let spent = RADIX.pow(7);
        let codes = [0, 1, 4096, spent - 1, spent, spent + 1].map(|counter| minter.code_at(counter, 7).to_text());
        assert_eq!(codes, ["BdsW24j", "z5EPp7H", "MYHXkR0", "JXqDbvM", "rx4S56sk", "xLxkCob4"]);
    }

    #[test]
    fn a_small_space_is_spent_without_a_repeat_before_its_codes_grow() {
        let (minter, spent) = (Minter::new([1; 32], 0), RADIX.pow(4));
        let codes: Vec<String> =
            (spent - 20_000..spent + 20_000).map(|counter| minter.code_at(counter, 4).to_text()).collect();
        assert!(
            codes[..20_000].iter().all(|code| code.len() == 4) && codes[20_000..].iter().all(|code| code.len() == 5)
        );
        assert_eq!(codes.iter().collect::<std::collections::HashSet<_>>().len(), codes.len());
    }

    #[test]
    fn a_derived_code_never_changes() {
        let target = "https://a.example/".to_owned().try_into().unwrap();
        let minter = Minter::new([7; 32], 0);
        assert_eq!([0, 1].map(|attempt| minter.derive(&target, attempt).to_text()), ["mIw4tKd", "ySZHNX4"]);
    }
}
