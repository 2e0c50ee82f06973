//! JSON bodies, in and out.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use shunt_primary::Object;

use crate::body_room::{self, Place};
use crate::problem::Problem;

const BODY_BYTES: usize = 16 << 20;
/// A parsed value takes a hundred bytes or more, however few it was sent in.
const BODY_VALUES: usize = 300_000;
const BODY_TIME: Duration = Duration::from_secs(60);

/// A whole body within the limits. No `Content-Type` is asked for, since `curl -d` gets it wrong.
pub(crate) struct RawBody(pub Bytes, pub Place);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "the body is over 16 MiB");
        if request.body().size_hint().lower() > BODY_BYTES as u64 {
            return Err(too_large());
        }
        let place = body_room::enter(request.body().size_hint().upper().unwrap_or(BODY_BYTES as u64)).await;
        let reading = Limited::new(request.into_body(), BODY_BYTES).collect();
        let bytes = match tokio::time::timeout(BODY_TIME, reading).await {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(error)) => return Err(Problem::new(StatusCode::BAD_REQUEST, "body_unreadable", error)),
            Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", "the body took too long")),
        };
        Ok(Self(bytes, place))
    }
}

/// One that is to be JSON.
pub(crate) struct Body(Bytes, #[expect(dead_code, reason = "it is only held")] Place);

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let RawBody(bytes, place) = RawBody::from_request(request, state).await?;
        if bytes.len() > BODY_VALUES && values_in(&bytes) > BODY_VALUES {
            let detail = format!("the body holds more than {BODY_VALUES} values");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail));
        }
        Ok(Self(bytes, place))
    }
}

impl Body {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// The quick way, for a body with no fault in it.
    pub fn if_sound<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(str::from_utf8(&self.0).ok()?).ok().map(|Object(fields)| fields)
    }

    pub fn object(&self) -> Result<Map<String, Value>, Problem> {
        serde_json::from_slice(&self.0).map_err(|error| match error.is_data() {
            true => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_body", error),
            false => Problem::new(StatusCode::BAD_REQUEST, "malformed_json", format!("the body is not JSON: {error}")),
        })
    }
}

/// At least as many as there are: every value but the outermost follows one of these marks.
fn values_in(json: &[u8]) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let starts_a_value = |&&byte: &&u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    json.iter().filter(starts_a_value).count()
}

/// A body whose errors name the field at fault.
pub(crate) struct Fields<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Fields<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        Ok(Self(shunt_primary::read_object(Body::from_request(request, state).await?.object()?)?))
    }
}

pub(crate) struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        JsonText(serde_json::to_vec(&self.0).expect("an answer is plain data")).into_response()
    }
}

/// JSON that has been written already.
pub(crate) struct JsonText(pub Vec<u8>);

impl IntoResponse for JsonText {
    fn into_response(mut self) -> Response {
        self.0.push(b'\n');
        let mut response = Response::new(self.0.into());
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
