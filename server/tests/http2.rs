//! HTTP/2 on one connection in memory: its answers, and its limits.

mod common;

use common::http2::{
    CONTINUATION, Client, DATA, END_HEADERS, END_STREAM, HEADERS, PING, RST_STREAM, Response, SETTINGS, WINDOW_UPDATE,
    check_any_frames, frame, greeting,
};
use common::{Answer, InMemory, LONG_TARGET_BYTES, NUMBERED_LINKS};
use shunt_server::limits::{BODY_BYTES, HTTP2_CONTINUATIONS, HTTP2_SPARE_FRAMES, HTTP2_STREAMS, TURN_ROOM_BYTES};
use shunt_server::{Drain, Next};

const NO_ERROR: u32 = 0;
const PROTOCOL_ERROR: u32 = 1;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;
const ENHANCE_YOUR_CALM: u32 = 11;

/// The method, the path and further fields.
type Request<'a> = (&'a str, &'a str, &'a [(&'a str, &'a str)]);

struct Conversation {
    server: InMemory,
    client: Client,
}

impl Conversation {
    fn new() -> Self {
        let mut conversation = Self { server: InMemory::new(), client: Client::default() };
        conversation.send(&greeting());
        conversation
    }

    fn send(&mut self, bytes: &[u8]) {
        self.client.receive(&self.server.send(bytes));
    }

    fn ask(&mut self, request: impl FnOnce(&mut Client) -> (u32, Vec<u8>)) -> (u32, Response) {
        let (id, frames) = request(&mut self.client);
        self.send(&frames);
        (id, self.response(id))
    }

    fn response(&self, id: u32) -> Response {
        self.client.responses.get(&id).cloned().unwrap_or_default()
    }

    fn set_window(&mut self, bytes: u32) {
        self.send(&frame(SETTINGS, 0, 0, &[&[0, 4][..], &bytes.to_be_bytes()].concat()));
    }

    #[track_caller]
    fn expect_working(&mut self) {
        assert_eq!(self.ask(|client| client.get("/7")).1.field("location"), "/to/7");
    }

    #[track_caller]
    fn expect_end(&self, code: u32) {
        assert_eq!(
            (self.client.goaways.last().map(|goaway| goaway.1), self.server.connection.next()),
            (Some(code), Next::Shutdown)
        );
    }
}

#[test]
fn each_stream_of_a_batch_gets_what_its_request_gets_in_the_first_version() {
    let long_path = format!("/{}", "p".repeat(9000));
    let long_value = "v".repeat(40_000);
    let requests: [Request<'_>; 14] = [
        ("GET", "/a", &[]),
        ("GET", "/moved", &[]),
        ("GET", "/absent", &[]),
        ("HEAD", "/absent", &[]),
        ("GET", &long_path, &[]),
        ("GET", "/query?x=1", &[("cookie", "a=b"), ("cookie", "c=d")]),
        ("GET", "/a", &[("large", &long_value)]),
        ("GET", "/long", &[]),
        ("GET", "/long", &[]),
        ("GET", "/long", &[]),
        ("DELETE", "/a", &[]),
        ("OPTIONS", "*", &[]),
        ("POST", "/form", &[]),
        ("GET", "/_/ready", &[]),
    ];
    let mut conversation = Conversation::new();
    let opened = requests.map(|(method, path, more)| conversation.client.request(method, path, more, END_STREAM));
    conversation.send(&opened.iter().flat_map(|(_, frames)| frames.clone()).collect::<Vec<_>>());

    let mut first_version = InMemory::new();
    for ((method, path, more), (id, _)) in requests.into_iter().zip(opened) {
        let lines: String = more.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let request = format!("{method} {path} HTTP/1.1\r\nHost: s.example\r\n{lines}\r\n");
        let answer = Answer::read(&mut &first_version.exchange([request.as_bytes()]).0[..], method != "HEAD").unwrap();
        let headers = answer.headers.into_iter().filter(|(name, _)| name != "Connection");
        let fields = headers.map(|(name, value)| (name.to_lowercase(), value));
        let fields = [(":status".into(), answer.status.to_string())].into_iter().chain(fields).collect();
        assert_eq!(conversation.response(id), Response { fields, body: answer.body, is_complete: true, reset: None });
    }
    assert_eq!(conversation.response(15).field("location").len(), LONG_TARGET_BYTES);
    assert_eq!(conversation.server.meters.read().answers, first_version.meters.read().answers);
    assert_eq!(conversation.server.connection.next(), Next::Read);
}

