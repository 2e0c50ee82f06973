//! HTTP/1.1 for the redirect port.

mod answer;
mod answerer;
mod body;
mod head;
mod pages;
mod scan;

use std::net::IpAddr;

use arrayvec::ArrayVec;
use shunt_clicks::Recorder;
use shunt_engine::groups::{Atlas, Navigator, Place, Ticket};
use shunt_engine::{Aim, Reader, Resolver, View, ViewGuard, Visit};

use self::answer::{Answers, Page};
pub use self::answerer::Setup;
use self::answerer::{Answerer, Counted, Wait};
use self::body::Body;
use self::head::{Persistence, Request};
pub use self::pages::Pages;
use crate::context::{Drain, Now};
use crate::limits::{GROUP, HOME_MS, TURN_BYTES};
use crate::meter::Stopwatch;
use crate::pager::Pager;
use crate::protocol::{Arrival, Progress, Protocol, Then};

/// Lookups whose cache misses overlap. A core keeps about this many in flight.
const BATCH: usize = 16;
/// Requests parsed while a bucket arrives. Its record then arrives while the rest of the batch is parsed.
const PREFETCH_LAG: usize = 3;

/// Answers visits from the table. It takes no lock, allocates nothing and does no I/O.
pub struct Redirects {
    reader: Reader,
    /// Held for a round, and never while the worker sleeps.
    view: Option<ViewGuard>,
    navigator: Option<Navigator>,
    now_ms: u32,
    answerer: Answerer,
    stopwatch: Stopwatch,
}

/// Where a connection is in its stream of requests.
pub struct Framing {
    body: Body,
    /// How much of an unfinished head has been looked at.
    seen_bytes: u32,
    peer: IpAddr,
    /// For another group's link, and since when.
    waiting: Option<(Ticket, u32)>,
}

impl Redirects {
    /// Call it on the thread that will use it.
    pub fn new(reader: Reader, setup: Setup) -> Self {
        // A thread's first load allocates.
        drop(reader.load());
        let resolver = Resolver::new(setup.gone_seconds);
        let wake = setup.pager.as_ref().map_or_else(|| Box::new(|| ()) as _, Pager::waker);
        let navigator = setup.atlas.clone().map(|atlas| Navigator::new(atlas, wake));
        let (answers, freshness) = (Answers::new(), reader.freshness());
        let answerer = Answerer { resolver, answers, setup, unix_seconds: 0, drain: None, freshness, is_wary: false };
        Self { reader, view: None, navigator, now_ms: 0, answerer, stopwatch: Stopwatch::default() }
    }
}

impl Protocol for Redirects {
    type State = Framing;

    fn begin_round(&mut self, now: Now, drain: Option<Drain>) {
        self.answerer.freshness = self.reader.freshness();
        let view = self.view.insert(self.reader.load());
        self.navigator.iter_mut().for_each(|navigator| navigator.begin_round(view));
        let is_resident = view.shards().are_resident() && self.navigator.as_ref().is_none_or(Navigator::are_resident);
        self.answerer.is_wary = self.answerer.setup.pager.as_mut().is_some_and(|it| it.begin_round(now, is_resident));
        self.now_ms = (now.monotonic_us / 1000) as u32;
        self.answerer.answers.set_time(now.unix_seconds);
        (self.answerer.unix_seconds, self.answerer.drain) = (now.unix_seconds, drain);
        let Setup { recorder, meter, .. } = &mut self.answerer.setup;
        recorder.iter_mut().for_each(|it| it.begin_round(now.monotonic_us / 1000, now.unix_seconds));
        self.stopwatch.begin_round(meter, now);
    }

    fn end_round(&mut self, connections: usize, clock: fn() -> Now) {
        self.view = None;
        self.navigator.iter_mut().for_each(Navigator::end_round);
        self.answerer.setup.recorder.iter_mut().for_each(Recorder::end_round);
        self.answerer.setup.meter.cold_pages.add(self.answerer.setup.pager.as_mut().map_or(0, Pager::end_round));
        self.stopwatch.end_round(&self.answerer.setup.meter, connections, clock);
    }

