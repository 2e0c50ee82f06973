//! Seeing what a change would do: `explain`, `shunt test`, and the guards of an import.

use serde_json::json;

use crate::common::traffic::{BROWSER, browse};
use crate::common::{TestDir, eventually, numbered_table};

const CHAIN: &str = "/a /b 301\n/b /c 301\n/c https://t.example/end 301\n";

#[test]
fn explain_allows_as_many_redirects_as_a_browser_does() {
    let dir = TestDir::new();
    let node = dir.serve("");
    for (name, end) in [("away", "https://t.example/"), ("here", "/absent")] {
        let steps = (2..=21).map(|left| format!("/{name}{left} /{name}{} 302\n", left - 1));
        dir.write("_redirects", format!("{}/{name}1 {end} 302\n", String::from_iter(steps)));
        dir.run(&format!("import _redirects --sync {name}")).expect_exit(0, "");
        let is_loop = |redirects| node.api(&format!("GET /v1/explain?url=/{name}{redirects}")).json["is_loop"].clone();
        assert_eq!([20, 21].map(is_loop), [false, true], "{name}");
    }
}

#[test]
fn explain_follows_a_chain_through_links_and_rules_and_counts_no_click() {
    let dir = TestDir::new();
    let node = dir.serve("");
    dir.write("_redirects", CHAIN.to_owned() + "/ping /pong 302\n/pong /ping 302\n");
    dir.run("import _redirects --sync site").expect_exit(0, "");
    let apache = "RewriteEngine On\nRewriteCond %{HTTP:Accept-Language} ^de\nRewriteRule ^x[0-9]+$ /a [R=307,L]\n";
    dir.write(".htaccess", apache);
    dir.run("import .htaccess --ruleset old").expect_exit(0, "");

    let explained = node.api("GET /v1/explain?url=http://s.example/x1&header=Accept-Language:de").json;
    let steps = explained["steps"].as_array().unwrap();
    assert_eq!(steps.iter().map(|step| step["status"].clone()).collect::<Vec<_>>(), [307, 301, 301, 301]);
    assert_eq!(
        [&steps[0]["ruleset"], &steps[0]["file"], &steps[0]["line"]],
        [&json!("old"), &json!(".htaccess"), &json!(3)]
    );
    assert_eq!([&steps[3]["code"], &steps[3]["list"], &steps[3]["location"]], ["c", "site", "https://t.example/end"]);
    assert_eq!(node.api("GET /v1/explain?url=/x1").json["steps"][0]["source"], "miss");
    let printed = dir.run("explain /ping").expect_exit(0, "").stdout;
    assert!(printed.contains("from the link /pong") && printed.ends_with("a visitor never arrives\n"), "{printed}");

    browse(&node, "/c", BROWSER, &[]);
    eventually(|| node.api("GET /v1/stats").json["clicks"] != 0);
    let stats = node.api("GET /v1/stats").json;
    assert_eq!([&stats["clicks"], &stats["bots"]], [1, 0]);
    assert_eq!(node.api("GET /v1/stats/misses").json["misses"], json!([]));
}

#[test]
fn explain_uses_up_no_click_limit_and_tells_no_secret() {
    let dir = TestDir::new();
    let node = dir.serve("");
    node.create(json!({"alias": "once", "long_url": "https://t.example/", "max_clicks": 1}));
    node.create(json!({"alias": "locked", "long_url": "https://t.example/secret", "password": "open sesame"}));
    for _ in 0..3 {
        assert_eq!(node.api("GET /v1/explain?url=/once").json["status"], 302);
    }
    assert_eq!(browse(&node, "/once", BROWSER, &[]).status, 302);
    assert!(!node.api("GET /v1/explain?url=/locked").body.contains("secret"));

    let (_, key) = node.create_account(json!({}));
    let by_stranger = node.call(&key, "GET /v1/explain?url=/once", "", json!({}));
    assert!(!by_stranger.body.contains("t.example"), "{by_stranger:?}");
}

#[test]
fn a_table_of_cases_is_checked_against_a_list_or_a_server() {
    let dir = TestDir::new();
    dir.write("_redirects", CHAIN);
    for (name, cases) in [
        ("plain", "/a 301 /b\n/c 301 https://t.example/end\n/none 404\n"),
        (
            "sheet",
            "\u{feff}Launch checks;;\r\nURL;Expected Status;Target\r\n/a;301.0;/b\r\n;;\r\n/c;301;\r\n/none;404;\r\n",
        ),
    ] {
        dir.write(name, cases);
        let printed = dir.run(&format!("test {name} --list _redirects")).expect_exit(0, "").stdout;
        assert_eq!(printed, format!("{name}: all 3 answers are as expected\n"));
    }
    assert!(!dir.path("shunt-data").exists());

    let _node = dir.serve("");
    let printed = dir.run("test plain").expect_exit(1, "2 of 3 answers differ").stdout;
    assert!(printed.contains("301 https://t.example/end") && printed.contains("404"), "{printed}");
    dir.run("import _redirects").expect_exit(0, "");
    dir.run("test plain").expect_exit(0, "");
    for (cases, code, message) in [
        ("/a 301 /b\nnonsense\n", 1, "line 2"),
        ("url,status,should be\n/a,301,/wrong\n", 1, "name its column `target`"),
        ("/a 301 /wrong\nurl,target\n/a,/b\nstatus;url\n404;/b\n", 1, "2 of 3 answers differ"),
        ("/a 301 /b # the old name\n", 0, ""),
    ] {
        dir.write("cases", cases);
        dir.run("test cases").expect_exit(code, message);
    }
}

