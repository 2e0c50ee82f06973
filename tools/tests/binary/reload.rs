//! Reloads by SIGHUP and takeovers by SIGUSR2, under load.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::traffic::{BROWSER, request};
use crate::common::{BINARY, Node, TestDir, eventually, priorities};

const TARGET: &str = "https://t.example/";
const PAUSE: Duration = Duration::from_millis(2);

/// Visits `/a` and makes links during `work`. Any refused or reset connection, and any lost click or link, fails it.
pub fn under_load(node: &Node, work: impl FnOnce()) {
    assert_eq!(node.create_alias("a", TARGET), 201);
    let is_done = AtomicBool::new(false);
    let steps = || (0u64..).take_while(|_| !is_done.load(Ordering::Relaxed)).inspect(|_| thread::sleep(PAUSE));
    let agent = format!("User-Agent: {BROWSER}");
    let with_new_connections = || {
        let visit =
            |_: &u64| assert_eq!([request(node, "GET /a", &[&agent]), request(node, "GET /_/ready", &[])], [302, 200]);
        steps().inspect(visit).count()
    };
    let with_keep_alive = || {
        let mut stream = None;
        let visit = |_: &u64| {
            let open = stream.get_or_insert_with(|| BufReader::new(node.connect("redirects").unwrap()));
            open.get_ref().write_all(format!("GET /a HTTP/1.1\r\nHost: s\r\n{agent}\r\n\r\n").as_bytes()).unwrap();
            let head: Vec<String> = open.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            assert_eq!(head[0], "HTTP/1.1 302 Found");
            stream.take_if(|_| head.iter().any(|line| line == "Connection: close"));
        };
        steps().inspect(visit).count()
    };
    let creating = || {
        let create = |number: &u64| {
            let answer = node.create(json!({"alias": format!("n{number}"), "long_url": TARGET, "track": false}));
            assert_eq!((answer.status, request(node, &format!("GET /n{number}"), &[])), (201, 302), "{answer:?}");
        };
        steps().inspect(create).count()
    };
    let (clicks, links) = thread::scope(|scope| {
        let clients = [scope.spawn(with_new_connections), scope.spawn(with_keep_alive), scope.spawn(creating)];
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        let [new_visits, keep_alive_visits, links] =
            clients.map(|client| client.join().unwrap_or_else(|_| panic!("{}", node.log())));
        assert!(worked.is_ok(), "{}", node.log());
        (new_visits + keep_alive_visits, links)
    });
    eventually(|| node.api("GET /v1/links/a/stats").json["clicks"] == clicks);
    assert!((0..links).all(|number| request(node, &format!("GET /n{number}"), &[]) == 302));
}

/// Sends the signal, and returns the log line with the outcome of the reload or the takeover.
pub fn signal(node: &Node, dir: &TestDir, signal: Signal) -> String {
    let outcomes = || {
        let is_outcome = |line: &&str| {
            [" is done: ", " has failed, and ", " has taken over"].iter().any(|words| line.contains(words))
        };
        node.log().lines().filter(is_outcome).map(String::from).collect::<Vec<_>>()
    };
    let before = outcomes().len();
    rustix::process::kill_process(dir.lock_holder(), signal).unwrap();
    eventually(|| outcomes().len() > before);
    eventually(|| node.api("GET /healthz").status == 200);
    outcomes().remove(before)
}

fn threads(dir: &TestDir, name: &str) -> usize {
    priorities(dir.lock_holder(), name).len()
}

#[test]
#[ignore = "needs root, or `ulimit -r 3`"]
fn workers_and_replication_run_in_real_time_where_that_is_allowed_also_after_a_reload() {
    let dir = TestDir::new();
    let node = dir.serve("--workers 1");
    let classes = || dir.program("ps").args(["-Lo", "class=,comm=", &dir.lock_holder().to_string()]).output().unwrap();
    for _ in 0..2 {
        eventually(|| {
            let classes = String::from_utf8(classes().stdout).unwrap();
            let mut threads: Vec<_> =
                classes.lines().filter_map(|line| Some(line.strip_prefix("RR")?.trim())).collect();
            threads.sort_unstable();
            threads == ["cluster", "realtime", "worker-0"]
        });
        assert!(signal(&node, &dir, Signal::HUP).contains(" is done: "));
    }
}

#[test]
fn writes_give_way_to_redirects_and_background_jobs_to_both_also_after_a_reload() {
    let dir = TestDir::new();
    let node = dir.serve("--workers 1");
    let main = rustix::process::getpriority_process(Some(dir.lock_holder())).unwrap();
    for _ in 0..2 {
        for (name, more) in [("worker", 0), ("writer", 5), ("control", 5), ("stats-merge", 10)] {
            eventually(|| priorities(dir.lock_holder(), name) == [(main + more).min(19)]);
        }
        assert!(signal(&node, &dir, Signal::HUP).contains(" is done: "));
    }
}

