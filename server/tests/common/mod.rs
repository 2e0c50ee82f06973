//! A table of sample links, a connection driven in memory, and a strict reader of answers.
#![allow(dead_code)]

pub mod http2;
pub mod smart;
pub mod tls;

use std::io::BufRead;
use std::net::{IpAddr, Ipv4Addr};

use shunt_clicks::Recorders;
use shunt_engine::{Code, Draft, Host, Key, Link, Reader, Rules, Status, Table, View};
use shunt_server::limits::TURN_ROOM_BYTES;
use shunt_server::meter::Meters;
use shunt_server::wait::Wakeups;
use shunt_server::{
    Arrival, Connection, Context, Http2, Next, Now, Port, PortKind, Protocol, Redirects, Router, Setup, Timeouts, Wire,
};

const PEER: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub const NUMBERED_LINKS: usize = 200;
pub const LONG_TARGET_BYTES: usize = 30_000;

pub fn table() -> Table {
    let rules = Rules::default();
    let named = [
        ("a", "https://t.example/a".to_owned(), rules),
        ("moved", "/new".into(), Rules { status: Status::MovedPermanently, ..rules }),
        ("form", "/form2".into(), Rules { status: Status::TemporaryRedirect, max_age: Some(5), ..rules }),
        ("query", "/q?own=1#top".into(), Rules { forward_query: true, ..rules }),
        ("café", "/cafe".into(), Rules { ignore_case: true, ..rules }),
        ("blog/*", "/:splat".into(), Rules { pattern_rank: Some(1), forward_query: true, ..rules }),
        ("ended", "/x".into(), Rules { expires_at: Some(1), ..rules }),
        ("disabled", "/x".into(), Rules { disabled: true, ..rules }),
        ("long", format!("/{}", "x".repeat(LONG_TARGET_BYTES - 1)), rules),
    ];
    let named = named.into_iter().map(|(code, target, rules)| (None, code.to_owned(), target, rules));
    let numbered = (0..NUMBERED_LINKS).map(|number| (None, number.to_string(), format!("/to/{number}"), rules));
    let hosted = (Some(Host::new("own.example").unwrap()), "a".to_owned(), "/own".to_owned(), rules);

    let mut table = Table::new(View::empty(1));
    let mut draft = Draft::new(table.view());
    for (host, code, target, rules) in named.chain(numbered).chain([hosted]) {
        let key = Key { host, code: Code::from_text(&code).unwrap() };
        let serial = draft.next_serial();
        draft.put(&Link { key, target: target.try_into().unwrap(), rules, serial, details: Vec::new() }).unwrap();
    }
    let payload = draft.finish().unwrap();
    table.apply(&payload).unwrap();
    table
}

/// The protocols of a real redirect port.
pub type Stack = Wire<Http2<Redirects>>;

pub fn redirects(reader: &Reader) -> Stack {
    stack(reader, &Meters::default(), Setup::default())
}

pub fn stack(reader: &Reader, meters: &Meters, setup: Setup) -> Stack {
    routed_stack(reader, meters, setup, |_| None)
}

pub fn routed_stack<R: Router>(
    reader: &Reader,
    meters: &Meters,
    setup: Setup,
    make_router: impl FnOnce(&mut Wakeups) -> Option<R>,
) -> Wire<Http2<Redirects<R>>> {
    let proxies = vec!["127.0.0.0/8".parse().unwrap()];
    let meter = meters.add();
    let recorder = Some(Recorders::new(true).recorder());
    let setup =
        Setup { gone_seconds: u64::MAX, recorder, trusted_proxies: proxies.clone(), meter: meter.clone(), ..setup };
    let redirects = Redirects::with_router(reader.clone(), setup, make_router);
    Wire::new(Http2::new(redirects, true, Timeouts::default(), meter.clone()), proxies, Some(tls::server()), meter)
}

fn kind_of(is_tls: bool) -> PortKind {
    if is_tls { PortKind::Tls } else { PortKind::Plain }
}

pub fn port(is_tls: bool, workers: usize) -> Port {
    let mut port = Port::bind((PEER, 0).into(), kind_of(is_tls), false).unwrap();
    port.widen(workers).unwrap();
    port
}

pub fn get(path: impl std::fmt::Display) -> String {
    format!("GET /{path} HTTP/1.1\r\nHost: s.example\r\n\r\n")
}

/// Does for one connection what a driver does.
pub struct InMemory {
    pub context: Context<Stack>,
    pub connection: Connection<<Stack as Protocol>::State>,
    pub meters: Meters,
}

impl InMemory {
    pub fn new() -> Self {
        let meters = Meters::default();
        let context = Context::new(stack(&table().reader(), &meters, Setup::default()), Timeouts::default());
        let mut memory = Self {
            connection: Connection::new(&context, Arrival { peer: PEER, port: PortKind::Plain }),
            context,
            meters,
        };
        memory.set_time(0);
        memory
    }

    pub fn set_time(&mut self, seconds: u64) {
        self.context.begin_round(Now { monotonic_us: seconds * 1_000_000, unix_seconds: 1_800_000_000 + seconds });
    }

    pub fn send(&mut self, mut input: &[u8]) -> Vec<u8> {
        let mut all = Vec::new();
        let mut out = Vec::with_capacity(TURN_ROOM_BYTES);
        self.context.protocol.anticipate([input].into_iter());
        loop {
            self.connection.receive(&mut self.context, std::mem::take(&mut input), &mut out);
            assert_eq!(out.capacity(), TURN_ROOM_BYTES, "a turn outgrew its room");
            all.append(&mut out);
            if self.connection.next() != Next::Turn {
                return all;
            }
        }
    }

    pub fn connect(&mut self, is_tls: bool) {
        self.connection.close(&mut self.context);
        self.connection = Connection::new(&self.context, Arrival { peer: PEER, port: kind_of(is_tls) });
    }

    /// Sends the pieces on a new connection. Returns the answers, and whether the connection stays open.
    pub fn exchange<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, bool) {
        self.connect(false);
        let answers = pieces.into_iter().flat_map(|piece| self.send(piece)).collect();
        (answers, self.connection.next() == Next::Read)
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Answer {
    /// Returns `None` at the end of the stream. Every answer must have a date, a length and no header twice.
    pub fn read(input: &mut impl BufRead, with_body: bool) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if input.read_until(b'\n', &mut head).unwrap() == 0 {
                assert!(head.is_empty(), "an answer was cut short");
                return None;
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 8];
        let mut parsed = httparse::Response::new(&mut headers);
        assert_eq!(parsed.parse(&head), Ok(httparse::Status::Complete(head.len())));
        let text = |header: &httparse::Header<'_>| (header.name.into(), str::from_utf8(header.value).unwrap().into());
        let headers = parsed.headers.iter().map(text).collect();
        let mut answer = Self { status: parsed.code.unwrap(), headers, body: Vec::new() };
        assert!(answer.headers.iter().all(|(name, value)| answer.header(name) == value));
        httpdate::parse_http_date(answer.header("Date")).unwrap();
        let length = answer.header("Content-Length").parse().unwrap();
        answer.body.resize(if with_body { length } else { 0 }, 0);
        input.read_exact(&mut answer.body).unwrap();
        Some(answer)
    }

    /// Returns an empty value for an absent header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
    }

    pub fn location(&self) -> &str {
        self.header("Location")
    }
}
