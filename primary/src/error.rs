//! Why a request failed, and whether its write may have been made all the same.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use shunt_engine::{Damage, Key};

/// Each kind of failure has its own type, and converts into this one with `?` or `into`.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Consensus(#[from] ConsensusError),
    #[error(transparent)]
    Routing(#[from] RoutingError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// What became of a write that ended in an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteOutcome {
    /// The write was not made, and never will be.
    NotApplied,
    /// The write may have been made, or may still be.
    Unknown,
}

/// The request was judged and turned down. Sending it again gives the same answer until the data changes.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Refusal {
    /// `problem` continues a sentence that starts with the field's name.
    #[error("`{field}` {problem}")]
    Invalid { field: String, problem: String },

    /// The target is well formed, but policy does not allow it.
    #[error("the target {0}")]
    TargetDenied(String),

    #[error("{0} is taken")]
    Taken(Key),

    /// The resource does not exist, or it belongs to another account.
    #[error("there is no such {0}")]
    NotFound(Resource),

    #[error("{0}")]
    Forbidden(String),

    /// The request is valid, but not in the present state.
    #[error("{0}")]
    Conflict(String),

    #[error("the link has changed since the ETag in If-Match was given")]
    LinkChanged,
    #[error("the ruleset is not as `If-Match` or `If-None-Match` expects")]
    RulesetChanged,

    #[error("the account has made its {0} links for this month")]
    OverQuota(u64),

    #[error("this Idempotency-Key was used for another request")]
    IdempotencyKeyReused,
}

/// A kind of thing that a request can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Account,
    Change,
    Domain,
    File,
    Key,
    Link,
    Person,
    Plan,
    Route,
    Rule,
    Ruleset,
    Webhook,
}

/// This node could not read or write its data.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StorageError {
    #[error("{0}; run `shunt check`")]
    Damaged(Damage),

    #[error("stored data needs a newer shunt")]
    TooNew,

    /// Every request of a failed commit batch shares the cause.
    #[error(transparent)]
    Disk(Arc<shunt_snapshot::Error>),
}

/// The voters did not agree on the write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ConsensusError {
    /// The write was never proposed.
    #[error("no majority of the voters can be reached, and the write was not made")]
    NoQuorum,

    /// The write was proposed, so a later leader may commit it.
    #[error("no majority of the voters confirmed the write in time, and it may still be made")]
    Unconfirmed,

    /// The request was forwarded to the primary, and no answer came back.
    #[error("the primary did not answer; if this was a write, it may still be made")]
    PrimaryUnanswered,
}

/// The request did not get an answer from the group that owns its slot.
#[derive(Debug, Clone, thiserror::Error)]
pub enum RoutingError {
    /// The request can be tried again at the slot's new owner.
    #[error("the link is moving to another group, and nothing was changed")]
    SlotMoved,

    /// The request never reached the other group.
    #[error("{0}")]
    GroupUnreachable(String),

    /// The other group may have received the request, and then failed or did not answer.
    #[error("{0}")]
    RemoteFailure(String),
}

/// This node cannot take the request now. It may be tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("too many writes are waiting")]
    Busy,

    #[error("the target's reputation cannot be checked now")]
    ReputationUnchecked,

    #[error("the stats cannot be reached now")]
    StatsUnreachable,

    /// The outcome is unknown if the work had been handed to a thread that ended without answering.
    #[error("the server is stopping")]
    Closing(WriteOutcome),
}

impl Error {
    pub fn invalid(field: &str, problem: impl ToString) -> Self {
        Refusal::Invalid { field: field.to_owned(), problem: problem.to_string() }.into()
    }

    /// Says whether the write that ended in this error may have been made. In doubt, it is unknown.
    pub fn write_outcome(&self) -> WriteOutcome {
        match self {
            Self::Refused(_) => WriteOutcome::NotApplied,
            Self::Storage(error) => error.write_outcome(),
            Self::Consensus(error) => error.write_outcome(),
            Self::Routing(error) => error.write_outcome(),
            Self::Unavailable(error) => error.write_outcome(),
        }
    }

    /// Whether the error says nothing about the request, but only that a group could not judge it.
    ///
    /// A failed reputation check is a judgement: the server is set to refuse targets that it cannot check.
    pub fn is_outage(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::Unavailable(Unavailable::ReputationUnchecked))
    }
}

impl StorageError {
    fn write_outcome(&self) -> WriteOutcome {
        match self {
            Self::Damaged(_) => WriteOutcome::NotApplied,
            // What could not be decoded may be the answer to a write that was made.
            Self::TooNew => WriteOutcome::Unknown,
            // After a failed sync the record may be on the disk, and a restart would then apply it.
            Self::Disk(cause) if matches!(**cause, shunt_snapshot::Error::Stopped(_)) => WriteOutcome::Unknown,
            // The log cuts off a record that it could not write in full.
            Self::Disk(_) => WriteOutcome::NotApplied,
        }
    }
}

impl ConsensusError {
    fn write_outcome(self) -> WriteOutcome {
        match self {
            Self::NoQuorum => WriteOutcome::NotApplied,
            Self::Unconfirmed | Self::PrimaryUnanswered => WriteOutcome::Unknown,
        }
    }
}

impl RoutingError {
    fn write_outcome(&self) -> WriteOutcome {
        match self {
            Self::SlotMoved | Self::GroupUnreachable(_) => WriteOutcome::NotApplied,
            Self::RemoteFailure(_) => WriteOutcome::Unknown,
        }
    }
}

impl Unavailable {
    fn write_outcome(self) -> WriteOutcome {
        match self {
            Self::Busy | Self::ReputationUnchecked | Self::StatsUnreachable => WriteOutcome::NotApplied,
            Self::Closing(outcome) => outcome,
        }
    }
}

/// The API builds its error codes from these words, such as `link_not_found`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Account => "account",
            Self::Change => "change",
            Self::Domain => "domain",
            Self::File => "file",
            Self::Key => "key",
            Self::Link => "link",
            Self::Plan => "plan",
            Self::Route => "route",
            Self::Rule => "rule",
            Self::Ruleset => "ruleset",
            Self::Person => "person",
            Self::Webhook => "webhook",
        })
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        StorageError::Damaged(damage).into()
    }
}

impl From<shunt_snapshot::Error> for Error {
    fn from(error: shunt_snapshot::Error) -> Self {
        StorageError::Disk(Arc::new(error)).into()
    }
}

impl From<shunt_clicks::Error> for Error {
    fn from(error: shunt_clicks::Error) -> Self {
        match error {
            shunt_clicks::Error::Storage(error) => error.into(),
            shunt_clicks::Error::Log(_) => ConsensusError::Unconfirmed.into(),
            error => {
                // The cause may name a server and quote its answer, which an account must not see.
                tracing::warn!("{error}");
                Unavailable::StatsUnreachable.into()
            }
        }
    }
}

pub(crate) trait InField<T> {
    /// Blames a field of the request for the problem.
    fn in_field(self, field: &str) -> Result<T, Error>;
}

impl<T, E: ToString> InField<T> for Result<T, E> {
    fn in_field(self, field: &str) -> Result<T, Error> {
        self.map_err(|problem| Error::invalid(field, problem))
    }
}