#[test]
fn a_reload_takes_any_new_setting_and_keeps_the_old_ones_when_the_new_are_bad() {
    let dir = TestDir::new();
    dir.write("shunt.toml", "workers = 1");
    fs::create_dir(dir.path("pages")).unwrap();
    dir.write("pages/not-found.html", "Nothing here");
    let node = dir.serve("--config shunt.toml");
    let reload = |config: &str| {
        dir.write("shunt.toml", config);
        signal(&node, &dir, Signal::HUP)
    };
    let miss = || node.exchange("redirects", "GET /absent HTTP/1.0", b"").unwrap().body;
    under_load(&node, || {
        assert!(reload("workers = 3\nio = 'epoll'\npages = 'pages'").contains("io=epoll workers=3"));
        let duplicate_sinks = "sink = ['http --url http://127.0.0.1:1', 'http --url http://127.0.0.1:1']";
        let taken = format!("control_tls = '{}'\nacme_directory = 'https://127.0.0.1:1'", node.ready["control"]);
        for (config, cause) in [
            ("wrokers = 2", "has failed"),
            ("block_list = ['absent.txt']", "cannot read absent.txt"),
            ("geoip = 'shunt.toml'", "as a MaxMind file"),
            ("access_log = 'absent/log'", "cannot write absent/log"),
            ("data = 'other'", "needs a restart"),
            (&taken, "cannot listen on"),
            (duplicate_sinks, "two sinks are named"),
        ] {
            assert!(reload(config).contains(cause), "{config}");
            assert_eq!((&*miss(), node.metric("shunt_config_reload_successful")), ("Nothing here", 0));
        }
        let line: Value = serde_json::from_str(&reload("workers = 2\nlog_format = 'json'")).unwrap();
        assert!(line["level"] == "INFO" && line["message"].as_str().unwrap().contains("io=uring workers=2"));
        assert!(miss().contains("<h1>") && node.metric("shunt_config_reload_successful") == 1);
    });
    eventually(|| ["worker", "writer", "clicks", "cluster"].map(|name| threads(&dir, name)) == [2, 1, 1, 1]);
    assert_eq!(dir.lock_holder(), node.pid());
    assert_eq!(fs::read_dir(dir.path("shunt-data/clicks/parting")).unwrap().count(), 0);
}

#[test]
fn a_reload_reopens_the_access_log() {
    let dir = TestDir::new();
    let node = dir.serve("--access-log access.log");
    let has = |file: &str, path: &str| fs::read_to_string(dir.path(file)).unwrap().contains(path);
    node.visit("/first");
    eventually(|| has("access.log", "/first"));
    fs::rename(dir.path("access.log"), dir.path("rotated.log")).unwrap();
    assert!(signal(&node, &dir, Signal::HUP).contains("the settings are the same"));
    node.visit("/second");
    eventually(|| has("access.log", "/second"));
    assert!(!has("rotated.log", "/second") && node.metric(r#"shunt_answers_total{status="404"}"#) == 2);
}

#[test]
fn sigusr1_neither_ends_the_process_nor_reopens_the_data() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let writer_threads = || crate::common::thread_ids(node.pid(), "writer");
    eventually(|| writer_threads().len() == 1);
    let before = writer_threads();
    node.signal(Signal::USR1);
    // A later event has been handled by the time that this returns.
    for _ in 0..2 {
        assert!(signal(&node, &dir, Signal::HUP).contains("the settings are the same"));
    }
    assert_eq!(writer_threads(), before);
}

#[test]
fn lines_that_the_disk_refuses_are_counted() {
    let dir = TestDir::new();
    let node = dir.serve("--access-log /dev/full");
    assert_eq!(["/a", "/b"].map(|path| node.visit(path)), ["404"; 2]);
    eventually(|| node.metric("shunt_access_log_dropped_total") == 2);
}

#[test]
fn a_reload_imports_a_list_that_has_changed_and_logs_it_in_json() {
    let dir = TestDir::new();
    dir.write("list", "/a,/1");
    let node = dir.serve("--import list --log-format json");
    dir.write("list", "/a,/1\n/b,/2\n/c,nowhere");
    signal(&node, &dir, Signal::HUP);
    assert_eq!(node.visit("/b"), "302 /2");
    assert!(
        node.log().contains("line 3") && node.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
}

#[test]
fn a_new_binary_takes_over_and_a_broken_one_changes_nothing() {
    for io in ["uring", "epoll"] {
        let dir = TestDir::new();
        let install = |script: Option<&str>| {
            _ = fs::remove_file(dir.path("shunt"));
            let Some(script) = script else { return symlink(BINARY, dir.path("shunt")).unwrap() };
            dir.write("shunt", format!("#!/bin/sh\n{script}\n"));
            fs::set_permissions(dir.path("shunt"), fs::Permissions::from_mode(0o755)).unwrap();
        };
        install(None);
        // The test directory's path may be too long for a socket.
        let folder = tempfile::tempdir().unwrap();
        let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
        let mut command = dir.program("./shunt");
        let node = dir.start(command.args(["serve", "--io", io]).env("NOTIFY_SOCKET", folder.path().join("notify")));
        let _successors = dir.kill_lock_holder_on_drop();
        under_load(&node, || {
            // The second script fails only after it has been given the data.
            let duplicate_sinks = "--sink 'http --url http://127.0.0.1:1' ".repeat(2);
            for script in ["exit 1".to_owned(), format!("exec {BINARY} \"$@\" {duplicate_sinks}")] {
                install(Some(&script));
                assert!(signal(&node, &dir, Signal::USR2).contains("the takeover has failed"));
                assert_eq!(dir.lock_holder(), node.pid());
            }
            install(None);
            for _ in 0..2 {
                let before = dir.lock_holder();
                assert!(signal(&node, &dir, Signal::USR2).contains("has taken over"));
                assert_ne!(dir.lock_holder(), before);
            }
        });
        assert!(dir.run("link get a").expect_exit(0, "").stdout.contains(TARGET));
        assert!(node.wait().success());
        systemd.set_nonblocking(true).unwrap();
        let mut text = [0; 100];
        let notifications = std::iter::from_fn(|| {
            systemd.recv(&mut text).ok().map(|end| String::from_utf8_lossy(&text[..end]).into_owned())
        });
        assert!(
            notifications
                .collect::<String>()
                .ends_with(&format!("MAINPID={}\nREADY=1\n", dir.lock_holder().as_raw_pid()))
        );
    }
}
