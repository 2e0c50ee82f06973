//! `shunt export`, read back by shunt and by the servers that it is for.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::common::{Answer, Node, TestDir, eventually, run};
use crate::import::for_each_destination;

/// Visits that every format can serve, and their targets.
const VISITS: [(&str, &str); 11] = [
    ("s.example/plain", "https://t.example/a?b=1&c=%2F#d"),
    ("go.example/plain", "https://t.example/own"),
    ("go.example/Ab", "https://t.example/upper"),
    ("s.example/aB", "https://t.example/lower"),
    ("s.example/caf%C3%A9%20%22x%22;%7B", "https://t.example/;x{y}'z\\t"),
    ("s.example/100%25", "https://t.example/$uri/${host}"),
    ("s.example/a+b.(c)", "https://t.example/1"),
    ("s.example/A+b.(c)", "https://t.example/2"),
    ("s.example/%23default", "/relative"),
    ("s.example/007", "https://t.example/7"),
    ("s.example/", "https://t.example/root"),
];

fn serve_all_kinds(dir: &TestDir) -> Node {
    let node = dir.serve("--allow-scheme mailto");
    let rows = VISITS.iter().map(|(address, target)| {
        let source =
            if address.starts_with("go.example/plain") { address } else { &address[address.find('/').unwrap()..] };
        format!("{source}\t{target}\n")
    });
    dir.write("list", rows.chain(["/x%2Fy\t/slash\n/star/*\t/literal\n".into()]).collect::<String>());
    dir.run("import list").expect_exit(0, "13 imported");
    for rules in ["/p/* /wide 301", "/p/q/* /narrow 308\n/p/* /wide 301"] {
        run(&mut dir.command("import -"), rules.as_bytes()).expect_exit(0, "1 imported");
    }
    for link in [
        json!({"alias": "full", "long_url": "https://t.example/", "title": "=SUM(1;2)\n\"two\"", "tags": ["@a", "b, c"],
            "metadata": {"n": [1.5, null]}, "redirect_status": 307, "max_age": 5, "forward_query": true,
            "ignore_case": true, "track": false, "expires_at": "2100-01-01"}),
        json!({"alias": "-1+1", "long_url": "https://t.example/", "title": "'+1", "tags": ["-2"], "starts_at": "2100-01-01"}),
        json!({"alias": "long", "long_url": format!("https://t.example/{}", "x".repeat(20_000))}),
        json!({"alias": "gone", "long_url": "https://t.example/"}),
    ] {
        assert_eq!(node.create(link).status, 201);
    }
    let (_, key) = node.create_account(json!({}));
    let link = json!({"alias": "theirs", "long_url": "https://t.example/"});
    assert_eq!(node.call(&key, "POST /v1/links", "", link).status, 201);
    assert_eq!(node.send("PATCH /v1/links/theirs", json!({"disabled": true})).status, 200);
    assert_eq!(node.api("DELETE /v1/links/gone").status, 204);
    node
}

#[test]
fn json_lines_come_back_identical() {
    let dir = TestDir::new();
    let node = serve_all_kinds(&dir);
    dir.write("list", "code,url,clicks,created\nold,/1,1200,2020-02-03");
    dir.run("import list --sync site").expect_exit(0, "1 imported");
    let export = dir.run("export").expect_exit(0, "").stdout;
    assert_eq!(export.lines().count(), 20);
    assert_eq!(node.create(json!({"alias": "mail", "long_url": "mailto:a@t.example"})).status, 201);
    let with_mail = dir.run(&format!("export --url http://{}", node.ready["control"])).expect_exit(0, "").stdout;
    drop(node);
    assert_eq!(dir.run("export").expect_exit(0, "").stdout, with_mail);

    let other = TestDir::new();
    other.write("links", &with_mail);
    other
        .run("import links")
        .expect_exit(0, "the scheme `mailto`, which this server does not allow; see --allow-scheme");
    assert_eq!(other.run("export").stdout, export);

    let other = TestDir::new();
    let node = other.serve("--allow-scheme mailto");
    other.write("links", &with_mail);
    other.run("import links --strict").expect_exit(0, "(JSON Lines): 21 imported");
    other.run("import links --strict").expect_exit(0, "21 unchanged");
    assert_eq!(other.run("export").stdout, with_mail);
    assert_eq!(["/p/q/r", "/x%2Fy", "/theirs"].map(|path| node.visit(path)), ["308 /narrow", "302 /slash", "410"]);
    let owner = node.api("GET /v1/links/theirs").text("account").to_owned();
    assert_eq!(node.api(&format!("GET /v1/accounts/{owner}")).text("name"), "imported");
}

