//! The entry points for resolving visits.

use std::cell::Cell;
use std::net::IpAddr;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::location::TooLong;
use super::outcome::{Hop, MatchedLink, MatchedRecord, Outcome, Redirect, Resolution, Trail};
use super::search::{self, Lookup, Probe, Visit, Workspace};
use crate::conditions::{Judge, Visitor};
use crate::key::{Hashes, Host, host_of};
use crate::limits::REDIRECT_HOPS;
use crate::limits::REQUEST_TARGET_BYTES;
use crate::link::UnixSeconds;
use crate::path::WORST_CASE_BYTES;
use crate::residency::{AssumeResident, Residency};
use crate::slots::{Slot, Stem};
use crate::smart::target_id;
use crate::url::UrlParts;
use crate::view::View;

/// Answers visits on one thread. All its buffers are allocated up front, for the longest request.
///
/// For speed, take a batch of visits through [`Resolver::probe`], [`Probe::prefetch`] and [`Resolver::resolve`], so
/// that their cache misses overlap. [`Resolver::find`] does it all for one visit.
pub struct Resolver {
    /// Holds the canonical spelling of a path that was sent in another.
    canonical: Vec<u8>,
    workspace: Workspace,
}

impl Resolver {
    /// An expired or deleted link answers 410 for `gone_seconds`, and is unknown after that.
    pub fn new(gone_seconds: u64) -> Self {
        Self { canonical: Vec::with_capacity(WORST_CASE_BYTES), workspace: Workspace::new(gone_seconds) }
    }

