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
use shunt_engine::{Aim, Reader, Resolver, View, ViewGuard};

use self::answer::{Answers, Page};
pub use self::answerer::Setup;
use self::answerer::{Answerer, Counted};
use self::body::Body;
use self::head::{Persistence, Request};
pub use self::pages::Pages;
use crate::context::{Drain, Now};
use crate::limits::{GROUP, TURN_BYTES};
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
    answerer: Answerer,
    stopwatch: Stopwatch,
}

/// Where a connection is in its stream of requests.
pub struct Framing {
    body: Body,
    /// How much of an unfinished head has been looked at.
    seen_bytes: u32,
    peer: IpAddr,
}

impl Redirects {
    /// Call it on the thread that will use it.
    pub fn new(reader: Reader, setup: Setup) -> Self {
        // A thread's first load allocates.
        drop(reader.load());
        let resolver = Resolver::new(setup.gone_seconds);
        let (answers, freshness) = (Answers::new(), reader.freshness());
        let answerer = Answerer { resolver, answers, setup, unix_seconds: 0, drain: None, freshness, is_wary: false };
        Self { reader, view: None, answerer, stopwatch: Stopwatch::default() }
    }
}

impl Protocol for Redirects {
    type State = Framing;

    fn begin_round(&mut self, now: Now, drain: Option<Drain>) {
        self.answerer.freshness = self.reader.freshness();
        let view = self.view.insert(self.reader.load());
        self.answerer.is_wary = self.answerer.setup.pager.as_mut().is_some_and(|pager| pager.begin_round(now, view));
        self.answerer.answers.set_time(now.unix_seconds);
        (self.answerer.unix_seconds, self.answerer.drain) = (now.unix_seconds, drain);
        let Setup { recorder, meter, .. } = &mut self.answerer.setup;
        recorder.iter_mut().for_each(|it| it.begin_round(now.monotonic_us / 1000, now.unix_seconds));
        self.stopwatch.begin_round(meter, now);
    }

    fn end_round(&mut self, connections: usize, clock: fn() -> Now) {
        self.view = None;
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

    fn new_state(&self, arrival: Arrival) -> Framing {
        Framing { body: Body::default(), seen_bytes: 0, peer: arrival.peer }
    }

    fn anticipate<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        let Some(view) = self.view.as_ref().filter(|_| !self.answerer.is_wary) else { return };
        let visits = inputs.filter_map(head::peek).take(GROUP);
        let aims: ArrayVec<Aim, GROUP> = visits.map(|visit| self.answerer.resolver.aim(view, &visit)).collect();
        aims.iter().for_each(|&aim| Resolver::prefetch(view, aim));
    }

    #[inline]
    fn answer(&mut self, framing: &mut Framing, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let view = self.view.as_ref().expect("answers are given inside a round");
        let mut turn = Turn { framing, rest: input, advanced: false, out_limit: out.len() + TURN_BYTES };
        let then = loop {
            if let Some(then) = turn.next_batch(&mut self.answerer, view, out) {
                break then;
            }
        };
        Progress { consumed: input.len() - turn.rest.len(), advanced: turn.advanced, then }
    }
}

struct Turn<'a> {
    framing: &'a mut Framing,
    rest: &'a [u8],
    advanced: bool,
    out_limit: usize,
}

impl Turn<'_> {
    /// Parses a batch, prefetches for it, and answers it. Returns how the turn ends, once it does.
    #[inline]
    fn next_batch(&mut self, answerer: &mut Answerer, view: &View, out: &mut Vec<u8>) -> Option<Then> {
        if let Some(then) = self.reach_head() {
            return Some(then);
        }
        let mut batch: ArrayVec<(Request<'_>, Aim), BATCH> = ArrayVec::new();
        // Prefetching a record reads its bucket, which may be on disk.
        let prefetches = !answerer.is_wary;
        let (mut unparsed, mut headers) = (self.rest, &[][..]);
        loop {
            let repeat = batch.last().and_then(|(earlier, _)| head::parse_repeat(unparsed, earlier, headers));
            match repeat.map_or_else(|| head::parse(unparsed, &mut headers), |request| Ok(Some(request))) {
                Ok(Some(request)) => {
                    unparsed = &unparsed[request.head_bytes..];
                    batch.push((request, answerer.resolver.aim(view, &request.visit)));
                    if let Some(earlier) = batch.len().checked_sub(PREFETCH_LAG + 1).filter(|_| prefetches) {
                        Resolver::prefetch(view, batch[earlier].1);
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
            batch[batch.len().saturating_sub(PREFETCH_LAG)..]
                .iter()
                .for_each(|&(_, aim)| Resolver::prefetch(view, aim));
        }

        for (request, aim) in &mut batch {
            if out.len() >= self.out_limit {
                return Some(Then::Yield);
            }
            let (head, rest) = self.rest.split_at(request.head_bytes);
            if answerer.drain.is_some() && rest.is_empty() {
                request.persistence = Persistence::Abandon;
            }
            let Some((place, counted)) = answerer.answer(view, request, *aim, out) else { return Some(Then::Park) };
            answerer.tell(place, counted, request, head, self.framing.peer);
            (self.rest, self.framing.body, self.advanced) = (rest, request.body, true);
            match request.persistence {
                Persistence::Close if self.rest.is_empty() => return Some(Then::Close),
                Persistence::Close | Persistence::Abandon => return Some(Then::Linger),
                Persistence::Implied | Persistence::Announced => {}
            }
        }
        None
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
