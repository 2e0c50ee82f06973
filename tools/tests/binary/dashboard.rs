//! What the dashboard needs of the server. `.ci/dashboard` tests it in a browser.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::common::{Answer, Node, TestDir};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../control/dashboard/app");

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn fetch(node: &Node, route: &str, header: &str) -> Answer {
    node.exchange("control", format!("GET {route} HTTP/1.1\r\nHost: c\r\n{header}").trim_end(), b"").unwrap()
}

#[test]
fn every_file_is_served_with_its_type_and_the_policy_and_needs_no_key() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let files = files_in(Path::new(SOURCE));
    assert!(files.len() > 20);
    for path in files {
        let own_route = format!("/dashboard/{}", path.strip_prefix(SOURCE).unwrap().display());
        let (route, media_type) = match path.extension().and_then(|extension| extension.to_str()) {
            Some("html") => ("/", "text/html"),
            Some("js") => (&*own_route, "text/javascript"),
            Some("css") => (&*own_route, "text/css"),
            Some("svg") => (&*own_route, "image/svg+xml"),
            _ => continue,
        };
        let answer = fetch(&node, route, "");
        assert!(
            answer.body == fs::read_to_string(&path).unwrap(),
            "{route} is stale, or not in control/src/dashboard.rs"
        );
        assert!(answer.header("content-type").starts_with(media_type), "{route}");
        assert_eq!(answer.header("x-content-type-options"), "nosniff");
        let policy = answer.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none';") && policy.contains("require-trusted-types-for 'script'"));
        assert!(!policy.contains("unsafe"));
    }
    assert_eq!(fetch(&node, "/dashboard/package.json", "").problem(), (404, "route_not_found", ""));
    assert_eq!(node.api("POST /").problem(), (405, "method_not_allowed", ""));
}

#[test]
fn a_browser_asks_again_for_each_file_and_gets_it_only_if_it_has_another() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let first = fetch(&node, "/dashboard/main.js", "");
    assert_eq!(first.header("cache-control"), "no-cache");
    let again = fetch(&node, "/dashboard/main.js", &format!("If-None-Match: W/{}", first.header("etag")));
    assert_eq!((again.status, again.body.as_str()), (304, ""));
    assert_eq!(fetch(&node, "/dashboard/main.js", "If-None-Match: \"older\"").body, first.body);
}

#[test]
fn a_key_is_told_whose_it_is_and_what_it_may_do() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let base_url = format!("http://{}", node.ready["redirects"]);
    let server =
        json!({"base_url": base_url, "base_host_isolated": false, "counts_clicks": true, "counts_countries": false});
    let admin = json!({
        "account": null, "scope": "admin", "key_id": null, "person": null, "monthly_quota": null, "server": server,
    });
    assert_eq!(node.api("GET /v1/me").json, admin);

    node.send("POST /v1/plans", json!({"name": "small", "monthly_quota": 50}));
    let (id, _) = node.create_account(json!({"plan": "small"}));
    let key = node.send(&format!("POST /v1/accounts/{id}/keys"), json!({"scope": "read"}));
    let account = node.api(&format!("GET /v1/accounts/{id}")).json;
    let reader = json!({
        "account": account, "scope": "read", "key_id": key.text("id"), "person": null, "monthly_quota": 50,
        "server": server,
    });
    assert_eq!(node.try_api(key.text("key"), "GET /v1/me", b"").unwrap().json, reader);
}