    /// Resolves one visit. For a redirect, it appends the value of `Location` to `location`. An active smart link gets
    /// its own target there, as for a visitor whom no route and no split takes.
    pub fn find<'v>(
        &mut self,
        view: &'v View,
        visit: &Visit<'_>,
        now: UnixSeconds,
        location: &mut Vec<u8>,
    ) -> Resolution<'v> {
        let probe = self.probe(view, visit);
        let resolution = self.resolve(Lookup { view, visit, probe, now }, location, |_, _| {});
        let is_active = |matched: &MatchedRecord<'_>| matched.status().is_redirect() && !matched.has_expired(now);
        if let Some(matched) = resolution.record.filter(|_| resolution.outcome == Outcome::Smart).filter(is_active) {
            _ = self.write_target(&matched, None, location);
        }
        resolution
    }

    /// Hashes the visit and starts loading its buckets.
    #[inline(always)]
    pub fn probe(&mut self, view: &View, visit: &Visit<'_>) -> Probe {
        let domain = view.domain_of(visit.host);
        let seed = view.records.domains.seed(domain);
        let (hashes, is_canonical) = match Hashes::of_short_plain(seed, visit.path) {
            Some(hashes) => (hashes, true),
            None => self.hash_any_path(seed, visit.path),
        };
        view.records.prefetch_buckets(hashes);
        Probe { domain, hashes, is_canonical }
    }

    /// Also returns whether `raw` is its own canonical spelling.
    #[inline(never)]
    fn hash_any_path(&mut self, seed: u64, raw: &[u8]) -> (Hashes, bool) {
        let (path, scratch) = self.canonical(raw);
        (Hashes::new(seed, path, scratch), std::ptr::eq(path, raw))
    }

    /// For a redirect, calls `write_head` and then appends the value of `Location`. Otherwise `out` is left as it was.
    #[inline]
    pub fn resolve<'v>(
        &mut self,
        lookup: Lookup<'v, '_>,
        out: &mut Vec<u8>,
        write_head: impl Fn(Redirect, &mut Vec<u8>),
    ) -> Resolution<'v> {
        self.resolve_within(AssumeResident, lookup, out, write_head)
    }

    /// Like [`Resolver::resolve`], but it reads no bytes of a segment before `is_resident` has allowed them.
    /// After a refusal it returns `None`, and `out` is as it was.
    #[inline(never)]
    pub fn resolve_resident<'v>(
        &mut self,
        lookup: Lookup<'v, '_>,
        is_resident: impl Fn(&[u8]) -> bool,
        out: &mut Vec<u8>,
        write_head: impl Fn(Redirect, &mut Vec<u8>),
    ) -> Option<Resolution<'v>> {
        let start = out.len();
        let all_resident = Cell::new(true);
        let residency: &dyn Fn(&[u8]) -> bool = &|bytes| {
            all_resident.set(all_resident.get() && is_resident(bytes));
            all_resident.get()
        };
        let resolution = self.resolve_within(residency, lookup, out, write_head);
        if !all_resident.get() {
            out.truncate(start);
            return None;
        }
        Some(resolution)
    }

    #[inline(always)]
    fn resolve_within<'v>(
        &mut self,
        residency: impl Residency,
        lookup: Lookup<'v, '_>,
        out: &mut Vec<u8>,
        write_head: impl Fn(Redirect, &mut Vec<u8>),
    ) -> Resolution<'v> {
        let raw = lookup.visit.path;
        let path =
            if lookup.probe.is_canonical { raw } else { self.workspace.normaliser.canonical(raw, &mut self.canonical) };
        search::run(&mut self.workspace, residency, lookup, path, out, write_head)
    }

    /// Returns the link that gave the latest resolution. A miss, a fallback and a damaged record have none.
    #[inline]
    pub fn matched_link(&self, latest: &Resolution<'_>) -> Option<MatchedLink> {
        if let Some(hit) = latest.hit {
            return Some(MatchedLink::of_hit(hit));
        }
        match latest.outcome {
            Outcome::Gone | Outcome::Disabled | Outcome::TooLong | Outcome::TooNew => Some(self.workspace.last_refusal),
            Outcome::Redirect(_) | Outcome::Smart | Outcome::NoTarget(_) | Outcome::NotFound | Outcome::Damaged(_) => {
                None
            }
        }
    }

    /// Returns the link's details, unless they are damaged or not resident.
    pub fn details_of<'v>(
        &mut self,
        link: &MatchedRecord<'v>,
        is_resident: &dyn Fn(&[u8]) -> bool,
    ) -> Option<&'v [u8]> {
        link.view.records.details_of(&link.record, is_resident, &mut self.workspace.scratch)
    }

    /// Appends the `Location` that the link of the latest [`Outcome::Smart`] has for this visitor, and returns the
    /// [`target_id`] of the target that was chosen. After an error, `out` may end in a part of it.
    #[inline]
    pub fn write_smart_location(
        &mut self,
        link: &MatchedRecord<'_>,
        visitor: &dyn Visitor,
        now: UnixSeconds,
        out: &mut Vec<u8>,
    ) -> Result<u32, TooLong> {
        let Workspace { matcher, scratch, smart_query, .. } = &mut self.workspace;
        matcher.refill();
        let mut judge = Judge { query: smart_query, visitor, now, expressions: &[], matcher, scratch, varies: false };
        let chosen = link.smart.and_then(|smart| {
            // A route that runs out of steps does not hold.
            let route = smart.routes().find(|(conditions, _)| judge.holds(conditions) == Ok(true));
            route.map(|(_, target)| target).or_else(|| smart.split_target(|| hash_for_split(link.record.path, visitor)))
        });
        self.write_target(link, chosen, out).map(|()| chosen.map_or(0, target_id))
    }

    #[inline]
    fn write_target(
        &mut self,
        link: &MatchedRecord<'_>,
        other: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Result<(), TooLong> {
        let Workspace { location, smart_path, smart_query, .. } = &mut self.workspace;
        let record = other.map_or(link.record, |target| link.record.with_target(target));
        let captured_from = link.rules.pattern_rank.map(|_| &smart_path[..]);
        let forwarded = (link.rules.forward_query && !smart_query.is_empty()).then_some(&smart_query[..]);
        if captured_from.is_none() && forwarded.is_none() {
            record.write_target(out);
            return Ok(());
        }
        location.write(&record, captured_from, forwarded, out)
    }

    /// Whether a visitor who is sent to `location` would make the same visit again.
    pub fn leads_back(&mut self, location: &[u8], visit: &Visit<'_>) -> bool {
        let path = self.workspace.normaliser.canonical(visit.path, &mut self.canonical);
        self.workspace.is_same_address(location, visit, path)
    }

    /// Returns the canonical spelling of a visit's path, and a scratch buffer with room to case-fold it.
    #[inline]
    pub fn canonical<'a>(&'a mut self, raw: &'a [u8]) -> (&'a [u8], &'a mut Vec<u8>) {
        (self.workspace.normaliser.canonical(raw, &mut self.canonical), &mut self.workspace.scratch)
    }

    /// Like [`Resolver::canonical`], and quicker since the probe has seen the path.
    #[inline]
    pub fn canonical_of<'a>(&'a mut self, lookup: &Lookup<'_, 'a>) -> (&'a [u8], &'a mut Vec<u8>) {
        let raw = lookup.visit.path;
        if lookup.probe.is_canonical { (raw, &mut self.workspace.scratch) } else { self.canonical(raw) }
    }

    #[inline]
    pub fn stem_of(&mut self, seed: u64, visit: &Visit<'_>) -> Stem {
        let (path, scratch) = self.canonical(visit.path);
        Stem::of(seed, path, scratch)
    }

    pub fn slot_of(&mut self, view: &View, visit: &Visit<'_>) -> Slot {
        self.stem_of(view.seed(), visit).slot
    }

    /// Follows redirects as a browser would, starting from `address` as it was met on `host`. The trail ends at a host
    /// that the view does not know, unless that is `own_host`, and at an unusual port that is not among `own_ports`.
    pub fn follow(
        &mut self,
        view: &View,
        own_host: Option<&Host>,
        own_ports: &[u16],
        host: Option<&Host>,
        address: &str,
        now: UnixSeconds,
    ) -> Trail {
        let mut trail = Trail::default();
        let mut host = host.cloned();
        loop {
            let url = UrlParts::of(trail.hops.last().map_or(address, |hop| &hop.location).as_bytes());
            if let Some(authority) = url.authority() {
                let is_own =
                    own_host.is_some_and(|own| own.as_str().as_bytes().eq_ignore_ascii_case(host_of(authority)));
                let is_other_port = url.unusual_port().is_some_and(|port| !own_ports.contains(&port));
                if is_other_port || !is_own && view.records.domains.find(authority).is_none() {
                    return trail;
                }
                host = Host::new(&String::from_utf8_lossy(authority)).ok();
                trail.hosts.extend(host.clone());
            }
            let visit = Visit {
                host: host.as_ref().map_or("", Host::as_str).as_bytes(),
                path: url.path.strip_prefix(b"/").unwrap_or(url.path),
                query: url.query.unwrap_or_default(),
            };
            if visit.path.len() + visit.query.len() > REQUEST_TARGET_BYTES {
                return trail;
            }
            let mut location = Vec::new();
            let hit = self.find(view, &visit, now, &mut location).hit;
            let Some(hit) = hit.filter(|_| !location.is_empty()) else { return trail };
            let hop = Hop { key: hit.key(), serial: hit.serial, location: String::from_utf8_lossy(&location).into() };
            trail.is_endless = trail.hops.len() == REDIRECT_HOPS || trail.hops.contains(&hop);
            if trail.is_endless {
                return trail;
            }
            trail.hops.push(hop);
        }
    }
}

/// It is the same on every node and after an export, and differs from link to link.
fn hash_for_split(code: &[u8], visitor: &dyn Visitor) -> u64 {
    // A device changes the second half of an IPv6 address from day to day.
    let network = match visitor.address().to_canonical() {
        IpAddr::V4(address) => u64::from(address.to_bits()),
        IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
    };
    let of_link_and_network = xxh3_64_with_seed(&network.to_le_bytes(), xxh3_64(code));
    xxh3_64_with_seed(visitor.header(b"User-Agent").unwrap_or_default(), of_link_and_network)
}
