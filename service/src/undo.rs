//! Undoes a change, from its last write to its first. With several groups, this runs in the first one.
//!
//! Its progress is stored after each step. So the same request goes on after a restart, or under another leader.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use shunt_engine::Key;
use shunt_engine::rulesets::Ruleset;
use shunt_engine::slots::PATTERN_SLOT;
use shunt_groups::call::{Call, CallKind};
use shunt_primary::history::{
    self, Change, ChangeId, ChangeRecord, LeftAlone, LinkRevision, PlainLink, Revision, RevisionSet, RuleEdit,
    UndoProgress,
};
use shunt_primary::{Caller, Error, NumberedPage, Refusal, unix_now};
use shunt_runtime::time::Instant;

use crate::context::{Context, blocking};
use crate::routing::{self, AnswerHere, GroupAnswer};
use crate::{changes, rules};

/// A request ends after this long, and the next one goes on.
pub(crate) const WORKING_TIME: Duration = Duration::from_secs(20);
/// A request also ends once it has this many names to report.
pub(crate) const LEFT_ALONE_PER_REQUEST: usize = 10_000;
/// Other writes wait while these are written.
const REVISIONS_PER_WRITE: usize = 2048;

pub struct Undone {
    /// The undo as a change, with all that it has done so far.
    pub record: ChangeRecord,
    pub progress: UndoProgress,
    /// What this request has left alone.
    pub left_alone: Vec<LeftAlone>,
}

pub async fn undo(context: &Context, caller: Caller, id: ChangeId) -> Result<Undone, Error> {
    let deadline = Instant::now() + WORKING_TIME;
    let record = changes::get(context, &caller, id).await?;
    let mut progress = begin_or_resume(context, &caller, &record).await?;
    let mut left_alone = Vec::new();
    if let Some(edit) = record.rule.clone().filter(|_| progress.rest_below == Some(u64::MAX)) {
        left_alone.extend(undo_rule(context, progress.change.clone(), edit).await?);
        progress.left_alone = left_alone.len() as u64;
    }
    while let Some(before) = progress.rest_below {
        let pages = routing::ask_all(context, ReadRevisions { id, before }).await?;
        pages.check_all_answered()?;
        let page = NumberedPage::merge(pages.value, usize::MAX, |_, _| {});
        let revisions = page.items.into_iter().flat_map(|(_, set)| set.revisions.into_iter().rev());
        let (revisions, unnamed) = spell_out(context, revisions.collect()).await?;
        let named = undo_in_groups(context, &progress.change, revisions).await?;

        progress.left_alone += unnamed + named.len() as u64;
        progress.rest_below = page.rest_below;
        left_alone.extend(named);
        store_progress(context, &record, &progress).await?;
        if Instant::now() >= deadline || left_alone.len() >= LEFT_ALONE_PER_REQUEST {
            break;
        }
    }
    if record.rule.is_some() {
        rules::await_applied(context).await?;
    }
    // The oldest sets go first, so an undo that was overtaken would otherwise seem whole.
    check_kept(&changes::get(context, &caller, id).await?)?;
    let undo_id = progress.change.id.unwrap_or(id);
    Ok(Undone { record: changes::get(context, &caller, undo_id).await?, progress, left_alone })
}

async fn begin_or_resume(context: &Context, caller: &Caller, record: &ChangeRecord) -> Result<UndoProgress, Error> {
    let id = record.change.id.map_or(0, |id| id.0);
    // An undo that has left something alone may be made again, once the later changes have been undone.
    if let Some(UndoProgress { change: Change { id: Some(by), .. }, rest_below: None, left_alone: 0 }) = &record.undo {
        return Err(Refusal::Conflict(format!("the change {id} has been undone already, by the change {by}")).into());
    }
    check_kept(record)?;
    if let Some(progress) = record.undo.clone().filter(|progress| progress.rest_below.is_some()) {
        return Ok(UndoProgress { change: Change { caller: *caller, ..progress.change }, ..progress });
    }
    let detail = format!("{} {}", record.change.action, record.change.subject);
    let new = Change { detail, ..Change::new(caller, "change.undo", &id.to_string(), unix_now()) };
    let change = changes::begin(context, None, new).await?;
    Ok(UndoProgress { change, rest_below: Some(u64::MAX), left_alone: 0 })
}

fn check_kept(record: &ChangeRecord) -> Result<(), Error> {
    if !record.has_expired {
        return Ok(());
    }
    let problem = "the history no longer has all of the change; --history-days and --history-mb set how much it keeps";
    Err(Refusal::Conflict(problem.into()).into())
}

async fn store_progress(context: &Context, undone: &ChangeRecord, progress: &UndoProgress) -> Result<(), Error> {
    let undone = undone.change.clone();
    let progress = progress.clone();
    context.write_config(move |changes| history::set_undo_progress(changes, &undone, progress)).await
}

/// Every group must know of this before its links come back, or it would refuse them.
async fn undo_rule(context: &Context, mut undo: Change, edit: RuleEdit) -> Result<Option<LeftAlone>, Error> {
    let domain = edit.domain.clone();
    let left_alone = context.write_config(move |changes| history::undo_rule(changes, &mut undo, &edit)).await?;
    rules::await_spread(context, domain).await.map(|()| left_alone)
}

