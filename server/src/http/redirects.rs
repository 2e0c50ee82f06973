//! The protocol of the redirect port, and the state that it holds for one round.

use std::rc::Rc;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use arrayvec::ArrayVec;
use ipnet::IpNet;
use shunt_clicks::Recorder;
use shunt_engine::{Reader, Resolver, ViewGuard};

use super::answerer::Answerer;
use super::base_path::BasePath;
use super::explain::{Explanation, explain};
use super::head;
use super::pages::{DisabledBy, Pages};
use super::reporter::Reporter;
use super::response::ResponseWriter;
use super::tables::{Routed, Tables};
use super::turn::{HttpState, Turn};
use super::visitor::{VisitorData, VisitorLookup};
use crate::access_log::Logger;
use crate::admission::{AdmissionQueue, AdmissionSender};
use crate::limits::{READ_BATCH, TURN_BYTES};
use crate::meter::{Meter, Stopwatch};
use crate::pager::Pager;
use crate::protocol::{Arrival, Drain, Progress, Protocol};
use crate::router::{NoRouter, Router};
use crate::time::Now;
use crate::wait::{Waker, Wakeups};

/// One worker's settings, and where it reports its answers.
#[derive(Default)]
pub struct Setup {
    /// How long an expired or deleted link answers 410.
    pub gone_seconds: u64,
    pub base_path: Option<BasePath>,
    pub pages: Arc<Pages>,
    /// Reads a disabled link's details, which decide its page.
    pub disabled_by: Option<fn(&[u8]) -> DisabledBy>,
    /// Without it, a visit that needs a password checked or a click spent gets 503.
    pub admissions: Option<AdmissionQueue>,
    /// The thumbprint of the ACME account's key. With it, any node can answer a challenge from its token alone.
    pub acme_thumbprint: Arc<ArcSwapOption<String>>,
    pub trusted_proxies: Vec<IpNet>,
    pub visitor_data: VisitorData,
    pub recorder: Option<Recorder>,
    pub logger: Option<Logger>,
    /// Without a pager, a page that is only on disk stalls the worker.
    pub pager: Option<Pager>,
    pub meter: Arc<Meter>,
}

/// Answers visits from the table. It takes no lock, allocates nothing and does no I/O.
pub struct Redirects<R = NoRouter> {
    reader: Reader,
    /// The view is held for one round, and never while the worker sleeps.
    view: Option<ViewGuard>,
    router: Option<R>,
    /// Whether the router is needed in this round.
    is_routing: bool,
    wakeups: Wakeups,
    now_ms: u32,
    answerer: Answerer,
    reporter: Reporter,
    stopwatch: Stopwatch,
}

impl Redirects {
    /// Answers from `reader` alone. Call it on the thread that will use the result.
    pub fn new(reader: Reader, setup: Setup) -> Self {
        Self::with_router(reader, setup, |_| None)
    }
}

impl<R: Router> Redirects<R> {
    /// Like [`Redirects::new`], with the router that `make_router` returns, if any.
    pub fn with_router(reader: Reader, setup: Setup, make_router: impl FnOnce(&mut Wakeups) -> Option<R>) -> Self {
        // A thread's first load allocates.
        drop(reader.load());
        let waker = setup.pager.as_ref().map(Pager::waker).or_else(|| Waker::new().ok());
        let mut wakeups = Wakeups::new(waker);
        let router = make_router(&mut wakeups);
        let admissions = setup.admissions.filter(|_| wakeups.event().is_some());
        let visitors = VisitorLookup::new(setup.visitor_data, setup.trusted_proxies.clone());
        let answerer = Answerer {
            resolver: Resolver::new(setup.gone_seconds),
            writer: ResponseWriter::new(),
            base_path: setup.base_path,
            pages: setup.pages,
            disabled_by: setup.disabled_by,
            acme_thumbprint: setup.acme_thumbprint,
            pager: setup.pager,
            unix_seconds: 0,
            drain: None,
            freshness: reader.freshness(),
            is_early_data: false,
            checks_residency: false,
            evaluator: None,
            visitors: Rc::new(visitors),
            admissions: admissions.map(|queue| AdmissionSender::new(queue, &mut wakeups)),
            guarded_visit: None,
            explained_link: None,
        };
        let reporter = Reporter::new(setup.meter, setup.recorder, setup.logger, setup.trusted_proxies);
        Self {
            reader,
            view: None,
            router,
            is_routing: false,
            wakeups,
            now_ms: 0,
            answerer,
            reporter,
            stopwatch: Stopwatch::default(),
        }
    }

