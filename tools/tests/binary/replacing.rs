//! SIGHUP and SIGUSR2, under load.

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
use crate::common::{BINARY, Node, Site, eventually, priorities};

const TARGET: &str = "https://t.example/";
const PAUSE: Duration = Duration::from_millis(2);

/// Visits `/a` and makes links during `work`. Any refused or reset connection, and any lost click or link, fails it.
pub fn under_load(node: &Node, work: impl FnOnce()) {
    assert_eq!(node.alias("a", TARGET), 201);
    let is_done = AtomicBool::new(false);
    let steps = || (0u64..).take_while(|_| !is_done.load(Ordering::Relaxed)).inspect(|_| thread::sleep(PAUSE));
    let agent = format!("User-Agent: {BROWSER}");
    let once_each = || {
        let visit =
            |_: &u64| assert_eq!([request(node, "GET /a", &[&agent]), request(node, "GET /_/ready", &[])], [302, 200]);
        steps().inspect(visit).count()
    };
    let keeping_alive = || {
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
        let clients = [scope.spawn(once_each), scope.spawn(keeping_alive), scope.spawn(creating)];
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        let [once, kept, links] = clients.map(|client| client.join().unwrap_or_else(|_| panic!("{}", node.log())));
        assert!(worked.is_ok(), "{}", node.log());
        (once + kept, links)
    });
    eventually(|| node.api("GET /v1/links/a/stats").json["clicks"] == clicks);
    assert!((0..links).all(|number| request(node, &format!("GET /n{number}"), &[]) == 302));
}

/// Returns the line that tells how it went.
pub fn signal(node: &Node, site: &Site, signal: Signal) -> String {
    let outcomes = || {
        let is_outcome =
            |line: &&str| [" is done: ", " has failed, and ", " has taken over"].iter().any(|it| line.contains(it));
        node.log().lines().filter(is_outcome).map(String::from).collect::<Vec<_>>()
    };
    let before = outcomes().len();
    rustix::process::kill_process(site.holder(), signal).unwrap();
    eventually(|| outcomes().len() > before);
    eventually(|| node.api("GET /healthz").status == 200);
    outcomes().remove(before)
}

fn threads(site: &Site, name: &str) -> usize {
    priorities(site.holder(), name).len()
}

#[test]
#[ignore = "needs root, or `ulimit -r 2`"]
fn a_worker_runs_in_real_time_if_asked_also_after_a_reload() {
    let site = Site::new();
    let node = site.serve("--workers 1 --realtime true");
    let classes = || site.program("ps").args(["-Lo", "class=,comm=", &site.holder().to_string()]).output().unwrap();
    for _ in 0..2 {
        eventually(|| {
            let classes = String::from_utf8(classes().stdout).unwrap();
            classes.lines().filter_map(|line| line.strip_prefix("RR").map(str::trim)).eq(["worker-0", "precedence"])
        });
        assert!(signal(&node, &site, Signal::HUP).contains(" is done: "));
    }
}

#[test]
fn writes_give_way_to_redirects_and_chores_to_both_also_after_a_reload() {
    let site = Site::new();
    let node = site.serve("--workers 1");
    let main = rustix::process::getpriority_process(Some(site.holder())).unwrap();
    for _ in 0..2 {
        for (name, more) in [("worker", 0), ("writer", 5), ("control", 5), ("stats-merge", 10)] {
            eventually(|| priorities(site.holder(), name) == [(main + more).min(19)]);
        }
        assert!(signal(&node, &site, Signal::HUP).contains(" is done: "));
    }
}

