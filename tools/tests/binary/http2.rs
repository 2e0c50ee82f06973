//! HTTP/2 with other people's clients. The server's own tests have its frames and limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::common::tls::{Authority, Browser};
use crate::common::{BackgroundProcess, Node, TIMEOUT, TestDir, eventually, run};

const TARGET: &str = "https://t.example/";
const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0";

fn serve(dir: &TestDir, flags: &str) -> Node {
    let authority = Authority::new();
    dir.write("site.pem", authority.issue("127.0.0.1").concat());
    dir.write("ca.pem", authority.pem());
    let node = dir.serve(&format!("--listen-tls 127.0.0.1:0 --control-tls 127.0.0.1:0 --certificate site.pem {flags}"));
    node.create_alias("a", TARGET);
    node
}

/// Returns the version of HTTP, the status and the `Location`.
fn curl(dir: &TestDir, url: &str, flags: &[&str]) -> String {
    let mut curl = dir.program("curl");
    curl.args([
        "-so",
        "/dev/null",
        "--cacert",
        "ca.pem",
        "-A",
        AGENT,
        "-w",
        "%{http_version} %{http_code} %{redirect_url}",
    ]);
    run(curl.args(flags).arg(url), b"").stdout.trim().to_owned()
}

/// Returns the process, and the address at which it takes HTTP/1.1.
fn start_haproxy(dir: &TestDir, node: &Node, server_options: &str) -> (BackgroundProcess, String) {
    let address = format!("{}:8000", crate::common::unique_loopback_host());
    let timeouts = "timeout connect 60s\n timeout client 60s\n timeout server 60s";
    let server = format!("http-reuse always\n server s {} proto h2 {server_options}", node.ready["redirects"]);
    dir.write("haproxy.cfg", format!("listen l\n mode http\n {timeouts}\n bind {address}\n {server}\n"));
    let haproxy = BackgroundProcess::start(dir.program("haproxy").args(["-db", "-f", "haproxy.cfg"]));
    eventually(|| TcpStream::connect(&address).is_ok());
    (haproxy, address)
}

#[test]
#[ignore = "needs curl and nghttp"]
fn curl_and_nghttp_get_answers_and_their_clicks_count() {
    for io in ["uring", "epoll"] {
        let dir = TestDir::new();
        let node = serve(&dir, &format!("--io {io}"));
        node.create(json!({"alias": "locked", "long_url": TARGET, "password": "open sesame"}));
        node.create(json!({"alias": "form", "long_url": TARGET, "redirect_status": 307}));
        dir.write("large", vec![b'x'; 300_000]);
        for root in [format!("http://{}", node.ready["redirects"]), format!("https://{}", node.ready["tls"])] {
            let version = if root.starts_with("https") { "--http2" } else { "--http2-prior-knowledge" };
            assert_eq!(curl(&dir, &format!("{root}/a"), &[version]), format!("2 302 {TARGET}"));
            assert_eq!(curl(&dir, &format!("{root}/absent"), &[version]), "2 404");
            let locked = format!("{root}/locked");
            assert_eq!(curl(&dir, &locked, &[version, "-d", "password=open+sesame"]), format!("2 303 {TARGET}"));
            assert_eq!(curl(&dir, &locked, &[version, "--data-binary", "@large"]), "2 413");
            let posted = curl(&dir, &format!("{root}/form"), &[version, "--data-binary", "@large"]);
            assert_eq!(posted, format!("2 307 {TARGET}"));
            // Its small windows and table, its padding and its CONTINUATION frames are all unusual.
            let odd = ["-v", "-w", "4", "-W", "5", "-c", "0", "-b", "9", "--continuation"];
            let urls = ["a", "absent"].map(|path| format!("{root}/{path}"));
            let printed = run(dir.program("nghttp").args(odd).args(urls), b"").expect_exit(0, "").stdout;
            assert!(printed.contains(&format!("location: {TARGET}")) && printed.contains(":status: 404"), "{printed}");
            assert_eq!(printed.matches("; END_STREAM").count(), 4, "{printed}");
        }
        eventually(|| node.api("GET /v1/links/a/stats").json["clicks"] == 2);
        assert_eq!(node.metric("shunt_http2_errors_total"), 0);
        assert_eq!(curl(&dir, &format!("https://{}/healthz", node.ready["control_tls"]), &["--http2"]), "1.1 200");
    }
}

#[test]
#[ignore = "needs curl"]
fn it_can_be_turned_off() {
    let dir = TestDir::new();
    let node = serve(&dir, "--http2 false");
    assert_eq!(curl(&dir, &format!("https://{}/a", node.ready["tls"]), &["--http2"]), format!("1.1 302 {TARGET}"));
    assert_eq!(curl(&dir, &format!("http://{}/a", node.ready["redirects"]), &["--http2-prior-knowledge"]), "0 000");
}

