//! A table that is one of several: the slots that divide the keys, who has each, and how a node finds the rest.

mod atlas;
mod excerpt;
mod map;
mod navigator;
mod slot;
mod stamp;

pub use self::atlas::{Atlas, Mirror, Reach, Source, Ticket};
pub use self::excerpt::Want;
pub use self::map::{FIRST_GROUP, Goal, Group, GroupId, Home, MOST_GROUPS, Map, Move, Part, Stage};
pub use self::navigator::{Navigator, Place};
pub use self::slot::{PATTERN_SLOT, SLOTS, Slot, SlotSet, slot_of_hash};
pub use self::stamp::next_stamp;
