//! Chooses the answer to one request, and writes it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use arrayvec::ArrayVec;
use shunt_engine::rulesets::Evaluator;
use shunt_engine::{Freshness, Key, Lookup, MatchedRecord, Outcome, Probe, Resolution, Resolver, View, Visit};

use super::base_path::{BasePath, Candidate};
use super::head::{Method, Request};
use super::pages::{DisabledBy, Pages};
use super::reporter::{Answered, CountsAs};
use super::response::{self, Page, ResponseWriter};
use super::tables::{Routed, Tables};
use super::visitor::VisitorLookup;
use crate::admission::{AdmissionSender, GuardedVisit};
use crate::pager::Pager;
use crate::protocol::Drain;
use crate::router::{Route, Router, Unresolved};
use crate::time::Now;
use crate::wait::WaitToken;

pub(super) const READY_PATH: &[u8] = b"_/ready";
const HTML: &str = "text/html; charset=utf-8";
const CHALLENGE_PATH: &[u8] = b".well-known/acme-challenge/";

/// An ACME token and a thumbprint. Each has 43 bytes at Let's Encrypt.
type KeyAuthorization = ArrayVec<u8, 256>;

/// Why a request has no answer yet. Nothing has been written.
#[derive(Clone, Copy)]
pub(super) enum Unanswered {
    /// Work is under way, and the request is to be parked on this token.
    Waiting(WaitToken),
    /// The router must fetch something for the request's path, or for that path without the base path.
    NeedsFetch { is_below_base: bool },
    /// The router is fetching something for another path, such as one that a rule has rewritten.
    Fetching(WaitToken),
    /// The request's form has not arrived in full.
    NeedsBody,
    /// Another thread is deciding the visit that is in [`Answerer::guarded_visit`].
    NeedsAdmission,
    /// The disk cannot give a page of the table.
    Unreadable,
    /// The router cannot answer, and waiting would not help.
    Unavailable,
}

pub(super) struct Answerer {
    pub resolver: Resolver,
    pub writer: ResponseWriter,
    pub base_path: Option<BasePath>,
    pub pages: Arc<Pages>,
    pub disabled_by: Option<fn(&[u8]) -> DisabledBy>,
    pub acme_thumbprint: Arc<ArcSwapOption<String>>,
    pub pager: Option<Pager>,
    pub unix_seconds: u64,
    pub drain: Option<Drain>,
    pub freshness: Freshness,
    /// Whether the requests are TLS early data, which may be a replay.
    pub is_early_data: bool,
    /// Whether some of the table may be only on disk, so that lookups must ask the pager.
    pub checks_residency: bool,
    /// It is made when the first ruleset comes. It is taken out while rules run, as those need the rest of the answerer
    /// to ask the links.
    pub evaluator: Option<Box<Evaluator>>,
    pub visitors: Rc<VisitorLookup>,
    pub admissions: Option<AdmissionSender>,
    pub guarded_visit: Option<Box<GuardedVisit>>,
    /// It is set only while a visit is explained, and then gets the key of the link that answers.
    pub explained_link: Option<Option<Key>>,
}

/// Whether the links have nothing for a visit. A domain's fallback is a miss too.
#[inline(always)]
pub(super) fn is_miss(resolution: &Resolution<'_>) -> bool {
    resolution.hit.is_none() && matches!(resolution.outcome, Outcome::NotFound | Outcome::Redirect(_))
}

impl Answerer {
    #[inline]
    pub fn begin_round(&mut self, now: Now, drain: Option<Drain>, freshness: Freshness, is_resident: bool) {
        self.unix_seconds = now.unix_seconds;
        self.drain = drain;
        self.freshness = freshness;
        self.checks_residency = self.pager.as_mut().is_some_and(|pager| pager.begin_round(now, is_resident));
        self.writer.set_time(now.unix_seconds);
        self.visitors.begin_round();
    }

