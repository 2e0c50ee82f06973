//! Reads what a request says in its path and its query.

use std::str::FromStr;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use shunt_engine::Host;
use shunt_primary::{Error, Id, Refusal, Resource, parse_host};
use utoipa::IntoParams;

use super::problem::Problem;

/// It may go with any request, and the dispatcher handles it.
pub(crate) const WAIT_FOR_EDGES: &str = "wait=edges";

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// The query's parameters. An error names the one at fault. An empty value counts as absent, as a form sends it.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let given = pairs.filter(|pair| pair.split_once('=').is_none_or(|(_, value)| !value.is_empty()));
        let given = given.filter(|&pair| pair != WAIT_FOR_EDGES);
        let query = given.collect::<Vec<_>>().join("&");
        let deserializer = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(deserializer).map(Self).map_err(|error| {
            let name = error.path().iter().next().map_or("query".into(), ToString::to_string);
            Error::invalid(&name, format!("is wrong: {:.200}", error.inner().to_string())).into()
        })
    }
}

/// The route's variable segments, decoded. Bytes that are not text name nothing, and so get 404.
pub(crate) struct Segments<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Segments<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let resource = if parts.uri.path().starts_with("/v1/links/") { Resource::Link } else { Resource::Route };
        let segments = Path::from_request_parts(parts, state).await;
        Ok(Self(segments.map_err(|_| Error::from(Refusal::NotFound(resource)))?.0))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    cursor: Option<String>,
}

impl Paging {
    pub fn cursor<T: FromStr>(&self) -> Result<Option<T>, Error> {
        parse_cursor(self.cursor.as_deref())
    }
}

pub(crate) fn parse_cursor<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>, Error> {
    cursor.map(str::parse).transpose().map_err(|_| Error::invalid("cursor", "is not the `next_cursor` of a page"))
}

pub(crate) fn page_size(limit: Option<usize>) -> Result<usize, Error> {
    let size = limit.unwrap_or(DEFAULT_PAGE_SIZE);
    if (1..=MAX_PAGE_SIZE).contains(&size) { Ok(size) } else { Err(Error::invalid("limit", "must be from 1 to 1000")) }
}

/// Text that is no id names no such resource.
pub(crate) fn parse_id(resource: Resource, text: &str) -> Result<Id, Error> {
    text.parse().map_err(|()| Refusal::NotFound(resource).into())
}

/// Reads the parameter `domain`.
pub(crate) fn parse_domain(domain: Option<String>) -> Result<Option<Host>, Error> {
    domain.as_deref().map(parse_host).transpose().map_err(|problem| Error::invalid("domain", problem))
}
