//! Links that pass from one writer to another. They have not changed, so there is no event and no audit entry.

use shunt_engine::{Key, UnixSeconds};

use super::link::StoredLink;
use super::{dedupe, listing, sweep_queue};
use crate::changes::Changes;
use crate::error::Error;

/// Stores another writer's link as it is. That writer has already reported any end that came before `reported_before`.
pub fn adopt(changes: &mut Changes<'_>, link: &StoredLink, reported_before: UnixSeconds) -> Result<(), Error> {
    let old = changes.link(&link.key)?;
    changes.put_link(link)?;
    listing::update_index(changes, old.as_ref(), Some(link))?;
    dedupe::update_index(changes, old.as_ref(), Some(link))?;
    match link.end_to_sweep() {
        Some(end) if end < reported_before => sweep_queue::schedule_retirement(changes, &link.key, end),
        _ => sweep_queue::schedule_end(changes, None, link),
    }
    Ok(())
}

/// Removes every trace of a link that another writer has taken over.
pub fn erase(changes: &mut Changes<'_>, key: &Key) -> Result<(), Error> {
    let Some(link) = changes.link(key)? else { return Ok(()) };
    listing::update_index(changes, Some(&link), None)?;
    dedupe::update_index(changes, Some(&link), None)?;
    Ok(changes.draft.erase(key)?)
}

/// Moves minting past every reserved code, some of which another writer may have used.
pub fn skip_reserved_codes(changes: &mut Changes<'_>) {
    changes.minter.skip_to(changes.draft.reserved());
}
