use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shunt_engine::{Damage, Key};

#[derive(Debug, Clone, thiserror::Error, Serialize)]
#[serde(into = "Sent")]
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

    /// It is to be tried at the slot's new home.
    #[error("the link is moving to another group, and nothing was changed")]
    Moved,

    /// Another group has not been reached, and nothing was changed there.
    #[error("{0}")]
    Away(String),

    /// Another group has failed. It says whether the write may still be made.
    #[error("{0}")]
    Elsewhere(String),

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

/// As one group tells another. What is about a node's own state goes as text.
#[derive(Serialize, Deserialize)]
enum Sent {
    Invalid(String, String),
    Refused(String),
    Taken(Key),
    NoLink,
    Forbidden(String),
    Conflict(String),
    Changed,
    OverQuota(u64),
    KeyReused,
    Busy,
    Unchecked,
    Moved,
    Away(String),
    Elsewhere(String),
}

impl From<Error> for Sent {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { field, problem } => Self::Invalid(field, problem),
            Error::Refused(why) => Self::Refused(why),
            Error::Taken(key) => Self::Taken(key),
            Error::NotFound("link") => Self::NoLink,
            Error::Forbidden(why) => Self::Forbidden(why),
            Error::Conflict(why) => Self::Conflict(why),
            Error::Changed => Self::Changed,
            Error::OverQuota(quota) => Self::OverQuota(quota),
            Error::KeyReused => Self::KeyReused,
            Error::Busy => Self::Busy,
            Error::Unchecked => Self::Unchecked,
            Error::Moved => Self::Moved,
            Error::Away(why) => Self::Away(why),
            other => Self::Elsewhere(other.to_string()),
        }
    }
}

/// A derived one would borrow the `&'static str`s from its input.
impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Sent::deserialize(input).map(Self::from)
    }
}

impl From<Sent> for Error {
    fn from(sent: Sent) -> Self {
        match sent {
            Sent::Invalid(field, problem) => Self::Invalid { field, problem },
            Sent::Refused(why) => Self::Refused(why),
            Sent::Taken(key) => Self::Taken(key),
            Sent::NoLink => Self::NotFound("link"),
            Sent::Forbidden(why) => Self::Forbidden(why),
            Sent::Conflict(why) => Self::Conflict(why),
            Sent::Changed => Self::Changed,
            Sent::OverQuota(quota) => Self::OverQuota(quota),
            Sent::KeyReused => Self::KeyReused,
            Sent::Busy => Self::Busy,
            Sent::Unchecked => Self::Unchecked,
            Sent::Moved => Self::Moved,
            Sent::Away(why) => Self::Away(why),
            Sent::Elsewhere(why) => Self::Elsewhere(why),
        }
    }
}

impl Error {
    /// Whether it says nothing of the request, but only that a group could not judge it.
    pub fn is_outage(&self) -> bool {
        matches!(Sent::from(self.clone()), Sent::Busy | Sent::Moved | Sent::Away(_) | Sent::Elsewhere(_))
    }

    pub fn invalid(field: &str, problem: impl ToString) -> Self {
        Self::Invalid { field: field.to_owned(), problem: problem.to_string() }
    }
}

impl From<shunt_snapshot::Error> for Error {
    fn from(error: shunt_snapshot::Error) -> Self {
        Self::Storage(Arc::new(error))
    }
}

/// For another group.
impl From<shunt_clicks::Error> for Error {
    fn from(error: shunt_clicks::Error) -> Self {
        // It may name a server and quote its answer, which is not for an account to see.
        tracing::warn!("{error}");
        Self::Elsewhere("the figures cannot be reached now".into())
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