#[test]
fn many_streams_get_their_own_answers_however_the_reads_fall() {
    for step in [1, 7, 100_000] {
        let mut client = Client::default();
        let frames: Vec<u8> =
            (0..1000).flat_map(|number| client.get(&format!("/{}", number % NUMBERED_LINKS)).1).collect();
        let answered = check_any_frames(&mut InMemory::new(), &frames, step);
        let locations: Vec<_> = answered.responses.values().map(|response| response.field("location")).collect();
        assert_eq!(locations, Vec::from_iter((0..1000).map(|number| format!("/to/{}", number % NUMBERED_LINKS))));
    }
}

#[test]
fn a_redirect_allocates_nothing_once_the_connection_is_warm() {
    let mut conversation = Conversation::new();
    conversation.ask(|client| client.get("/77"));
    let (id, frames) = conversation.client.get("/8");
    let InMemory { connection, context, .. } = &mut conversation.server;
    let mut out = Vec::with_capacity(TURN_ROOM_BYTES);
    assert_eq!(allocation_counter::measure(|| connection.receive(context, &frames, &mut out)).count_total, 0);
    conversation.client.receive(&out);
    assert_eq!(conversation.response(id).field("location"), "/to/8");
}

#[test]
fn a_request_that_could_be_read_as_two_is_reset_and_the_connection_goes_on() {
    let smuggled = "x\r\n\r\nGET /a HTTP/1.1\r\nHost: s.example";
    let mut conversation = Conversation::new();
    let cases: [Request<'_>; 11] = [
        ("GET", "/a", &[("agent", smuggled)]),
        ("GET", "/a", &[("cookie", "a\nb")]),
        ("GET", "/a", &[("a: b\r\nc", "d")]),
        ("GET", "/a", &[("Upper", "x")]),
        ("GET", "/a", &[("transfer-encoding", "chunked")]),
        ("GET", "/a", &[("content-length", "5")]),
        ("GET", "/a", &[("host", "own.example")]),
        ("GET", "/a", &[("x", "y"), (":path", "/b")]),
        ("GET", "/a HTTP/1.1", &[]),
        ("GET", "http://own.example/a", &[]),
        ("GET /a HTTP/1.1\t", "/a", &[]),
    ];
    for (method, path, more) in cases {
        let (_, response) = conversation.ask(|client| client.request(method, path, more, END_STREAM));
        assert_eq!(response, Response { reset: Some(PROTOCOL_ERROR), ..Response::default() }, "{path} {more:?}");
        conversation.expect_working();
    }
}

