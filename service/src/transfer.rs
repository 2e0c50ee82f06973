//! Gives links to another account.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shunt_engine::Key;
use shunt_groups::call::{Call, CallKind};
use shunt_primary::links::suits_account;
use shunt_primary::{Caller, Error, Id, LinkFilter, StoredLink};
use shunt_runtime::time::Instant;

use crate::bulk::LINKS_PER_WRITE;
use crate::context::Context;
use crate::links::{self, LinkName, ListLinks};
use crate::routing::{self, AnswerHere};

/// A request ends after this long, and says where the next should go on.
const WORKING_TIME: Duration = Duration::from_secs(10);

pub enum Selection {
    Named(Vec<LinkName>),
    Listed { owner: Id, filter: LinkFilter, cursor: Option<String> },
}

#[derive(Default)]
pub struct Transferred {
    pub links: u64,
    /// The links that only the admin can have.
    pub skipped: u64,
    pub next_cursor: Option<String>,
}

pub async fn transfer(context: &Context, caller: Caller, selection: Selection, to: Id) -> Result<Transferred, Error> {
    context.require_second_level("a transfer of links")?;
    context.check_account_visible(&caller, to)?;
    let mut done = Transferred::default();
    match selection {
        Selection::Named(names) => {
            let mut found = Vec::new();
            for name in &names {
                found.push(links::get(context, &caller, name).await?);
            }
            give(context, caller, found, to, &mut done).await?;
        }
        Selection::Listed { owner, filter, mut cursor } => {
            context.check_account_visible(&caller, owner)?;
            let deadline = Instant::now() + WORKING_TIME;
            loop {
                let query = ListLinks { owner, filter: filter.clone(), cursor, limit: LINKS_PER_WRITE };
                let page = links::list(context, &caller, query).await?;
                page.check_complete()?;
                give(context, caller, page.value.links, to, &mut done).await?;
                cursor = page.value.next_cursor;
                if cursor.is_none() || Instant::now() >= deadline {
                    break;
                }
            }
            done.next_cursor = cursor;
        }
    }
    Ok(done)
}

async fn give(
    context: &Context,
    caller: Caller,
    links: Vec<StoredLink>,
    to: Id,
    done: &mut Transferred,
) -> Result<(), Error> {
    let mut keys_by_owner = BTreeMap::<Id, Vec<Key>>::new();
    for link in links.into_iter().filter(|link| link.details.owner != to) {
        if to == Id::ADMIN || suits_account(&link) {
            keys_by_owner.entry(link.details.owner).or_default().push(link.key);
        } else {
            done.skipped += 1;
        }
    }
    for (from, mut keys) in keys_by_owner {
        keys.sort();
        keys.dedup();
        // Some groups may take their part although another fails.
        context.mark_written();
        let call_for = |keys| TransferLinks { caller, keys, from, to };
        done.links +=
            routing::ask_owners(context, keys, |key| context.slot_of(key), call_for).await?.iter().sum::<u64>();
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TransferLinks {
    caller: Caller,
    keys: Vec<Key>,
    from: Id,
    to: Id,
}

impl Call for TransferLinks {
    const KIND: CallKind = CallKind::TransferLinks;
    type Answer = u64;
}

impl AnswerHere for TransferLinks {
    async fn answer(self, context: &Context) -> Result<u64, Error> {
        let Self { caller, keys, from, to } = self;
        context.write(move |changes| shunt_primary::links::transfer(changes, &caller, &keys, from, to)).await
    }
}
