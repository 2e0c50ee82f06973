//! Links: creating, changing, importing, listing and ending them. `write.rs` is the place to start.

mod address;
mod answer;
mod bulk;
mod campaigns;
mod click_counts;
mod click_limit;
mod codes;
mod dedupe;
mod digest;
mod due;
mod edit_values;
mod expiry;
mod extensions;
pub mod fields;
mod files;
mod import;
mod lifetime;
mod link;
mod listing;
mod loops;
mod mint;
mod moving;
mod owner;
mod password;
mod past_visits;
mod permutation;
mod request;
mod restore;
mod smart;
mod spend;
mod sweep_queue;
mod takedown;
mod words;
mod write;

pub(crate) use self::address::ordinary_name;
pub use self::address::{parse_host, parse_target, service_url};
pub use self::answer::{LinkSchema, LinkWriter, StateSchema, short_url};
pub use self::bulk::{BulkAction, BulkOutcome, change_many};
pub use self::campaigns::{CampaignCounts, CampaignQuery, UTM_PARAMETERS, count_campaigns};
pub use self::click_counts::{CountedLinks, LinkSelector, count_clicks};
pub use self::click_limit::with_own_expiry;
#[cfg(test)]
pub(crate) use self::dedupe::IndexProgress;
pub use self::dedupe::{find_duplicate, prepare_dedupe};
pub(crate) use self::digest::state_digest;
pub use self::due::Due;
pub use self::edit_values::Edit;
pub(crate) use self::expiry::sweep_link;
pub use self::fields::parse_sync_name;
pub use self::files::{DomainFile, delete_file, file_key, list_files, put_file};
pub use self::import::{
    FormerAnswer, ImportBatch, ImportDetails, ImportRow, ImportRules, Imported, InvalidRow, ListRuleset, MemberCursor,
    Members, Onward, RemovedLink, Staging, SyncStep, Unfinished, Verdict, can_stage, check_no_staged_sync,
    has_staged_sync, import, slot_of_row,
};
pub(crate) use self::import::{finish_deserted_sync, finish_next_part, has_deserted_sync};
pub use self::link::{Details, StoredLink};
#[cfg(test)]
pub(crate) use self::listing::ListingItem;
pub(crate) use self::listing::{CursorCipher, WalkCursor, walk_disabled, walk_undeleted};
pub use self::listing::{
    HostlessCount, LinkFilter, LinkPage, count_hostless, link_by_id, list, merge_pages, oldest_links, scan_all_listed,
};
pub use self::listing::{
    Ranking, TagCount, are_tags_counted, count_earlier_tags, list_tags, merge_rankings, rank, tag_key, tag_spellings,
};
pub(crate) use self::mint::Minter;
pub use self::moving::{adopt, erase, skip_reserved_codes};
pub(crate) use self::owner::erase_owned;
pub use self::owner::{suits_account, transfer};
pub use self::password::{hash_imported_password, is_password_hash, is_right_password};
pub use self::past_visits::{PastVisit, resolve_visits};
pub use self::request::{EditRequest, LinkRequest, NewLink};
pub use self::restore::restore;
pub(crate) use self::restore::{put_back, take_back};
pub use self::smart::targets_of;
pub(crate) use self::smart::{encode as smart_bytes, other_targets};
pub use self::spend::spend_clicks;
pub use self::sweep_queue::schedule;
pub(crate) use self::sweep_queue::unschedule;
pub(crate) use self::takedown::{Takedown, is_up, lift_takedown, take_down, take_down_denied};
pub use self::write::{CreatedLink, create, delete, edit};