    /// Answers a request that is for shunt itself, or any request while the table cannot be trusted.
    #[inline(always)]
    pub fn answer_without_table(&self, request: &Request<'_>, out: &mut Vec<u8>) -> Option<Answered<'static>> {
        if request.method == Method::Pathless {
            return Some(self.page(&Page::METHOD_NOT_ALLOWED, request, out));
        }
        if request.method.is_read() {
            if request.visit.path == READY_PATH {
                return Some(self.answer_health_check(request, out));
            }
            if let Some(token) = request.visit.path.strip_prefix(CHALLENGE_PATH)
                && let Some(authorization) = self.key_authorization(token)
            {
                return Some(self.page(&Page::TEXT.with_body(&authorization), request, out));
            }
        } else if self.is_early_data {
            return Some(self.page(&Page::TOO_EARLY, request, out));
        }
        match self.freshness {
            Freshness::Current | Freshness::Behind => None,
            Freshness::Incomplete => Some(self.page(&Page::SYNCING, request, out)),
            Freshness::Outdated => Some(self.page(&Page::OUTDATED, request, out)),
        }
    }

    /// Whether a visit has only one path to try, and every page of the table is in memory.
    #[inline(always)]
    pub fn resolves_directly(&self) -> bool {
        self.base_path.is_none() && !self.checks_residency
    }

    #[inline(always)]
    pub fn resolve_directly<'v>(
        &mut self,
        view: &'v View,
        visit: &Visit<'_>,
        probe: Probe,
        out: &mut Vec<u8>,
    ) -> Resolution<'v> {
        let lookup = Lookup { view, visit, probe, now: self.unix_seconds };
        self.resolver.resolve(lookup, out, |redirect, out| self.writer.start_redirect(redirect, out))
    }

    /// Looks for the link with the visit's path. A redirect is written up to the end of its `Location`.
    #[inline(always)]
    pub fn find<'v, R: Router>(
        &mut self,
        tables: Tables<'v, R>,
        visit: &Visit<'_>,
        routed: &Routed<'v, R>,
        out: &mut Vec<u8>,
    ) -> Result<Resolution<'v>, Unanswered> {
        match self.below_base(visit) {
            None => self.resolve(tables, visit, routed, out),
            Some(below_base) => self.resolve_closer(tables, visit, routed, &below_base, out),
        }
    }

    /// Writes the rest of the answer that the links have given, which starts at `start`. It is not a smart link's.
    #[inline(always)]
    pub fn finish<'v>(
        &mut self,
        resolution: &Resolution<'v>,
        request: &Request<'_>,
        start: usize,
        out: &mut Vec<u8>,
    ) -> Result<Answered<'v>, Unanswered> {
        let is_read = request.method.is_read();
        let mut counts_as = CountsAs::Other;
        let page = match resolution.outcome {
            Outcome::Redirect(redirect) if is_read || redirect.status.keeps_method() => {
                response::end_head(request.persistence, out);
                let counts_as = resolution.hit.map_or(CountsAs::Miss, CountsAs::Click);
                return Ok(Answered { status: redirect.status.into(), counts_as });
            }
            Outcome::Damaged(_) => Page::DAMAGED,
            Outcome::TooNew => Page::OUTDATED,
            _ if !is_read => {
                out.truncate(start);
                Page::METHOD_NOT_ALLOWED
            }
            Outcome::NoTarget(status) => {
                counts_as = resolution.hit.map_or(CountsAs::Other, CountsAs::Click);
                return Ok(Answered { counts_as, ..self.respond(status.into(), None, request, out) });
            }
            Outcome::Gone => Page::GONE.with_body(&self.pages.gone),
            Outcome::Disabled => {
                let disabled_by = self.disabled_by(resolution.record.as_ref())?;
                Page::GONE.with_body(self.pages.of_disabled(disabled_by))
            }
            Outcome::TooLong => Page::TOO_LONG,
            Outcome::NotFound | Outcome::Redirect(_) | Outcome::Smart => {
                counts_as = CountsAs::Miss;
                Page::NOT_FOUND.with_body(&self.pages.not_found)
            }
        };
        Ok(Answered { counts_as, ..self.page(&page, request, out) })
    }

    /// Writes an answer with any status. Without `content`, which is a media type and a body, it gets a neutral page.
    #[inline(never)]
    pub fn respond(
        &self,
        status: u16,
        content: Option<(&str, &[u8])>,
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) -> Answered<'static> {
        let content = content.or(match status {
            204 => None,
            404 => Some((HTML, &self.pages.not_found)),
            410 => Some((HTML, &self.pages.removed)),
            _ => Some((HTML, b"")),
        });
        self.writer.start_any(status, content.map(|(media_type, body)| (media_type, body.len())), out);
        response::end_head(request.persistence, out);
        if let Some((_, body)) = content.filter(|_| request.method != Method::Head) {
            out.extend_from_slice(body);
        }
        Answered { status, counts_as: CountsAs::Other }
    }

    /// Tells a proxy on the check port to serve the visit itself.
    pub fn leave_to_site(&self, request: &Request<'_>, out: &mut Vec<u8>) -> Answered<'static> {
        self.writer.start_no_content(out);
        response::end_head(request.persistence, out);
        Answered { status: 204, counts_as: CountsAs::Other }
    }

    /// Writes an answer that is not a redirect.
    #[inline]
    pub fn page(&self, page: &Page<'_>, request: &Request<'_>, out: &mut Vec<u8>) -> Answered<'static> {
        self.writer.page(page, request.method != Method::Head, request.persistence, out);
        Answered { status: page.status, counts_as: CountsAs::Other }
    }

    /// Returns the visit without the base path, if it starts with that.
    #[inline(always)]
    pub fn below_base<'a>(&self, visit: &Visit<'a>) -> Option<Visit<'a>> {
        self.base_path.as_ref()?.strip(visit)
    }

    #[inline(always)]
    pub fn resolve<'v, R: Router>(
        &mut self,
        tables: Tables<'v, R>,
        visit: &Visit<'_>,
        routed: &Routed<'v, R>,
        out: &mut Vec<u8>,
    ) -> Result<Resolution<'v>, Unanswered> {
        let write_head = |redirect, out: &mut Vec<u8>| self.writer.start_redirect(redirect, out);
        let lookup_in = |view| Lookup { view, visit, probe: routed.probe, now: self.unix_seconds };
        match routed.route {
            Route::Table(view) => match self.pager.as_ref().filter(|_| self.checks_residency) {
                None => Ok(self.resolve_directly(view, visit, routed.probe, out)),
                Some(pager) => {
                    let is_resident = |bytes: &[u8]| pager.is_resident(bytes);
                    let resolution = self.resolver.resolve_resident(lookup_in(view), is_resident, out, write_head);
                    resolution.ok_or_else(|| pager.wait_token().map_or(Unanswered::Unreadable, Unanswered::Waiting))
                }
            },
            Route::Delegated { view, handle } => {
                let router = tables.router.ok_or(Unanswered::Unavailable)?;
                let lookup = lookup_in(view.unwrap_or(tables.own));
                router.resolve(handle, &mut self.resolver, lookup, out, write_head).map_err(|reason| match reason {
                    Unresolved::Pending => Unanswered::NeedsFetch { is_below_base: false },
                    Unresolved::Unavailable => Unanswered::Unavailable,
                })
            }
        }
    }

    /// Resolves a visit both as it came and without the base path. Returns the closer match.
    #[inline(never)]
    fn resolve_closer<'v, R: Router>(
        &mut self,
        tables: Tables<'v, R>,
        full: &Visit<'_>,
        routed: &Routed<'v, R>,
        below_base: &Visit<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Resolution<'v>, Unanswered> {
        let start = out.len();
        let routed_below = tables.route(&mut self.resolver, below_base);
        let full_candidate = match self.resolve(tables, full, routed, out) {
            Ok(resolution) if self.candidate(&resolution).is_final() => return Ok(resolution),
            Ok(resolution) => self.candidate(&resolution),
            // One unavailable table must not take down the short addresses of another table's links.
            Err(Unanswered::Unavailable) => Candidate::MISS,
            Err(unanswered) => return Err(unanswered),
        };
        out.truncate(start);
        let below = self.resolve(tables, below_base, &routed_below, out).map_err(|unanswered| match unanswered {
            Unanswered::NeedsFetch { .. } => Unanswered::NeedsFetch { is_below_base: true },
            other => other,
        })?;
        // A redirect's head ends with its `Location`, which has no space.
        let location = out[start..].rsplit(|&byte| byte == b' ').next().filter(|location| !location.is_empty());
        let would_loop = location.is_some_and(|location| self.resolver.leads_back(location, full));
        if !would_loop && self.candidate(&below).wins_over(full_candidate) {
            return Ok(below);
        }
        out.truncate(start);
        self.resolve(tables, full, routed, out)
    }

    #[inline]
    fn candidate(&self, latest: &Resolution<'_>) -> Candidate {
        Candidate { outcome: latest.outcome, link: self.resolver.matched_link(latest) }
    }

    /// In doubt, a disabled link gets the warning.
    #[cold]
    fn disabled_by(&mut self, link: Option<&MatchedRecord<'_>>) -> Result<DisabledBy, Unanswered> {
        let Some((link, read_details)) = link.zip(self.disabled_by) else { return Ok(DisabledBy::Takedown) };
        // Details are not read in with the rest of the table, so the pager is always asked.
        let pager = self.pager.as_ref();
        let is_cold = Cell::new(false);
        let is_resident = |bytes: &[u8]| {
            is_cold.set(is_cold.get() || pager.is_some_and(|pager| !pager.is_resident(bytes)));
            !is_cold.get()
        };
        let details = self.resolver.details_of(link, &is_resident);
        if is_cold.get()
            && let Some(token) = pager.and_then(Pager::wait_token)
        {
            return Err(Unanswered::Waiting(token));
        }
        Ok(details.map_or(DisabledBy::Takedown, read_details))
    }

    #[cold]
    fn answer_health_check(&self, request: &Request<'_>, out: &mut Vec<u8>) -> Answered<'static> {
        let page = match self.freshness {
            _ if self.drain == Some(Drain::Stop) => Page::DRAINING,
            Freshness::Current => Page::READY,
            Freshness::Behind => Page::BEHIND,
            Freshness::Incomplete => Page::SYNCING,
            Freshness::Outdated => Page::OUTDATED,
        };
        Answered { counts_as: CountsAs::HealthCheck, ..self.page(&page, request, out) }
    }

    /// Returns the answer to an ACME challenge, by RFC 8555. It is of use only to the holder of the account's key.
    #[cold]
    fn key_authorization(&self, token: &[u8]) -> Option<KeyAuthorization> {
        if token.is_empty() || !token.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)) {
            return None;
        }
        let thumbprint = self.acme_thumbprint.load();
        let mut authorization = KeyAuthorization::new();
        for part in [token, b".", thumbprint.as_ref()?.as_bytes()] {
            authorization.try_extend_from_slice(part).ok()?;
        }
        Some(authorization)
    }
}
