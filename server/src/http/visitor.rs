//! What rules may ask about a request's sender. Each answer is worked out only when it is asked for.

use std::cell::{Cell, OnceCell, RefCell};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use shunt_clicks::{BotList, Countries, MAX_AGENT_BYTES, client_address};
use shunt_engine::{Matcher, Platform, Visitor};
use xxhash_rust::xxh3::xxh3_64;

use super::head;
use crate::protocol::{Arrival, PortKind};

/// A worker remembers the platforms of this many agents, since a few of them make most visits.
const CACHED_AGENTS: usize = 256;

/// Where a worker looks up a visitor's country, and whether it is a bot.
#[derive(Clone, Default)]
pub struct VisitorData {
    pub countries: Option<Arc<Countries>>,
    /// The header in which a trusted proxy names the country. It comes before `countries`.
    pub country_header: Option<String>,
    /// Without it, the standard list is used.
    pub bots: Option<Arc<BotList>>,
}

/// A request's head, and the connection that it came on.
#[derive(Clone, Copy)]
pub(super) struct Sender<'a> {
    pub head: &'a [u8],
    /// As much of the body and of later requests as has arrived.
    pub after_head: &'a [u8],
    pub arrival: &'a Arrival,
}

pub(super) struct VisitorLookup {
    data: VisitorData,
    trusted_proxies: Vec<IpNet>,
    /// These are made once some rule or link asks for bots.
    bots: OnceCell<(Arc<BotList>, RefCell<Matcher>)>,
    /// Each is the hash of an agent, and its platform.
    platforms: Box<[Cell<(u64, Platform)>]>,
    /// The address that was last looked up in this round, and its country.
    last_country: Cell<Option<(IpAddr, Option<[u8; 2]>)>>,
    /// What has been worked out for this request, and for the pipelined ones that repeat its headers.
    known: Cell<KnownVisitor>,
}

#[derive(Clone, Copy, Default)]
struct KnownVisitor {
    platform: Option<Platform>,
    country: Option<Option<[u8; 2]>>,
}

impl VisitorLookup {
    pub fn new(data: VisitorData, trusted_proxies: Vec<IpNet>) -> Self {
        let platforms = vec![Cell::default(); CACHED_AGENTS].into();
        Self {
            data,
            trusted_proxies,
            bots: OnceCell::new(),
            platforms,
            last_country: Cell::new(None),
            known: Cell::default(),
        }
    }

    /// The countries' file may have been read again since the last round.
    #[inline]
    pub fn begin_round(&self) {
        self.last_country.set(None);
    }

    /// Call it before each request whose headers may differ from those of the one before.
    #[inline]
    pub fn forget_visitor(&self) {
        self.known.take();
    }

    pub fn prepare_for_bots(&self) {
        self.bots
            .get_or_init(|| (self.data.bots.clone().unwrap_or_else(BotList::standard), Matcher::preallocated().into()));
    }

    #[inline]
    pub fn visitor<'a>(&'a self, sender: Sender<'a>, agent: &'a [u8]) -> HeadVisitor<'a> {
        HeadVisitor { lookup: self, sender, agent }
    }

    fn country_of(&self, address: IpAddr) -> Option<[u8; 2]> {
        let known = self.last_country.get().filter(|&(last, _)| last == address);
        let found =
            known.unwrap_or_else(|| (address, self.data.countries.as_ref().and_then(|all| all.lookup(address))));
        self.last_country.set(Some(found));
        found.1
    }
}

pub(super) struct HeadVisitor<'a> {
    lookup: &'a VisitorLookup,
    sender: Sender<'a>,
    agent: &'a [u8],
}

impl HeadVisitor<'_> {
    fn look_up_country(&self) -> Option<[u8; 2]> {
        match self.lookup.data.country_header.as_ref().and_then(|name| self.proxy_header(name.as_bytes())) {
            Some(&[first, second]) if first.is_ascii_alphabetic() && second.is_ascii_alphabetic() => {
                Some([first.to_ascii_uppercase(), second.to_ascii_uppercase()])
            }
            _ => self.lookup.country_of(self.address()),
        }
    }

    fn look_up_platform(&self) -> Platform {
        let agent = &self.agent[..self.agent.len().min(MAX_AGENT_BYTES)];
        let hash = xxh3_64(agent);
        let entry = &self.lookup.platforms[hash as usize % CACHED_AGENTS];
        if entry.get().0 != hash {
            entry.set((hash, Platform::of(agent)));
        }
        entry.get().1
    }

    /// Only proxies are meant to reach the check port, so all that come to it are believed.
    fn proxy_header(&self, name: &[u8]) -> Option<&[u8]> {
        let Arrival { peer, port } = *self.sender.arrival;
        let is_trusted = self.lookup.trusted_proxies.iter().any(|network| network.contains(&peer.to_canonical()));
        if is_trusted || port == PortKind::Check { self.header(name) } else { None }
    }
}

impl Visitor for HeadVisitor<'_> {
    fn method(&self) -> &[u8] {
        let is_check = self.sender.arrival.port == PortKind::Check;
        let forwarded = is_check.then(|| self.header(b"X-Forwarded-Method")).flatten();
        forwarded.or_else(|| self.sender.head.split(|&byte| byte == b' ').next()).unwrap_or_default()
    }

    fn is_https(&self) -> bool {
        // Behind several proxies, the first names the visitor's own scheme.
        match self.proxy_header(b"X-Forwarded-Proto").and_then(|list| list.split(|&byte| byte == b',').next()) {
            Some(scheme) => scheme.trim_ascii().eq_ignore_ascii_case(b"https"),
            None => self.sender.arrival.port == PortKind::Tls,
        }
    }

    fn header(&self, name: &[u8]) -> Option<&[u8]> {
        head::header(self.sender.head, name)
    }

    fn address(&self) -> IpAddr {
        let Sender { head, arrival, .. } = self.sender;
        client_address(arrival.peer, head::forwarded_for(head), &self.lookup.trusted_proxies)
    }

    fn country(&self) -> Option<[u8; 2]> {
        let mut known = self.lookup.known.get();
        let country = *known.country.get_or_insert_with(|| self.look_up_country());
        self.lookup.known.set(known);
        country
    }

    fn is_bot(&self) -> bool {
        self.lookup.bots.get().is_some_and(|(bots, matcher)| bots.is_bot(self.agent, &mut matcher.borrow_mut()))
    }

    fn platform(&self) -> Platform {
        let mut known = self.lookup.known.get();
        let platform = *known.platform.get_or_insert_with(|| self.look_up_platform());
        self.lookup.known.set(known);
        platform
    }
}