/// Replaces ranges of serials by their links. Also returns how many of those can no longer be found.
async fn spell_out(context: &Context, revisions: Vec<Revision>) -> Result<(Vec<Revision>, u64), Error> {
    let range_of = |revision: &Revision| match revision {
        Revision::PlainLinks(serials) => Some(serials.clone()),
        _ => None,
    };
    let ranges: Vec<_> = revisions.iter().filter_map(range_of).collect();
    if ranges.is_empty() {
        return Ok((revisions, 0));
    }
    let made: u64 = ranges.iter().map(|serials| serials.end - serials.start).sum();
    let found = routing::ask_all(context, FindPlainLinks(ranges)).await?;
    found.check_complete()?;
    let found = with_first_states(context, found.value.into_iter().flatten().collect()).await?;
    let lost = made.saturating_sub(found.len() as u64);
    // A link's making is its first revision, so these can all come last.
    Ok((revisions.into_iter().filter(|revision| range_of(revision).is_none()).chain(found).collect(), lost))
}

/// Asks all groups for the first state of each link that was changed before it moved.
async fn with_first_states(context: &Context, links: Vec<PlainLink>) -> Result<Vec<Revision>, Error> {
    let lacking = links.iter().filter_map(|link| Some((link.revision.key.clone(), link.lacks_first_state?)));
    let lacking: Vec<_> = lacking.collect();
    let mut first_states = HashMap::new();
    if !lacking.is_empty() {
        let found = routing::ask_all(context, FindFirstStates(lacking)).await?;
        found.check_all_answered()?;
        first_states.extend(found.value.into_iter().flatten().map(|revision| (revision.key.clone(), revision)));
    }
    let best_revision = |link: PlainLink| first_states.remove(&link.revision.key).unwrap_or(link.revision);
    Ok(links.into_iter().map(best_revision).map(Revision::Link).collect())
}

async fn undo_in_groups(context: &Context, undo: &Change, revisions: Vec<Revision>) -> Result<Vec<LeftAlone>, Error> {
    // The first group always has the slot of the patterns, and it has the rulesets and domains too.
    let slot_of = |revision: &Revision| revision.as_link().map_or(PATTERN_SLOT, |link| context.slot_of(&link.key));
    let mut left_alone = Vec::new();
    for revisions in revisions.chunks(REVISIONS_PER_WRITE) {
        let call_for = |revisions| UndoRevisions { undo: undo.clone(), revisions };
        let answers = routing::ask_owners(context, revisions.to_vec(), slot_of, call_for).await?;
        left_alone.extend(answers.into_iter().flatten());
        context.mark_written();
    }
    Ok(left_alone)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadRevisions {
    id: ChangeId,
    before: u64,
}

impl Call for ReadRevisions {
    const KIND: CallKind = CallKind::ReadRevisions;
    type Answer = GroupAnswer<NumberedPage<RevisionSet>>;
}

impl AnswerHere for ReadRevisions {
    async fn answer(self, context: &Context) -> Result<Self::Answer, Error> {
        // A staged sync is still adding to its revisions.
        context.write(shunt_primary::links::check_no_staged_sync).await?;
        let Self { id, before } = self;
        routing::read_own_slots(context, move |backend| history::revisions_of(backend.primary.reads(), id, before))
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindPlainLinks(Vec<Range<u64>>);

impl Call for FindPlainLinks {
    const KIND: CallKind = CallKind::FindPlainLinks;
    type Answer = GroupAnswer<Vec<PlainLink>>;
}

impl AnswerHere for FindPlainLinks {
    async fn answer(self, context: &Context) -> Result<Self::Answer, Error> {
        routing::read_own_slots(context, move |backend| {
            let of_each = self.0.into_iter().map(|serials| history::plain_links(backend.primary.reads(), serials));
            of_each.flatten_ok().collect()
        })
        .await
    }
}

/// It names each link by its key and its serial.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindFirstStates(Vec<(Key, u64)>);

impl Call for FindFirstStates {
    const KIND: CallKind = CallKind::FindFirstStates;
    type Answer = GroupAnswer<Vec<LinkRevision>>;
}

impl AnswerHere for FindFirstStates {
    async fn answer(self, context: &Context) -> Result<Self::Answer, Error> {
        routing::read_own_slots(context, move |backend| {
            self.0
                .iter()
                .map(|(key, serial)| history::making_of(backend.primary.reads(), key, *serial))
                .flatten_ok()
                .collect()
        })
        .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct UndoRevisions {
    undo: Change,
    revisions: Vec<Revision>,
}

impl Call for UndoRevisions {
    const KIND: CallKind = CallKind::UndoRevisions;
    type Answer = Vec<LeftAlone>;
}

impl AnswerHere for UndoRevisions {
    async fn answer(self, context: &Context) -> Result<Self::Answer, Error> {
        let Self { mut undo, revisions } = self;
        // The writer finds a ruleset compiled for as long as it is held here.
        let mut compiled = Vec::new();
        for revision in &revisions {
            if let Revision::Ruleset { earlier: Some(stored), .. } = revision {
                let stored = stored.clone();
                compiled.extend(blocking(move || Ruleset::from_stored(&stored).ok()).await?);
            }
        }
        context.write(move |changes| history::undo_revisions(changes, &mut undo, revisions)).await
    }
}