    fn awaits_round(&self) -> bool {
        self.answerer.setup.recorder.as_ref().is_some_and(Recorder::holds_clicks)
    }

    fn pager(&self) -> Option<&Pager> {
        self.answerer.setup.pager.as_ref()
    }

    fn atlas(&self) -> Option<&Atlas> {
        self.answerer.setup.atlas.as_ref()
    }

    fn ticket(&self, framing: &Framing) -> Option<Ticket> {
        framing.waiting.map(|(ticket, _)| ticket)
    }

    fn new_state(&self, arrival: Arrival) -> Framing {
        Framing { body: Body::default(), seen_bytes: 0, peer: arrival.peer, waiting: None }
    }

    fn anticipate<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        let Some(view) = self.view.as_ref().filter(|_| !self.answerer.is_wary) else { return };
        let (tables, visits) = (Tables::of(view, &self.navigator), inputs.filter_map(head::peek).take(GROUP));
        let aims: ArrayVec<_, GROUP> = visits.map(|visit| tables.aim(&mut self.answerer.resolver, &visit)).collect();
        aims.iter().for_each(Aimed::prefetch);
    }

    #[inline]
    fn answer(&mut self, framing: &mut Framing, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let tables = Tables::of(self.view.as_ref().expect("answers are given inside a round"), &self.navigator);
        let out_limit = out.len() + TURN_BYTES;
        let mut turn = Turn { framing, rest: input, advanced: false, out_limit, now_ms: self.now_ms };
        let then = loop {
            if let Some(then) = turn.next_batch(&mut self.answerer, tables, out) {
                break then;
            }
        };
        Progress { consumed: input.len() - turn.rest.len(), advanced: turn.advanced, then }
    }
}

/// Those of one round.
#[derive(Clone, Copy)]
struct Tables<'a> {
    own: &'a View,
    others: Option<&'a Navigator>,
}

struct Aimed<'a>(Place<'a>, Aim);

impl<'a> Tables<'a> {
    #[inline(always)]
    fn of(own: &'a View, navigator: &'a Option<Navigator>) -> Self {
        Self { own, others: navigator.as_ref().filter(|navigator| navigator.is_needed()) }
    }

    #[inline(always)]
    fn aim(self, resolver: &mut Resolver, visit: &Visit<'_>) -> Aimed<'a> {
        let place = match self.others {
            None => Place::Whole(self.own),
            Some(navigator) => navigator.place(self.own, resolver, visit),
        };
        Aimed(place, resolver.aim(place.view().unwrap_or(self.own), visit))
    }
}

impl Aimed<'_> {
    #[inline(always)]
    fn prefetch(&self) {
        if let Some(view) = self.0.view() {
            Resolver::prefetch(view, self.1);
        }
    }
}

struct Turn<'a> {
    framing: &'a mut Framing,
    rest: &'a [u8],
    advanced: bool,
    out_limit: usize,
    now_ms: u32,
}

