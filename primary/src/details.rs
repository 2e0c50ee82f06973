//! What is kept about a link for the control port alone.

use serde::{Deserialize, Serialize};
use shunt_engine::{Link, UnixSeconds};

const VERSION: u8 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    pub created_at: UnixSeconds,
    pub title: Option<String>,
    pub tags: Vec<String>,
    /// A JSON object, as text.
    pub metadata: Option<String>,
}

impl Details {
    /// `None` when a newer shunt wrote them.
    pub fn of(link: &Link) -> Option<Self> {
        postcard::from_bytes(link.details.strip_prefix(&[VERSION])?).ok()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(&(VERSION, self)).expect("details are plain data")
    }
}
