//! The route for the audit log.

use serde::{Deserialize, Serialize};
use shunt_primary::history::{ChangeId, Counts};
use shunt_primary::{AuditFilter, Error, Resource, rfc_3339};
use shunt_service::audit;
use shunt_service::stats::parse_time;
use utoipa::{IntoParams, ToSchema};

use super::people::name_for;
use crate::app::App;
use crate::http::{Admin, Json, Problem, Query, page_size, parse_cursor, parse_id};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct AuditQuery {
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    cursor: Option<String>,
    /// The id of the account that made the request, or `admin`.
    account: Option<String>,
    /// An action such as `link.edit`, or a kind such as `link`.
    action: Option<String>,
    /// One of an entry's subjects, such as `go.example/spring`, a code, or the name of a list.
    subject: Option<String>,
    /// A date in UTC, or an RFC 3339 time.
    from: Option<String>,
    /// A date, which is included, or an RFC 3339 time, which is not.
    to: Option<String>,
}

impl AuditQuery {
    pub fn before(&self) -> Result<u64, Error> {
        Ok(parse_cursor(self.cursor.as_deref())?.unwrap_or(u64::MAX))
    }

    pub fn filter(&self) -> Result<AuditFilter, Error> {
        Ok(AuditFilter {
            account: self.account.as_deref().map(|id| parse_id(Resource::Account, id)).transpose()?,
            action: self.action.clone(),
            subject: self.subject.clone(),
            from: self.from.as_deref().map(|time| parse_time("from", time, false)).transpose()?,
            to: self.to.as_deref().map(|time| parse_time("to", time, true)).transpose()?,
        })
    }
}

#[derive(Serialize, ToSchema)]
struct AuditEntry {
    at: String,
    /// An account's id, or `admin`.
    account: String,
    key_id: Option<String>,
    /// The name of the person, if the request came from a sign-in.
    person: Option<String>,
    /// It is null for a change that shunt made by itself, and for an import with no server.
    address: Option<String>,
    #[schema(example = "link.edit")]
    action: String,
    subjects: Vec<String>,
    detail: String,
    /// This and `counts` are null unless the entry stands for a whole change, such as an import.
    change: Option<ChangeId>,
    counts: Option<Counts>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Audit {
    entries: Vec<AuditEntry>,
    /// It is null on the last page. With a filter, a page may be short or empty and not be the last.
    next_cursor: Option<String>,
    /// The groups that did not answer, whose entries are missing. It is left out if all answered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    missing_groups: Vec<String>,
}

/// Who changed what, newest first
#[utoipa::path(get, path = "/v1/audit", params(AuditQuery), responses((status = 200, description = "A page", body = Audit)))]
pub(super) async fn read_audit(
    app: App,
    Admin(caller): Admin,
    Query(query): Query<AuditQuery>,
) -> Result<Json<Audit>, Problem> {
    let page = audit::read(&app.context, query.filter()?, query.before()?, page_size(query.limit)?).await?;
    let next_cursor = page.value.rest_below.map(|number| number.to_string());
    let entries = page.value.items.into_iter().map(|(number, (entry, counts))| {
        Ok(AuditEntry {
            person: name_for(&app, &caller, &entry.caller, entry.at)?,
            at: rfc_3339(entry.at),
            account: entry.caller.account.to_string(),
            key_id: entry.caller.key.map(|id| id.to_string()),
            address: entry.caller.address.map(|address| address.to_string()),
            action: entry.action.into(),
            subjects: entry.subjects.into_iter().map(String::from).collect(),
            detail: entry.detail,
            change: counts.map(|_| ChangeId(number)),
            counts,
        })
    });
    Ok(Json(Audit {
        entries: entries.collect::<Result<_, Error>>()?,
        next_cursor,
        missing_groups: page.missing_groups,
    }))
}
