//! The bytes of each answer.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use arrayvec::ArrayString;
use shunt_engine::{Redirect, Status};

use super::head::{Persistence, Refusal};

const DATE_BYTES: usize = "Fri, 25 Dec 2026 12:00:00 GMT".len();
const USUAL_START: &[u8] = b"HTTP/1.1 302 Found\r\nDate: ";
const USUAL_END: &[u8] = b"\r\nContent-Length: 0\r\nCache-Control: private, max-age=0\r\nLocation: ";
const USUAL_BYTES: usize = USUAL_START.len() + DATE_BYTES + USUAL_END.len();

/// An answer that is not a redirect.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub status: u16,
    status_line: &'static str,
    headers: &'static str,
    body: &'a [u8],
}

macro_rules! page {
    ($code:literal $reason:literal, $kind:literal) => {
        page!(@ $code $reason, concat!("\r\nContent-Type: ", $kind), "")
    };
    ($code:literal $reason:literal, $headers:literal, $title:literal, $text:literal) => {
        page!(
            @ $code $reason,
            concat!("\r\nContent-Type: text/html", $headers),
            concat!("<!doctype html><title>", $title, "</title><h1>", $title, "</h1><p>", $text, "\n")
        )
    };
    (@ $code:literal $reason:literal, $headers:expr, $body:expr) => {
        Page {
            status: $code,
            status_line: concat!($code, " ", $reason),
            headers: concat!($headers, "\r\nCache-Control: no-store\r\nContent-Length: "),
            body: $body.as_bytes(),
        }
    };
}

impl Page<'static> {
    pub const NOT_FOUND: Self = page!(404 "Not Found", "text/html; charset=utf-8");
    pub const GONE: Self = page!(410 "Gone", "text/html; charset=utf-8");
    // No other site may frame the form, to trick a visitor into typing there.
    pub const PASSWORD_FORM: Self =
        page!(200 "OK", "text/html; charset=utf-8\r\nX-Frame-Options: DENY\r\nX-Robots-Tag: noindex");
    pub const WRONG_PASSWORD: Self = page!(403 "Forbidden", "text/html; charset=utf-8\r\nX-Frame-Options: DENY");
    pub const TOO_MANY_GUESSES: Self =
        page!(429 "Too Many Requests", "\r\nRetry-After: 60", "Too many tries", "Wait a minute, and then try again.");
    pub const LENGTH_REQUIRED: Self =
        page!(411 "Length Required", "", "Length required", "Send the form with its length.");
    pub const FORM_TOO_LARGE: Self = page!(413 "Content Too Large", "", "Too large", "The form is too large.");
    pub const NEEDS_BROWSER: Self = page!(200 "OK", "\r\nX-Robots-Tag: noindex", "Open this link in a browser", "It works a limited number of times.");
    /// A browser would show a prefetched page with the status 200 in place of making the visit.
    pub const NO_PREFETCH: Self =
        page!(403 "Forbidden", "", "Open this link in a browser", "It cannot be loaded ahead.");
    pub const TEXT: Self = page!(200 "OK", "text/plain");
    pub const METHOD_NOT_ALLOWED: Self =
        page!(405 "Method Not Allowed", "\r\nAllow: GET, HEAD", "Not allowed", "Use GET or HEAD.");
    pub const TOO_LONG: Self = page!(414 "URI Too Long", "", "Too long", "The address is too long.");
    pub const TOO_EARLY: Self = page!(425 "Too Early", "", "Too early", "Send the request again.");
    pub const RULES_FAILED: Self =
        page!(500 "Internal Server Error", "", "Server error", "The rules for this address loop, or take too long.");
    pub const DAMAGED: Self = page!(503 "Service Unavailable", "", "Unavailable", "This link cannot be read.");
    pub const OUTDATED: Self = page!(503 "Service Unavailable", "", "Unavailable", "This node needs a newer release.");
    pub const UNAVAILABLE: Self =
        page!(503 "Service Unavailable", "\r\nRetry-After: 1", "Unavailable", "This link cannot be reached now.");
    pub const READY: Self = page!(200 "OK", "", "Ready", "This node serves redirects.");
    pub const DRAINING: Self = page!(503 "Service Unavailable", "", "Not ready", "This node is stopping.");
    pub const BEHIND: Self = page!(503 "Service Unavailable", "", "Not ready", "This node is behind the primary.");
    pub const SYNCING: Self = page!(503 "Service Unavailable", "", "Not ready", "This node is fetching its links.");

    #[inline]
    pub const fn with_body(self, body: &[u8]) -> Page<'_> {
        Page { body, ..self }
    }

    pub const fn refusing(refusal: Refusal) -> Self {
        match refusal {
            Refusal::BadRequest => {
                page!(400 "Bad Request", "", "Bad request", "The request is ill-formed or ambiguous.")
            }
            Refusal::TargetTooLong => Self::TOO_LONG,
            Refusal::HeadTooLarge => {
                page!(431 "Request Header Fields Too Large", "", "Too large", "The headers are too many or too large.")
            }
            Refusal::Version => page!(505 "HTTP Version Not Supported", "", "Not supported", "Use HTTP/1.1 or 1.0."),
        }
    }
}

