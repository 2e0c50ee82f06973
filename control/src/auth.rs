//! Who may call the API.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use sha2::{Digest, Sha256};

use crate::problem::Problem;
use crate::routes::App;

/// Only hashes are compared, so the time that a comparison takes says nothing about a key.
pub struct AdminKeys(Vec<[u8; 32]>);

impl AdminKeys {
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self(keys.into_iter().map(|key| Sha256::digest(key).into()).collect())
    }

    fn accepts(&self, key: &str) -> bool {
        self.0.contains(&Sha256::digest(key).into())
    }
}

pub(crate) async fn require_admin(State(app): State<App>, request: Request, next: Next) -> Result<Response, Problem> {
    let detail = match bearer(request.headers()) {
        Some(key) if app.keys.accepts(key) => return Ok(next.run(request).await),
        Some(_) => "the key is not known",
        None => "send the header `Authorization: Bearer KEY`",
    };
    Err(Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}
