//! Reads a request's body, within the limits on its size and its time.

use std::time::Duration;

use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use shunt_primary::Object;
use tokio::time::{Instant, timeout, timeout_at};

use super::body_budget::{self, MAX_BODY_BYTES, Reservation, SMALL_BODY_BYTES};
use super::caller::caller_of;
use super::problem::Problem;

/// A parsed value takes a hundred bytes or more, however few it was sent in.
const MAX_JSON_VALUES: usize = 300_000;
pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// A whole body within the limits. No `Content-Type` is asked for, since `curl -d` gets it wrong.
pub(crate) struct RawBody {
    bytes: Bytes,
    _reservation: Option<Reservation>,
}

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (parts, mut body) = request.into_parts();
        let caller = caller_of(&parts);
        let declared_bytes = body.size_hint().exact();
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        let mut reservation = None;
        let mut received = Vec::new();
        loop {
            let known_bytes = declared_bytes.unwrap_or(received.len() as u64);
            if known_bytes > MAX_BODY_BYTES as u64 {
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "the body is over 16 MiB"));
            }
            // A chunked body needs no reservation until it has shown that it is large.
            if known_bytes > SMALL_BODY_BYTES && reservation.is_none() {
                let max_bytes = declared_bytes.unwrap_or(MAX_BODY_BYTES as u64);
                reservation = Some(body_budget::reserve(caller.account, max_bytes).await);
                deadline = Instant::now() + BODY_TIMEOUT;
                received.reserve_exact(declared_bytes.unwrap_or(0) as usize);
            }
            match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => received.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Ok(None) => return Ok(Self { bytes: received.into(), _reservation: reservation }),
                Ok(Some(Err(error))) => return Err(Problem::new(StatusCode::BAD_REQUEST, "body_unreadable", error)),
                Err(_) => return Err(too_slow()),
            }
        }
    }
}

fn too_slow() -> Problem {
    Problem::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", "the body took too long")
}

/// Stands for a file's bytes in the OpenAPI document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it is only for the OpenAPI document")]
pub(crate) struct FileBytes(Vec<u8>);

impl RawBody {
    /// The memory stays reserved for as long as the body lives.
    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }
}

/// A body that is meant to be JSON, and has not too many values.
pub(crate) struct JsonBody(RawBody);

impl<S: Sync> FromRequest<S> for JsonBody {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let body = RawBody::from_request(request, state).await?;
        if body.bytes.len() > MAX_JSON_VALUES && values_in(&body.bytes) > MAX_JSON_VALUES {
            let detail = format!("the body holds more than {MAX_JSON_VALUES} values");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail));
        }
        Ok(Self(body))
    }
}

impl JsonBody {
    pub fn size(&self) -> usize {
        self.0.bytes.len()
    }

    /// This is the quick way to read a body. It does not say what is wrong with one that is not valid.
    pub fn parse_if_valid<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(str::from_utf8(&self.0.bytes).ok()?).ok().map(|Object(fields)| fields)
    }

    pub fn object(&self) -> Result<Map<String, Value>, Problem> {
        parse_object(&self.0.bytes)
    }
}

fn parse_object(json: &[u8]) -> Result<Map<String, Value>, Problem> {
    serde_json::from_slice(json).map_err(|error| match error.is_data() {
        true => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_body", "the body must be a JSON object"),
        false => Problem::new(StatusCode::BAD_REQUEST, "malformed_json", format!("the body is not JSON: {error}")),
    })
}

/// Returns an upper bound. Every value but the outermost follows one of the marks that are counted.
fn values_in(json: &[u8]) -> usize {
    let mut in_string = false;
    let mut escaped = false;
    let starts_a_value = |&&byte: &&u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    json.iter().filter(starts_a_value).count()
}

/// A JSON object. An error names the field at fault.
pub(crate) struct Fields<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Fields<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        Ok(Self(shunt_primary::read_object(JsonBody::from_request(request, state).await?.object()?)?))
    }
}

/// Like [`Fields`], for a route that needs no key. Its sender gets no share of the memory for large bodies.
pub(crate) struct SmallFields<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for SmallFields<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let received = timeout(BODY_TIMEOUT, to_bytes(request.into_body(), SMALL_BODY_BYTES as usize)).await;
        let too_large = |_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "the body is over 64 KiB");
        let bytes = received.map_err(|_| too_slow())?.map_err(too_large)?;
        Ok(Self(shunt_primary::read_object(parse_object(&bytes)?)?))
    }
}
