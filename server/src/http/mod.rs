//! HTTP/1.1 for the redirect port.

mod answer;
mod body;
mod head;
mod scan;

use std::net::IpAddr;

use arrayvec::ArrayVec;
use shunt_clicks::{Recorder, Visitor, client_address};
use shunt_engine::{Aim, Freshness, Hit, Outcome, Reader, Resolver, View, ViewGuard};

use self::answer::{Answers, Page};
use self::body::Body;
use self::head::{Method, Persistence, Request};
use crate::context::Now;
use crate::limits::{GROUP, TURN_BYTES};
use crate::protocol::{Progress, Protocol, Then};

/// Lookups whose cache misses overlap. A core keeps about this many in flight.
const BATCH: usize = 16;
/// Requests parsed while a bucket arrives. Its record then arrives while the rest of the batch is parsed.
const PREFETCH_LAG: usize = 3;
const READY_PATH: &[u8] = b"_/ready";

/// Answers visits from the table. It takes no lock, allocates nothing and does no I/O.
pub struct Redirects {
    reader: Reader,
    /// Held for a round, and never while the worker sleeps.
    view: Option<ViewGuard>,
    answerer: Answerer,
}

struct Answerer {
    resolver: Resolver,
    answers: Answers,
    recorder: Option<Recorder>,
    unix_seconds: u64,
    draining: bool,
    freshness: Freshness,
}

/// Where a connection is in its stream of requests.
#[derive(Default)]
pub struct Framing {
    body: Body,
    /// How much of an unfinished head has been looked at.
    seen_bytes: u32,
    peer: Option<IpAddr>,
}

impl Redirects {
    /// Call it on the thread that will use it. An ended link answers 410 for `gone_seconds`.
    pub fn new(reader: Reader, gone_seconds: u64, recorder: Option<Recorder>) -> Self {
        // A thread's first load allocates.
        drop(reader.load());
        let resolver = Resolver::new(gone_seconds);
        let (answers, freshness) = (Answers::new(), reader.freshness());
        let answerer = Answerer { resolver, answers, recorder, unix_seconds: 0, draining: false, freshness };
        Self { reader, view: None, answerer }
    }
}

impl Protocol for Redirects {
    type State = Framing;

    fn begin_round(&mut self, now: Now, draining: bool) {
        self.answerer.freshness = self.reader.freshness();
        self.view = Some(self.reader.load());
        self.answerer.answers.set_time(now.unix_seconds);
        (self.answerer.unix_seconds, self.answerer.draining) = (now.unix_seconds, draining);
        self.answerer.recorder.iter_mut().for_each(|it| it.begin_round(now.monotonic_us / 1000, now.unix_seconds));
    }

    fn end_round(&mut self) {
        self.view = None;
        self.answerer.recorder.iter_mut().for_each(Recorder::end_round);
    }

    fn awaits_round(&self) -> bool {
        self.answerer.recorder.as_ref().is_some_and(Recorder::holds_clicks)
    }

    fn new_state(&self, peer: IpAddr) -> Framing {
        Framing { peer: Some(peer), ..Framing::default() }
    }

    fn anticipate<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        let Some(view) = &self.view else { return };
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
        let (mut unparsed, mut headers) = (self.rest, &[][..]);
        loop {
            let repeat = batch.last().and_then(|(earlier, _)| head::parse_repeat(unparsed, earlier, headers));
            match repeat.map_or_else(|| head::parse(unparsed, &mut headers), |request| Ok(Some(request))) {
                Ok(Some(request)) => {
                    unparsed = &unparsed[request.head_bytes..];
                    batch.push((request, answerer.resolver.aim(view, &request.visit)));
                    if let Some(earlier) = batch.len().checked_sub(PREFETCH_LAG + 1) {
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
                    answerer.answers.page(&Page::refusing(refusal), with_body, Persistence::Abandon, out);
                    return Some(Then::Linger);
                }
            }
        }
        self.framing.seen_bytes = 0;
        if batch.len() > 1 {
            batch[batch.len().saturating_sub(PREFETCH_LAG)..]
                .iter()
                .for_each(|&(_, aim)| Resolver::prefetch(view, aim));
        }

        for (request, aim) in &mut batch {
            if out.len() >= self.out_limit {
                return Some(Then::Yield);
            }
            let head;
            (head, self.rest) = self.rest.split_at(request.head_bytes);
            if answerer.draining && self.rest.is_empty() {
                request.persistence = Persistence::Abandon;
            }
            let counted = answerer.answer(view, request, *aim, out);
            if let Some(recorder) = &mut answerer.recorder {
                count(recorder, counted, request, head, self.framing.peer);
            }
            (self.framing.body, self.advanced) = (request.body, true);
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

/// What an answer adds to the figures.
enum Counted<'a> {
    Click(Hit<'a>),
    Miss,
    Nothing,
}

#[inline(always)]
fn count(recorder: &mut Recorder, counted: Counted<'_>, request: &Request<'_>, head: &[u8], peer: Option<IpAddr>) {
    if !request.is_repeat {
        recorder.end_visit();
    }
    let sender = &request.sender;
    match counted {
        _ if request.method == Method::Head || sender.is_prefetch => {}
        Counted::Click(hit) if hit.is_tracked => recorder.click(&hit, |recorder| {
            let mut address = peer.unwrap_or([0; 4].into());
            if sender.is_forwarded {
                address = client_address(address, head::forwarded_for(head), recorder.trusted_proxies());
            }
            Visitor { address, agent: sender.agent, referrer: sender.referrer }
        }),
        Counted::Miss => recorder.miss(request.visit.host, request.visit.path),
        Counted::Click(_) | Counted::Nothing => {}
    }
}

impl Answerer {
    #[inline]
    fn answer<'v>(&mut self, view: &'v View, request: &Request<'_>, aim: Aim, out: &mut Vec<u8>) -> Counted<'v> {
        let (reads, mut counted) = (matches!(request.method, Method::Get | Method::Head), Counted::Nothing);
        let page = if request.method == Method::Pathless {
            &Page::METHOD
        } else if request.visit.path == READY_PATH && reads {
            match self.freshness {
                _ if self.draining => &Page::DRAINING,
                Freshness::Current => &Page::READY,
                Freshness::Behind => &Page::BEHIND,
                Freshness::Incomplete => &Page::SYNCING,
            }
        } else if self.freshness == Freshness::Incomplete {
            &Page::SYNCING
        } else {
            let start = out.len();
            let write_head = |redirect, out: &mut Vec<u8>| self.answers.start_redirect(redirect, out);
            let (outcome, hit) = self.resolver.resolve(view, &request.visit, aim, self.unix_seconds, out, write_head);
            match outcome {
                Outcome::Redirect(redirect) if reads || redirect.status.keeps_method() => {
                    answer::end_head(request.persistence, out);
                    return hit.map_or(Counted::Miss, Counted::Click);
                }
                Outcome::Damaged(_) => &Page::DAMAGED,
                _ if !reads => {
                    out.truncate(start);
                    &Page::METHOD
                }
                Outcome::Gone => &Page::GONE,
                Outcome::Disabled => &Page::DISABLED,
                Outcome::TooLong => &Page::TOO_LONG,
                Outcome::NotFound | Outcome::Redirect(_) => {
                    counted = Counted::Miss;
                    &Page::NOT_FOUND
                }
            }
        };
        self.answers.page(page, request.method != Method::Head, request.persistence, out);
        counted
    }
}
