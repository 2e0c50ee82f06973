//! Reads a request's head, and judges its framing by RFC 9112.

use std::mem::MaybeUninit;

use shunt_engine::Visit;

use super::body::Body;
use crate::limits::{BODY_BYTES, HEAD_BYTES, HEADERS, REQUEST_TARGET_BYTES};

/// Room for a method and a version around the longest target.
const REQUEST_LINE_BYTES: usize = REQUEST_TARGET_BYTES + 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    BadRequest,
    TargetTooLong,
    HeadTooLarge,
    Version,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Method {
    #[default]
    Get,
    Head,
    Other,
    /// `OPTIONS *` or `CONNECT`, which name no path.
    Pathless,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Persistence {
    #[default]
    Implied,
    /// HTTP/1.0 keeps a connection only if the answer says so too.
    Announced,
    Close,
    /// Close, with a body that will not be read.
    Abandon,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Request<'a> {
    pub visit: Visit<'a>,
    pub method: Method,
    pub persistence: Persistence,
    pub body: Body,
    pub head_bytes: usize,
}

/// Whether more parsing could give another result, now that `input` has grown from `seen` bytes. Without this, a
/// head sent a byte at a time would be parsed once for each.
pub(super) fn worth_parsing(input: &[u8], seen: usize) -> bool {
    let new = &input[seen.saturating_sub(2)..];
    let passed = |limit| seen <= limit && input.len() > limit;
    memchr::memchr_iter(b'\n', new).any(|at| matches!(new[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
        || passed(REQUEST_LINE_BYTES)
        || passed(HEAD_BYTES)
}

/// `None` until the head is whole.
#[inline]
pub(super) fn parse(input: &[u8]) -> Result<Option<Request<'_>>, Refusal> {
    let mut headers = [const { MaybeUninit::uninit() }; HEADERS];
    let mut head = httparse::Request::new(&mut []);
    let head_bytes = match head.parse_with_uninit_headers(&input[..input.len().min(HEAD_BYTES)], &mut headers) {
        Ok(httparse::Status::Complete(bytes)) => bytes,
        unfinished => return why_unfinished(input, head.path, unfinished.err()).map_or(Ok(None), Err),
    };
    let target = head.path.unwrap_or_default().as_bytes();
    if target.len() > REQUEST_TARGET_BYTES {
        return Err(Refusal::TargetTooLong);
    }
    let is_1_1 = head.version == Some(1);
    let fields = Fields::read(head.headers).ok_or(Refusal::BadRequest)?;
    let host = fields.host.or((!is_1_1).then_some(b"")).filter(|host| is_authority(host)).ok_or(Refusal::BadRequest)?;

    let (method, visit) = match (head.method.unwrap_or_default(), target) {
        ("GET", _) => (Method::Get, read_target(target, host)),
        ("HEAD", _) => (Method::Head, read_target(target, host)),
        ("CONNECT", _) | ("OPTIONS", b"*") => (Method::Pathless, Some(Visit::default())),
        _ => (Method::Other, read_target(target, host)),
    };
    let body = match (fields.chunked, fields.length) {
        (None, length) => Body::sized(length.unwrap_or(0)),
        (Some(true), None) if is_1_1 => Body::chunked(),
        _ => return Err(Refusal::BadRequest),
    };
    // A client that waits to be told to continue may or may not send its body after a final answer.
    let unreadable = fields.length > Some(BODY_BYTES) || fields.expects && !body.is_done();
    let persistence = if unreadable || method == Method::Pathless {
        Persistence::Abandon
    } else if fields.close || !is_1_1 && !fields.keep_alive {
        if body.is_done() { Persistence::Close } else { Persistence::Abandon }
    } else if is_1_1 {
        Persistence::Implied
    } else {
        Persistence::Announced
    };
    Ok(Some(Request { visit: visit.ok_or(Refusal::BadRequest)?, method, persistence, body, head_bytes }))
}

#[cold]
fn why_unfinished(input: &[u8], target: Option<&str>, error: Option<httparse::Error>) -> Option<Refusal> {
    let line_bytes = memchr::memchr(b'\n', input).unwrap_or(input.len());
    let target_is_long = target.map_or(line_bytes > REQUEST_LINE_BYTES, |target| target.len() > REQUEST_TARGET_BYTES);
    match error {
        None | Some(httparse::Error::TooManyHeaders) if target_is_long => Some(Refusal::TargetTooLong),
        None => (input.len() > HEAD_BYTES).then_some(Refusal::HeadTooLarge),
        Some(httparse::Error::TooManyHeaders) => Some(Refusal::HeadTooLarge),
        Some(httparse::Error::Version) if names_a_version(&input[..line_bytes]) => Some(Refusal::Version),
        Some(_) => Some(Refusal::BadRequest),
    }
}

fn names_a_version(line: &[u8]) -> bool {
    line.splitn(3, |&byte| byte == b' ')
        .nth(2)
        .is_some_and(|word| matches!(word.strip_prefix(b"HTTP/"), Some([b'2'..=b'9', ..])))
}

/// The headers that bear on framing and routing.
#[derive(Default)]
struct Fields<'a> {
    host: Option<&'a [u8]>,
    length: Option<u64>,
    /// Whether the last transfer coding is `chunked`, if there is any.
    chunked: Option<bool>,
    close: bool,
    keep_alive: bool,
    expects: bool,
}

impl<'a> Fields<'a> {
    /// `None` when they contradict each other or are ill-formed.
    #[inline]
    fn read(headers: &[httparse::Header<'a>]) -> Option<Self> {
        let mut fields = Self::default();
        for &httparse::Header { name, value } in headers {
            let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
            let items = || value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if is("host") {
                fields.host.replace(value).is_none().then_some(())?;
            } else if is("connection") {
                if value == b"keep-alive" {
                    fields.keep_alive = true;
                } else {
                    fields.close |= items().any(|item| item.eq_ignore_ascii_case(b"close"));
                    fields.keep_alive |= items().any(|item| item.eq_ignore_ascii_case(b"keep-alive"));
                }
            } else if is("content-length") {
                for item in items() {
                    let length = str::from_utf8(item).ok().filter(|text| !text.starts_with('+'))?.parse().ok()?;
                    (*fields.length.get_or_insert(length) == length).then_some(())?;
                }
            } else if is("transfer-encoding") {
                for item in items() {
                    // Nothing may follow `chunked`.
                    (fields.chunked.replace(item.eq_ignore_ascii_case(b"chunked")) != Some(true)).then_some(())?;
                }
            } else if is("expect") {
                fields.expects = true;
            }
        }
        Some(fields)
    }
}

#[inline]
fn is_authority(host: &[u8]) -> bool {
    const ALLOWED: [bool; 256] = {
        let mut allowed = [false; 256];
        let mut byte = 0u8;
        while byte < 128 {
            allowed[byte as usize] = byte.is_ascii_alphanumeric()
                || matches!(byte, b'$'..=b'.' | b'!' | b':' | b';' | b'=' | b'[' | b']' | b'_' | b'~');
            byte += 1;
        }
        allowed
    };
    host.iter().all(|&byte| ALLOWED[usize::from(byte)])
}

/// Reads the origin form and the absolute form, whose host replaces the header's.
#[inline]
fn read_target<'a>(target: &'a [u8], host: &'a [u8]) -> Option<Visit<'a>> {
    let (host, rest) = match target {
        [b'/', rest @ ..] => (host, rest),
        _ => {
            let after = |scheme: &[u8]| {
                target.split_at_checked(scheme.len()).filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
            };
            let (_, rest) = after(b"http://").or_else(|| after(b"https://"))?;
            let (host, rest) = rest.split_at(memchr::memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len()));
            (!host.is_empty() && is_authority(host)).then(|| (host, rest.strip_prefix(b"/").unwrap_or(rest)))?
        }
    };
    let Some(at) = rest.iter().position(|byte| matches!(byte, b'?' | b'#')) else {
        return Some(Visit { host, path: rest, query: b"" });
    };
    let query = rest[at..].strip_prefix(b"?").and_then(|query| query.split(|&byte| byte == b'#').next());
    Some(Visit { host, path: &rest[..at], query: query.unwrap_or_default() })
}

/// A guess at the first visit in `input`, for a request laid out as browsers do. A wrong one only wastes a prefetch.
#[inline]
pub(super) fn peek(input: &[u8]) -> Option<Visit<'_>> {
    let rest = input.strip_prefix(b"GET /")?;
    let mut line_ends = memchr::memchr_iter(b'\r', rest);
    let (first, second) = (line_ends.next()?, line_ends.next()?);
    let path = &rest[..rest[..first].iter().position(|byte| matches!(byte, b' ' | b'?'))?];
    let host = rest.get(first + b"\r\nHost: ".len()..second)?;
    (path.len() <= REQUEST_TARGET_BYTES).then_some(Visit { host, path, query: b"" })
}
