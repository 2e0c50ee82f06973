//! Answers a visit to a smart link. Routes and splits take no lock and allocate nothing.

use shunt_clicks::{ClickedLink, LinkId};
use shunt_engine::{Hit, MatchedRecord, Redirect, Resolution, Smart, Status, Visitor};

use super::answerer::{Answerer, Unanswered};
use super::files;
use super::guarded;
use super::head::{Method, Request};
use super::reporter::{Answered, CountsAs};
use super::response::{self, Page};
use super::visitor::Sender;
use crate::admission::{GuardedVisit, Guess};

/// A smart link that a visit has reached.
pub(super) struct SmartLink<'v, 'a> {
    hit: &'a Hit<'v>,
    record: &'a MatchedRecord<'v>,
    fields: &'a Smart<'v>,
}

impl<'v, 'a> SmartLink<'v, 'a> {
    #[inline]
    pub fn of(resolution: &'a Resolution<'v>) -> Option<Self> {
        let record = resolution.record.as_ref()?;
        Some(Self { hit: resolution.hit.as_ref()?, record, fields: record.smart.as_ref()? })
    }

    /// Whether the answer is a redirect that needs neither a form nor another thread. Only such a one suits the check port.
    pub fn redirects_at_once(&self, is_read: bool) -> bool {
        self.record.status().is_redirect() && !self.is_guarded() && (is_read || self.record.status().keeps_method())
    }

    fn is_guarded(&self) -> bool {
        self.fields.has_click_limit() || self.fields.password_hash().is_some()
    }

    #[inline]
    pub fn answer(
        &self,
        answerer: &mut Answerer,
        request: &Request<'_>,
        sender: Sender<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Answered<'v>, Unanswered> {
        let takes_form = self.fields.password_hash().is_some() && sender.head.starts_with(b"POST ");
        if !request.method.is_read() && !self.record.status().keeps_method() && !takes_form {
            return Ok(answerer.page(&Page::METHOD_NOT_ALLOWED, request, out));
        }
        if let Some(content) = self.fields.file() {
            files::write(&answerer.writer, self.hit.code, content, request, out);
            return Ok(Answered { status: 200, counts_as: CountsAs::Other });
        }
        if self.record.has_expired(answerer.unix_seconds) {
            return Ok(guarded::expired(answerer, self.fields.expired_url(), request, out));
        }
        if self.fields.asks_for_bots() {
            answerer.visitors.prepare_for_bots();
        }
        if self.is_guarded() {
            return self.answer_guarded(answerer, request, sender, takes_form, out);
        }
        Ok(self.redirect(answerer, request, sender, out))
    }

    /// No cache may keep the answer, since the next visitor may get another.
    #[inline]
    fn redirect(
        &self,
        answerer: &mut Answerer,
        request: &Request<'_>,
        sender: Sender<'_>,
        out: &mut Vec<u8>,
    ) -> Answered<'v> {
        let start = out.len();
        let status = self.record.status();
        answerer.writer.start_redirect(Redirect { status, max_age: None }, out);
        let visitor = answerer.visitors.visitor(sender, request.client.agent);
        let Ok(target) = answerer.resolver.write_smart_location(self.record, &visitor, answerer.unix_seconds, out)
        else {
            out.truncate(start);
            return answerer.page(&Page::TOO_LONG, request, out);
        };
        response::end_head(request.persistence, out);
        let link = ClickedLink { id: self.id(), domain: self.hit.domain(), code: self.hit.code, target };
        let counts_as = if self.hit.is_tracked { CountsAs::SmartClick(link) } else { CountsAs::Other };
        Answered { status: status.into(), counts_as }
    }

    fn id(&self) -> LinkId {
        LinkId { account: self.hit.account, serial: self.hit.serial }
    }

    /// The target is chosen now, as the link may have expired by the time that the visit has been given its last click.
    #[cold]
    fn answer_guarded(
        &self,
        answerer: &mut Answerer,
        request: &Request<'_>,
        sender: Sender<'_>,
        takes_form: bool,
        out: &mut Vec<u8>,
    ) -> Result<Answered<'v>, Unanswered> {
        let guess = match self.fields.password_hash() {
            None => None,
            Some(_) if !takes_form => {
                return Ok(answerer.page(&Page::PASSWORD_FORM.with_body(&answerer.pages.password), request, out));
            }
            Some(hash) => match guarded::posted_password(request, sender) {
                Ok(Some(password)) => Some(Guess { password, hash: String::from_utf8_lossy(hash).into() }),
                Ok(None) => return Err(Unanswered::NeedsBody),
                Err(page) => return Ok(answerer.page(page, request, out)),
            },
        };
        let visitor = answerer.visitors.visitor(sender, request.client.agent);
        let needs_click = self.fields.has_click_limit();
        if needs_click && request.client.is_prefetch {
            return Ok(answerer.page(&Page::NO_PREFETCH, request, out));
        }
        if needs_click && (request.method == Method::Head || sender.head.starts_with(b"OPTIONS ") || visitor.is_bot()) {
            return Ok(answerer.page(&Page::NEEDS_BROWSER, request, out));
        }

        // A replay would spend a second click, or a second try. A proxy marks early data as RFC 8470 says.
        if answerer.is_early_data || visitor.header(b"Early-Data").is_some() {
            return Ok(answerer.page(&Page::TOO_EARLY, request, out));
        }
        if answerer.explained_link.is_some() && guess.is_none() {
            return Ok(self.redirect(answerer, request, sender, out));
        }
        let mut location = Vec::new();
        let Ok(target) =
            answerer.resolver.write_smart_location(self.record, &visitor, answerer.unix_seconds, &mut location)
        else {
            return Ok(answerer.page(&Page::TOO_LONG, request, out));
        };
        let status = if guess.is_some() { Status::SeeOther } else { self.record.status() };
        let key = self.hit.key();
        let sent = answerer.admissions.as_mut().and_then(|admissions| {
            admissions.send(key.clone(), self.hit.serial, visitor.address(), guess, needs_click)
        });
        answerer.guarded_visit = Some(Box::new(GuardedVisit {
            ticket: sent.ok_or(Unanswered::Unavailable)?,
            status,
            location,
            expired_url: self.fields.expired_url().map(Vec::from),
            key,
            id: self.hit.is_tracked.then(|| self.id()),
            target,
        }));
        Err(Unanswered::NeedsAdmission)
    }
}