#[test]
fn a_reload_takes_any_new_setting_and_keeps_the_old_ones_when_the_new_are_bad() {
    let site = Site::new();
    site.write("shunt.toml", "workers = 1");
    fs::create_dir(site.path("pages")).unwrap();
    site.write("pages/not-found.html", "Nothing here");
    let node = site.serve("--config shunt.toml");
    let reload = |config: &str| {
        site.write("shunt.toml", config);
        signal(&node, &site, Signal::HUP)
    };
    let miss = || node.exchange("redirects", "GET /absent HTTP/1.0", b"").unwrap().body;
    under_load(&node, || {
        assert!(reload("workers = 3\nio = 'epoll'\npages = 'pages'").contains("io=epoll workers=3"));
        let twins = "sink = ['http --url http://127.0.0.1:1', 'http --url http://127.0.0.1:1']";
        let taken = format!("control_tls = '{}'\nacme_directory = 'https://127.0.0.1:1'", node.ready["control"]);
        for (config, cause) in [
            ("wrokers = 2", "has failed"),
            ("block_list = ['absent.txt']", "cannot read absent.txt"),
            ("geoip = 'shunt.toml'", "as a MaxMind file"),
            ("access_log = 'absent/log'", "cannot write absent/log"),
            ("data = 'other'", "needs a restart"),
            (&taken, "cannot listen on"),
            (twins, "two sinks are named"),
        ] {
            assert!(reload(config).contains(cause), "{config}");
            assert_eq!((&*miss(), node.metric("shunt_config_reload_successful")), ("Nothing here", 0));
        }
        let line: Value = serde_json::from_str(&reload("workers = 2\nlog_format = 'json'")).unwrap();
        assert!(line["level"] == "INFO" && line["message"].as_str().unwrap().contains("io=uring workers=2"));
        assert!(miss().contains("<h1>") && node.metric("shunt_config_reload_successful") == 1);
    });
    eventually(|| ["worker", "writer", "clicks", "cluster"].map(|name| threads(&site, name)) == [2, 1, 1, 1]);
    assert_eq!(site.holder(), node.pid());
    assert_eq!(fs::read_dir(site.path("shunt-data/clicks/parting")).unwrap().count(), 0);
}

#[test]
fn a_reload_opens_the_access_log_anew() {
    let site = Site::new();
    let node = site.serve("--access-log access.log");
    let has = |file: &str, path: &str| fs::read_to_string(site.path(file)).unwrap().contains(path);
    node.visit("/first");
    eventually(|| has("access.log", "/first"));
    fs::rename(site.path("access.log"), site.path("rotated.log")).unwrap();
    assert!(signal(&node, &site, Signal::HUP).contains("the settings are the same"));
    node.visit("/second");
    eventually(|| has("access.log", "/second"));
    assert!(!has("rotated.log", "/second") && node.metric(r#"shunt_answers_total{status="404"}"#) == 2);
}

#[test]
fn lines_that_the_disk_refuses_are_counted() {
    let site = Site::new();
    let node = site.serve("--access-log /dev/full");
    assert_eq!(["/a", "/b"].map(|path| node.visit(path)), ["404"; 2]);
    eventually(|| node.metric("shunt_access_log_dropped_total") == 2);
}

#[test]
fn a_reload_imports_a_list_that_has_changed_and_logs_it_in_json() {
    let site = Site::new();
    site.write("list", "/a,/1");
    let node = site.serve("--import list --log-format json");
    site.write("list", "/a,/1\n/b,/2\n/c,nowhere");
    signal(&node, &site, Signal::HUP);
    assert_eq!(node.visit("/b"), "302 /2");
    assert!(
        node.log().contains("line 3") && node.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
}

#[test]
fn a_new_binary_takes_over_and_a_broken_one_changes_nothing() {
    for io in ["uring", "epoll"] {
        let site = Site::new();
        let install = |script: Option<&str>| {
            _ = fs::remove_file(site.path("shunt"));
            let Some(script) = script else { return symlink(BINARY, site.path("shunt")).unwrap() };
            site.write("shunt", format!("#!/bin/sh\n{script}\n"));
            fs::set_permissions(site.path("shunt"), fs::Permissions::from_mode(0o755)).unwrap();
        };
        install(None);
        // Not in the site, whose path may be too long for a socket.
        let folder = tempfile::tempdir().unwrap();
        let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
        let mut command = site.program("./shunt");
        let node = site.start(command.args(["serve", "--io", io]).env("NOTIFY_SOCKET", folder.path().join("notify")));
        let _successors = site.end_holder_at_drop();
        under_load(&node, || {
            // The second gets as far as the data.
            let twins = "--sink 'http --url http://127.0.0.1:1' ".repeat(2);
            for script in ["exit 1".to_owned(), format!("exec {BINARY} \"$@\" {twins}")] {
                install(Some(&script));
                assert!(signal(&node, &site, Signal::USR2).contains("the takeover has failed"));
                assert_eq!(site.holder(), node.pid());
            }
            install(None);
            for _ in 0..2 {
                let before = site.holder();
                assert!(signal(&node, &site, Signal::USR2).contains("has taken over"));
                assert_ne!(site.holder(), before);
            }
        });
        assert!(site.run("link get a").expect(0, "").stdout.contains(TARGET));
        assert!(node.wait().success());
        systemd.set_nonblocking(true).unwrap();
        let mut text = [0; 100];
        let told = std::iter::from_fn(|| {
            systemd.recv(&mut text).ok().map(|end| String::from_utf8_lossy(&text[..end]).into_owned())
        });
        assert!(told.collect::<String>().ends_with(&format!("MAINPID={}\nREADY=1\n", site.holder().as_raw_pid())));
    }
}
