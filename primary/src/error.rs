use std::sync::Arc;

use shunt_engine::{Damage, Key};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The caller's fault. `problem` continues a sentence that starts with the field.
    #[error("`{field}` {problem}")]
    Invalid { field: String, problem: String },

    #[error("{0} is taken")]
    Taken(Key),

    #[error("there is no such link")]
    NotFound,

    /// Nothing was changed, and the call may be tried again.
    #[error("too many writes are waiting")]
    Busy,

    #[error("the server is stopping")]
    Closing,

    #[error("{0}; run `shunt check`")]
    Damaged(#[from] Damage),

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