impl Turn<'_> {
    /// Parses a batch, prefetches for it, and answers it. Returns how the turn ends, once it does.
    #[inline]
    fn next_batch(&mut self, answerer: &mut Answerer, tables: Tables<'_>, out: &mut Vec<u8>) -> Option<Then> {
        if let Some(then) = self.reach_head() {
            return Some(then);
        }
        let mut batch: ArrayVec<(Request<'_>, Aimed<'_>), BATCH> = ArrayVec::new();
        // Prefetching a record reads its bucket, which may be on disk.
        let prefetches = !answerer.is_wary;
        let (mut unparsed, mut headers) = (self.rest, &[][..]);
        loop {
            let repeat = batch.last().and_then(|(earlier, _)| head::parse_repeat(unparsed, earlier, headers));
            match repeat.map_or_else(|| head::parse(unparsed, &mut headers), |request| Ok(Some(request))) {
                Ok(Some(request)) => {
                    unparsed = &unparsed[request.head_bytes..];
                    batch.push((request, tables.aim(&mut answerer.resolver, &request.visit)));
                    if let Some(earlier) = batch.len().checked_sub(PREFETCH_LAG + 1).filter(|_| prefetches) {
                        batch[earlier].1.prefetch();
                    }
                    if batch.is_full() || !request.body.is_done() || matches!(unparsed, [] | [b'\r' | b'\n', ..]) {
                        break;
                    }
                }
                // The next batch meets it again, after these are answered.
                _ if !batch.is_empty() => break,
                Ok(None) => {
                    self.framing.seen_bytes = unparsed.len() as u32;
                    return Some(Then::Incomplete);
                }
                Err(refusal) => {
                    let with_body = !unparsed.starts_with(b"HEAD ");
                    let page = Page::refusing(refusal);
                    answerer.answers.page(&page, with_body, Persistence::Abandon, out);
                    answerer.tell(page.place, Counted::Nothing, &Request::default(), b"", self.framing.peer);
                    return Some(Then::Linger);
                }
            }
        }
        self.framing.seen_bytes = 0;
        if batch.len() > 1 && prefetches {
            batch[batch.len().saturating_sub(PREFETCH_LAG)..].iter().for_each(|(_, aimed)| aimed.prefetch());
        }

        let mut unanswered = &mut batch[..];
        while let [(request, Aimed(place, aim)), later @ ..] = unanswered {
            if out.len() >= self.out_limit {
                return Some(Then::Yield);
            }
            let (head, rest) = self.rest.split_at(request.head_bytes);
            if answerer.drain.is_some() && rest.is_empty() {
                request.persistence = Persistence::Abandon;
            }
            let (status, counted) = match answerer.answer((*place, tables.others), request, *aim, out) {
                Ok(answered) => answered,
                Err(wait) if self.parks(wait, answerer, tables, (request, *place), later) => return Some(Then::Park),
                Err(_) => answerer.refuse(&Page::AWAY, request, out),
            };
            answerer.tell(status, counted, request, head, self.framing.peer);
            (self.rest, self.framing.body, self.advanced, self.framing.waiting) = (rest, request.body, true, None);
            match request.persistence {
                Persistence::Close if self.rest.is_empty() => return Some(Then::Close),
                Persistence::Close | Persistence::Abandon => return Some(Then::Linger),
                Persistence::Implied | Persistence::Announced => unanswered = later,
            }
        }
        None
    }

    /// Returns whether the visit is to wait. The links of those behind it are asked for too, so they wait together.
    #[cold]
    fn parks(
        &mut self,
        wait: Wait,
        answerer: &mut Answerer,
        tables: Tables<'_>,
        (request, place): (&Request<'_>, Place<'_>),
        later: &[(Request<'_>, Aimed<'_>)],
    ) -> bool {
        let since_ms = self.framing.waiting.take().map_or(self.now_ms, |(_, since_ms)| since_ms);
        let may_wait = answerer.setup.pager.is_some() && self.now_ms.wrapping_sub(since_ms) < HOME_MS;
        let Some(navigator) = tables.others.filter(|_| may_wait && matches!(wait, Wait::Links)) else {
            return matches!(wait, Wait::Pages);
        };
        self.framing.waiting = Some((navigator.want(place, &mut answerer.resolver, &request.visit), since_ms));
        later.iter().for_each(|(request, aimed)| _ = navigator.want(aimed.0, &mut answerer.resolver, &request.visit));
        true
    }

    /// Passes a body and empty lines. Returns how the turn ends, unless there is a head to parse.
    #[inline]
    fn reach_head(&mut self) -> Option<Then> {
        if !self.framing.body.is_done() {
            let Ok(skipped) = self.framing.body.skip(self.rest) else { return Some(Then::Linger) };
            self.rest = &self.rest[skipped..];
            if !self.framing.body.is_done() {
                return Some(Then::Incomplete);
            }
            self.advanced = true;
        }
        while let [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] = self.rest {
            (self.rest, self.framing.seen_bytes) = (rest, 0);
        }
        if self.rest.is_empty() {
            // Empty lines alone must not keep a connection open for ever.
            return Some(if self.advanced { Then::Idle } else { Then::Incomplete });
        }
        let seen = self.framing.seen_bytes as usize;
        if seen > 0 && !head::worth_parsing(self.rest, seen) {
            self.framing.seen_bytes = self.rest.len() as u32;
            return Some(Then::Incomplete);
        }
        None
    }
}
