//! The routes that import redirect lists.

use serde::{Deserialize, Serialize};
use shunt_engine::Status;
use shunt_lists::{DateOrder, Format, Hosts, Import, Options, Report, Shortcuts, parse_encoding};
use shunt_primary::{Caller, Error, ImportBatch, Imported, Refusal, RemovedLink, parse_sync_name};
use shunt_service::import;
use utoipa::{IntoParams, ToSchema};

use super::links::named_owner;
use crate::app::App;
use crate::http::{Admin, Fields, FileBytes, Json, Problem, Query, Segments, Upload, Writing, parse_domain};

const DEFAULT_FINDINGS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ImportQuery {
    /// The file's name. It decides where the content could be in two formats, and names the list's ruleset.
    name: Option<String>,
    /// Report, with chains and loops, and change nothing.
    dry_run: Option<bool>,
    /// Change existing links that differ from the list.
    replace: Option<bool>,
    /// Make the links of the list with this name equal to the file, in one step.
    sync: Option<String>,
    /// Refuse a sync that would remove more links and rules than this number, or this share, such as `10%`.
    max_removals: Option<String>,
    /// Make each link that starts a chain lead straight to its end.
    flatten: Option<bool>,
    /// The name for the list's ruleset, if it needs one. The default is the file's name.
    ruleset: Option<String>,
    /// Without it, the format is told from the content.
    #[param(inline)]
    format: Option<Format>,
    /// Put every link on this host.
    domain: Option<String>,
    /// The admin can name the account that gets the links.
    account: Option<String>,
    /// Drop the hosts of the sources.
    any_domain: Option<bool>,
    ignore_case: Option<bool>,
    /// The status of the lines that name none: 301, 302, 303, 307 or 308. The default is the format's.
    #[param(value_type = Option<u16>, minimum = 301, maximum = 308)]
    redirect_status: Option<Status>,
    /// Whether to pass the visitor's query on, for the lines that do not say. The default is the format's.
    forward_query: Option<bool>,
    /// The encoding of a file that is not UTF-8 and has no byte order mark, such as `windows-1252`.
    encoding: Option<String>,
    #[param(inline)]
    date_order: Option<DateOrder>,
    /// The length of each list in the answer. The default is 200.
    #[param(maximum = 500000)]
    limit: Option<usize>,
}

impl ImportQuery {
    fn check(self, app: &App, caller: &Caller) -> Result<Import, Error> {
        let account = named_owner(&app.context, caller, self.account)?;
        if account.is_some() && self.sync.is_some() {
            return Err(Refusal::Forbidden("a synced list cannot belong to an account".into()).into());
        }
        let domain = parse_domain(self.domain)?;
        let any_domain = self.any_domain == Some(true);
        if domain.is_some() && any_domain {
            return Err(Error::invalid("any_domain", "cannot be given with `domain`"));
        }
        let encoding = self.encoding.as_deref().map(parse_encoding).transpose();
        let sync = self.sync.as_deref().map(parse_sync_name).transpose();
        if self.max_removals.is_some() && self.sync.is_none() {
            return Err(Error::invalid("max_removals", "is only for a sync"));
        }
        let max_removals = self.max_removals.as_deref().map(str::parse).transpose();
        Ok(Import {
            options: Options {
                format: self.format,
                encoding: encoding.map_err(|problem| Error::invalid("encoding", problem))?,
                hosts: Hosts::new(domain, any_domain),
                account,
                ignore_case: self.ignore_case == Some(true),
                redirect_status: self.redirect_status,
                forward_query: self.forward_query,
                date_order: self.date_order,
                ..Options::for_file(&self.name.unwrap_or_default())
            },
            replace: self.replace == Some(true),
            keep_ended: false,
            dry_run: self.dry_run == Some(true),
            sync: sync.map_err(|problem| Error::invalid("sync", problem))?,
            ruleset_name: self.ruleset,
            explain: true,
            skips_chains: false,
            max_removals: max_removals.map_err(|problem| Error::invalid("max_removals", problem))?,
            shortcuts: Shortcuts::new(),
        })
    }
}

/// Import a redirect list, sent as it is
#[utoipa::path(post, path = "/v1/imports", params(ImportQuery),
    request_body(description = "The file. One of over 16 MiB needs a `Content-Length`, and is imported while it arrives",
        content((Option<String> = "text/plain"), (inline(Option<FileBytes>) = "application/octet-stream"))),
    responses((status = 200, description = "What became of its lines", body = Report)))]
pub(super) async fn import_list(
    app: App,
    Writing(caller): Writing,
    Query(query): Query<ImportQuery>,
    file: Upload,
) -> Result<Json<Report>, Problem> {
    let max_findings = query.limit.unwrap_or(DEFAULT_FINDINGS);
    if max_findings > Import::MAX_FINDINGS {
        return Err(Error::invalid("limit", format!("must be at most {}", Import::MAX_FINDINGS)).into());
    }
    let flatten = query.flatten == Some(true);
    let import = query.check(&app, &caller)?;
    let report = match file {
        Upload::Whole(file) => {
            import::import_file(&app.context, caller, import, flatten, file.bytes(), max_findings).await
        }
        Upload::Streamed(_) if flatten => {
            return Err(Error::invalid("flatten", "is only for a file of up to 16 MiB").into());
        }
        Upload::Streamed(file) => import::import_stream(&app.context, caller, import, file, max_findings).await,
    };
    Ok(Json(report?))
}

/// Unknown parameters are ignored, as released clients may send them.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RowsQuery {
    /// The name of the list's file, for the list of changes.
    name: Option<String>,
}

/// Apply rows of a redirect list
#[utoipa::path(post, path = "/v1/import", params(RowsQuery), request_body = ImportBatch, responses(
    (status = 200, description = "A verdict for each row", body = Imported),
))]
pub(super) async fn import_links(
    app: App,
    Writing(caller): Writing,
    Query(query): Query<RowsQuery>,
    Fields(batch): Fields<ImportBatch>,
) -> Result<Json<Imported>, Problem> {
    if batch.rows.len() > ImportBatch::MAX_ROWS {
        return Err(Error::invalid("rows", format!("holds more than {}", ImportBatch::MAX_ROWS)).into());
    }
    let batch = ImportBatch { file_name: query.name.unwrap_or_default(), ..batch };
    Ok(Json(import::import_batch(&app.context, caller, batch).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Synced {
    #[serde(flatten)]
    imported: Imported,
    /// The links that the list no longer has.
    #[schema(value_type = Vec<Object>)]
    removed: Vec<RemovedLink>,
}

/// Make a synced list equal to these rows and this ruleset, or take one step of a staged sync
#[utoipa::path(post, path = "/v1/syncs/{name}", params(("name" = String, Path)), request_body = ImportBatch, responses(
    (status = 200, description = "A verdict for each row", body = Synced),
))]
pub(super) async fn sync_list(
    app: App,
    Admin(caller): Admin,
    Segments(name): Segments<String>,
    Fields(batch): Fields<ImportBatch>,
) -> Result<Json<Synced>, Problem> {
    let sync = Some(parse_sync_name(&name).map_err(|problem| Error::invalid("name", problem))?);
    let mut imported = import::import_batch(&app.context, caller, ImportBatch { sync, ..batch }).await?;
    Ok(Json(Synced { removed: std::mem::take(&mut imported.removed), imported }))
}
