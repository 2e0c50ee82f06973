//! The route that lists tags.

use serde::{Deserialize, Serialize};
use shunt_service::tags::{self, ListTags};
use utoipa::{IntoParams, ToSchema};

use super::links::owner_of;
use crate::app::App;
use crate::http::{Json, Problem, Query, Reading, page_size};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct TagsQuery {
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    cursor: Option<String>,
    /// List only this tag, in each letter case in which links have it. The answer is one page.
    tag: Option<String>,
    /// The admin can name the account.
    account: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Tags {
    tags: Vec<Tag>,
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Tag {
    tag: String,
    /// How many links have it. Deleted ones are not counted.
    links: u64,
}

/// List the caller's tags in alphabetical order, with the number of links that have each
#[utoipa::path(get, path = "/v1/tags", params(TagsQuery), responses((status = 200, description = "A page", body = Tags)))]
pub(super) async fn list_tags(
    app: App,
    Reading(caller): Reading,
    Query(query): Query<TagsQuery>,
) -> Result<Json<Tags>, Problem> {
    let limit = page_size(query.limit)?;
    let is_paged = query.tag.is_none();
    let owner = owner_of(&caller, query.account)?;
    let request = ListTags { owner, after: query.cursor, spellings_of: query.tag, limit: limit + 1 };
    let found = tags::list(&app.context, &caller, request).await?;
    let next_cursor = (is_paged && found.len() > limit).then(|| found[limit - 1].tag.clone());
    let tags = found.into_iter().take(limit).map(|count| Tag { tag: count.tag, links: count.links });
    Ok(Json(Tags { tags: tags.collect(), next_cursor }))
}
