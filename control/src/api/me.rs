//! The route that tells a client who it is, and what it needs to know of the server.

use serde::Serialize;
use shunt_engine::UnixSeconds;
use shunt_primary::{Scope, accounts, policy};
use utoipa::ToSchema;

use super::accounts::{Account, show};
use crate::app::App;
use crate::http::{Json, Problem, Reading};

#[derive(Serialize, ToSchema)]
pub(super) struct Me {
    /// It is null for the admin.
    account: Option<Account>,
    scope: Scope,
    /// The id of the key, or of the person.
    key_id: Option<String>,
    /// The name of a person who has signed in through an identity provider.
    person: Option<String>,
    /// The quota of the account's plan.
    monthly_quota: Option<u64>,
    server: ServerFacts,
}

/// These are the primary's settings. Other nodes may have others.
#[derive(Serialize, ToSchema)]
struct ServerFacts {
    /// What the short links with no domain start with.
    base_url: String,
    /// Whether the host of `base_url` is an isolated domain, so that those links do not answer on it.
    base_host_isolated: bool,
    counts_clicks: bool,
    /// Whether it has a database of countries for the stats.
    counts_countries: bool,
}

/// Show whose the caller's key is, and what it may do
#[utoipa::path(get, path = "/v1/me", responses((status = 200, description = "The caller", body = Me)))]
pub(super) async fn show_caller(app: App, Reading(caller): Reading) -> Result<Json<Me>, Problem> {
    let reads = app.reads();
    let account = (!caller.is_admin()).then(|| accounts::get(reads, caller.account)).transpose()?;
    let plan = account.as_ref().map(|account| accounts::plan_of(reads, account)).transpose()?;
    Ok(Json(Me {
        account: account.map(|account| show(&app, account)).transpose()?,
        scope: caller.scope,
        key_id: caller.key.map(|id| id.to_string()),
        person: accounts::person_name(reads, &caller, UnixSeconds::MAX)?,
        monthly_quota: plan.and_then(|plan| plan.monthly_links),
        server: ServerFacts {
            base_url: app.base_url().as_str().to_owned(),
            base_host_isolated: policy::is_base_host_isolated(reads),
            counts_clicks: app.state.counting.clicks,
            counts_countries: app.state.counting.countries,
        },
    }))
}