    /// Says what the request with this `head` gets. Returns `None` if it is to be asked again in a moment, which it
    /// does only if it `may_wait`.
    pub fn explain(&mut self, head: &[u8], arrival: &Arrival, may_wait: bool) -> Option<Explanation> {
        self.begin_round(Now::read(), None);
        let own = self.view.as_ref().expect("a round has begun");
        let tables = Tables { own, router: self.router.as_ref().filter(|_| self.is_routing) };
        let explanation = explain(&mut self.answerer, tables, head, arrival, may_wait);
        self.end_round(0, Now::read);
        explanation
    }
}

impl<R: Router> Protocol for Redirects<R> {
    type State = HttpState;

    fn begin_round(&mut self, now: Now, drain: Option<Drain>) {
        // A freshness holds for the views that are loaded after it, so it is read first.
        let freshness = self.reader.freshness();
        let view = self.view.insert(self.reader.load());
        self.is_routing = self.router.as_mut().is_some_and(|router| router.begin_round(view));
        let is_resident = view.shards().are_resident() && self.router.as_ref().is_none_or(R::are_tables_resident);
        self.now_ms = now.monotonic_ms() as u32;
        self.answerer.begin_round(now, drain, freshness, is_resident);
        self.reporter.begin_round(now);
        self.stopwatch.begin_round(self.reporter.meter(), now);
    }

    fn end_round(&mut self, connections: usize, clock: fn() -> Now) {
        self.view = None;
        if let Some(router) = &mut self.router {
            router.end_round();
        }
        self.reporter.end_round();
        let meter = self.reporter.meter();
        meter.cold_pages.add(self.answerer.pager.as_mut().map_or(0, Pager::end_round));
        self.stopwatch.end_round(meter, connections, clock);
    }

    #[inline]
    fn awaits_round(&self) -> bool {
        self.reporter.holds_clicks()
    }

    #[inline]
    fn wakeups(&self) -> Option<&Wakeups> {
        Some(&self.wakeups)
    }

    #[inline]
    fn new_state(&self, arrival: Arrival) -> HttpState {
        HttpState::new(arrival)
    }

    fn set_early_data(&mut self, is_early: bool) {
        self.answerer.is_early_data = is_early;
    }

    fn anticipate<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        // Prefetching a record reads its bucket, which may be on disk.
        let Some(own) = self.view.as_ref().filter(|_| !self.answerer.checks_residency) else { return };
        let tables = Tables { own, router: self.router.as_ref().filter(|_| self.is_routing) };
        let visits = inputs.filter_map(head::peek).take(READ_BATCH);
        let routed: ArrayVec<_, READ_BATCH> =
            visits.map(|visit| tables.route(&mut self.answerer.resolver, &visit)).collect();
        routed.iter().for_each(Routed::prefetch);
    }

    #[inline]
    fn answer(&mut self, state: &mut HttpState, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let own = self.view.as_ref().expect("answers are given inside a round");
        let tables = Tables { own, router: self.router.as_ref().filter(|_| self.is_routing) };
        let mut turn = Turn {
            state,
            rest: input,
            advanced: false,
            out_limit: out.len() + TURN_BYTES,
            now_ms: self.now_ms,
            wakeups: &self.wakeups,
        };
        let then = loop {
            if let Some(then) = turn.next_batch(&mut self.answerer, &mut self.reporter, tables, out) {
                break then;
            }
        };
        Progress { consumed: input.len() - turn.rest.len(), advanced: turn.advanced, then }
    }
}
