//! The keys that seal TLS session tickets. The primary makes them and every node has them, so that a session which
//! began on one node resumes on another, and after a reload.
//!
//! They are random and are replaced, so no lasting secret opens old tickets.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rustls::server::ProducesTickets;
use serde::{Deserialize, Serialize};
use shunt_primary::random_bytes;
use shunt_runtime::unix_now;

/// A key is replaced after this long, and a ticket lasts as long.
const LIFETIME_SECONDS: u64 = 6 * 3600;
/// A new key seals only once every node has had this long to get it.
const SPREAD_SECONDS: u64 = 60;
/// A key seals for one lifetime, or for two while the primary is away. Its last ticket lasts for one more.
const SEALING_SECONDS: u64 = 2 * LIFETIME_SECONDS;
const OPENING_SECONDS: u64 = 3 * LIFETIME_SECONDS;
/// It is the version of the credential, and the first byte of a ticket.
const VERSION: u8 = 1;
/// The version, and the time at which the key was made.
const LABEL_BYTES: usize = 1 + 8;

/// The credential, which is JSON.
#[derive(Serialize, Deserialize)]
struct StoredKeys {
    version: u8,
    /// The newest comes first.
    keys: Vec<StoredKey>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    created_at: u64,
    secret: [u8; 32],
}

fn parse(credential: &str) -> Vec<StoredKey> {
    let stored = serde_json::from_str::<StoredKeys>(credential).ok();
    stored.filter(|stored| stored.version == VERSION).map_or_else(Vec::new, |stored| stored.keys)
}

/// Returns the credential with a new key, if one is due.
pub(crate) fn rotated(credential: &str, now: u64) -> Option<String> {
    let mut keys = parse(credential);
    if keys.first().is_some_and(|newest| now.abs_diff(newest.created_at) < LIFETIME_SECONDS) {
        return None;
    }
    keys.retain(|key| now.abs_diff(key.created_at) < OPENING_SECONDS);
    keys.insert(0, StoredKey { created_at: now, secret: random_bytes() });
    serde_json::to_string(&StoredKeys { version: VERSION, keys }).ok()
}

struct Key {
    created_at: u64,
    cipher: LessSafeKey,
}

impl Key {
    fn label(&self) -> [u8; LABEL_BYTES] {
        let mut label = [VERSION; LABEL_BYTES];
        label[1..].copy_from_slice(&self.created_at.to_be_bytes());
        label
    }
}

/// A node's copy of the keys, newest first.
#[derive(Default)]
pub(crate) struct TicketKeys(ArcSwap<Vec<Key>>);

impl TicketKeys {
    pub fn set(&self, credential: &str) {
        let keys = parse(credential).into_iter().filter_map(|StoredKey { created_at, secret }| {
            Some(Key { created_at, cipher: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &secret).ok()?) })
        });
        self.0.store(Arc::new(keys.collect()));
    }

    fn seal(&self, plain: &[u8], now: u64) -> Option<Vec<u8>> {
        let keys = self.0.load();
        let mut usable = keys.iter().filter(|key| now < key.created_at + SEALING_SECONDS);
        let key = usable.clone().find(|key| now >= key.created_at + SPREAD_SECONDS).or_else(|| usable.next())?;
        let nonce: [u8; NONCE_LEN] = random_bytes();
        let mut sealed = plain.to_vec();
        key.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(key.label()), &mut sealed)
            .ok()?;
        Some([&key.label()[..], &nonce, &sealed].concat())
    }

    fn open(&self, ticket: &[u8], now: u64) -> Option<Vec<u8>> {
        let (label, rest) = ticket.split_first_chunk::<LABEL_BYTES>()?;
        let (&nonce, sealed) = rest.split_first_chunk::<NONCE_LEN>()?;
        let keys = self.0.load();
        let key = keys.iter().find(|key| key.label() == *label && now < key.created_at + OPENING_SECONDS)?;
        let mut plain = sealed.to_vec();
        let length =
            key.cipher.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(label), &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }
}

/// Until a node has the shared keys, and once they are too old, it uses keys of its `own`.
pub(crate) struct Ticketer {
    pub shared: Arc<TicketKeys>,
    pub own: Arc<dyn ProducesTickets>,
}

impl ProducesTickets for Ticketer {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        LIFETIME_SECONDS as u32
    }

    fn encrypt(&self, plain: &[u8]) -> Option<Vec<u8>> {
        self.shared.seal(plain, unix_now()).or_else(|| self.own.encrypt(plain))
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        self.shared.open(ticket, unix_now()).or_else(|| self.own.decrypt(ticket))
    }
}

impl fmt::Debug for Ticketer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ticketer")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000;

    fn keys_of(credential: &str) -> TicketKeys {
        let keys = TicketKeys::default();
        keys.set(credential);
        keys
    }

    #[test]
    fn a_ticket_opens_on_every_node_across_a_rotation_until_its_key_is_too_old() {
        let first = rotated("", START).unwrap();
        assert_eq!(rotated(&first, START + LIFETIME_SECONDS - 1), None);
        let due = START + LIFETIME_SECONDS;
        let (behind, ahead) = (keys_of(&first), keys_of(&rotated(&first, due).unwrap()));

        let just_after = ahead.seal(b"session", due).unwrap();
        assert_eq!(behind.open(&just_after, due).as_deref(), Some(&b"session"[..]));
        assert!(ahead.open(&just_after, due + LIFETIME_SECONDS).is_some());
        assert_eq!(ahead.open(&just_after, START + OPENING_SECONDS), None);
        let later = ahead.seal(b"session", due + SPREAD_SECONDS).unwrap();
        assert!(ahead.open(&later, due).is_some() && behind.open(&later, due).is_none());
        assert_eq!(behind.seal(b"session", START + SEALING_SECONDS), None);
        assert_eq!(parse(&rotated(&first, START + OPENING_SECONDS).unwrap()).len(), 1);
    }

    #[test]
    fn a_changed_or_cut_ticket_does_not_open() {
        let keys = keys_of(&rotated("", START).unwrap());
        let ticket = keys.seal(b"session", START).unwrap();
        for at in 0..ticket.len() {
            let mut changed = ticket.clone();
            changed[at] ^= 1;
            assert_eq!((keys.open(&changed, START), keys.open(&ticket[..at], START)), (None, None));
        }
    }
}