#[test]
#[ignore = "needs haproxy and wrk"]
fn haproxy_loses_no_visit_across_reloads() {
    let dir = TestDir::new();
    dir.write("shunt.toml", "");
    let node = serve(&dir, "--config shunt.toml --trusted-proxy 127.0.0.1");
    let (_haproxy, address) = start_haproxy(&dir, &node, "send-proxy-v2");

    let report = std::thread::scope(|scope| {
        let flags = ["-t1", "-c16", "-d4s", "--timeout", "60s", &format!("http://{address}/a")].map(String::from);
        let visits = scope.spawn(|| run(dir.program("wrk").args(flags), b"").stdout);
        eventually(|| node.metric(r#"shunt_answers_total{status="302"}"#) > 100);
        dir.write("shunt.toml", "gone_seconds = 5");
        node.signal(Signal::HUP);
        eventually(|| node.log().contains("the reload is done"));
        visits.join().unwrap()
    });
    assert!(
        report.contains("requests in") && !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "{report}"
    );
    assert!(node.metric("shunt_http2_connections_total") > 0 && node.metric("shunt_http2_errors_total") == 0);
}

#[test]
#[ignore = "needs HAProxy and curl"]
fn a_large_body_holds_up_no_other_visit_behind_haproxy() {
    let dir = TestDir::new();
    let node = serve(&dir, "");
    node.create(json!({"alias": "form", "long_url": TARGET, "redirect_status": 307}));
    let (_haproxy, address) = start_haproxy(&dir, &node, "");
    for bytes in [70_000, 200_000, 1_000_000, 3_000_000] {
        dir.write("large", vec![b'x'; bytes]);
        for _ in 0..10 {
            let post = ["--max-time", "30", "-H", "Expect:", "--data-binary", "@large"];
            assert_eq!(curl(&dir, &format!("http://{address}/form"), &post), format!("1.1 307 {TARGET}"), "{bytes}");
            assert_eq!(curl(&dir, &format!("http://{address}/a"), &["--max-time", "30"]), format!("1.1 302 {TARGET}"));
        }
    }
    assert_eq!(node.metric("shunt_http2_errors_total"), 0);
}

#[test]
#[ignore = "needs httpwg, which `cargo install --locked httpwg-cli` gives"]
fn it_passes_the_tests_of_httpwg() {
    for io in ["uring", "epoll"] {
        let dir = TestDir::new();
        let node = dir.serve(&format!("--io {io}"));
        let flags = ["--address", &node.ready["redirects"], "--frame-timeout", "5000", "--connect-timeout", "5000"];
        let outcome = run(dir.program("httpwg").args(flags), b"");
        let report = format!("{}{}", outcome.stdout, outcome.stderr);
        assert_eq!(report.matches("Test passed").count(), 106, "{report}");
        // The last of its 107 tests wants 200 for `POST /` with `te: trailers`. The stream is accepted, and gets 405.
        assert!(report.contains("106/107") && report.contains("left: 405"), "{report}");
        assert!(!report.contains("sends headers frame with te trailers"), "{report}");
    }
}

/// Opens a plain connection and one with TLS, which fall silent once the server has answered their settings.
fn open_idle_connections(dir: &TestDir, node: &Node) -> [Box<dyn Read>; 2] {
    fn greet(mut stream: impl Read + Write + 'static) -> Box<dyn Read> {
        stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
        stream.read_exact(&mut [0]).unwrap();
        Box::new(stream)
    }
    let plain = TcpStream::connect(&node.ready["redirects"]).unwrap();
    plain.set_read_timeout(Some(TIMEOUT)).unwrap();
    let browser = Browser::trusting(&std::fs::read_to_string(dir.path("ca.pem")).unwrap());
    [greet(plain), greet(browser.connect(&node.ready["tls"], "127.0.0.1").unwrap())]
}

#[test]
fn an_idle_connection_is_told_that_it_ends_by_its_timeout_or_by_a_stop() {
    const GOAWAY_WITH_NO_ERROR: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    for io in ["uring", "epoll"] {
        for (idle_seconds, signal) in [(1, None), (600, Some(Signal::TERM))] {
            let dir = TestDir::new();
            let node = serve(&dir, &format!("--io {io} --idle-timeout-seconds {idle_seconds}"));
            let connections = open_idle_connections(&dir, &node);
            if let Some(signal) = signal {
                node.signal(signal);
            }
            for mut connection in connections {
                let mut frames = Vec::new();
                connection.read_to_end(&mut frames).unwrap();
                assert!(frames.ends_with(&GOAWAY_WITH_NO_ERROR), "{io} {signal:?} {frames:?}");
            }
        }
    }
}
