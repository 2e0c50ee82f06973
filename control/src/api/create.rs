//! The routes that make links.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shunt_engine::Target;
use shunt_primary::{
    Attempt, Caller, Created, Error, ImportBatch, Imported, LinkRequest, NewLink, read_object, unix_now,
};
use utoipa::{IntoParams, ToSchema};

use super::blocking;
use super::shown::Link;
use crate::auth::{Admin, Writing};
use crate::body::{Fields, Json};
use crate::problem::Problem;
use crate::routes::App;

const BATCH_LINKS: usize = 1000;
const KEY_BYTES: usize = 255;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct Once {
    /// For 24 hours, the same request with the same key gets the first answer.
    #[param(rename = "Idempotency-Key", min_length = 1, max_length = 255, nullable = false)]
    _key: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    #[schema(value_type = Vec<Object>, max_items = 1000)]
    links: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
struct BatchResults {
    /// One for each link, in order.
    results: Vec<BatchResult>,
}

#[derive(Serialize, ToSchema)]
struct BatchResult {
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

/// A whole answer, in a shape that can be stored for a retry.
#[derive(Serialize, Deserialize)]
struct Reply {
    status: u16,
    route_and_etag: Option<[String; 2]>,
    body: String,
}

type Outcomes = Vec<Result<Created, Error>>;

/// Create a link
#[utoipa::path(post, path = "/v1/links", params(Once), request_body = LinkRequest, responses(
    (status = 201, description = "The new link", body = Link),
    (status = 200, description = "The link that `dedupe` found", body = Link),
))]
pub(super) async fn create_link(
    State(app): State<App>,
    Writing(caller): Writing,
    headers: HeaderMap,
    Json(object): Json<Map<String, Value>>,
) -> Result<Response, Problem> {
    let requests = vec![Value::Object(object)];
    create(&app, caller, attempt(&caller, &headers, "link", &requests)?, requests, |app, mut outcomes| {
        let created = outcomes.pop().expect("one for each request")?;
        let (status, etag) = (status_of(&created), created.link.etag());
        let link = Link::new(created.link, &app.base_url, unix_now());
        Ok(Reply { status, route_and_etag: Some([link.route(), etag]), body: line_of(&link) })
    })
    .await
}

/// Create up to 1,000 links, each like a single one
#[utoipa::path(post, path = "/v1/links/batch", params(Once), request_body = Batch, responses(
    (status = 200, description = "A result for each", body = BatchResults),
))]
pub(super) async fn create_links(
    State(app): State<App>,
    Writing(caller): Writing,
    headers: HeaderMap,
    Json(mut object): Json<Map<String, Value>>,
) -> Result<Response, Problem> {
    // Taken out first, or they would be copied value by value.
    let taken = object.get_mut("links").and_then(Value::as_array_mut).map(std::mem::take);
    let links = taken.unwrap_or(read_object::<Batch>(object)?.links);
    if links.len() > BATCH_LINKS {
        return Err(Error::invalid("links", format!("holds more than {BATCH_LINKS}")).into());
    }
    create(&app, caller, attempt(&caller, &headers, "batch", &links)?, links, |app, outcomes| {
        let now = unix_now();
        let results = outcomes.into_iter().map(|outcome| match outcome.map_err(Problem::from) {
            Ok(created) => BatchResult {
                status: status_of(&created),
                link: Some(Link::new(created.link, &app.base_url, now)),
                error: None,
            },
            Err(problem) => BatchResult { status: problem.status, link: None, error: Some(problem) },
        });
        Ok(Reply { status: 200, route_and_etag: None, body: line_of(&BatchResults { results: results.collect() }) })
    })
    .await
}

/// Apply rows of a redirect list
#[utoipa::path(post, path = "/v1/import", request_body = ImportBatch, responses(
    (status = 200, description = "A verdict for each row", body = Imported),
))]
pub(super) async fn import_links(
    State(app): State<App>,
    Admin(caller): Admin,
    Fields(batch): Fields<ImportBatch>,
) -> Result<Json<Imported>, Problem> {
    if batch.rows.len() > ImportBatch::MOST_ROWS {
        return Err(Error::invalid("rows", format!("holds more than {}", ImportBatch::MOST_ROWS)).into());
    }
    Ok(Json(app.primary.write(move |changes| changes.import(&caller, batch)).await?))
}

fn status_of(created: &Created) -> u16 {
    if created.is_new { 201 } else { 200 }
}

fn line_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("an answer is plain data") + "\n"
}

fn attempt(caller: &Caller, headers: &HeaderMap, route: &str, requests: &[Value]) -> Result<Option<Attempt>, Error> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    if !(1..=KEY_BYTES).contains(&key.len()) {
        return Err(Error::invalid("Idempotency-Key", format!("must have 1 to {KEY_BYTES} bytes")));
    }
    // Neither spacing nor the order of fields makes it another request.
    let mut request = Value::from(requests);
    request.sort_all_objects();
    Ok(Some(Attempt::new(caller.account, key.as_bytes(), format!("{route}{request}").as_bytes())))
}

async fn create(
    app: &App,
    caller: Caller,
    attempt: Option<Attempt>,
    requests: Vec<Value>,
    render: fn(&App, Outcomes) -> Result<Reply, Error>,
) -> Result<Response, Problem> {
    let recall =
        |stored: Vec<u8>| Ok(postcard::from_bytes::<Reply>(&stored).map_err(|_| Error::TooNew)?.into_response());
    let (policy, now) = (app.primary.policy(), unix_now());
    if let Some(stored) =
        attempt.as_ref().map(|attempt| app.primary.reads().first_answer(attempt, now)).transpose()?.flatten()
    {
        return recall(stored);
    }
    let check = |request| match request {
        Value::Object(object) => read_object::<LinkRequest>(object)?.check(&caller, &policy, now),
        _ => Err(Error::invalid("links", "must hold objects")),
    };
    let mut links: Vec<Result<NewLink, Error>> = requests.into_iter().map(check).collect();
    if !app.screen.services.is_empty() {
        let mut verdicts =
            screen(app, links.iter().flatten().map(|link| link.target.clone()).collect()).await.into_iter();
        links = links
            .into_iter()
            .map(|link| link.and_then(|link| verdicts.next().expect("one for each").map(|()| link)))
            .collect();
    }

    let Some(attempt) = attempt else {
        return Ok(
            render(app, app.primary.write(move |changes| changes.create(&caller, links)).await?)?.into_response()
        );
    };
    let own = Arc::clone(app);
    let stored = app.primary.write(move |changes| {
        changes.once(attempt, |changes| {
            Ok(postcard::to_stdvec(&render(&own, changes.create(&caller, links)?)?).expect("a reply is plain data"))
        })
    });
    recall(stored.await?)
}

/// The reputation services' verdict on each target.
pub(super) async fn screen(app: &App, targets: Vec<Target>) -> Vec<Result<(), Error>> {
    // The limit counts the wait for a thread too.
    let (screen, deadline) = (Arc::clone(&app.screen), std::time::Instant::now() + app.screen.time_limit);
    blocking(move || screen.judge(&targets.iter().collect::<Vec<_>>(), deadline)).await
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("made from a status");
        let mut response = (status, [(header::CONTENT_TYPE, "application/json")], self.body).into_response();
        let names: [HeaderName; 2] = [header::LOCATION, header::ETAG];
        let values = self.route_and_etag.into_iter().flatten().filter_map(|text| HeaderValue::try_from(text).ok());
        response.headers_mut().extend(names.into_iter().zip(values));
        response
    }
}
