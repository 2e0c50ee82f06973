//! Follows redirects from link to link within one view, as a browser would.

use crate::key::{Host, Key, host_of};
use crate::limits::REQUEST_TARGET_BYTES;
use crate::link::UnixSeconds;
use crate::location::Parts;
use crate::resolve::{Resolver, Visit};
use crate::view::View;

/// Browsers give up after this many redirects.
const MOST_HOPS: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hop {
    /// Of the link that answered.
    pub key: Key,
    pub serial: u64,
    pub location: String,
}

#[derive(Debug, Default)]
pub struct Trail {
    pub hops: Vec<Hop>,
    /// Whether a visitor would never arrive.
    pub is_endless: bool,
    /// The hosts on the way that are served here.
    pub hosts: Vec<Host>,
}

impl Resolver {
    /// Starts at `address`, met on `host`. It ends at a host that the view does not know, unless that is `own_host`.
    pub fn follow(
        &mut self,
        view: &View,
        own_host: Option<&Host>,
        host: Option<&Host>,
        address: &str,
        now: UnixSeconds,
    ) -> Trail {
        let (mut trail, mut host) = (Trail::default(), host.cloned());
        loop {
            let parts = Parts::of(trail.hops.last().map_or(address, |hop| &hop.location).as_bytes());
            if let Some(authority) = parts.authority() {
                let is_own =
                    own_host.is_some_and(|own| own.as_str().as_bytes().eq_ignore_ascii_case(host_of(authority)));
                if !is_own && view.domains.find(authority).is_none() {
                    return trail;
                }
                host = Host::new(&String::from_utf8_lossy(authority)).ok();
                trail.hosts.extend(host.clone());
            }
            let visit = Visit {
                host: host.as_ref().map_or("", Host::as_str).as_bytes(),
                path: parts.path.strip_prefix(b"/").unwrap_or(parts.path),
                query: parts.query.unwrap_or_default(),
            };
            if visit.path.len() + visit.query.len() > REQUEST_TARGET_BYTES {
                return trail;
            }
            let (aim, mut location) = (self.aim(view, &visit), Vec::new());
            let (_, Some(hit)) = self.resolve(view, &visit, aim, now, &mut location, |_, _| {}) else { return trail };
            let hop = Hop { key: hit.key(), serial: hit.serial, location: String::from_utf8_lossy(&location).into() };
            trail.is_endless = trail.hops.len() == MOST_HOPS || trail.hops.contains(&hop);
            if trail.is_endless {
                return trail;
            }
            trail.hops.push(hop);
        }
    }
}
