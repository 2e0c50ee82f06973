//! The routes that need no key.

use std::collections::BTreeMap;
use std::sync::Mutex;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use shunt_primary::Error;
use utoipa::ToSchema;

use crate::body::Json;
use crate::problem::Problem;
use crate::routes::App;

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    status: &'static str,
}

/// How many the control port has given, by status.
#[derive(Default)]
pub(crate) struct Answers(Mutex<BTreeMap<u16, u64>>);

impl Answers {
    pub fn count(&self, status: StatusCode) {
        *self.0.lock().expect("no holder panics").entry(status.as_u16()).or_default() += 1;
    }
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It does", body = Health)))]
pub(super) async fn live() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether it takes writes
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It does", body = Health)))]
pub(super) async fn ready(State(app): State<App>) -> Result<Json<Health>, Problem> {
    match app.primary.is_stopped() {
        true => Err(Error::from(shunt_snapshot::Error::Stopped("the disk failed".into())).into()),
        false => Ok(live().await),
    }
}

/// Figures for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "The text format", body = String)))]
pub(super) async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let answers = app.answers.0.lock().expect("no holder panics");
    let lines =
        answers.iter().map(|(status, count)| format!("shunt_control_answers_total{{status=\"{status}\"}} {count}\n"));
    let text = format!(
        "# HELP shunt_writes_stopped Whether a failed sync has stopped writes.\n# TYPE shunt_writes_stopped gauge\n\
         shunt_writes_stopped {}\n# HELP shunt_control_answers_total Answers of the control port.\n\
         # TYPE shunt_control_answers_total counter\n{}",
        u8::from(app.primary.is_stopped()),
        lines.collect::<String>()
    );
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text)
}
