//! Errors as RFC 9457 problem documents. The status and the code of every use case's error are chosen here.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use shunt_primary::{Error, Refusal, RoutingError, StorageError, Unavailable};
use shunt_runtime::panics::Panicked;
use shunt_service::cluster::{ClusterError, NodeProblem};
use shunt_service::sign_in::{ProviderError, SignInError};
use utoipa::ToSchema;

use super::json::Json;

#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct Problem {
    r#type: &'static str,
    title: &'static str,
    pub status: u16,
    /// It never changes, so programs may branch on it.
    code: String,
    pub detail: String,
    /// The field or parameter at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[schema(required = false)]
    write_outcome: WriteOutcome,
}

/// Says whether a request that failed has changed anything. It means nothing for a read.
///
/// `not_applied`: nothing was changed, and nothing will be. `unknown`: all or part of the change may have been made, or may
/// still be. `applied`: the change is durable. A node of an earlier release leaves the field out, which means `unknown`.
#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WriteOutcome {
    NotApplied,
    Unknown,
    Applied,
}

impl From<shunt_primary::WriteOutcome> for WriteOutcome {
    fn from(outcome: shunt_primary::WriteOutcome) -> Self {
        match outcome {
            shunt_primary::WriteOutcome::NotApplied => Self::NotApplied,
            shunt_primary::WriteOutcome::Unknown => Self::Unknown,
        }
    }
}

impl Problem {
    pub const MEDIA_TYPE: &str = "application/problem+json";

    /// Makes the problem of a request that has changed nothing.
    pub fn new(status: StatusCode, code: &str, detail: impl ToString) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: code.to_owned(),
            detail: detail.to_string(),
            field: None,
            write_outcome: WriteOutcome::NotApplied,
        }
    }

    pub fn with_outcome(self, write_outcome: WriteOutcome) -> Self {
        Self { write_outcome, ..self }
    }

    /// Makes a refused target the fault of this field, in a request that has no `long_url`.
    pub fn with_target_in(self, field: &str) -> Self {
        if self.code == "target_refused" { Self { field: Some(field.to_owned()), ..self } } else { self }
    }

    /// The cause may name other nodes, so an account is not shown it.
    pub fn no_primary(problem: Option<NodeProblem>, shows_cause: bool) -> Self {
        let mut detail = "no primary can be reached, and nothing was changed".to_owned();
        if let Some(problem) = problem.as_ref().filter(|_| shows_cause) {
            detail = format!("{detail}: {}", problem.cause);
        }
        if problem.is_some_and(|problem| problem.is_disk_full) {
            Self::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", detail)
        } else {
            Self::new(StatusCode::SERVICE_UNAVAILABLE, "no_quorum", detail)
        }
    }

    /// Corrects the answer to a request that failed after a part of it was made. Any other answer stays as it is.
    pub fn after_partial_write(mut response: Response) -> Response {
        match response.extensions_mut().remove::<Self>() {
            Some(problem) => problem.with_outcome(WriteOutcome::Unknown).into_response(),
            None => response,
        }
    }

    fn of_refusal(refusal: &Refusal) -> Self {
        let (status, code, field) = match refusal {
            Refusal::Invalid { field, .. } => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_field", Some(field.as_str())),
            Refusal::TargetDenied(_) => (StatusCode::UNPROCESSABLE_ENTITY, "target_refused", Some("long_url")),
            Refusal::IdempotencyKeyReused => {
                (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", Some("Idempotency-Key"))
            }
            Refusal::Taken(_) => (StatusCode::CONFLICT, "alias_taken", Some("alias")),
            Refusal::Conflict(_) => (StatusCode::CONFLICT, "conflict", None),
            Refusal::NotFound(kind) => {
                return Self::new(StatusCode::NOT_FOUND, &format!("{kind}_not_found"), refusal);
            }
            Refusal::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden", None),
            Refusal::OverQuota(_) => (StatusCode::FORBIDDEN, "quota_exceeded", None),
            Refusal::RulesetChanged => (StatusCode::PRECONDITION_FAILED, "ruleset_changed", None),
            Refusal::LinkChanged => (StatusCode::PRECONDITION_FAILED, "link_changed", None),
        };
        Self { field: field.map(str::to_owned), ..Self::new(status, code, refusal) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::Refused(refusal) => return Self::of_refusal(refusal),
            Error::Storage(storage) => status_and_code(storage),
            Error::Consensus(_) => (StatusCode::SERVICE_UNAVAILABLE, "no_quorum"),
            Error::Routing(RoutingError::SlotMoved) => (StatusCode::SERVICE_UNAVAILABLE, "slot_moving"),
            Error::Routing(RoutingError::GroupUnreachable(_) | RoutingError::RemoteFailure(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "group_unavailable")
            }
            Error::Unavailable(Unavailable::Busy) => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            Error::Unavailable(Unavailable::ReputationUnchecked) => {
                (StatusCode::SERVICE_UNAVAILABLE, "reputation_unavailable")
            }
            Error::Unavailable(Unavailable::StatsUnreachable) => (StatusCode::SERVICE_UNAVAILABLE, "stats_unavailable"),
            Error::Unavailable(Unavailable::Closing(_)) => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        };
        Self::new(status, code, &error).with_outcome(error.write_outcome().into())
    }
}

fn status_and_code(error: &StorageError) -> (StatusCode, &'static str) {
    match error {
        StorageError::Damaged(_) => (StatusCode::INTERNAL_SERVER_ERROR, "data_damaged"),
        StorageError::TooNew => (StatusCode::INTERNAL_SERVER_ERROR, "data_too_new"),
        StorageError::Disk(cause) => match **cause {
            shunt_snapshot::Error::Full { .. } => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
            shunt_snapshot::Error::Stopped(_) => (StatusCode::SERVICE_UNAVAILABLE, "writes_stopped"),
            shunt_snapshot::Error::Damaged { .. } => (StatusCode::INTERNAL_SERVER_ERROR, "data_damaged"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "storage_failed"),
        },
    }
}

impl From<Panicked> for Problem {
    fn from(_: Panicked) -> Self {
        let detail = "a bug in shunt has ended the request, and the server's log has the details";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", detail).with_outcome(WriteOutcome::Unknown)
    }
}

impl From<shunt_lists::Error> for Problem {
    fn from(error: shunt_lists::Error) -> Self {
        match error {
            shunt_lists::Error::Refused(reason) | shunt_lists::Error::NotAList(reason) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_list", reason)
            }
            shunt_lists::Error::Table(error) => error.into(),
            // The upload has broken off, or the thread that reads it could not start.
            shunt_lists::Error::Io(error) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "busy", error),
        }
    }
}

impl From<SignInError> for Problem {
    fn from(error: SignInError) -> Self {
        match error {
            SignInError::Request(error) => error.into(),
            SignInError::Provider(ProviderError::Refused(_)) => {
                Self::new(StatusCode::FORBIDDEN, "sign_in_refused", error)
            }
            SignInError::Provider(_) => Self::new(StatusCode::BAD_GATEWAY, "provider_unavailable", error),
        }
    }
}

impl From<ClusterError> for Problem {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Request(error) => error.into(),
            ClusterError::Unconfirmed { reason, write_outcome } => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "cluster_unchanged", reason)
                    .with_outcome(write_outcome.into())
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it was made from a status");
        let mut response = (status, [(header::CONTENT_TYPE, Self::MEDIA_TYPE)], Json(&self)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        if let Some((name, value)) = advice {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        // `after_partial_write` looks for it there.
        response.extensions_mut().insert(self);
        response
    }
}
