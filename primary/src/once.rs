//! `Idempotency-Key`. The first answer is stored in the same log record as its change, so a crash keeps both or neither.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shunt_engine::UnixSeconds;

use crate::caller::Id;
use crate::changes::Changes;
use crate::error::Error;
use crate::keyspace::{NoteKey, Space};
use crate::links::Due;
use crate::reads::Reads;

const KEPT_SECONDS: u64 = 24 * 3600;

/// A request that names itself with a key.
pub struct Attempt {
    note: NoteKey,
    request: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    until: UnixSeconds,
    request: [u8; 32],
    answer: Vec<u8>,
}

impl Attempt {
    /// `request` is all that makes one request the same as another.
    pub fn new(account: Id, key: &[u8], request: &[u8]) -> Self {
        Self {
            note: Space::Idempotency.key().id(account).bytes(Sha256::digest(key)),
            request: Sha256::digest(request).into(),
        }
    }

    fn answer_in(&self, held: Option<Remembered>, now: UnixSeconds) -> Result<Option<Vec<u8>>, Error> {
        let held = held.filter(|held| now < held.until);
        held.map(|held| (held.request == self.request).then_some(held.answer).ok_or(Error::KeyReused)).transpose()
    }
}

impl Reads {
    /// Asked before any refusal: a request that was valid the first time may not be now.
    pub fn first_answer(&self, attempt: &Attempt, now: UnixSeconds) -> Result<Option<Vec<u8>>, Error> {
        attempt.answer_in(self.get(&attempt.note)?, now)
    }
}

impl Changes<'_> {
    /// Runs `work`, unless `attempt` has been answered. An error is not remembered, as it changed nothing.
    pub fn once(
        &mut self,
        attempt: Attempt,
        work: impl FnOnce(&mut Self) -> Result<Vec<u8>, Error>,
    ) -> Result<Vec<u8>, Error> {
        if let Some(answer) = attempt.answer_in(self.get(&attempt.note)?, self.now)? {
            return Ok(answer);
        }
        let remembered = Remembered { until: self.now + KEPT_SECONDS, request: attempt.request, answer: work(self)? };
        self.set(attempt.note.clone(), &remembered);
        self.schedule(remembered.until, &Due::Answer(attempt.note));
        Ok(remembered.answer)
    }

    pub(crate) fn forget_answer(&mut self, note: NoteKey) -> Result<(), Error> {
        if self.get::<Remembered>(&note)?.is_some_and(|held| held.until <= self.now) {
            self.remove(note);
        }
        Ok(())
    }
}