#[test]
fn csv_has_no_formula_and_comes_back_but_for_owners() {
    let dir = TestDir::new();
    let _node = serve_all_kinds(&dir);
    let table = dir.run("export --format csv").expect_exit(0, "").stdout;
    for record in csv::Reader::from_reader(table.as_bytes()).records() {
        assert!(!record.unwrap().iter().any(|cell| cell.starts_with(['=', '+', '-', '@'])), "{table}");
    }
    let other = TestDir::new();
    other.write("links", table);
    other.run("import links --strict").expect_exit(0, "19 imported");
    let links = |dir: &TestDir| {
        let read = |line: &str| {
            let mut link: Value = serde_json::from_str(line).unwrap();
            link["account"] = Value::Null;
            link["takedown"] = Value::Null;
            link
        };
        dir.run("export").stdout.lines().map(read).collect::<Vec<_>>()
    };
    assert_eq!(links(&other), links(&dir));
}

#[test]
fn links_at_the_field_limits_come_back_from_csv() {
    let dir = TestDir::new();
    let node = dir.serve("--allow-scheme mailto");
    let largest = |alias: String, title: String| {
        json!({
            "alias": alias,
            "long_url": format!("https://t.example/{}", "x".repeat(32 * 1024 - 18)),
            "title": title,
            "tags": (0..64).map(|number| format!("{number:02},{}", "\u{1}".repeat(253))).collect::<Vec<_>>(),
            "metadata": {"k": "\"".repeat(2044)},
        })
    };
    for link in [
        largest("é ".repeat(341) + "e", "\"".repeat(2048)),
        largest("lines".into(), format!("a{}z", "\n".repeat(2046))),
        json!({"alias": "a(.+)", "long_url": "mailto:a@t.example", "title": "a\0z", "tags": ["a\rz"]}),
    ] {
        let made = node.create(link);
        assert_eq!(made.status, 201, "{made:?}");
    }
    let other = TestDir::new();
    let _node = other.serve("--allow-scheme mailto");
    other.write("links", dir.run("export --format csv").expect_exit(0, "").stdout);
    other.run("import links --strict").expect_exit(0, "3 imported");
    assert!(other.run("export").stdout == dir.run("export").stdout);
}

#[test]
fn csv_starts_with_a_byte_order_mark_on_request() {
    for_each_destination(|dir, flags, _| {
        dir.write("list", "/café,/1");
        dir.run(&format!("import list {flags}")).expect_exit(0, "1 imported");
        let export = |more: &str| dir.run(&format!("export {more} {flags}"));
        let marked = export("--format csv --bom").expect_exit(0, "").stdout;
        assert_eq!(marked.strip_prefix('\u{feff}'), Some(&*export("--format csv").stdout));
        dir.write("list", marked);
        dir.run(&format!("import list {flags}")).expect_exit(0, "1 unchanged");
        export("--bom").expect_exit(2, "--bom is only for --format csv");
    });
    let dir = TestDir::new();
    let node = dir.serve("");
    assert!(node.api("GET /v1/stats/export?bom=true").body.contains("\u{feff}day,domain,"));
    assert!(!node.api("GET /v1/stats/export").body.contains('\u{feff}'));
    assert_eq!(node.api("GET /v1/export?bom=true").problem(), (422, "invalid_field", "bom"));
}

#[test]
fn netlify_rules_answer_as_the_links_do_and_name_what_they_leave_out() {
    let dir = TestDir::new();
    let node = serve_all_kinds(&dir);
    let export = dir.run("export --format netlify").expect_exit(0, "");
    assert_eq!(
        export.stderr,
        "left out: /star/* would be read as a pattern\nleft out: /-1+1 has not started\nleft out: /theirs is disabled\n\
         left out: the ignore_case of 1 of the links\nleft out: the expiry of 1 of the links\n"
    );
    let other = TestDir::new();
    other.write("links", export.stdout);
    let copy = other.serve("--import links");
    for address in VISITS.map(|(address, _)| address).into_iter().chain(["/p/q/r", "/p/r", "/full"]) {
        assert_eq!(copy.visit(address), node.visit(address), "{address}");
    }
    assert_eq!(dir.run("export --format netlify --redirect-status 308").stdout, "/p/q/* /narrow 308\n");
}