#[test]
fn an_access_log_is_replayed_to_show_the_visits_that_would_change() {
    let dir = TestDir::new();
    let line = |(path, status): (&str, u16)| {
        format!("192.0.2.1 - - [10/Oct/2025:13:55:36 +0000] \"GET {path} HTTP/1.1\" {status} 0 \"-\" \"curl/8\"\n")
    };
    dir.write("access.log", [("/a", 301), ("/b", 301), ("/b", 301), ("/c", 301), ("/page", 200)].map(line).concat());
    dir.write("old_redirects", CHAIN);
    dir.write("new_redirects", "/a /b 301\n/c https://t.example/moved 301\n");

    dir.run("test access.log --list old_redirects").expect_exit(0, "");
    dir.run("test access.log --list new_redirects").expect_exit(1, "2 of 5 visits would change");
    let compared = dir.run("test access.log --list new_redirects --old-list old_redirects");
    let printed = compared.expect_exit(1, "3 of 5 visits would change").stdout;
    let rows: Vec<Vec<_>> = printed.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!((rows[0][0], &rows[0][2..]), ("2", &["301", "/c", "404"][..]));
    assert_eq!(rows[1][2..], ["301", "https://t.example/end", "301", "https://t.example/moved"]);
}

#[test]
fn chains_and_loops_fail_an_import_on_request_and_chains_can_be_flattened() {
    let dir = TestDir::new();
    let node = dir.serve("");
    dir.write("_redirects", CHAIN.to_owned() + "/ping /pong 301\n/pong /ping 301\n");
    dir.run("import _redirects --dry-run --fail-on loops").expect_exit(1, "in loops");
    // A permanent redirect must not skip a temporary one.
    dir.write("_redirects", CHAIN.to_owned() + "/p /q 301\n/q /r 302\n");
    dir.run("import _redirects --dry-run --fail-on loops").expect_exit(0, "");
    dir.run("import _redirects --fail-on loops,chains").expect_exit(1, "in chains");
    assert_eq!(node.visit("/a"), "404");

    dir.run("import _redirects --flatten").expect_exit(0, "");
    let end = "301 https://t.example/end";
    assert_eq!(["/a", "/b", "/c", "/p"].map(|path| node.visit(path)), [end, end, end, "301 /q"]);

    dir.write("_redirects", "/a /new 302\n");
    let replacement = "_redirects: /a was 301 https://t.example/end, and becomes 302 /new\n";
    let printed = dir.run("import _redirects --replace --dry-run").expect_exit(0, replacement).stdout;
    assert_eq!(printed, "replace\t/a\t/new\n");
}

#[test]
fn flattening_keeps_a_step_at_which_a_rule_tells_visitors_apart() {
    let dir = TestDir::new();
    let node = dir.serve("");
    dir.write("_redirects", CHAIN.to_owned() + "/n1 /n2 301\n/n2 /german 301 Language=de\n/n2 /other 301\n");
    dir.run("import _redirects --flatten").expect_exit(0, "");
    assert_eq!(["/a", "/n1"].map(|path| node.visit(path)), ["301 https://t.example/end", "301 /n2"]);
}

#[test]
fn the_guards_of_an_import_see_rules_too() {
    let dir = TestDir::new();
    let sync = |rules: &str, flags: &str| {
        dir.write(".htaccess", format!("RewriteEngine On\n{rules}"));
        dir.run(&format!("import .htaccess --sync site {flags}"))
    };
    let circle = "Redirect 301 /x1 /x2\nRewriteRule ^x2$ /x1 [R=301,L]\n";
    sync(circle, "--fail-on loops").expect_exit(1, "line 2: warning: a loop: the rule of line 2 → the rule of line 3");
    sync("Redirect 301 /x1 /x2\nRedirect 301 /x2 /x3\n", "--fail-on chains").expect_exit(1, "1 line in chains");

    let first = "Redirect 301 /a https://t.example/a\nRewriteRule ^b$ https://t.example/b [R=301,L]\n";
    sync(first, "--fail-on loops,chains").expect_exit(0, "");
    let second = "Redirect 301 /z https://t.example/a\nRewriteRule ^b$ https://t.example/new [R=302,L]\n";
    sync(second, "--max-removals 0").expect_exit(1, "it would remove 1 of the list's 2 redirects");
    let planned = sync(second, "--dry-run").expect_exit(0, "rule ^b$ was 301 https://t.example/b");
    let sources: Vec<_> = planned.stdout.lines().map(|line| line.rsplit_once('\t').unwrap().0).collect();
    assert_eq!(sources, ["replace\trule ^b$", "add\trule /z", "remove\trule /a"]);
}

#[test]
fn a_sync_of_a_truncated_file_warns_and_a_limit_on_removals_refuses_it() {
    for links in [200, crate::staged_sync::ROWS] {
        let dir = TestDir::new();
        let node = dir.serve("");
        dir.write("list", numbered_table(links));
        dir.run("import list --sync site --max-removals 0").expect_exit(0, "");
        dir.write("list", numbered_table(10));
        let removal = format!("{} of the list's {links} redirects", links - 10);
        for limit in ["189", "50%"] {
            dir.run(&format!("import list --sync site --max-removals {limit}")).expect_exit(1, &removal);
        }
        let by_api =
            node.try_api(crate::common::KEY, "POST /v1/imports?sync=site&max_removals=5", b"/0\t/x\n").unwrap();
        assert_eq!(by_api.status, 422, "{by_api:?}");
        assert_eq!(node.metric("shunt_links"), links as u64);

        dir.run("import list --sync site").expect_exit(0, &removal);
        assert_eq!(node.metric("shunt_links"), 10);
        assert!(node.log().contains("site"), "{}", node.log());
    }
}
