//! The route that adds clicks from a CDN's log.

use std::net::IpAddr;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use shunt_clicks::{Added, Logged};
use shunt_engine::limits::REQUEST_TARGET_BYTES;
use shunt_engine::{Key, Resolver, UnixSeconds, Visit};
use shunt_primary::{Caller, Error, unix_now};
use utoipa::ToSchema;

use super::blocking;
use crate::auth::Admin;
use crate::body::{Fields, Json};
use crate::problem::Problem;
use crate::routes::App;

/// Clocks differ, but not by this much.
const FUTURE_SECONDS: u64 = 86_400;

/// A redirect that a cache gave.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoggedClick {
    /// In Unix seconds.
    pub time: u64,
    /// A hash that tells it from every other click of that second. It is the same each time the click is sent.
    pub id: u64,
    pub host: Option<String>,
    /// As it was requested, with its slash.
    pub path: String,
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    pub agent: Option<String>,
    pub referrer: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoggedClicks {
    #[schema(max_items = 10_000)]
    pub clicks: Vec<LoggedClick>,
}

impl LoggedClicks {
    pub const MOST: usize = 10_000;
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct AddedClicks {
    /// Those of bots included.
    pub counted: u64,
    /// Counted before.
    pub repeated: u64,
    /// Older than the retention, or in the future.
    pub out_of_time: u64,
    /// No tracked link answers for the path.
    pub no_link: u64,
}

/// Add clicks that a CDN answered from its cache
#[utoipa::path(post, path = "/v1/clicks", request_body = LoggedClicks, responses(
    (status = 200, description = "What became of them", body = AddedClicks),
))]
pub(super) async fn add_clicks(
    State(app): State<App>,
    _: Admin,
    Fields(LoggedClicks { mut clicks }): Fields<LoggedClicks>,
) -> Result<Json<AddedClicks>, Problem> {
    if clicks.len() > LoggedClicks::MOST {
        return Err(Error::invalid("clicks", format!("holds more than {}", LoggedClicks::MOST)).into());
    }
    blocking(move || {
        let (given, latest) = (clicks.len(), unix_now() + FUTURE_SECONDS);
        clicks.retain(|click| click.time <= latest);
        let (timely, mut resolver) = (clicks.len(), Resolver::new(app.primary.policy().gone_seconds));
        let resolved = clicks.into_iter().filter_map(|click| resolve(&app, &mut resolver, click).transpose());
        let resolved = resolved.collect::<Result<Vec<_>, _>>()?;
        let no_link = (timely - resolved.len()) as u64;
        let Added { counted, repeated, too_old } = app.clicks.add_logged(resolved)?;
        Ok(Json(AddedClicks { counted, repeated, out_of_time: too_old + (given - timely) as u64, no_link }))
    })
    .await
}

/// By the rules of a visit at the click's time.
fn resolve(app: &App, resolver: &mut Resolver, click: LoggedClick) -> Result<Option<Logged>, Error> {
    let LoggedClick { time, id, host, path, address, agent, referrer } = click;
    let (path, query) = path.split_once('?').unwrap_or((&path, ""));
    let Some(path) = path.strip_prefix('/').filter(|path| path.len() + query.len() < REQUEST_TARGET_BYTES) else {
        return Ok(None);
    };
    let (view, host) = (app.primary.reads().table.load(), host.unwrap_or_default());
    let visit = Visit { host: host.as_bytes(), path: path.as_bytes(), query: query.as_bytes() };
    let aim = resolver.aim(&view, &visit);
    let (_, hit) = resolver.resolve(&view, &visit, aim, time, &mut Vec::new(), |_, _| {});
    let Some(key) = hit.filter(|hit| hit.is_tracked).map(|hit| hit.key()) else { return Ok(None) };
    let hides_another = key.host.is_some() && view.get(&Key { host: None, code: key.code.clone() })?.is_some();
    let was_there = |second: UnixSeconds, link: &shunt_primary::Kept| {
        !link.details.reuses_code && !hides_another || second >= link.details.created_at
    };
    Ok(app.primary.reads().link(&Caller::LOCAL, &key)?.filter(|link| was_there(time, link)).map(|link| Logged {
        second: time,
        // Keyed, or a guess at the address in the line could be checked against it.
        hash: xxhash_rust::xxh3::xxh3_64_with_seed(&id.to_le_bytes(), app.primary.reads().visitor_key),
        link: link.as_clicked(),
        key,
        address: address.unwrap_or([0; 4].into()),
        agent: agent.unwrap_or_default(),
        referrer: referrer.unwrap_or_default(),
    }))
}