#[test]
fn a_body_is_awaited_up_to_the_limit() {
    let mut conversation = Conversation::new();
    let (small, _) = conversation.ask(|client| client.request("POST", "/form", &[("content-length", "4")], 0));
    conversation.send(&frame(DATA, 0, small, b"ab"));
    conversation.expect_working();
    assert_eq!(conversation.response(small), Response::default());
    conversation.send(&frame(DATA, END_STREAM, small, b"cd"));
    assert_eq!((conversation.response(small).field(":status"), conversation.response(small).reset), ("307", None));

    for (last_flags, last_data, reset) in [(END_STREAM, &b""[..], None), (0, b"x", Some(NO_ERROR))] {
        let (large, _) = conversation.ask(|client| client.request("POST", "/form", &[], 0));
        conversation.send(&frame(DATA, 0, large, &[0; 1024]).repeat(BODY_BYTES as usize / 1024));
        assert_eq!(conversation.response(large), Response::default());
        conversation.send(&frame(DATA, last_flags, large, last_data));
        assert_eq!((conversation.response(large).field(":status"), conversation.response(large).reset), ("307", reset));
    }

    // Whatever is already on its way for streams that were answered early does the connection no harm.
    let too_long = [("content-length", "9000000")];
    let early: Vec<_> =
        (0..HTTP2_STREAMS).map(|_| conversation.ask(|client| client.request("POST", "/form", &too_long, 0))).collect();
    for (id, response) in early {
        assert_eq!((response.field(":status"), response.reset), ("307", Some(NO_ERROR)));
        conversation.send(&frame(DATA, 0, id, &[0; 1024]).repeat(20));
    }
    conversation.expect_working();

    let (stalled, _) = conversation.ask(|client| client.request("POST", "/form", &[], 0));
    conversation.server.set_time(10);
    conversation.expect_working();
    assert_eq!(conversation.response(stalled).reset, Some(CANCEL));
}

#[test]
fn a_body_waits_for_its_window_and_only_so_many_streams_may_wait() {
    let mut conversation = Conversation::new();
    let page = conversation.ask(|client| client.get("/absent")).1.body;
    conversation.set_window(10);
    let (first, response) = conversation.ask(|client| client.get("/absent"));
    assert_eq!((&response.body[..], response.is_complete), (&page[..10], false));
    conversation.expect_working();
    let others: Vec<_> = (0..HTTP2_STREAMS).map(|_| conversation.ask(|client| client.get("/absent"))).collect();
    let resets: Vec<_> = others.iter().filter_map(|(id, response)| Some((*id, response.reset?))).collect();
    assert_eq!(resets, [(others[HTTP2_STREAMS - 1].0, REFUSED_STREAM)]);

    conversation.send(&frame(WINDOW_UPDATE, 0, first, &1000u32.to_be_bytes()));
    assert!(conversation.client.has_answer(first) && !conversation.client.has_answer(others[0].0));
    conversation.set_window(65_535);
    assert!(others[..HTTP2_STREAMS - 1].iter().all(|(id, _)| conversation.response(*id).body == page));
}

#[test]
fn a_flood_of_frames_that_ask_for_nothing_ends_the_connection() {
    let ping = frame(PING, 0, 0, &[0; 8]);
    let reset = frame(RST_STREAM, 0, 1, &[0; 4]);
    let window = frame(WINDOW_UPDATE, 0, 0, &1u32.to_be_bytes());
    for flooded in
        [ping.clone(), reset, window, frame(SETTINGS, 0, 0, &[]), frame(DATA, 0, 1, &[]), frame(99, 0, 0, &[])]
    {
        let mut conversation = Conversation::new();
        conversation.expect_working();
        conversation.send(&flooded.repeat(HTTP2_SPARE_FRAMES as usize + 1));
        conversation.expect_end(ENHANCE_YOUR_CALM);
        assert_eq!(conversation.server.meters.read().http2_errors, 1);
    }

    // A proxy's usual frames are earned by its requests, and by time.
    let mut conversation = Conversation::new();
    for second in 0..2 * u64::from(HTTP2_SPARE_FRAMES) {
        conversation.server.set_time(second / 100);
        conversation.expect_working();
        conversation.send(&ping.repeat(5 - usize::from(second < 100)));
    }
    assert_eq!(conversation.client.goaways, []);
}

