//! The routes for domains.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use shunt_engine::{Host, Target};
use shunt_primary::{
    Caller, Error, Refusal, Resource, accounts, credentials, parse_host, parse_target, policy, present,
};
use shunt_service::domains::{self, DomainEdit};
use shunt_service::root;
use utoipa::ToSchema;

use crate::app::App;
use crate::http::{Admin, Fields, Json, Managing, Problem, Reading, Segments};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Domain {
    #[serde(alias = "host", alias = "name")]
    #[schema(example = "go.example")]
    domain: String,
    /// On an isolated domain, links that have no domain do not answer. The default is true.
    isolated: Option<bool>,
    /// Where a miss goes, in place of the 404 page.
    fallback_url: Option<String>,
    /// Where the domain's root goes, which is its link `/`. It is left out if there is none, and in a list of domains.
    #[serde(skip_serializing_if = "Option::is_none")]
    root_url: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DomainChange {
    isolated: Option<bool>,
    #[serde(deserialize_with = "present")]
    fallback_url: Option<Option<String>>,
    #[serde(deserialize_with = "present")]
    root_url: Option<Option<String>>,
}

/// The DNS record by which an account proves that a domain is its own.
#[derive(Serialize, ToSchema)]
pub(super) struct Challenge {
    r#type: &'static str,
    name: String,
    value: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Domains {
    domains: Vec<Domain>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Renewal {
    /// The domain whose certificate will be renewed.
    renewing: String,
}

/// Add a domain. An account must first put its challenge into the DNS
#[utoipa::path(post, path = "/v1/domains", request_body = Domain, responses((status = 201, description = "The domain", body = Domain)))]
pub(super) async fn add_domain(
    app: App,
    Managing(caller): Managing,
    Fields(new): Fields<Domain>,
) -> Result<(StatusCode, Json<Domain>), Problem> {
    let host = parse_host(&new.domain).map_err(|problem| Error::invalid("domain", problem))?;
    let fallback = read_target("fallback_url", new.fallback_url)?;
    let root = read_root(&app, &caller, new.root_url)?;
    let domain = shunt_primary::Domain { host, isolated: new.isolated.unwrap_or(true), fallback };
    let domain = domains::add(&app.context, caller, domain).await.map_err(fallback_problem)?;
    if root.is_some() {
        app.context.await_config_spread().await;
        root::set(&app.context, caller, &domain.host, root).await?;
    }
    Ok((StatusCode::CREATED, show_with_root(&app, &caller, domain).await))
}

/// Show the DNS record that proves a domain to be the caller's
#[utoipa::path(get, path = "/v1/domains/{domain}/challenge", params(("domain" = String, Path)),
    responses((status = 200, description = "The record to add", body = Challenge)))]
pub(super) async fn show_challenge(
    app: App,
    Managing(caller): Managing,
    Segments(name): Segments<String>,
) -> Result<Json<Challenge>, Problem> {
    let challenge = accounts::challenge(app.reads(), caller.account, &host_of(&name)?);
    Ok(Json(Challenge { r#type: "TXT", name: challenge.name, value: challenge.value }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct IsolationPreview {
    /// Whether it is the host of the base URL. To isolate that one breaks the short links that have no domain.
    base_host: bool,
    /// How many links have no domain. They are counted only for the base host.
    links: Option<u64>,
    /// Whether there may be more than were counted.
    at_least: bool,
}

/// Say which short links would stop working if a host were an isolated domain
#[utoipa::path(get, path = "/v1/domains/{domain}/isolation", params(("domain" = String, Path)),
    responses((status = 200, description = "The count", body = IsolationPreview)))]
pub(super) async fn preview_isolation(
    app: App,
    _: Admin,
    Segments(name): Segments<String>,
) -> Result<Json<IsolationPreview>, Problem> {
    if !policy::is_base_host(app.reads(), &host_of(&name)?) {
        return Ok(Json(IsolationPreview { base_host: false, links: None, at_least: false }));
    }
    let count = domains::count_hostless(&app.context).await?;
    Ok(Json(IsolationPreview { base_host: true, links: Some(count.links), at_least: count.is_partial }))
}

/// List the domains that have been added, or those of the caller's account
#[utoipa::path(get, path = "/v1/domains", responses((status = 200, description = "All", body = Domains)))]
pub(super) async fn list_domains(app: App, Reading(caller): Reading) -> Result<Json<Domains>, Problem> {
    Ok(Json(Domains { domains: domains::list(&app.context, &caller)?.into_iter().map(show).collect() }))
}

/// Show a domain
#[utoipa::path(get, path = "/v1/domains/{domain}", params(("domain" = String, Path)), responses((status = 200, description = "The domain", body = Domain)))]
pub(super) async fn get_domain(
    app: App,
    Reading(caller): Reading,
    Segments(name): Segments<String>,
) -> Result<Json<Domain>, Problem> {
    Ok(show_with_root(&app, &caller, domains::get(&app.context, &caller, &host_of(&name)?)?).await)
}

/// Change a domain. An account may change one that is its alone
#[utoipa::path(patch, path = "/v1/domains/{domain}", params(("domain" = String, Path)), request_body = DomainChange,
    responses((status = 200, description = "The domain", body = Domain)))]
