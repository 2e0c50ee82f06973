//! The routes under `/v1/links`.

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shunt_engine::{Code, Host, Key, Link, Status, Target, UnixSeconds};
use shunt_primary::{Details, Error, NewLink, parse_host, unix_now};

use crate::body::Json;
use crate::problem::Problem;
use crate::routes::App;

const ESCAPED_IN_ROUTE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) async fn create(
    State(app): State<App>,
    Json(object): Json<Map<String, Value>>,
) -> Result<impl IntoResponse, Problem> {
    let new = NewLink::from_json(object, unix_now())?;
    let shown = show(&app, app.primary.write(|changes| changes.create(new)).await?)?;
    let query = shown.domain.as_ref().map_or(String::new(), |host| format!("?domain={}", host.as_str()));
    let route = format!("/v1/links/{}{query}", utf8_percent_encode(&shown.code, ESCAPED_IN_ROUTE));
    Ok((StatusCode::CREATED, [(header::LOCATION, route)], Json(shown)))
}

pub(crate) async fn get(State(app): State<App>, Named(link): Named) -> Result<Json<Shown>, Problem> {
    show(&app, link).map(Json)
}

pub(crate) async fn delete(State(app): State<App>, Named(link): Named) -> Result<StatusCode, Problem> {
    app.primary.write(move |changes| changes.delete(&link.key)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The link that `{code}` and `?domain` name, in whatever state.
pub(crate) struct Named(Link);

impl FromRequestParts<App> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Parameters {
            domain: Option<String>,
        }
        let invalid_domain = |problem| Error::invalid("domain", problem);
        let Query(Parameters { domain }) = Query::try_from_uri(&parts.uri)
            .map_err(|_| invalid_domain("is the only parameter of this route, and is given once".to_owned()))?;
        let host = domain.filter(|text| !text.is_empty()).map(|text| parse_host(&text)).transpose();
        let host = host.map_err(invalid_domain)?;
        let Path::<String>(text) = Path::from_request_parts(parts, app).await.map_err(|_| Error::NotFound)?;

        // An imported path may hold an escape that no text spells, such as `%2F`. It is shown with the escape.
        let escaped = Code::from_path(&text).ok().filter(|code| text.contains('%') && code.to_text() == text);
        let view = app.primary.reader().load();
        for code in Code::from_text(&text).into_iter().chain(escaped) {
            if let Some(link) = view.get(&Key { host: host.clone(), code }).map_err(Error::from)? {
                return Ok(Self(link));
            }
        }
        Err(Error::NotFound.into())
    }
}

#[derive(Serialize)]
pub(crate) struct Shown {
    code: String,
    short_url: String,
    long_url: Target,
    domain: Option<Host>,
    state: shunt_engine::State,
    created_at: Option<String>,
    starts_at: Option<String>,
    expires_at: Option<String>,
    redirect_status: Status,
    max_age: Option<u32>,
    forward_query: bool,
    ignore_case: bool,
    pattern: bool,
    track: bool,
    title: Option<String>,
    tags: Vec<String>,
    metadata: Option<Value>,
}

fn show(app: &App, link: Link) -> Result<Shown, Problem> {
    let unreadable =
        || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "data_too_new", "this link needs a newer shunt");
    let details = Details::of(&link).ok_or_else(unreadable)?;
    let Link { key, target, rules, .. } = link;
    Ok(Shown {
        code: key.code.to_text(),
        short_url: app.base_url.short_url(&key),
        long_url: target,
        domain: key.host,
        state: rules.state(unix_now()),
        created_at: rfc_3339(details.created_at),
        starts_at: rules.starts_at.and_then(rfc_3339),
        expires_at: rules.expires_at.and_then(rfc_3339),
        redirect_status: rules.status,
        max_age: rules.max_age,
        forward_query: rules.forward_query,
        ignore_case: rules.ignore_case,
        pattern: rules.pattern_rank.is_some(),
        track: !rules.untracked,
        title: details.title,
        tags: details.tags,
        metadata: details.metadata.and_then(|text| serde_json::from_str(&text).ok()),
    })
}

fn rfc_3339(seconds: UnixSeconds) -> Option<String> {
    Some(Timestamp::from_second(seconds.try_into().ok()?).ok()?.to_string())
}
