//! Errors as RFC 9457 problem documents. Every status that an error gets is chosen here.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use shunt_primary::Error;
use shunt_snapshot::Error as Storage;

pub(crate) struct Problem {
    status: StatusCode,
    /// Stable: programs branch on it.
    code: &'static str,
    detail: String,
    field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self { status, code, detail: detail.to_string(), field: None }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code, field) = match &error {
            Error::Invalid { field, .. } => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_field", Some(field.as_str())),
            Error::Taken(_) => (StatusCode::CONFLICT, "alias_taken", Some("alias")),
            Error::NotFound => (StatusCode::NOT_FOUND, "link_not_found", None),
            Error::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy", None),
            Error::Closing => (StatusCode::SERVICE_UNAVAILABLE, "stopping", None),
            Error::Damaged(_) => (StatusCode::INTERNAL_SERVER_ERROR, "data_damaged", None),
            Error::Storage(storage) => match **storage {
                Storage::Full { .. } => (StatusCode::INSUFFICIENT_STORAGE, "disk_full", None),
                Storage::Stopped(_) => (StatusCode::SERVICE_UNAVAILABLE, "writes_stopped", None),
                _ => (StatusCode::SERVICE_UNAVAILABLE, "storage_failed", None),
            },
        };
        Self { field: field.map(str::to_owned), ..Self::new(status, code, &error) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, code, detail, field } = self;
        let mut document = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "code": code,
            "detail": detail,
        });
        if let Some(field) = field {
            document["field"] = field.into();
        }
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], format!("{document}\n")).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
