//! Lists an account's tags, with the number of links that have each.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shunt_groups::call::{Call, CallKind};
use shunt_primary::links::{self, TagCount};
use shunt_primary::{Caller, Error, Id, Unavailable};
use shunt_runtime::time::Instant;

use crate::context::Context;
use crate::routing::{self, AnswerHere, GroupAnswer};

/// The first request counts the links that exist. One that runs out of time leaves the rest to the next.
const COUNTING_TIME: Duration = Duration::from_secs(5);

/// Returns up to `limit` tags in alphabetical order.
pub async fn list(context: &Context, caller: &Caller, query: ListTags) -> Result<Vec<TagCount>, Error> {
    context.check_account_visible(caller, query.owner)?;
    context.require_second_level("a list of tags")?;
    let ListTags { owner, limit, .. } = query;
    let lists = routing::ask_all(context, query).await?;
    lists.check_complete()?;

    let mut counts = BTreeMap::new();
    for TagCount { tag, links } in lists.value.into_iter().flatten() {
        counts.entry(links::tag_key(owner, &tag)).or_insert(TagCount { tag, links: 0 }).links += links;
    }
    Ok(counts.into_values().take(limit).collect())
}

#[derive(Serialize, Deserialize)]
pub struct ListTags {
    pub owner: Id,
    pub after: Option<String>,
    /// With it, only this tag is listed, in each of its letter cases.
    pub spellings_of: Option<String>,
    pub limit: usize,
}

impl Call for ListTags {
    const KIND: CallKind = CallKind::ListTags;
    type Answer = GroupAnswer<Vec<TagCount>>;
}

impl AnswerHere for ListTags {
    async fn answer(self, context: &Context) -> Result<Self::Answer, Error> {
        let Self { owner, after, spellings_of, limit } = self;
        let deadline = Instant::now() + COUNTING_TIME;
        while !links::are_tags_counted(context.reads(), owner)? {
            if Instant::now() >= deadline {
                return Err(Unavailable::Busy.into());
            }
            context.write(move |changes| links::count_earlier_tags(changes, owner)).await?;
        }
        routing::read_own_slots(context, move |backend| match &spellings_of {
            Some(tag) => links::tag_spellings(backend.primary.reads(), owner, tag),
            None => links::list_tags(backend.primary.reads(), owner, after.as_deref(), limit),
        })
        .await
    }
}
