//! The routes for a link's earlier states.

use axum::response::IntoResponse;
use serde::Deserialize;
use shunt_primary::history::ChangeId;
use shunt_primary::{Error, LinkSchema, LinkWriter, rfc_3339};
use shunt_service::history;
use shunt_service::links::LinkName;
use utoipa::{IntoParams, ToSchema};

use super::links::link_response;
use super::people::name_for;
use crate::app::App;
use crate::http::{JsonText, Problem, Query, Reading, Segments, Writing, page_size, parse_cursor, parse_domain};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct HistoryQuery {
    /// Leave it out for a link that has no domain.
    domain: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only for the OpenAPI document")]
struct EarlierLink {
    /// Names this state for a restore.
    revision: String,
    /// This and the next five describe the write that ended the state.
    changed_at: String,
    /// An account's id, or `admin`.
    changed_by: String,
    key_id: Option<String>,
    /// The name of the person, if the write came from a sign-in.
    person: Option<String>,
    #[schema(example = "link.edit")]
    action: String,
    change: Option<ChangeId>,
    /// The link as it was until then.
    link: LinkSchema,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only for the OpenAPI document")]
pub(super) struct LinkHistory {
    history: Vec<EarlierLink>,
    next_cursor: Option<String>,
    /// The groups that did not answer, which may have more states. It is left out if all answered.
    missing_groups: Option<Vec<String>>,
}

/// List a link's earlier states, the latest first
#[utoipa::path(get, path = "/v1/links/{code}/history", params(("code" = String, Path), HistoryQuery), responses(
    (status = 200, description = "A page", body = LinkHistory),
))]
pub(super) async fn link_history(
    app: App,
    Reading(caller): Reading,
    Segments(code): Segments<String>,
    Query(query): Query<HistoryQuery>,
) -> Result<JsonText, Problem> {
    let name = LinkName { code, domain: parse_domain(query.domain)? };
    let before = parse_cursor(query.cursor.as_deref())?.unwrap_or(u64::MAX);
    let page = history::of_link(&app.context, &caller, &name, before, page_size(query.limit)?).await?;

    let mut writer = LinkWriter::new(app.base_url().as_str(), 0, page.value.items.len());
    writer.raw(r#"{"history":["#);
    for (position, (number, earlier)) in page.value.items.iter().enumerate() {
        writer.raw(if position == 0 { "" } else { "," }).raw(r#"{"revision":"#).value(&number.to_string());
        writer.raw(r#","changed_at":"#).value(&rfc_3339(earlier.changed_at));
        writer.raw(r#","changed_by":"#).value(&earlier.changed_by.account.to_string());
        writer.raw(r#","key_id":"#).value(&earlier.changed_by.key.map(|id| id.to_string()));
        writer.raw(r#","person":"#).value(&name_for(&app, &caller, &earlier.changed_by, earlier.changed_at)?);
        writer.raw(r#","action":"#).value(&earlier.action).raw(r#","change":"#).value(&earlier.change);
        writer.raw(r#","link":"#).as_of(earlier.changed_at).link(&earlier.link).raw("}");
    }
    writer.raw(r#"],"next_cursor":"#).value(&page.value.rest_below.map(|number| number.to_string()));
    if !page.missing_groups.is_empty() {
        writer.raw(r#","missing_groups":"#).value(&page.missing_groups);
    }
    writer.raw("}");
    Ok(JsonText(writer.into_bytes()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct RestoreQuery {
    /// Leave it out for a link that has no domain.
    domain: Option<String>,
    /// A `revision` from the link's history. Without it, a deleted link is undeleted.
    revision: Option<String>,
}

/// Undelete a link, or give it an earlier state
#[utoipa::path(post, path = "/v1/links/{code}/restore", params(("code" = String, Path), RestoreQuery), responses(
    (status = 200, description = "The link", body = LinkSchema, headers(("ETag" = String))),
))]
pub(super) async fn restore_link(
    app: App,
    Writing(caller): Writing,
    Segments(code): Segments<String>,
    Query(query): Query<RestoreQuery>,
) -> Result<impl IntoResponse, Problem> {
    let name = LinkName { code, domain: parse_domain(query.domain)? };
    let revision = query.revision.as_deref().map(str::parse).transpose();
    let revision = revision.map_err(|_| Error::invalid("revision", "is not in the link's history"))?;
    Ok(link_response(&app, &history::restore(&app.context, caller, &name, revision).await?))
}
