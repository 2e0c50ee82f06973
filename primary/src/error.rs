use std::sync::Arc;

use shunt_engine::{Damage, Key};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The caller's fault. `problem` continues a sentence that starts with the field.
    #[error("`{field}` {problem}")]
    Invalid { field: String, problem: String },

    /// A well-formed target that policy does not allow.
    #[error("the target {0}")]
    Refused(String),

    #[error("{0} is taken")]
    Taken(Key),

    /// Or it is another account's.
    #[error("there is no such {0}")]
    NotFound(&'static str),

    #[error("{0}")]
    Forbidden(String),

    /// The request is fine, but not in the present state.
    #[error("{0}")]
    Conflict(String),

    #[error("the link has changed since the ETag in If-Match was given")]
    Changed,

    #[error("the account has made its {0} links for this month")]
    OverQuota(u64),

    #[error("this Idempotency-Key was used for another request")]
    KeyReused,

    /// Nothing was changed, and the call may be tried again.
    #[error("too many writes are waiting")]
    Busy,

    #[error("the target's reputation cannot be checked now")]
    Unchecked,

    /// It says why, and whether the write may still be made.
    #[error("{0}")]
    NoQuorum(&'static str),

    #[error("the server is stopping")]
    Closing,

    #[error("{0}; run `shunt check`")]
    Damaged(#[from] Damage),

    #[error("stored data needs a newer shunt")]
    TooNew,

    /// Shared by every request of the group that failed.
    #[error(transparent)]
    Storage(#[from] Arc<shunt_snapshot::Error>),
}

impl Error {
    pub fn invalid(field: &str, problem: impl ToString) -> Self {
        Self::Invalid { field: field.to_owned(), problem: problem.to_string() }
    }
}

impl From<shunt_snapshot::Error> for Error {
    fn from(error: shunt_snapshot::Error) -> Self {
        Self::Storage(Arc::new(error))
    }
}

pub(crate) trait InField<T> {
    /// Blames a field for a problem.
    fn in_field(self, field: &str) -> Result<T, Error>;
}

impl<T, E: ToString> InField<T> for Result<T, E> {
    fn in_field(self, field: &str) -> Result<T, Error> {
        self.map_err(|problem| Error::invalid(field, problem))
    }
}
