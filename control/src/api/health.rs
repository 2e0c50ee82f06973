//! Whether the process is alive, and ready.

use std::sync::Arc;

use axum::extract::State;
use serde::Serialize;
use shunt_primary::Error;
use utoipa::ToSchema;

use crate::body::Json;
use crate::gate::Gate;
use crate::problem::Problem;

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    status: &'static str,
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It does", body = Health)))]
pub(super) async fn live() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether it takes writes
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It does", body = Health)))]
pub(super) async fn ready(State(gate): State<Arc<Gate>>) -> Result<Json<Health>, Problem> {
    if gate.node.as_ref().is_some_and(|node| !node.reaches_primary()) {
        return Err(gate.no_primary(true));
    }
    match gate.are_writes_stopped() {
        true => Err(Error::from(shunt_snapshot::Error::Stopped("the disk failed".into())).into()),
        false => Ok(live().await),
    }
}
