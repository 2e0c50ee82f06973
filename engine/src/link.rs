//! A link, and the states it passes through.

use serde::{Deserialize, Serialize};

use crate::cpu::all_bytes;
use crate::key::{Code, Key, host_of};
use crate::level::FeatureLevel;
use crate::limits::TARGET_BYTES;
use crate::url::UrlParts;

pub type UnixSeconds = u64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub key: Key,
    pub target: Target,
    pub rules: Rules,
    /// It rises as links are made, which tells a link made again under an old code from the old link.
    pub serial: u64,
    /// What only the control port reads. The table keeps it away from the pages that redirects touch.
    pub details: Vec<u8>,
}

/// All that decides an answer, besides the key and the target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub status: Status,
    pub max_age: Option<u32>,
    pub forward_query: bool,
    pub ignore_case: bool,
    pub untracked: bool,
    pub disabled: bool,
    pub starts_at: Option<UnixSeconds>,
    pub expires_at: Option<UnixSeconds>,
    pub deleted_at: Option<UnixSeconds>,
    /// This is set when the code is a pattern. Of the patterns that match, the lowest rank wins.
    pub pattern_rank: Option<u64>,
    /// The account that the link's clicks count for. Zero is not stored.
    pub account: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Active,
    Scheduled,
    Expired,
    Disabled,
    Deleted,
}

impl Rules {
    #[inline]
    pub fn state(&self, now: UnixSeconds) -> State {
        if self.deleted_at.is_some() {
            State::Deleted
        } else if self.disabled {
            State::Disabled
        } else if self.expires_at.is_some_and(|end| end <= now) {
            State::Expired
        } else if self.starts_at.is_some_and(|start| start > now) {
            State::Scheduled
        } else {
            State::Active
        }
    }

    /// Returns the earlier of deletion and expiry.
    #[inline]
    pub fn ends_at(&self) -> Option<UnixSeconds> {
        self.deleted_at.into_iter().chain(self.expires_at).min()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
pub enum Status {
    #[default]
    Found,
    MovedPermanently,
    TemporaryRedirect,
    PermanentRedirect,
    SeeOther,
    /// This and the next are lasting answers with no target.
    NotFound,
    Gone,
}

/// How long browsers may keep a permanent redirect that names no age, so that an edit still reaches them.
const PERMANENT_MAX_AGE: u32 = 90;

impl Status {
    /// The statuses, in the order of their stored numbers.
    pub const ALL: [Self; 7] = [
        Self::Found,
        Self::MovedPermanently,
        Self::TemporaryRedirect,
        Self::PermanentRedirect,
        Self::SeeOther,
        Self::NotFound,
        Self::Gone,
    ];

    #[inline]
    pub fn is_redirect(self) -> bool {
        !matches!(self, Self::NotFound | Self::Gone)
    }

    /// Returns the lowest feature level at which a link may have this status.
    #[inline]
    pub fn level(self) -> FeatureLevel {
        if (self as usize) < Self::SeeOther as usize { FeatureLevel::FIRST } else { FeatureLevel::SECOND }
    }

    /// Returns how long a cache may keep a redirect whose link or rule gives this age.
    #[inline]
    pub(crate) fn max_age(self, given: Option<u32>) -> Option<u32> {
        given.or(self.is_permanent().then_some(PERMANENT_MAX_AGE))
    }

    #[inline]
    pub fn is_permanent(self) -> bool {
        matches!(self, Self::MovedPermanently | Self::PermanentRedirect)
    }

    #[inline]
    pub fn keeps_method(self) -> bool {
        matches!(self, Self::TemporaryRedirect | Self::PermanentRedirect)
    }
}

impl From<Status> for u16 {
    #[inline]
    fn from(status: Status) -> Self {
        const CODES: [u16; 7] = [302, 301, 307, 308, 303, 404, 410];
        CODES[status as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("must be 301, 302, 303, 307, 308, 404 or 410")]
pub struct InvalidStatus;

impl TryFrom<u16> for Status {
    type Error = InvalidStatus;

    fn try_from(number: u16) -> Result<Self, Self::Error> {
        Self::ALL.into_iter().find(|&status| u16::from(status) == number).ok_or(InvalidStatus)
    }
}

/// The bytes of a `Location` header: printable ASCII with no space, so it cannot break out of its line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Target(String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTarget {
    #[error("is longer than {} KiB", TARGET_BYTES / 1024)]
    TooLong,
    #[error("must be printable ASCII with no spaces")]
    NotPrintable,
}

impl Target {
    /// Returns what is stored for a link whose status has no target.
    pub fn none() -> Self {
        Self("/".into())
    }

    pub(crate) fn check(bytes: &[u8]) -> Result<(), InvalidTarget> {
        if bytes.len() > TARGET_BYTES {
            Err(InvalidTarget::TooLong)
        } else if bytes.is_empty() || !all_bytes(bytes, |byte| byte.is_ascii_graphic()) {
            Err(InvalidTarget::NotPrintable)
        } else {
            Ok(())
        }
    }

    pub(crate) fn from_stored(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a visitor sent here would ask for `key` again, if its port leads to the same server.
    pub fn leads_back_to(&self, key: &Key) -> bool {
        if key.host.is_none() && !self.0.starts_with('/') {
            return false;
        }
        let parts = UrlParts::of(self.0.as_bytes());
        let same_host = parts.authority().is_none_or(|authority| {
            key.host.as_ref().is_some_and(|host| host.as_str().as_bytes().eq_ignore_ascii_case(host_of(authority)))
        });
        // A source may have a query of its own.
        let query = parts.query.filter(|_| key.code.as_str().contains('?'));
        let address = &self.0[parts.origin.len()..][..parts.path.len() + query.map_or(0, |query| 1 + query.len())];
        same_host && Code::from_path(address).as_ref() == Ok(&key.code)
    }

    /// Returns the port, unless it is that of HTTP or HTTPS. Another server may listen there.
    pub fn unusual_port(&self) -> Option<u16> {
        UrlParts::of(self.0.as_bytes()).unusual_port()
    }

    /// Returns the host as it is spelt, without its port. A relative target has none.
    pub fn host(&self) -> Option<&[u8]> {
        UrlParts::of(self.0.as_bytes()).authority().map(host_of)
    }
}

impl TryFrom<String> for Target {
    type Error = InvalidTarget;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::check(text.as_bytes()).map(|()| Self(text))
    }
}

/// What a link's record holds besides its key.
pub struct RecordParts<'a> {
    pub target: &'a Target,
    pub rules: Rules,
    pub serial: u64,
    /// The result of [`crate::SmartFields::encode`].
    pub smart: &'a [u8],
}
