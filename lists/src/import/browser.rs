//! Follows redirects through links and rules, as a browser that sends no headers would.

use std::net::{IpAddr, Ipv4Addr};

use shunt_engine::limits::REDIRECT_HOPS;
use shunt_engine::rulesets::{Decision, Evaluator, Verdict};
use shunt_engine::{DomainId, Hop, Host, Outcome, Resolver, Trail, UnixSeconds, View, Visit, Visitor};
use url::Url;

/// It stands for the site's host, where a list names none.
const ANY_HOST: &str = "site.invalid";

pub(super) struct Browser<'a> {
    view: &'a View,
    now: UnixSeconds,
    resolver: Resolver,
    evaluator: Evaluator,
}

pub(super) struct Journey {
    pub trail: Trail,
    /// How many hops at its start every visitor would make alike, as far as rules decide that.
    pub common_hops: usize,
}

impl<'a> Browser<'a> {
    pub fn new(view: &'a View, now: UnixSeconds) -> Self {
        Self { view, now, resolver: Resolver::new(0), evaluator: Evaluator::default() }
    }

    /// Starts from `address` as it was met on `host`. The journey ends at any other host that the view does not know.
    pub fn follow(&mut self, host: Option<&Host>, address: &str) -> Journey {
        if self.view.rulesets().is_empty() {
            let trail = self.resolver.follow(self.view, None, &[], host, address, self.now);
            return Journey { common_hops: trail.hops.len(), trail };
        }
        let own_host = host.map_or(ANY_HOST, Host::as_str);
        let mut journey = Journey { trail: Trail::default(), common_hops: 0 };
        let mut next = Url::parse(&format!("https://{own_host}/")).and_then(|site| site.join(address));
        while let Ok(url) = next {
            let is_known = |host: &str| self.view.domain_of(host.as_bytes()) != DomainId::ANY;
            let is_served =
                url.port().is_none() && url.host_str().is_some_and(|host| host == own_host || is_known(host));
            let Some(mut hop) = is_served.then(|| self.visit(&url)).flatten() else { break };
            next = url.join(&hop.location);
            hop.location = hop.location.replacen(&format!("https://{ANY_HOST}"), "", 1);
            let hops = &mut journey.trail.hops;
            journey.trail.is_endless = hops.len() == REDIRECT_HOPS || hops.contains(&hop);
            if journey.trail.is_endless {
                break;
            }
            journey.common_hops += usize::from(journey.common_hops == hops.len() && !self.evaluator.varies());
            hops.push(hop);
        }
        journey
    }

    /// Returns the redirect that the address gets, if it gets one.
    fn visit(&mut self, url: &Url) -> Option<Hop> {
        let Self { view, now, resolver, evaluator } = self;
        let visit = Visit {
            host: url.host_str()?.as_bytes(),
            path: url.path().strip_prefix('/')?.as_bytes(),
            query: url.query().unwrap_or_default().as_bytes(),
        };
        let mut of_link = None;
        let mut ask_links = |visit: &Visit<'_>, _| {
            let mut location = Vec::new();
            let resolution = resolver.find(view, visit, *now, &mut location);
            let hit = resolution.hit.filter(|_| !location.is_empty());
            let location = String::from_utf8_lossy(&location).into();
            of_link = hit.map(|hit| Hop { key: hit.key(), serial: hit.serial, location });
            if resolution.outcome == Outcome::NotFound { Verdict::Missed } else { Verdict::Answered }
        };
        let visitor = BareVisitor { is_https: url.scheme() == "https" };
        match evaluator.decide(view, &visit, &visitor, *now, None, &mut ask_links) {
            Decision::Redirect(_, hit) => {
                let location = String::from_utf8_lossy(evaluator.location()).into();
                Some(Hop { key: hit.key(), serial: hit.serial, location })
            }
            Decision::Link => of_link,
            Decision::Respond { .. } | Decision::Miss | Decision::Failed(_) => None,
        }
    }
}

struct BareVisitor {
    is_https: bool,
}

impl Visitor for BareVisitor {
    fn method(&self) -> &[u8] {
        b"GET"
    }

    fn is_https(&self) -> bool {
        self.is_https
    }

    fn header(&self, _: &[u8]) -> Option<&[u8]> {
        None
    }

    fn address(&self) -> IpAddr {
        Ipv4Addr::UNSPECIFIED.into()
    }

    fn country(&self) -> Option<[u8; 2]> {
        None
    }

    fn is_bot(&self) -> bool {
        false
    }
}