#[test]
fn a_map_counts_the_rules_that_it_loses_and_is_read_back() {
    let dir = TestDir::new();
    dir.write("list", "source,target,status\n/a,https://t.example/$1,302\ngo.example/b,/c,301");
    dir.run("import list").expect_exit(0, "2 imported");
    for format in ["nginx", "haproxy"] {
        let map =
            dir.run(&format!("export --format {format}")).expect_exit(0, "left out: the status of 1 of the links");
        let other = TestDir::new();
        other.write("map", map.stdout);
        let node = other.serve("--import map");
        assert_eq!(["/a", "go.example/b"].map(|address| node.visit(address)), ["302 https://t.example/$1", "302 /c"]);
        assert_eq!(dir.run(&format!("export --format {format} --redirect-status 301")).stderr, "");
    }
}

#[test]
fn an_export_makes_no_data() {
    let dir = TestDir::new();
    dir.run("export").expect_exit(1, "holds no data");
    assert!(!dir.path("shunt-data").exists());
}

/// Another server, which serves an exported map with the settings from the map's own comment.
struct OtherServer {
    child: Child,
    address: String,
}

impl OtherServer {
    /// `start` is given the settings and the address to listen on.
    fn check(format: &str, start: impl FnOnce(&TestDir, Vec<&str>, &str) -> Command) {
        let dir = TestDir::new();
        let _node = serve_all_kinds(&dir);
        dir.write("list", crate::common::numbered_table(5000));
        dir.run("import list").expect_exit(0, "5000 imported");
        let export = dir.run(&format!("export --format {format}")).expect_exit(0, "left out: /p/* is a pattern");
        let map = export.expect_exit(0, "left out: /long is too long").stdout;
        dir.write("links.map", &map);
        let map = map.replace(&format!("/etc/{format}/links.map"), dir.path("links.map").to_str().unwrap());
        let host = crate::common::unique_loopback_host();
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string();
        let settings = map.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
        let mut server = Self { child: start(&dir, settings, &address).spawn().unwrap(), address };
        eventually(|| {
            assert_eq!(server.child.try_wait().unwrap(), None, "it refused the map");
            TcpStream::connect(&server.address).is_ok()
        });

        for (address, target) in VISITS {
            assert_eq!(server.visit(address), format!("302 {target}"), "{address}");
        }
        assert_eq!(server.visit("GO.example:80/plain?x=1"), "302 https://t.example/own");
        assert_eq!(server.visit("s.example/4999"), format!("302 {}", crate::common::numbered_target(4999)));
        for path in ["ab", "aab.(c)", "theirs", "gone", "absent"] {
            assert_eq!(server.visit(&format!("s.example/{path}")), "404 ", "{path}");
        }
    }

    fn visit(&self, address: &str) -> String {
        let (host, path) = address.split_once('/').unwrap();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let answer = Answer::read(stream).unwrap();
        format!("{} {}", answer.status, answer.header("location"))
    }
}

impl Drop for OtherServer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_serves_its_map() {
    OtherServer::check("nginx", |dir, settings, address| {
        let (http, server) = settings.split_at(settings.len() - 2);
        let folders =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;"));
        let http = http.join("\n");
        let server = server.join("\n");
        let folders = folders.concat();
        dir.write(
            "nginx.conf",
            format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
                 http {{ access_log off; {folders} {http} server {{ listen {address}; {server} return 404; }} }}"
            ),
        );
        let mut command = dir.program("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path(""));
        command
    });
}

#[test]
#[ignore = "needs HAProxy"]
fn haproxy_serves_its_map() {
    OtherServer::check("haproxy", |dir, settings, address| {
        let timeout = "timeout client 60s";
        let rules = settings.join("\n");
        dir.write(
            "haproxy.cfg",
            format!("global\nmaxconn 50\nfrontend f\nmode http\n{timeout}\nbind {address}\n{rules}\nhttp-request deny deny_status 404\n"),
        );
        let mut command = dir.program("haproxy");
        command.args(["-db", "-f", "haproxy.cfg"]);
        command
    });
}
