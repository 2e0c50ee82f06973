//! What shortens a visitor's first request: resumed sessions, early data, and steering.

use std::io::{Read, Write};

use rustix::process::Signal;
use rustls::StreamOwned;
use serde_json::json;

use crate::common::tls::{Authority, Browser};
use crate::common::{Answer, Node, TestDir, eventually};

const TARGET: &str = "https://t.example/";
const TLS_PORT: &str = "--listen-tls 127.0.0.1:0 --certificate site.pem";

fn with_certificate(authority: &Authority) -> TestDir {
    let dir = TestDir::new();
    dir.write("site.pem", authority.issue("s.example").concat());
    dir
}

/// Visits two ports with a new browser, and returns whether the second has resumed the session of the first.
fn resumes(authority: &Authority, first: &Node, second: &Node) -> bool {
    let browser = Browser::trusting(&authority.pem());
    [first, second].map(|node| browser.visit(&node.ready["tls"], "s.example/").unwrap().is_resumed)[1]
}

#[test]
fn a_session_resumes_on_another_edge_after_a_reload_and_after_a_restart_but_not_in_another_cluster() {
    let authority = Authority::new();
    let [primary_dir, first_dir, second_dir, other_dir] = [(); 4].map(|()| with_certificate(&authority));
    let serve = |dir: &TestDir, flags: &str| {
        dir.start(dir.command(&format!("serve {flags}")).env("SHUNT_CLUSTER_KEY", "a-cluster-key-of-some-length"))
    };
    let primary = serve(&primary_dir, "");
    let edge = format!("{TLS_PORT} --config shunt.toml --follow http://{}", primary.ready["control"]);
    let [first, second] = [&first_dir, &second_dir].map(|dir| {
        dir.write("shunt.toml", "");
        serve(dir, &edge)
    });
    eventually(|| resumes(&authority, &first, &second));
    assert!(!resumes(&authority, &first, &serve(&other_dir, TLS_PORT)));

    let browser = Browser::trusting(&authority.pem());
    let visit = |node: &Node| browser.visit(&node.ready["tls"], "s.example/").unwrap().is_resumed;
    assert!(!visit(&first));
    first_dir.write("shunt.toml", "gone_seconds = 5");
    first.signal(Signal::HUP);
    eventually(|| first.log().contains("the reload is done"));
    assert!(visit(&first));
    drop((primary, first));
    assert!(visit(&serve(&first_dir, &edge)));
}

#[test]
fn a_session_for_early_data_outlasts_a_reload() {
    let authority = Authority::new();
    let dir = with_certificate(&authority);
    dir.write("shunt.toml", "");
    let node = dir.serve(&format!("{TLS_PORT} --tls-early-data true --config shunt.toml"));
    let browser = Browser::trusting(&authority.pem());
    let is_resumed = || browser.visit(&node.ready["tls"], "s.example/").unwrap().is_resumed;
    assert!(!is_resumed());
    dir.write("shunt.toml", "gone_seconds = 5");
    node.signal(Signal::HUP);
    eventually(|| node.log().contains("the reload is done"));
    assert!(is_resumed());
}

#[test]
fn early_data_is_answered_at_once_if_it_is_safe_to_repeat_and_a_replay_is_not_answered() {
    let authority = Authority::new();
    for io in ["uring", "epoll"] {
        let dir = with_certificate(&authority);
        let node = dir.serve(&format!("--io {io} {TLS_PORT} --tls-early-data true"));
        node.create(json!({"alias": "a", "long_url": TARGET, "redirect_status": 307}));
        node.create(json!({"alias": "once", "long_url": TARGET, "max_clicks": 1}));
        let browser = Browser::trusting(&authority.pem());
        assert!(browser.begin_early("s.example", "").is_none());
        browser.visit(&node.ready["tls"], "s.example/a").unwrap();

        let agent = "User-Agent: Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0";
        for (line, status) in [("GET /a", 307), ("POST /a", 425), ("GET /once", 425)] {
            let request = format!("{line} HTTP/1.1\r\nHost: s.example\r\n{agent}\r\nConnection: close\r\n\r\n");
            let (mut connection, first_bytes) = browser.begin_early("s.example", &request).unwrap();
            let mut socket = node.connect("tls").unwrap();
            socket.write_all(&first_bytes).unwrap();
            // The client sends nothing more until it has the answer.
            while connection.process_new_packets().unwrap().plaintext_bytes_to_read() == 0 {
                assert!(connection.read_tls(&mut socket).unwrap() > 0);
            }
            let mut text = Vec::new();
            StreamOwned::new(connection, socket).read_to_end(&mut text).unwrap();
            assert_eq!(Answer::read(&text[..]).unwrap().status, status, "{line}");

            let mut replay = node.connect("tls").unwrap();
            replay.write_all(&first_bytes).unwrap();
            replay.read_exact(&mut [0]).unwrap();
        }
        assert_eq!(node.metric("shunt_tls_early_data_total"), 3);
        assert_eq!(node.metric(r#"shunt_answers_total{status="307"}"#), 2);

        let status_with = |header: &str| {
            node.exchange("redirects", &format!("GET /once HTTP/1.1\r\nHost: h\r\n{agent}{header}"), b"")
                .unwrap()
                .status
        };
        assert_eq!(["\r\nEarly-Data: 1", "", ""].map(status_with), [425, 302, 410]);
    }
    let flags = "--tls-early-data true --tls-resumption false";
    TestDir::new().run(&format!("serve {flags}")).expect_exit(2, "--tls-early-data needs --tls-resumption");
}

#[test]
fn steering_needs_a_worker_for_each_core() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let dir = TestDir::new();
    let node = dir.serve(&format!("--steer-connections true --workers {}", cores + 1));
    assert_eq!(node.visit("/absent"), "404");
    assert!(node.log().contains("--steer-connections has no effect"));
}
