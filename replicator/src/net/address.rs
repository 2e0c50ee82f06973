//! Where a node's control port is.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    is_tls: bool,
    /// An IPv6 address has no brackets.
    pub(super) host: String,
    pub(super) port: u16,
}

impl Address {
    pub fn is_tls(&self) -> bool {
        self.is_tls
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_bare = |url: &Url| url.path() == "/" && url.query().is_none() && url.username().is_empty();
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && is_bare(url));
        let address = url.and_then(|url| {
            let host =
                url.host().map(|host| if let Host::Ipv6(ip) = host { ip.to_string() } else { host.to_string() })?;
            Some(Self { is_tls: url.scheme() == "https", host, port: url.port_or_known_default()? })
        });
        address.ok_or_else(|| format!("must be a control port such as http://10.0.0.1:8081, not `{text:.200}`"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "http{}://{open}{}{close}:{}", if self.is_tls { "s" } else { "" }, self.host, self.port)
    }
}
