//! Who makes a request, and what they may do.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Refusal};

/// The id of an account, an API key, a person or a webhook. It is random, so it tells nothing of how many there are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id(pub(crate) u64);

impl Id {
    /// The owner of imported links, and of those made with the admin key.
    pub const ADMIN: Self = Self(0);

    /// The owner of the codes that erased accounts have left, which no one may use again.
    pub(crate) const ERASED: Self = Self(u64::MAX);

    pub(crate) fn random() -> Self {
        Self::from_bytes(random_bytes())
    }

    /// The result is neither of the two ids that have a meaning.
    pub(crate) fn from_bytes(bytes: [u8; 8]) -> Self {
        Self(u64::from_le_bytes(bytes).clamp(1, u64::MAX - 1))
    }
}

impl From<Id> for u64 {
    fn from(id: Id) -> Self {
        id.0
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel's generator does not fail once the system is up");
    bytes
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ADMIN { f.write_str("admin") } else { write!(f, "{:016x}", self.0) }
    }
}

impl FromStr for Id {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let id = if text == "admin" { Self::ADMIN } else { Self(u64::from_str_radix(text, 16).map_err(drop)?) };
        (id.to_string() == text).then_some(id).ok_or(())
    }
}

/// What a key may do within its account. Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Read,
    Write,
    /// The key can also make and revoke the account's keys.
    Admin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub account: Id,
    /// The id of an API key or of a person. It is `None` for the admin key, and for shunt itself.
    pub key: Option<Id>,
    pub scope: Scope,
    /// It is `None` for shunt itself, and for a command on the data directory.
    pub address: Option<IpAddr>,
}

impl Caller {
    /// This stands for shunt itself, or a command on the data directory.
    pub const LOCAL: Self = Self { account: Id::ADMIN, key: None, scope: Scope::Admin, address: None };

    pub fn is_admin(&self) -> bool {
        self.account == Id::ADMIN
    }

    pub fn may_see(&self, owner: Id) -> bool {
        self.is_admin() || self.account == owner
    }

    pub fn require(&self, scope: Scope) -> Result<(), Error> {
        if self.scope >= scope {
            return Ok(());
        }
        let name = if scope == Scope::Admin { "admin" } else { "write" };
        Err(Refusal::Forbidden(format!("this needs a key with scope `{name}`")).into())
    }
}
