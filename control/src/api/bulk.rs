//! The route that edits or deletes many links at once.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shunt_primary::history::{ChangeId, LeftAlone};
use shunt_primary::{Caller, EditRequest, Error, LinkFilter, Object, StateSchema, read_object};
use shunt_service::bulk::{self, BulkRequest, LINKS_PER_WRITE, Selection};
use shunt_service::links::LinkName;
use utoipa::ToSchema;

use super::links::owner_of;
use crate::app::App;
use crate::http::{Fields, Json, Problem, Writing, parse_domain};

/// The parameters of a listing. With none, it finds all the caller's links.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BulkFilter {
    q: Option<String>,
    tag: Option<String>,
    #[schema(value_type = Option<StateSchema>)]
    state: Option<shunt_engine::State>,
    domain: Option<String>,
    account: Option<String>,
    unvisited_since: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BulkLink {
    code: String,
    domain: Option<String>,
}

/// Give either `filter` or `links`, and either `change` or `delete`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Bulk {
    #[schema(value_type = Option<BulkFilter>)]
    filter: Option<Object<BulkFilter>>,
    #[schema(value_type = Option<Vec<BulkLink>>, max_items = 1000)]
    links: Option<Vec<Object<BulkLink>>>,
    /// The body of an edit.
    #[schema(value_type = Option<EditRequest>)]
    change: Option<Map<String, Value>>,
    delete: Option<bool>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
    /// The `next_cursor` of the last answer.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct BulkResult {
    /// It is left out unless it is true.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    dry_run: bool,
    /// The links that the filter has found.
    matched: u64,
    /// The others were as they should be already, or are left alone.
    changed: u64,
    left_alone: Vec<LeftAlone>,
    /// The id by which it can be undone. It is null if nothing was changed.
    change: Option<ChangeId>,
    /// Unless it is null, there are more links. Send the request again with it as `cursor`.
    next_cursor: Option<String>,
}

/// Edit or delete all the links that a filter finds, or those that are named
#[utoipa::path(post, path = "/v1/bulk", request_body = Bulk, responses((status = 200, description = "The counts", body = BulkResult)))]
pub(super) async fn change_links(
    app: App,
    Writing(caller): Writing,
    Fields(request): Fields<Bulk>,
) -> Result<Json<BulkResult>, Problem> {
    let Bulk { filter, links, change, delete, dry_run, cursor } = request;
    let edit = match (change, delete == Some(true)) {
        (Some(change), false) => Some(read_object::<EditRequest>(change)?),
        (None, true) => None,
        (Some(_), true) => return Err(Error::invalid("delete", "cannot be given with `change`").into()),
        (None, false) => return Err(Error::invalid("change", "is required without `delete`").into()),
    };
    let (description, selection) = match (filter, links) {
        (Some(Object(filter)), None) => (describe(&filter)?, by_filter(&caller, filter)?),
        (None, Some(links)) => (format!("{} selected", links.len()), by_names(links)?),
        (Some(_), Some(_)) => return Err(Error::invalid("links", "cannot be given with `filter`").into()),
        (None, None) => return Err(Error::invalid("filter", "is required without `links`").into()),
    };
    let request = BulkRequest { selection, description, edit, is_dry_run: dry_run == Some(true), cursor };
    let bulk::BulkResult { matched, changed, left_alone, change, next_cursor } =
        bulk::change_links(&app.context, caller, request).await?;
    Ok(Json(BulkResult { dry_run: dry_run == Some(true), matched, changed, left_alone, change, next_cursor }))
}

fn by_filter(caller: &Caller, filter: BulkFilter) -> Result<Selection, Error> {
    let BulkFilter { q, tag, state, domain, account, unvisited_since } = filter;
    let filter = LinkFilter { text: q, tag, state, domain: parse_domain(domain)? };
    Ok(Selection::Filter { owner: owner_of(caller, account)?, filter, unvisited_since })
}

fn by_names(links: Vec<Object<BulkLink>>) -> Result<Selection, Error> {
    if links.len() > LINKS_PER_WRITE {
        return Err(Error::invalid("links", format!("holds more than {LINKS_PER_WRITE}")));
    }
    let names =
        links.into_iter().map(|Object(link)| Ok(LinkName { code: link.code, domain: parse_domain(link.domain)? }));
    names.collect::<Result<_, _>>().map(Selection::Named)
}

/// An empty value is refused, since a script's unset variable would otherwise select every link.
fn describe(filter: &BulkFilter) -> Result<String, Error> {
    let mut parts = Vec::new();
    for (name, value) in json!(filter).as_object().into_iter().flatten() {
        match value.as_str().map(str::trim) {
            Some("") => return Err(Error::invalid(&format!("filter.{name}"), "is empty")),
            Some(value) => parts.push(format!("{name}={value}")),
            None => {}
        }
    }
    Ok(if parts.is_empty() { "all links".into() } else { parts.join(" ") })
}
