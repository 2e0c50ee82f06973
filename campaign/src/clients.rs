//! The clients. Each node has one that fights over aliases, one that mints, and one that visits.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{Scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::history::{Alias, Operation, Outcome, Request};
use crate::lab::{ADMIN_KEY, Answer, Lab, await_that};
use crate::layout::NAMES;

const PAUSE: Duration = Duration::from_millis(25);
/// The checker's time grows steeply with the requests in doubt on one alias.
const REQUESTS_PER_ALIAS: u64 = 30;
const LANDMARK: &str = "https://landmark.example/";

pub struct Clients<'a> {
    lab: &'a Lab,
    /// Of two accounts. An account's reads come only from the primary.
    alias_key: String,
    pub mint_key: String,
    numbers: AtomicU64,
    requests: AtomicU64,
    pub is_done: AtomicBool,
    pub seen: Mutex<Seen>,
}

#[derive(Default)]
pub struct Seen {
    pub operations: Vec<Operation>,
    /// Each code, with its target's number.
    pub minted: Vec<(String, u64)>,
    /// Retries while a region was away, each of which may have made a link in another group.
    pub excused: usize,
    pub redirects: u64,
    /// With 503, for a link of a region that was away.
    pub refusals: u64,
    /// Those that may have been clicks.
    pub visits: u64,
    pub violations: Vec<String>,
}

pub fn target(number: u64) -> String {
    format!("https://t.example/{number}")
}

impl<'a> Clients<'a> {
    pub fn prepare(lab: &'a Lab) -> Result<Self> {
        let send = |key: &str, route: &str, body: Value| {
            await_that(route, || lab.call(0, key, route, Some("once"), &body).ok().filter(|it| it.status < 300))
        };
        send(ADMIN_KEY, "POST /v1/plans", json!({"name": "free"}))?;
        let new_key = || -> Result<String> {
            let made = send(ADMIN_KEY, "POST /v1/accounts", json!({"name": "Client", "plan": "free"}))?;
            Ok(made.json["key"].as_str().context("an account has a key")?.into())
        };
        let (alias_key, mint_key) = (new_key()?, new_key()?);
        send(&alias_key, "POST /v1/links", json!({"alias": "landmark", "long_url": LANDMARK}))?;
        for at in lab.layout.nodes() {
            await_that("the first link", || {
                lab.call(at, "", "HEAD /landmark", None, &Value::Null).ok().filter(|it| it.status == 302)
            })?;
        }
        let (numbers, requests, is_done, seen) = Default::default();
        Ok(Self { lab, alias_key, mint_key, numbers, requests, is_done, seen })
    }