#[test]
fn a_head_that_never_ends_ends_the_connection_and_one_that_inflates_gets_431() {
    for (payload, frames) in [(&[][..], HTTP2_CONTINUATIONS + 1), (&[0x82; 16_384], 5)] {
        let mut conversation = Conversation::new();
        conversation.send(&frame(HEADERS, END_STREAM, 1, &[0x82]));
        (0..frames).for_each(|_| conversation.send(&frame(CONTINUATION, 0, 1, payload)));
        conversation.expect_end(ENHANCE_YOUR_CALM);
    }

    // After `GET /` on a host, a field of 4,000 bytes goes into the table, and is then named 10,000 times.
    let field = [&[0x40, 1, b'x', 0x7f, 0xa1, 0x1e][..], &[b'v'; 4000]].concat();
    let block = [&[0x82, 0x86, 0x84, 1, 1, b'h'][..], &field, &[0xbe; 10_000]].concat();
    let mut conversation = Conversation::new();
    let request = frame(HEADERS, END_STREAM | END_HEADERS, 1, &block);
    let allocated = allocation_counter::measure(|| conversation.send(&request)).bytes_max;
    assert_eq!(conversation.response(1).field(":status"), "431");
    assert!(allocated < 1 << 20, "{allocated}");
}

#[test]
fn pings_do_not_keep_an_idle_connection_open() {
    let mut conversation = Conversation::new();
    conversation.expect_working();
    for second in [50, 100] {
        assert_eq!(conversation.server.connection.next(), Next::Read);
        conversation.server.set_time(second);
        conversation.send(&frame(PING, 0, 0, &[0; 8]));
    }
    conversation.expect_end(NO_ERROR);
}

#[test]
fn an_overdue_connection_names_its_last_stream_and_answers_no_later_one() {
    let half_a_frame = &frame(PING, 0, 0, &[0; 8])[..12];
    for (earlier, is_crossed) in [(&[][..], false), (&[], true), (half_a_frame, false)] {
        let mut conversation = Conversation::new();
        conversation.expect_working();
        conversation.send(earlier);
        let Conversation { server, client } = &mut conversation;
        assert!(server.connection.begin_last_turn(&mut server.context));
        let crossing_request = if is_crossed { client.get("/7").1 } else { Vec::new() };
        let mut last_bytes = Vec::with_capacity(TURN_ROOM_BYTES);
        server.connection.receive(&mut server.context, &crossing_request, &mut last_bytes);
        client.receive(&last_bytes);
        assert_eq!(client.goaways, [(1, NO_ERROR)]);
        assert!(!client.has_answer(3));
        assert_eq!(server.connection.next(), Next::Close);
        assert!(!server.connection.begin_last_turn(&mut server.context));
    }
}

#[test]
fn a_drain_answers_the_streams_that_are_on_their_way() {
    let mut conversation = Conversation::new();
    conversation.server.context.start_draining(Drain::Handover);
    conversation.server.set_time(0);
    conversation.expect_working();
    conversation.expect_working();
    assert_eq!(conversation.client.goaways, [(u32::MAX >> 1, NO_ERROR)]);
    let answer_to_ping = frame(PING, 1, 0, &conversation.client.pings[0]);
    conversation.send(&answer_to_ping);
    assert_eq!(conversation.client.goaways[1], (3, NO_ERROR));
    conversation.expect_end(NO_ERROR);
}

#[test]
fn changed_frames_get_well_formed_answers() {
    let mut client = Client::default();
    let (posted, post) = client.request("POST", "/form", &[("cookie", "a=b")], 0);
    let intact = [
        post,
        client.get("/blog/x?y").1,
        frame(DATA, 0, posted, b"body"),
        frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 9]),
        client.get("/absent").1,
        frame(WINDOW_UPDATE, 0, 5, &[0, 0, 1, 0]),
        frame(HEADERS, END_STREAM | END_HEADERS, posted, &[0, 1, b'x', 0]),
        frame(RST_STREAM, 0, 5, &[0; 4]),
        client.get("/a").1,
    ]
    .concat();
    let mut server = InMemory::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut answered = 0;
    for _ in 0..5000 {
        let mut bytes = intact.clone();
        (0..rng.usize(1..4))
            .for_each(|_| bytes[rng.usize(..intact.len())] = if rng.bool() { rng.u8(..10) } else { rng.u8(..) });
        answered += usize::from(check_any_frames(&mut server, &bytes, rng.usize(1..300)).has_answer(7));
    }
    assert!(answered > 500, "{answered}");
}
