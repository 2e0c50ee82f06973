//! Edits or deletes many links as one change. With several groups, this runs in the first one.

use serde::{Deserialize, Serialize};
use shunt_engine::Key;
use shunt_groups::call::{Call, CallKind};
use shunt_primary::history::{Change, ChangeId, LeftAlone};
use shunt_primary::links::{BulkAction, BulkOutcome};
use shunt_primary::{Caller, EditRequest, Error, Id, LinkFilter, LinkPage, Refusal, unix_now};
use shunt_runtime::time::Instant;

use crate::context::Context;
use crate::links::{self, LinkName, ListLinks};
use crate::routing::{self, AnswerHere};
use crate::undo::{LEFT_ALONE_PER_REQUEST, WORKING_TIME};
use crate::{changes, reputation, unvisited};

pub const LINKS_PER_WRITE: usize = 1000;

pub enum Selection {
    Filter {
        owner: Id,
        filter: LinkFilter,
        unvisited_since: Option<String>,
    },
    /// At most [`LINKS_PER_WRITE`] links, which for the admin may be of any accounts.
    Named(Vec<LinkName>),
}

pub struct BulkRequest {
    pub selection: Selection,
    /// The selection in words, for the list of changes.
    pub description: String,
    /// With none, the links are deleted.
    pub edit: Option<EditRequest>,
    pub is_dry_run: bool,
    pub cursor: Option<String>,
}

#[derive(Default)]
pub struct BulkResult {
    pub matched: u64,
    pub changed: u64,
    pub left_alone: Vec<LeftAlone>,
    /// It is set once a link has been changed.
    pub change: Option<ChangeId>,
    pub next_cursor: Option<String>,
}

pub async fn change_links(context: &Context, caller: Caller, request: BulkRequest) -> Result<BulkResult, Error> {
    let deadline = Instant::now() + WORKING_TIME;
    let BulkRequest { selection, description, edit, is_dry_run, cursor } = request;
    if let Selection::Filter { owner, .. } = selection {
        context.check_account_visible(&caller, owner)?;
    }
    context.require_second_level("a bulk edit")?;
    let audited_action = if edit.is_some() { "link.bulk_edit" } else { "link.bulk_delete" };
    let action = checked_action(context, &caller, edit).await?;
    let (resumed, mut cursor) = split_cursor(cursor)?;
    let mut change = Change::new(&caller, audited_action, &description, unix_now());
    if !is_dry_run {
        change = changes::begin(context, resumed, change).await?;
    }

    let mut result = BulkResult { change: resumed.filter(|&id| change.id == Some(id)), ..BulkResult::default() };
    loop {
        let page = next_page(context, &caller, &selection, cursor).await?;
        let links: Vec<_> = page.links.iter().map(|link| (link.key.clone(), link.etag())).collect();
        result.matched += links.len() as u64;
        let call_for = |links| ChangeLinks { change: change.clone(), links, action: action.clone(), is_dry_run };
        for outcome in routing::ask_owners(context, links, |(key, _)| context.slot_of(key), call_for).await? {
            result.changed += outcome.changed;
            result.left_alone.extend(outcome.left_alone);
        }
        if !is_dry_run && result.changed > 0 && result.change.is_none() {
            context.mark_written();
            changes::register(context, change.clone()).await?;
            result.change = change.id;
        }
        cursor = page.next_cursor;
        if cursor.is_none() || Instant::now() >= deadline || result.left_alone.len() >= LEFT_ALONE_PER_REQUEST {
            let id = result.change.map(String::from).unwrap_or_default();
            return Ok(BulkResult { next_cursor: cursor.map(|cursor| format!("{id}.{cursor}")), ..result });
        }
    }
}

async fn next_page(
    context: &Context,
    caller: &Caller,
    selection: &Selection,
    cursor: Option<String>,
) -> Result<LinkPage, Error> {
    let (owner, filter, unvisited_since) = match selection {
        Selection::Filter { owner, filter, unvisited_since } => (*owner, filter.clone(), unvisited_since),
        Selection::Named(names) => return find_named(context, caller, names).await,
    };
    let query = ListLinks { owner, filter, cursor, limit: LINKS_PER_WRITE };
    let page = match unvisited_since {
        Some(since) => unvisited::list(context, caller, query, since).await?,
        None => links::list(context, caller, query).await?,
    };
    page.check_complete().map(|()| page.value)
}

/// A name that has no link is left out, as a filter would leave it out.
async fn find_named(context: &Context, caller: &Caller, names: &[LinkName]) -> Result<LinkPage, Error> {
    let mut page = LinkPage::default();
    for name in names {
        match links::get(context, caller, name).await {
            Ok(link) if page.links.iter().all(|earlier| earlier.key != link.key) => page.links.push(link),
            Ok(_) | Err(Error::Refused(Refusal::NotFound(_))) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(page)
}

async fn checked_action(context: &Context, caller: &Caller, edit: Option<EditRequest>) -> Result<BulkAction, Error> {
    let Some(request) = edit else { return Ok(BulkAction::Delete) };
    let edit = links::check_edit(context, request).await?;
    if reputation::is_enabled(context) && !edit.targets().is_empty() {
        reputation::ensure_allowed(context, caller, edit.targets()).await?;
    }
    Ok(BulkAction::Edit(edit.into()))
}

/// A cursor has the change so far, if there is one, and the listing's own cursor.
fn split_cursor(cursor: Option<String>) -> Result<(Option<ChangeId>, Option<String>), Error> {
    let Some(cursor) = cursor else { return Ok((None, None)) };
    let parts = cursor.split_once('.').ok_or_else(|| Error::invalid("cursor", "is not the `next_cursor` of an answer"));
    parts.map(|(id, of_listing)| (id.parse().ok(), Some(of_listing.to_owned())))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeLinks {
    change: Change,
    /// The keys, with their ETags.
    links: Vec<(Key, String)>,
    action: BulkAction,
    is_dry_run: bool,
}

impl Call for ChangeLinks {
    const KIND: CallKind = CallKind::ChangeLinks;
    type Answer = BulkOutcome;
}

impl AnswerHere for ChangeLinks {
    async fn answer(self, context: &Context) -> Result<BulkOutcome, Error> {
        let Self { mut change, links, action, is_dry_run } = self;
        context
            .write(move |changes| shunt_primary::links::change_many(changes, &mut change, &links, &action, is_dry_run))
            .await
    }
}