pub(super) async fn edit_domain(
    app: App,
    Managing(caller): Managing,
    Segments(name): Segments<String>,
    Fields(change): Fields<DomainChange>,
) -> Result<Json<Domain>, Problem> {
    let host = host_of(&name)?;
    let fallback = change.fallback_url.map(|text| read_target("fallback_url", text)).transpose()?;
    let root = change.root_url.map(|text| read_root(&app, &caller, text)).transpose()?;
    let domain = domains::edit(&app.context, caller, host, DomainEdit { isolated: change.isolated, fallback })
        .await
        .map_err(fallback_problem)?;
    if let Some(root) = root {
        root::set(&app.context, caller, &domain.host, root).await?;
    }
    Ok(show_with_root(&app, &caller, domain).await)
}

/// Remove a domain. Its links stay, but its files are deleted
#[utoipa::path(delete, path = "/v1/domains/{domain}", params(("domain" = String, Path)), responses((status = 204, description = "Removed")))]
pub(super) async fn remove_domain(
    app: App,
    Admin(caller): Admin,
    Segments(name): Segments<String>,
) -> Result<StatusCode, Problem> {
    domains::remove(&app.context, caller, host_of(&name)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get a new certificate for a domain by ACME, whether or not it is due
#[utoipa::path(post, path = "/v1/domains/{domain}/renew", params(("domain" = String, Path)),
    responses((status = 202, description = "The request is stored, and the order follows", body = Renewal)))]
pub(super) async fn renew_certificate(
    app: App,
    Admin(caller): Admin,
    Segments(name): Segments<String>,
) -> Result<(StatusCode, Json<Renewal>), Problem> {
    let host = host_of(&name)?;
    let renewing = policy::domain(app.reads(), &host)?.host.as_str().to_owned();
    app.context.write_config(move |changes| credentials::request_renewal(changes, &caller, &host)).await?;
    Ok((StatusCode::ACCEPTED, Json(Renewal { renewing })))
}

pub(super) fn host_of(name: &str) -> Result<Host, Error> {
    parse_host(name).map_err(|_| Refusal::NotFound(Resource::Domain).into())
}

fn read_target(field: &str, text: Option<String>) -> Result<Option<Target>, Error> {
    text.as_deref().map(parse_target).transpose().map_err(|problem| Error::invalid(field, problem))
}

/// The root is written after the domain, so policy judges it before either.
fn read_root(app: &App, caller: &Caller, text: Option<String>) -> Result<Option<Target>, Problem> {
    let root = read_target("root_url", text)?;
    let allowed = root.iter().try_for_each(|target| app.reads().check_target(caller, target));
    allowed.map(|()| root).map_err(|error| Problem::from(error).with_target_in("root_url"))
}

fn fallback_problem(error: Error) -> Problem {
    Problem::from(error).with_target_in("fallback_url")
}

/// The root's group may be out of reach, which must not fail a request about the domain.
async fn show_with_root(app: &App, caller: &Caller, domain: shunt_primary::Domain) -> Json<Domain> {
    let root_url = root::target(&app.context, caller, &domain.host).await.ok().flatten();
    Json(Domain { root_url, ..show(domain) })
}

fn show(domain: shunt_primary::Domain) -> Domain {
    let fallback_url = domain.fallback.map(|target| target.as_str().to_owned());
    Domain { domain: domain.host.as_str().to_owned(), isolated: Some(domain.isolated), fallback_url, root_url: None }
}