    pub fn start<'s>(&'s self, scope: &'s Scope<'s, '_>, seed: u64) {
        for at in self.lab.layout.nodes() {
            let mut rng = Rng::with_seed(seed ^ at as u64);
            scope.spawn(move || self.repeat(|| self.fight(at, &mut rng)));
            scope.spawn(move || self.repeat(|| self.mint(at)));
            scope.spawn(move || self.repeat(|| self.visit(at)));
        }
        let (mut rng, mut most) = (Rng::with_seed(seed), 0);
        scope.spawn(move || self.repeat(|| self.watch_figures(rng.usize(self.lab.layout.nodes()), &mut most)));
    }

    fn repeat(&self, mut step: impl FnMut()) {
        while !self.is_done.load(Ordering::Relaxed) {
            step();
            sleep(PAUSE * self.lab.layout.regions().end.pow(2) as u32 / 2 + PAUSE / 2);
        }
    }

    fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.seen.lock().expect("no holder panics")
    }

    fn fight(&self, at: usize, rng: &mut Rng) {
        let (alias, number) = (
            self.requests.fetch_add(1, Ordering::Relaxed) / REQUESTS_PER_ALIAS,
            self.numbers.fetch_add(1, Ordering::Relaxed),
        );
        let requests = [Request::Create(number), Request::Create(number), Request::Edit(number), Request::Edit(number)];
        self.ask(
            at,
            alias,
            rng.choice([&requests[..], &[Request::Delete, Request::Read]].concat()).expect("there are six"),
        );
    }

    /// Returns whether it was answered.
    pub fn ask(&self, at: usize, alias: u64, request: Request) -> bool {
        let (route, body) = match request {
            Request::Create(number) => {
                ("POST /v1/links".into(), json!({"alias": format!("k-{alias}"), "long_url": target(number)}))
            }
            Request::Edit(number) => (format!("PATCH /v1/links/k-{alias}"), json!({"long_url": target(number)})),
            Request::Delete => (format!("DELETE /v1/links/k-{alias}"), Value::Null),
            Request::Read => (format!("GET /v1/links/k-{alias}"), Value::Null),
        };
        let start = Instant::now();
        let Some(outcome) = outcome_of(request, self.lab.call(at, &self.alias_key, &route, None, &body)) else {
            return false;
        };
        self.seen().operations.push(Operation { alias, request, outcome, during: [start, Instant::now()] });
        !matches!(outcome, Outcome::Unknown)
    }

    /// It tries one node after another with the same key, until one answers. That one must then serve the link.
    fn mint(&self, first: usize) {
        let (number, mut nodes) =
            (self.numbers.fetch_add(1, Ordering::Relaxed), self.lab.layout.nodes().cycle().skip(first));
        let (once, body) = (number.to_string(), json!({"long_url": target(number)}));
        let (outages, mut tries) = (self.lab.outages.load(Ordering::SeqCst), 0);
        let made = await_that("a minted link", || {
            tries += 1;
            let at = nodes.next()?;
            let life = self.lab.lives[at].load(Ordering::SeqCst);
            let answer = self.lab.call(at, &self.mint_key, "POST /v1/links", Some(&once), &body).ok()?;
            Some((at, life, answer.json["code"].as_str().filter(|_| answer.status == 201)?.to_owned()))
        });
        self.seen().excused += if self.has_had_outage(outages) { tries - 1 } else { 0 };
        match made {
            Ok((at, life, code)) => {
                self.expect_redirect(at, [life, outages], &code, &target(number));
                self.seen().minted.push((code, number));
            }
            Err(error) => self.seen().violations.push(error.to_string()),
        }
    }

    fn visit(&self, at: usize) {
        let life = self.lab.lives[at].load(Ordering::SeqCst);
        if life.is_multiple_of(2) {
            self.seen().visits += 1;
            self.expect_redirect(at, [life, self.lab.outages.load(Ordering::SeqCst)], "landmark", LANDMARK);
        }
    }

    fn has_had_outage(&self, since: u64) -> bool {
        !since.is_multiple_of(2) || since != self.lab.outages.load(Ordering::SeqCst)
    }

    /// Unless the node has been killed or frozen since it was at `life`. While a region is away, 503 will do.
    fn expect_redirect(&self, at: usize, [life, outages]: [u64; 2], code: &str, target: &str) {
        let answer = self.lab.get(at, &format!("/{code}")).map(|answer| (answer.status, answer.location));
        if answer.as_ref().is_ok_and(|(status, location)| *status == 302 && location == target) {
            self.seen().redirects += 1;
        } else if answer.as_ref().is_ok_and(|(status, _)| *status == 503) && self.has_had_outage(outages) {
            self.seen().refusals += 1;
        } else if life.is_multiple_of(2) && life == self.lab.lives[at].load(Ordering::SeqCst) {
            self.seen().violations.push(format!("`{}` failed a redirect of /{code}: {answer:?}", NAMES[at]));
        }
    }

    pub fn figure(&self, at: usize) -> Option<u64> {
        let route = "GET /v1/links/landmark/stats?interval=month&to=2100-01-01";
        let stats = self.lab.call(at, &self.alias_key, route, None, &Value::Null).ok()?.json;
        Some(stats["clicks"].as_u64()? + stats["bots"].as_u64()?)
    }

    fn watch_figures(&self, at: usize, most: &mut u64) {
        let Some(now) = self.figure(at) else { return };
        if now < *most {
            self.seen().violations.push(format!("the clicks fell from {most} to {now}"));
        }
        *most = now;
        sleep(4 * PAUSE);
    }
}

/// `None` if the request is said to have had no effect, which the rest of the history then has to bear out.
fn outcome_of(request: Request, answer: Result<Answer>) -> Option<Outcome> {
    let is_read = matches!(request, Request::Read);
    let Answer { status, json, .. } = match answer {
        Ok(answer) => answer,
        Err(error) => {
            let is_refused = matches!(error.downcast_ref(), Some(ureq::Error::Io(it)) if it.kind() == std::io::ErrorKind::ConnectionRefused);
            return (!is_read && !is_refused).then_some(Outcome::Unknown);
        }
    };
    let detail = json["detail"].as_str().unwrap_or_default();
    let number = json["long_url"].as_str().and_then(|url| url.rsplit('/').next()?.parse().ok());
    match (status, number) {
        (500.., _) if is_read || detail.contains("was not made") || detail.contains("nothing was changed") => None,
        (500.., _) => Some(Outcome::Unknown),
        _ if !is_read => Some(Outcome::Status(status)),
        _ if json["state"] == "deleted" => Some(Outcome::Saw(Alias::Deleted)),
        (200, Some(number)) => Some(Outcome::Saw(Alias::Live(number))),
        (404, _) => Some(Outcome::Saw(Alias::Absent)),
        _ => Some(Outcome::Status(status)),
    }
}
