//! HTTP on the redirect port, without sockets.

mod common;

use common::{Answer, InMemory, get};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use shunt_server::limits::{BODY_BYTES, HEAD_BYTES, HEADERS, REQUEST_TARGET_BYTES};
use shunt_server::meter::STATUSES;
use shunt_server::{Drain, Next, Now, Protocol};

const HOST: &str = "Host: s.example\r\n";

/// Returns the status and `Location` of each answer, then `close` unless the connection stays open.
fn outline(input: &str) -> String {
    let (output, open) = InMemory::new().exchange([input.as_bytes()]);
    let mut rest = &output[..];
    let answers = std::iter::from_fn(|| Answer::read(&mut rest, true));
    let parts = answers.map(|answer| format!("{} {}", answer.status, answer.location()).trim().to_owned());
    parts.chain((!open).then(|| "close".to_owned())).collect::<Vec<_>>().join(", ")
}

fn only_answer(input: &str) -> Answer {
    let output = InMemory::new().send(input.as_bytes());
    let mut rest = &output[..];
    let answer = Answer::read(&mut rest, !input.starts_with("HEAD")).unwrap();
    assert_eq!(rest, b"");
    answer
}

#[test]
fn each_kind_of_link_has_its_status_and_caching() {
    for (path, status, location, caching) in [
        ("a", 302, "https://t.example/a", "private, max-age=0"),
        ("moved", 301, "/new", "public, max-age=90"),
        ("form", 307, "/form2", "public, max-age=5"),
        ("query?x=1", 302, "/q?own=1&x=1#top", "private, max-age=0"),
        ("CAF%C3%89", 302, "/cafe", "private, max-age=0"),
        ("blog//evil.example", 302, "/evil.example", "private, max-age=0"),
        ("ended", 410, "", "no-store"),
        ("disabled", 410, "", "no-store"),
        ("absent", 404, "", "no-store"),
        ("_/ready", 200, "", "no-store"),
    ] {
        let answer = only_answer(&get(path));
        assert_eq!((answer.status, answer.location(), answer.header("Cache-Control")), (status, location, caching));
        assert_eq!(answer.header("Date"), "Fri, 15 Jan 2027 08:00:00 GMT");
    }
    assert_eq!(only_answer(&get("disabled")).body, include_bytes!("../pages/disabled.html"));
}

#[test]
fn head_is_get_without_the_body() {
    let head = only_answer(&get("absent").replace("GET", "HEAD"));
    let full = only_answer(&get("absent"));
    assert_eq!((head.status, head.header("Content-Length")), (404, full.body.len().to_string().as_str()));
    assert_eq!(only_answer(&get("a").replace("GET", "HEAD")).location(), "https://t.example/a");
}

#[test]
fn only_307_and_308_redirect_other_methods() {
    let post = |path| get(path).replace("GET", "POST");
    assert_eq!(outline(&["form", "a", "absent", "_/ready"].map(post).concat()), "307 /form2, 405, 405, 405");
    assert_eq!(only_answer(&post("a")).header("Allow"), "GET, HEAD");
    assert_eq!(outline(&format!("OPTIONS * HTTP/1.1\r\n{HOST}\r\n")), "405, close");
    assert_eq!(outline(&format!("CONNECT s.example:443 HTTP/1.1\r\n{HOST}\r\n")), "405, close");
}

#[test]
fn persistence_follows_the_version_and_the_connection_header() {
    for (version, headers, told, then) in [
        ("1.1", "", "", "302 /to/1, 302 /to/2"),
        ("1.1", "Connection: TE, Close\r\n", "close", "302 /to/1, close"),
        ("1.0", "", "close", "302 /to/1, close"),
        ("1.0", "Connection: Keep-Alive\r\n", "keep-alive", "302 /to/1, 302 /to/2"),
    ] {
        let request = format!("GET /1 HTTP/{version}\r\n{HOST}{headers}\r\n");
        assert_eq!(only_answer(&request).header("Connection"), told);
        assert_eq!(outline(&(request + &get(2))), then);
    }
    assert_eq!(outline("GET /1 HTTP/1.0\r\n\r\n"), "302 /to/1, close");
}

