//! Codes that no one chose.

use aes::Aes256;
use fpe::ff1::{FF1, FlexibleNumeralString};
use sha2::{Digest, Sha256};
use shunt_engine::{Code, Draft, Target};

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const RADIX: u64 = ALPHABET.len() as u64;
const SHORTEST: u32 = 7;

/// Counter values reserved in the log at a time. A restart skips what is left of them.
const BLOCK: u64 = 4096;

pub(crate) struct Minter {
    key: [u8; 32],
    permutation: FF1<Aes256>,
    counter: u64,
}

impl Minter {
    /// `counter` is the first value that was never reserved.
    pub fn new(key: [u8; 32], counter: u64) -> Self {
        Self { key, permutation: FF1::new(&key, RADIX as u32).expect("62 is a valid radix"), counter }
    }

    /// The next code of the sequence. `draft` covers it with a reservation, so it is never minted again.
    pub fn next(&mut self, draft: &mut Draft<'_>) -> Code {
        if self.counter >= draft.reserved() {
            draft.reserve(self.counter + BLOCK);
        }
        self.counter += 1;
        self.code_at(self.counter - 1)
    }

    /// Changing this function would mint old codes again.
    fn code_at(&self, mut counter: u64) -> Code {
        let mut length = SHORTEST;
        while let Some(later) = RADIX.checked_pow(length).and_then(|codes| counter.checked_sub(codes)) {
            (counter, length) = (later, length + 1);
        }
        let plain = FlexibleNumeralString::from(digits(counter, length));
        spell(self.permutation.encrypt(&[], &plain).expect("the digits are in the radix").into())
    }

    /// A code that depends only on the target, so that a list with no codes imports the same way twice.
    pub fn derive(&self, target: &Target, attempt: u32) -> Code {
        let hash = Sha256::new_with_prefix(self.key).chain_update(attempt.to_le_bytes()).chain_update(target.as_str());
        spell(digits(u64::from_le_bytes(hash.finalize().as_chunks().0[0]), SHORTEST))
    }
}

/// The lowest `length` digits, most significant first.
fn digits(number: u64, length: u32) -> Vec<u16> {
    (0..length).rev().map(|place| (number / RADIX.pow(place) % RADIX) as u16).collect()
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
        let codes = [0, 1, 4096, spent - 1, spent, spent + 1].map(|counter| minter.code_at(counter).to_text());
        assert_eq!(codes, ["BdsW24j", "z5EPp7H", "MYHXkR0", "JXqDbvM", "rx4S56sk", "xLxkCob4"]);
    }

    #[test]
    fn a_derived_code_never_changes() {
        let target = "https://a.example/".to_owned().try_into().unwrap();
        let minter = Minter::new([7; 32], 0);
        assert_eq!([0, 1].map(|attempt| minter.derive(&target, attempt).to_text()), ["mIw4tKd", "ySZHNX4"]);
    }
}