/// Writes answers for the current second.
pub(super) struct ResponseWriter {
    unix_seconds: u64,
    /// The head of an uncached 302, up to `Location`'s value. It holds the date for all the others.
    usual: [u8; USUAL_BYTES],
    /// While this is set, no redirect may be cached, because a rule has looked at who the visitor is.
    pub is_private: bool,
}

impl ResponseWriter {
    pub fn new() -> Self {
        let mut writer = Self { unix_seconds: u64::MAX, usual: [0; USUAL_BYTES], is_private: false };
        writer.set_time(0);
        writer
    }

    #[inline]
    pub fn set_time(&mut self, unix_seconds: u64) {
        if self.unix_seconds != unix_seconds {
            self.unix_seconds = unix_seconds;
            let date = httpdate::HttpDate::from(UNIX_EPOCH + Duration::from_secs(unix_seconds));
            let mut rest = &mut self.usual[..];
            let written = rest.write_all(USUAL_START).and(write!(rest, "{date}")).and(rest.write_all(USUAL_END));
            written.expect("an HTTP date has one length");
        }
    }

    #[inline]
    pub fn start(&self, status: &str, out: &mut Vec<u8>) {
        out.extend_from_slice(b"HTTP/1.1 ");
        out.extend_from_slice(status.as_bytes());
        out.extend_from_slice(b"\r\nDate: ");
        out.extend_from_slice(&self.usual[USUAL_START.len()..][..DATE_BYTES]);
    }

    /// Writes a redirect up to the value of `Location`. [`end_head`] must follow that value.
    #[inline(always)]
    pub fn start_redirect(&self, redirect: Redirect, out: &mut Vec<u8>) {
        if redirect == (Redirect { status: Status::Found, max_age: None }) {
            out.extend_from_slice(&self.usual);
        } else {
            self.start_other_redirect(redirect, out);
        }
    }

    #[inline(never)]
    fn start_other_redirect(&self, redirect: Redirect, out: &mut Vec<u8>) {
        let status = match redirect.status {
            Status::Found => "302 Found",
            Status::MovedPermanently => "301 Moved Permanently",
            Status::TemporaryRedirect => "307 Temporary Redirect",
            Status::PermanentRedirect => "308 Permanent Redirect",
            Status::SeeOther => "303 See Other",
            Status::NotFound | Status::Gone => unreachable!("these have no target"),
        };
        self.start(status, out);
        let Some(seconds) = redirect.max_age.filter(|_| !self.is_private) else {
            return out.extend_from_slice(USUAL_END);
        };
        out.extend_from_slice(b"\r\nContent-Length: 0\r\nCache-Control: public, max-age=");
        out.extend_from_slice(itoa::Buffer::new().format(seconds).as_bytes());
        out.extend_from_slice(b"\r\nLocation: ");
    }

    #[inline]
    pub fn page(&self, page: &Page<'_>, with_body: bool, persistence: Persistence, out: &mut Vec<u8>) {
        self.start(page.status_line, out);
        out.extend_from_slice(page.headers.as_bytes());
        out.extend_from_slice(itoa::Buffer::new().format(page.body.len()).as_bytes());
        end_head(persistence, out);
        if with_body {
            out.extend_from_slice(page.body);
        }
    }

    /// It has no `Cache-Control`, which nginx would copy to the site's own answer.
    pub fn start_no_content(&self, out: &mut Vec<u8>) {
        self.start("204 No Content", out);
    }

    /// Writes the head of an answer with any status, up to its last line's end. A 204 has no `content`.
    pub fn start_any(&self, status: u16, content: Option<(&str, usize)>, out: &mut Vec<u8>) {
        let reason = http::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let mut line = ArrayString::<64>::new();
        _ = std::fmt::Write::write_fmt(&mut line, format_args!("{status} {}", reason.unwrap_or("Error")));
        self.start(&line, out);
        out.extend_from_slice(b"\r\nCache-Control: no-store");
        if let Some((content_type, length)) = content {
            _ = write!(out, "\r\nContent-Type: {content_type}\r\nContent-Length: {length}");
        }
    }
}

#[inline(always)]
pub(super) fn end_head(persistence: Persistence, out: &mut Vec<u8>) {
    match persistence {
        Persistence::Implied => out.extend_from_slice(b"\r\n\r\n"),
        Persistence::Announced => out.extend_from_slice(b"\r\nConnection: keep-alive\r\n\r\n"),
        Persistence::Close | Persistence::Abandon => out.extend_from_slice(b"\r\nConnection: close\r\n\r\n"),
    }
}

/// Puts header lines, each after its CRLF, behind the status line of the answer that starts at `start`.
pub(super) fn insert_headers(lines: &[u8], start: usize, out: &mut Vec<u8>) {
    if let Some(line_end) = memchr::memchr(b'\r', &out[start..]).filter(|_| !lines.is_empty()) {
        out.extend_from_slice(lines);
        out[start + line_end..].rotate_right(lines.len());
    }
}