#[test]
fn the_host_comes_from_an_absolute_target_before_the_header() {
    assert_eq!(outline("GET /a HTTP/1.1\r\nhOsT: OWN.example:8080\r\n\r\n"), "302 /own");
    assert_eq!(outline(&format!("GET HTTP://own.example/a?x HTTP/1.1\r\n{HOST}\r\n")), "302 /own");
    assert_eq!(outline("GET http://s.example/a HTTP/1.1\r\nHost: own.example\r\n\r\n"), "302 https://t.example/a");
    assert_eq!(outline(&format!("GET http://own.example HTTP/1.1\r\n{HOST}\r\n")), "404");
}

#[test]
fn ambiguous_or_ill_formed_requests_get_400_and_a_close() {
    let with = |headers: &str| format!("GET /1 HTTP/1.1\r\n{HOST}{headers}\r\n\r\n");
    for request in [
        with("Content-Length: 1\r\nTransfer-Encoding: chunked"),
        with("Content-Length: 1\r\nContent-Length: 2"),
        with("Content-Length: 1, 2"),
        with("Content-Length: +1"),
        with("Content-Length: -1"),
        with("Content-Length:"),
        with("Content-Length: 99999999999999999999999"),
        with("Content-Length : 1"),
        with("Transfer-Encoding: gzip"),
        with("Transfer-Encoding: chunked, gzip"),
        with("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked"),
        with("Host: other.example"),
        with("X: a\r\n folded"),
        with("X: a\rb"),
        with("X: a\0b"),
        with("X: a\x7fb"),
        with(": nameless"),
        with("no colon"),
        "GET /1 HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n".into(),
        "GET /1 HTTP/1.1\r\n\r\n".into(),
        "GET /1 HTTP/1.1\r\nHost: a/b\r\n\r\n".into(),
        "GET http://user@s.example/1 HTTP/1.1\r\nHost: s\r\n\r\n".into(),
        get("a b"),
        get("a\tb"),
        get("1").replace('/', ""),
        "\x16\x03\x01\x02\x00".into(),
    ] {
        assert_eq!(outline(&[get(2), request.clone(), get(3)].concat()), "302 /to/2, 400, close", "{request:?}");
    }
    assert_eq!(outline(&(get(2) + "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")), "302 /to/2, 505, close");
}

#[test]
fn a_body_is_skipped_and_never_read_as_a_request() {
    let inner = get(9);
    let post = |framing: &str, body: &str| format!("POST /form HTTP/1.1\r\n{HOST}{framing}\r\n\r\n{body}{}", get(1));
    let chunked = |body: String| outline(&post("Transfer-Encoding: chunked", &body));
    assert_eq!(outline(&post(&format!("Content-Length: {}", inner.len()), &inner)), "307 /form2, 302 /to/1");
    assert_eq!(chunked(format!("{:X};x=y\r\n{inner}\r\n0\r\nT: 1\r\n\r\n", inner.len())), "307 /form2, 302 /to/1");
    assert_eq!(chunked(format!("{:x}\n{inner}\r\n0\r\n\r\n", inner.len())), "307 /form2, close");
    assert_eq!(chunked(format!("2\r\n{inner}")), "307 /form2, close");
    assert_eq!(chunked("ffffffffffffffffff\r\n".into()), "307 /form2, close");
    assert_eq!(outline(&post("Content-Length: 5\r\nExpect: 100-continue", "")), "307 /form2, close");

    let sized = |length: u64| outline(&post(&format!("Content-Length: {length}"), &"x".repeat(length as usize)));
    assert_eq!(sized(BODY_BYTES), "307 /form2, 302 /to/1");
    assert_eq!(sized(BODY_BYTES + 1), "307 /form2, close");
}

