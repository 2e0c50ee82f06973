//! Lists of links, which the table cannot give because it is a hash table.
//!
//! Each owner has a list for each facet, sorted by serial. So a cursor is a serial, and stays right while links come
//! and go.

mod cursor;
mod facet;
mod index;
mod page;
mod ranking;
mod scan;
mod search;
mod selection;
mod tags;

pub(crate) use self::cursor::CursorCipher;
#[cfg(test)]
pub(crate) use self::facet::ListingItem;
pub(super) use self::index::{BulkIndexer, synced_keys, synced_keys_from, update_index};
pub use self::page::{LinkFilter, LinkPage, list, merge_pages};
pub use self::ranking::{Ranking, merge_rankings, rank};
pub use self::scan::{HostlessCount, count_hostless, link_by_id, oldest_links, scan_all_listed};
pub(crate) use self::scan::{WalkCursor, walk_disabled, walk_undeleted};
pub(super) use self::scan::{file_keys, links_with_fingerprint};
pub(super) use self::selection::Selection;
pub use self::tags::{TagCount, are_tags_counted, count_earlier_tags, list_tags, tag_key, tag_spellings};
