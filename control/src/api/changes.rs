//! The routes that list changes and undo them.

use axum::http::StatusCode;
use serde::Serialize;
use shunt_primary::history::{ChangeId, ChangeRecord, Counts, LeftAlone};
use shunt_primary::{Caller, Error, Refusal, Resource, rfc_3339};
use shunt_service::{changes, undo};
use utoipa::ToSchema;

use super::audit::AuditQuery;
use super::people::name_for;
use crate::app::App;
use crate::http::{Json, Problem, Query, Reading, Segments, Writing, page_size};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ChangeState {
    /// It can be undone.
    Done,
    /// An undo has begun and has not ended.
    Undoing,
    Undone,
    /// The history no longer has all that an undo would need.
    Expired,
}

#[derive(Serialize, ToSchema)]
pub(super) struct RecordedChange {
    #[schema(value_type = String)]
    id: Option<ChangeId>,
    at: String,
    /// An account's id, or `admin`.
    account: String,
    key_id: Option<String>,
    /// The name of the person, if the request came from a sign-in.
    person: Option<String>,
    #[schema(example = "link.sync")]
    action: String,
    /// The file, list, filter, ruleset or domain. For an undo it is the id of the change that was undone.
    subject: String,
    detail: String,
    counts: Counts,
    state: ChangeState,
    /// The id of its undo.
    undone_by: Option<ChangeId>,
}

impl RecordedChange {
    fn new(app: &App, reader: &Caller, record: ChangeRecord) -> Result<Self, Error> {
        let ChangeRecord { change, counts, has_expired, undo, .. } = record;
        let state = match &undo {
            Some(undo) if undo.rest_below.is_none() => ChangeState::Undone,
            _ if has_expired => ChangeState::Expired,
            Some(_) => ChangeState::Undoing,
            None => ChangeState::Done,
        };
        Ok(Self {
            id: change.id,
            at: rfc_3339(change.at),
            account: change.caller.account.to_string(),
            key_id: change.caller.key.map(|id| id.to_string()),
            person: name_for(app, reader, &change.caller, change.at)?,
            action: change.action.into(),
            subject: change.subject,
            detail: change.detail,
            counts,
            state,
            undone_by: undo.and_then(|undo| undo.change.id),
        })
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct RecordedChanges {
    changes: Vec<RecordedChange>,
    next_cursor: Option<String>,
    /// The groups that did not answer, whose changes and counts are missing. It is left out if all answered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    missing_groups: Vec<String>,
}

/// List the imports, syncs, bulk edits and changes of rules, newest first. An account sees its own
#[utoipa::path(get, path = "/v1/changes", params(AuditQuery), responses((status = 200, description = "A page", body = RecordedChanges)))]
pub(super) async fn list_changes(
    app: App,
    Reading(caller): Reading,
    Query(query): Query<AuditQuery>,
) -> Result<Json<RecordedChanges>, Problem> {
    let page = changes::list(&app.context, &caller, query.filter()?, query.before()?, page_size(query.limit)?).await?;
    Ok(Json(RecordedChanges {
        next_cursor: page.value.rest_below.map(|number| number.to_string()),
        changes: page
            .value
            .items
            .into_iter()
            .map(|(_, record)| RecordedChange::new(&app, &caller, record))
            .collect::<Result<_, _>>()?,
        missing_groups: page.missing_groups,
    }))
}

/// Show a change
#[utoipa::path(get, path = "/v1/changes/{id}", params(("id" = String, Path)), responses((status = 200, description = "The change", body = RecordedChange)))]
pub(super) async fn get_change(
    app: App,
    Reading(caller): Reading,
    Segments(id): Segments<String>,
) -> Result<Json<RecordedChange>, Problem> {
    let record = changes::get(&app.context, &caller, parse_change_id(&id)?).await?;
    Ok(Json(RecordedChange::new(&app, &caller, record)?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Undo {
    /// The undo is a change too, and can be undone under this id.
    #[schema(value_type = String)]
    change: Option<ChangeId>,
    /// All that the undo has done so far.
    counts: Counts,
    /// The links and rules that this request has not put back, such as those that were changed since.
    left_alone: Vec<LeftAlone>,
    /// Their number in all requests so far. Of a large import it includes links that were replaced, and have no name.
    left_alone_count: u64,
    /// If it is false, send the request again.
    done: bool,
}

/// Undo a change. What has been changed since is left alone, and named
#[utoipa::path(post, path = "/v1/changes/{id}/undo", params(("id" = String, Path)), responses(
    (status = 200, description = "Undone", body = Undo),
    (status = 202, description = "Partly undone; send the request again", body = Undo),
))]
pub(super) async fn undo_change(
    app: App,
    Writing(caller): Writing,
    Segments(id): Segments<String>,
) -> Result<(StatusCode, Json<Undo>), Problem> {
    let undo::Undone { record, progress, left_alone } = undo::undo(&app.context, caller, parse_change_id(&id)?).await?;
    let done = progress.rest_below.is_none();
    let undo = Undo {
        change: record.change.id,
        counts: record.counts,
        left_alone,
        left_alone_count: progress.left_alone,
        done,
    };
    Ok((if done { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(undo)))
}

fn parse_change_id(text: &str) -> Result<ChangeId, Error> {
    text.parse().map_err(|_| Refusal::NotFound(Resource::Change).into())
}