#[test]
fn the_limits_hold_to_the_byte() {
    let path_of = |bytes: usize| outline(&get("x".repeat(bytes - 1)));
    assert_eq!([REQUEST_TARGET_BYTES, REQUEST_TARGET_BYTES + 1].map(path_of), ["404", "414, close"]);
    assert_eq!(outline(&format!("GET /{}", "x".repeat(9000))), "414, close");

    let with = |headers: String| format!("GET /1 HTTP/1.1\r\n{HOST}{headers}\r\n");
    let head_of = |bytes: usize| outline(&with(format!("X: {}\r\n", "x".repeat(bytes - with("X: \r\n".into()).len()))));
    assert_eq!([HEAD_BYTES, HEAD_BYTES + 1].map(head_of), ["302 /to/1", "431, close"]);
    let headers_of = |count: usize| outline(&with("X: 1\r\n".repeat(count - 1)));
    assert_eq!([HEADERS, HEADERS + 1].map(headers_of), ["302 /to/1", "431, close"]);
}

#[test]
fn a_head_has_ten_seconds_however_it_trickles_and_an_idle_connection_has_seventy_five() {
    let overdue_at = |memory: &mut InMemory, seconds| {
        memory.set_time(seconds);
        memory.connection.is_overdue(&memory.context, false)
    };
    for filler in ["X", "\r\n"] {
        let mut memory = InMemory::new();
        memory.send(get(1).as_bytes());
        assert!(!overdue_at(&mut memory, 74));
        for second in 74..84 {
            assert!(!overdue_at(&mut memory, second));
            memory.send(filler.as_bytes());
        }
        assert!(overdue_at(&mut memory, 84));
    }
    let mut idle = InMemory::new();
    idle.send(get(1).as_bytes());
    assert!(overdue_at(&mut idle, 75));
    assert!(overdue_at(&mut InMemory::new(), 10));
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    let mut memory = InMemory::new();
    let request = get(1);
    memory.send(&request.as_bytes()[..10]);
    assert!(memory.connection.buffered_bytes() > 0);
    memory.send(&request.as_bytes()[10..]);
    assert_eq!((memory.connection.buffered_bytes(), memory.connection.next()), (0, Next::Read));
}

#[test]
fn a_draining_node_says_so_and_closes_after_the_last_request_that_it_has() {
    let mut memory = InMemory::new();
    memory.context.start_draining(Drain::Stop);
    memory.set_time(0);
    let output = memory.send((get(1) + &get("_/ready")).as_bytes());
    let mut rest = &output[..];
    let answers = [(); 2].map(|()| Answer::read(&mut rest, true).unwrap());
    assert_eq!(
        answers.each_ref().map(|answer| (answer.status, answer.header("Connection"))),
        [(302, ""), (503, "close")]
    );
}

fn piece() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => "[0-9]{1,3}|a|long|query\\?[a-z=&]{0,9}|blog/[a-z/%2F]{0,9}".prop_map(get),
        1 => "[a-z]{0,9}".prop_map(|body| format!("PUT /form HTTP/1.1\r\n{HOST}Content-Length: {}\r\n\r\n{body}", body.len())),
        1 => Just(format!("PUT /form HTTP/1.1\r\n{HOST}Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n")),
        1 => Just("\r\nHEAD /1 HTTP/1.1\nHost: s\n\n".to_owned()),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn answers_do_not_depend_on_where_reads_end(pieces in prop::collection::vec(piece(), 1..40), step in 1..200usize) {
        let mut memory = InMemory::new();
        let input = pieces.concat().into_bytes();
        let whole = memory.exchange([&input[..]]);
        prop_assert_eq!(whole.0.windows(9).filter(|start| start == b"HTTP/1.1 ").count(), pieces.len());
        prop_assert!(whole.1 && whole == memory.exchange(input.chunks(step)));
    }
}

#[test]
fn answers_are_counted_by_status_and_a_sampled_round_times_each_of_its_own() {
    let mut memory = InMemory::new();
    memory.send((["a", "1", "moved", "absent", "_/ready"].map(get).concat() + "bad\0").as_bytes());
    memory.context.protocol.end_round(7, || Now { monotonic_us: 300, unix_seconds: 0 });
    let readings = memory.meters.read();
    let counted: Vec<_> = STATUSES.into_iter().zip(readings.answers).filter(|&(_, count)| count > 0).collect();
    assert_eq!(counted, [(301, 1), (302, 2), (400, 1), (404, 1)]);
    assert_eq!(
        (&readings.durations[..5], readings.duration_sum_us, readings.connections),
        (&[0, 0, 0, 5, 0][..], 1500, 7)
    );
}
