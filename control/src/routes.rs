//! Which handler answers which request.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use serde_json::{Value, json};
use shunt_primary::{Error, ImportBatch, Imported, Primary};

use crate::auth::{self, AdminKeys};
use crate::body::Json;
use crate::links;
use crate::problem::Problem;
use crate::short_url::BaseUrl;

pub(crate) struct Shared {
    pub primary: Primary,
    pub keys: AdminKeys,
    pub base_url: BaseUrl,
}

pub(crate) type App = Arc<Shared>;

pub(crate) fn router(app: App) -> Router {
    let no_route =
        async || Problem::new(StatusCode::NOT_FOUND, "route_not_found", "the control port has no such route");
    let no_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route takes other methods");
    Router::new()
        .route("/v1/links", post(links::create))
        .route("/v1/links/{code}", get(links::get).delete(links::delete))
        .route("/v1/import", post(import))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&app), auth::require_admin))
        .route("/healthz", get(async || ok()))
        .route("/readyz", get(ready))
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .with_state(app)
}

fn ok() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

async fn ready(State(app): State<App>) -> Result<Json<Value>, Problem> {
    match app.primary.is_stopped() {
        true => Err(Error::from(shunt_snapshot::Error::Stopped("the disk failed".into())).into()),
        false => Ok(ok()),
    }
}

async fn import(State(app): State<App>, Json(batch): Json<ImportBatch>) -> Result<Json<Imported>, Problem> {
    if batch.rows.len() > ImportBatch::MOST_ROWS {
        return Err(Error::invalid("rows", format!("holds more than {}", ImportBatch::MOST_ROWS)).into());
    }
    Ok(Json(app.primary.write(|changes| Ok(changes.import(batch))).await?))
}
