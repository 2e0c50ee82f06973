//! The host and port that a browser connects to for an address, by the URL standard. No name is ever looked up.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use compact_str::CompactString;
use url::{Host, Url};

use crate::links::ordinary_name;

/// Names that only a local network resolves.
const LOCAL_SUFFIXES: [&str; 6] = ["localhost", "local", "internal", "lan", "home.arpa", "localdomain"];

#[derive(Debug, PartialEq)]
pub(crate) struct Destination {
    /// A name is in lower case, with no final dot. An IP address is in its canonical spelling.
    pub host: CompactString,
    pub has_credentials: bool,
    pub ip: Option<IpAddr>,
    port: Option<u16>,
    /// The port, unless it is the scheme's default.
    pub explicit_port: Option<u16>,
}

impl Destination {
    /// Returns `None` for an address with no host, such as a relative one.
    pub fn of(address: &str) -> Option<Self> {
        let Some((name, port)) = ordinary_name(address) else { return Self::of_parsed(&Url::parse(address).ok()?) };
        let mut host = CompactString::from(name);
        host.make_ascii_lowercase();
        Some(Self { host, has_credentials: false, ip: None, port: Some(port), explicit_port: None })
    }

    pub fn of_parsed(url: &Url) -> Option<Self> {
        let (host, ip) = canonical(&url.host()?.to_owned());
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        Some(Self {
            host: host.into(),
            has_credentials,
            ip,
            port: url.port_or_known_default(),
            explicit_port: url.port(),
        })
    }

    /// For `a.b.example`, this returns itself, `b.example` and `example`.
    pub fn host_and_parents(&self) -> impl Iterator<Item = &str> {
        let dots = self.host.match_indices('.').filter(|_| self.ip.is_none());
        [self.host.as_str()].into_iter().chain(dots.map(|(at, _)| &self.host[at + 1..]))
    }

    /// The two default ports count as one, since a site usually answers on both.
    pub fn is_same_site(&self, other: &Self) -> bool {
        self.host == other.host && self.explicit_port == other.explicit_port
    }

    pub fn is_listener(&self, listener: SocketAddr) -> bool {
        let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
        let names_this_machine =
            || self.ip.is_some_and(is_local) || self.host_and_parents().last() == Some("localhost");
        self.port == Some(listener.port())
            && (self.ip == Some(listener.ip()) || names_this_machine() && is_local(listener.ip()))
    }

    pub fn is_private(&self) -> bool {
        match self.ip {
            Some(ip) => is_private_address(ip),
            None => !self.host.contains('.') || self.host_and_parents().any(|name| LOCAL_SUFFIXES.contains(&name)),
        }
    }
}

pub(crate) fn is_private_address(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => is_private_v4(ip),
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_private_v4((u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => first & 0xe000 != 0x2000,
        },
    }
}

fn is_private_v4(ip: Ipv4Addr) -> bool {
    let is_special = matches!(ip.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
    is_special || ip.is_private() || ip.is_loopback() || ip.is_link_local()
}

fn canonical(host: &Host) -> (String, Option<IpAddr>) {
    let ip = match *host {
        Host::Domain(ref name) => return (name.trim_end_matches('.').to_ascii_lowercase(), None),
        Host::Ipv4(ip) => IpAddr::from(ip),
        Host::Ipv6(ip) => ip.to_canonical(),
    };
    (ip.to_string(), Some(ip))
}

/// Turns a host as rules and lists write it into the spelling of [`Destination::host`].
pub(super) fn canonical_host(text: &str) -> Option<String> {
    let host = text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text)).ok()?;
    let (name, ip) = canonical(&host);
    (ip.is_some() || shunt_engine::Host::new(&name).is_ok()).then_some(name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_fast_path_agrees_with_the_url_parser(address in "[hH]ttps?://([aAxXn01.:@/?#%\\\\-]|xn--|0x){1,9}") {
            prop_assert_eq!(Destination::of(&address), Url::parse(&address).ok().and_then(|url| Destination::of_parsed(&url)));
        }
    }
}
