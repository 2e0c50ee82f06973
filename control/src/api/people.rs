//! The routes for the people who have signed in through an identity provider.

use axum::http::{HeaderMap, StatusCode};
use serde::Serialize;
use shunt_engine::UnixSeconds;
use shunt_primary::{Caller, Error, Resource, Scope, accounts, rfc_3339, unix_now};
use shunt_service::blocking;
use utoipa::ToSchema;

use crate::app::App;
use crate::auth::bearer;
use crate::http::{Json, Managing, Problem, Reading, Segments, parse_id};

#[derive(Serialize, ToSchema)]
pub(super) struct Person {
    /// The audit log has it as `key_id`.
    id: String,
    name: String,
    /// An account's id, or `admin`.
    account: String,
    scope: Scope,
    /// The time of the latest sign-in.
    signed_in_at: String,
    /// How many of the person's sign-ins still work.
    sign_ins: usize,
    /// When the last of those expires.
    expires_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct People {
    people: Vec<Person>,
}

/// List the people who have signed in, by name. An account sees its own
#[utoipa::path(get, path = "/v1/people", responses((status = 200, description = "All", body = People)))]
pub(super) async fn list_people(app: App, Managing(caller): Managing) -> Result<Json<People>, Problem> {
    let people = blocking(move || accounts::list_people(app.reads(), &caller)).await??;
    let now = unix_now();
    let people = people.into_iter().map(|person| Person {
        id: person.id.to_string(),
        account: person.account.to_string(),
        scope: person.scope,
        signed_in_at: rfc_3339(person.signed_in_at),
        sign_ins: person.expiries(now).count(),
        expires_at: person.expiries(now).max().map(rfc_3339),
        name: person.name,
    });
    Ok(Json(People { people: people.collect() }))
}

/// End all of a person's sign-ins, at once
#[utoipa::path(delete, path = "/v1/people/{id}/sign-ins", params(("id" = String, Path)),
    responses((status = 204, description = "Revoked")))]
pub(super) async fn revoke_sign_ins(
    app: App,
    Managing(caller): Managing,
    Segments(id): Segments<String>,
) -> Result<StatusCode, Problem> {
    let person = parse_id(Resource::Person, &id)?;
    app.context.write_config(move |changes| accounts::revoke_sign_ins(changes, &caller, person)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End the sign-in that makes this request
#[utoipa::path(post, path = "/v1/sign-out", responses((status = 204, description = "Its key no longer works")))]
pub(super) async fn sign_out(app: App, Reading(caller): Reading, headers: HeaderMap) -> Result<StatusCode, Problem> {
    let key = bearer(&headers).unwrap_or_default().to_owned();
    app.context.write_config(move |changes| accounts::sign_out(changes, &caller, &key)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Returns the name of the person who made a change. An account learns only the names of its own people.
pub(super) fn name_for(app: &App, reader: &Caller, actor: &Caller, at: UnixSeconds) -> Result<Option<String>, Error> {
    if reader.may_see(actor.account) { accounts::person_name(app.reads(), actor, at) } else { Ok(None) }
}
