//! Who changed what.

use serde::{Deserialize, Serialize};
use shunt_engine::UnixSeconds;

use crate::caller::Caller;
use crate::changes::Changes;
use crate::error::Error;
use crate::keyspace::Space;
use crate::reads::{Reads, scan};

/// One for each request that changed something.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditEntry {
    pub number: u64,
    pub at: UnixSeconds,
    pub caller: Caller,
    /// Such as `link.create`.
    pub action: String,
    pub subjects: Vec<String>,
    pub detail: String,
}

impl Changes<'_> {
    pub(crate) fn audit(
        &mut self,
        caller: &Caller,
        action: &str,
        subject: impl ToString,
        detail: &str,
    ) -> Result<(), Error> {
        self.touched.push(subject.to_string());
        self.audit_touched(caller, action, detail)
    }

    /// Records the links that were touched since the last entry, if there are any.
    pub(crate) fn audit_touched(&mut self, caller: &Caller, action: &str, detail: &str) -> Result<(), Error> {
        let subjects = std::mem::take(&mut self.touched);
        if !subjects.is_empty() {
            let (number, action, detail) = (self.count("audit")?, action.to_owned(), detail.to_owned());
            let entry = AuditEntry { number, at: self.now, caller: *caller, action, subjects, detail };
            self.set(Space::Audit.key().number(number), &entry);
        }
        Ok(())
    }
}

impl Reads {
    /// Newest first, from below the number `before`.
    pub fn audit(&self, before: Option<u64>) -> impl Iterator<Item = Result<AuditEntry, Error>> {
        let keys = Space::Audit.key()..Space::Audit.key().number(before.unwrap_or(u64::MAX));
        scan(&self.notes, keys).rev().map(|pair| Ok(pair?.1))
    }
}
