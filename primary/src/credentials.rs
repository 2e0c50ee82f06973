//! Certificates and their keys, kept in the log so that every voter has them. They are opaque here.

use serde::{Deserialize, Serialize};

use crate::changes::Changes;
use crate::error::Error;
use crate::keyspace::Space;
use crate::reads::{Reads, values};

#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    /// It rises with each change, so a copy asks only for what came after its last.
    pub edition: u64,
    pub name: String,
    /// Empty once it has been removed.
    pub value: String,
}

impl Reads {
    /// In the order of their editions.
    pub fn credentials_after(&self, edition: u64, most: usize) -> Result<Vec<Credential>, Error> {
        let keys = Space::Credential.key().number(edition).successor()..Space::Credential.key().all().end;
        values(&self.notes, keys, most)
    }
}

impl Changes<'_> {
    pub fn set_credential(&mut self, name: String, value: String) -> Result<(), Error> {
        let latest = Space::CredentialEdition.key().bytes(xxhash_rust::xxh3::xxh3_128(name.as_bytes()).to_be_bytes());
        if let Some(earlier) = self.get(&latest)? {
            self.remove(Space::Credential.key().number(earlier));
        }
        let edition = self.count("credentials")?;
        self.set(latest, &edition);
        self.set(Space::Credential.key().number(edition), &Credential { edition, name, value });
        Ok(())
    }
}
