//! Accounts: their keys, their limits, and their isolation from each other.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::common::{self, KEY, Node, TestDir};

const TARGET: &str = "https://t.example/x";

fn create(node: &Node, key: &str, mut fields: Value) -> common::Answer {
    fields["long_url"] = TARGET.into();
    node.call(key, "POST /v1/links", "", fields)
}

/// Returns every operation under `/v1`, from the server's own document, so that a new route cannot be missed.
fn operations(node: &Node) -> Vec<(String, String)> {
    let document = node.api("GET /openapi.json").json;
    let needs_key = |path: &str| path.starts_with("/v1/") && !path.starts_with("/v1/sign-in");
    let paths = document["paths"].as_object().unwrap().iter().filter(|(path, _)| needs_key(path));
    paths
        .flat_map(|(path, item)| item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())))
        .collect()
}

#[test]
fn no_route_lets_an_account_see_or_change_what_is_anothers() {
    let dir = TestDir::new();
    let node = dir.serve("--failed-keys-per-minute 1000");
    node.send("POST /v1/domains", json!({"domain": "a.example"}));
    let [(id, key), (_, intruder)] =
        [json!({"domains": ["a.example"]}), json!({})].map(|fields| node.create_account(fields));
    create(&node, &key, json!({"alias": "secret", "tags": ["t"]}));
    let key_id = node.api(&format!("GET /v1/accounts/{id}/keys")).json["keys"][0]["id"].as_str().unwrap().to_owned();

    let on_own_domain = json!({"fallback_url": "https://t.example/secret", "root_url": "https://t.example/secret"});
    assert_eq!(node.call(&key, "PATCH /v1/domains/a.example", "", on_own_domain).status, 200);
    assert_eq!(node.try_api(&key, "PUT /v1/domains/a.example/files/robots.txt", b"secret").unwrap().status, 201);
    let webhook =
        node.call(&key, "POST /v1/webhooks", "", json!({"url": "https://hooks.invalid/secret", "events": ["deleted"]}));
    let bulk = node.call(&key, "POST /v1/bulk", "", json!({"filter": {"q": "secret"}, "change": {"title": "secret"}}));
    let made = node.call(&key, "GET /v1/links/secret", "", json!({}));
    let owners_view = || {
        let routes = ["links", "domains/a.example", "domains/a.example/files", "webhooks", "accounts/me/keys", "me"];
        routes.map(|route| node.call(&key, &format!("GET /v1/{route}"), "", json!({})).json)
    };
    let before = owners_view();
    assert!(before[..4].iter().all(|view| ["secret", "robots.txt"].iter().any(|text| view.to_string().contains(text))));

    let all = operations(&node);
    assert!(all.len() >= 50);
    for (method, path) in all {
        let id = if path.contains("/webhooks") { webhook.text("id") } else { &id };
        let id = if path.contains("/changes") { bulk.text("change") } else { id };
        let filled = path.replace("{code}", "secret").replace("{id}", id).replace("{key_id}", &key_id);
        let filled = filled.replace("{domain}", "a.example").replace("{name}", "plan").replace("{path}", "robots.txt");
        let route = format!("{method} {filled}");
        let want = match (method.as_str(), path.as_str()) {
            ("GET", "/v1/me" | "/v1/links" | "/v1/tags" | "/v1/export" | "/v1/domains" | "/v1/webhooks") => 200,
            ("GET", "/v1/stats" | "/v1/stats/export" | "/v1/stats/campaigns" | "/v1/domains/{domain}/challenge") => 200,
            ("POST", "/v1/import" | "/v1/imports") | ("GET", "/v1/changes" | "/v1/people") => 200,
            ("POST", "/v1/bulk") | ("GET", "/v1/explain") => 422,
            ("POST", "/v1/sign-out") => 409,
            ("DELETE", "/v1/people/{id}/sign-ins") => 404,
            ("POST", "/v1/links" | "/v1/links/batch" | "/v1/domains" | "/v1/webhooks") => 422,
            ("GET", "/v1/accounts/{id}") | ("GET" | "PATCH", "/v1/domains/{domain}") | (_, "/v1/webhooks/{id}") => 404,
            _ if ["/keys", "/files", "/v1/links/{code}", "/v1/changes/"].iter().any(|part| path.contains(part)) => 404,
            _ => 403,
        };
        let answer = node.call(&intruder, &route, "", json!({}));
        assert!(answer.status == want && !answer.body.contains("secret"), "{route}: {answer:?}");
        assert_eq!(node.call("wrong", &route, "", json!({})).status, 401, "{route}");
    }
    let list = json!({"code": "secret", "long_url": "https://u.example/", "account": id}).to_string();
    let replaced = node.try_api(&intruder, "POST /v1/imports?replace=true", list.as_bytes()).unwrap();
    assert!(replaced.json["skipped"] == 1 && !replaced.body.contains(TARGET), "{replaced:?}");
    assert_eq!(owners_view(), before);

    for query in ["q=secret", "tag=t", "state=active", "sort=clicks"] {
        assert_eq!(node.call(&intruder, &format!("GET /v1/links?{query}"), "", json!({})).json["links"], json!([]));
    }
    let document = node.api("GET /openapi.json").json;
    let takes_account = |(method, path): &(String, String)| {
        let parameters = document["paths"][path][method.to_lowercase()]["parameters"].as_array();
        parameters.is_some_and(|parameters| parameters.iter().any(|parameter| parameter["name"] == "account"))
    };
    let with_account: Vec<_> = operations(&node).into_iter().filter(takes_account).collect();
    assert!(with_account.len() >= 9);
    for ((method, path), owner) in with_account.iter().flat_map(|route| [(route, &*id), (route, "admin")]) {
        let route = format!("{method} {}?account={owner}", path.replace("{id}", webhook.text("id")));
        let refusal = if path == "/v1/audit" { "forbidden" } else { "account_not_found" };
        assert_eq!(node.call(&intruder, &route, "", json!({})).problem().1, refusal, "{route}");
    }
    assert_eq!(node.call(&key, "GET /v1/links/secret", "", json!({})).json, made.json);
    assert_eq!(node.api(&format!("GET /v1/links?account={id}")).json["links"][1], made.json);

    let on_domain = || json!({"domain": "a.example"});
    assert_eq!([&key, &intruder].map(|key| create(&node, key, on_domain()).status), [201, 403]);
    let in_batch = node.call(
        &intruder,
        "POST /v1/links/batch",
        "",
        json!({"links": [{"long_url": TARGET, "domain": "a.example"}]}),
    );
    assert_eq!(in_batch.json["results"][0]["status"], 403);
}

#[test]
fn an_account_cannot_take_visits_from_another_or_pass_for_the_service() {
    let dir = TestDir::new();
    let node = dir.serve("--reserved-word pricing");
    let [(_, owner), (_, other)] = [(); 2].map(|()| node.create_account(json!({})));
    assert_eq!(create(&node, &owner, json!({"alias": "sale", "ignore_case": true})).status, 201);
    let claim = |alias| create(&node, &other, json!({"alias": alias})).status;
    assert_eq!(["sale", "sale/", "Sale", "sale.", "SALE/"].map(claim), [409; 5]);
    assert_eq!(["/", "ſupport", "pricing/x", "a/*", "u/:name"].map(claim), [422; 5]);
    node.call(&owner, "DELETE /v1/links/sale", "", json!({}));
    assert_eq!([claim("sale"), create(&node, &owner, json!({"alias": "sale"})).status], [409, 201]);
}

#[test]
fn neither_a_shared_domain_nor_a_takedown_is_bypassed_with_another_spelling() {
    let dir = TestDir::new();
    let node = dir.serve("");
    node.send("POST /v1/domains", json!({"domain": "go.example", "isolated": false}));
    let [(_, owner), (_, other)] =
        [json!({}), json!({"domains": ["go.example"]})].map(|fields| node.create_account(fields));
    assert_eq!(create(&node, &owner, json!({"alias": "one", "ignore_case": true})).status, 201);
    let on_domain = |alias| create(&node, &other, json!({"alias": alias, "domain": "go.example"})).status;
    assert_eq!(["one", "two"].map(on_domain), [409, 201]);
    node.api("DELETE /v1/domains/go.example");
    assert_eq!(on_domain("three"), 403);

    node.call(&owner, "DELETE /v1/links/one", "", json!({}));
    assert_eq!(node.send("PATCH /v1/links/one", json!({"disabled": true})).status, 200);
    assert_eq!(["one", "ONE", "one/"].map(|alias| create(&node, &owner, json!({"alias": alias})).status), [409; 3]);
}

#[test]
fn a_key_that_is_revoked_in_the_middle_of_a_request_makes_no_successor() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let (id, key) = node.create_account(json!({}));
    let route = format!("/v1/accounts/{id}/keys");
    let mut stream = node.connect("control").unwrap();
    let head = format!("Authorization: Bearer {key}\r\nExpect: 100-continue\r\nContent-Length: 2\r\nConnection: close");
    write!(stream, "POST {route} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    assert!(BufReader::new(&stream).lines().next().unwrap().unwrap().contains("100"));
    let keys = node.api(&format!("GET {route}")).json;
    assert_eq!(node.api(&format!("DELETE {route}/{}", keys["keys"][0]["id"].as_str().unwrap())).status, 204);
    stream.write_all(b"{}").unwrap();
    assert_eq!(common::Answer::read(stream).unwrap().status, 403);
}

#[test]
fn keys_are_scoped_stored_hashed_and_revoked_at_once() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let (id, first) = node.create_account(json!({}));
    let new_key = |with: &str, scope| node.call(with, "POST /v1/accounts/me/keys", "", json!({"scope": scope}));
    let [read, write] = ["read", "write"].map(|scope| new_key(&first, scope));
    let [read_key, write_key] = [&read, &write].map(|made| made.text("key"));
    assert_eq!([read_key, write_key].map(|key| create(&node, key, json!({"alias": "a"})).status), [403, 201]);
    let with_read = |route| node.call(read_key, route, "", json!({})).status;
    assert_eq!(
        ["GET /v1/links/a", "PATCH /v1/links/a", "DELETE /v1/links/a", "GET /v1/accounts/me/keys"].map(with_read),
        [200, 403, 403, 403]
    );
    assert_eq!(new_key(write_key, "admin").status, 403);

    let shown = ["", "/keys"].map(|route| node.api(&format!("GET /v1/accounts/{id}{route}")).json.to_string()).concat();
    let stored = String::from_utf8_lossy(&fs::read(&dir.data_files("wal")[0]).unwrap()).into_owned();
    assert!(
        [&first, read_key, write_key].iter().all(|key| key.len() > 40 && !shown.contains(key) && !stored.contains(key))
    );

    assert_eq!(
        node.call(&first, &format!("DELETE /v1/accounts/me/keys/{}", read.text("id")), "", json!({})).status,
        204
    );
    assert_eq!(with_read("GET /v1/links/a"), 401);
    node.send(&format!("PATCH /v1/accounts/{id}"), json!({"suspended": true}));
    assert_eq!((create(&node, write_key, json!({})).status, node.visit("/a")), (403, format!("302 {TARGET}")));
}

#[test]
fn a_quota_counts_new_links_alone_and_outlasts_a_crash() {
    let dir = TestDir::new();
    let node = dir.serve("");
    assert_eq!(
        node.send("POST /v1/accounts", json!({"name": "n", "plan": "small"})).problem(),
        (422, "invalid_field", "plan")
    );
    node.send("POST /v1/plans", json!({"name": "small", "monthly_quota": 3}));
    let (id, key) = node.create_account(json!({"plan": "small"}));
    assert_eq!([(); 3].map(|()| create(&node, &key, json!({"dedupe": true})).status), [201, 200, 200]);
    drop(node);

    let node = dir.serve("");
    let batch = node.call(&key, "POST /v1/links/batch", "", json!({"links": vec![json!({"long_url": TARGET}); 3]}));
    assert_eq!([0, 1, 2].map(|index| batch.json["results"][index]["status"].clone()), [201, 201, 403]);
    assert_eq!(create(&node, &key, json!({})).problem(), (403, "quota_exceeded", ""));
    assert_eq!(node.api(&format!("GET /v1/accounts/{id}")).json["links_this_month"], 3);
    assert_eq!(node.api("DELETE /v1/plans/small").status, 409);
    node.send("POST /v1/plans", json!({"name": "small", "monthly_quota": 4}));
    assert_eq!(create(&node, &key, json!({})).status, 201);
}

#[test]
fn rates_hold_for_each_key_and_for_each_address_behind_a_trusted_proxy() {
    for (flags, third_address) in [("--trusted-proxy 127.0.0.0/8", 200), ("", 429)] {
        let dir = TestDir::new();
        let node = dir.serve(flags);
        node.send(
            "POST /v1/plans",
            json!({"name": "p", "rate": 0.001, "burst": 3, "address_rate": 0.001, "address_burst": 2}),
        );
        let (_, key) = node.create_account(json!({"plan": "p"}));
        let from = |chain: &str| node.call(&key, "GET /v1/links", &format!("X-Forwarded-For: {chain}"), json!({}));
        let first = from("203.0.113.1");
        assert_eq!(
            ["limit", "remaining", "reset"].map(|name| first.header(&format!("x-ratelimit-{name}"))),
            ["2", "1", "1000"]
        );
        let [second, forged] = ["203.0.113.1", "198.51.100.7, 203.0.113.1"].map(from);
        assert_eq!((second.status, forged.problem()), (200, (429, "rate_limited", "")));
        assert!(forged.header("retry-after").parse::<u32>().unwrap() > 900);
        assert_eq!(["203.0.113.2", "203.0.113.3"].map(|chain| from(chain).status), [third_address, 429]);
    }
}

#[test]
fn a_key_that_replaces_another_gets_no_full_bucket_and_a_plan_in_use_stays() {
    let dir = TestDir::new();
    let node = dir.serve("");
    node.send("POST /v1/plans", json!({"name": "slow", "rate": 0.001, "burst": 1}));
    let (id, _) = node.create_account(json!({"plan": "slow"}));
    let statuses = [(); 2].map(|()| {
        let key = node.send(&format!("POST /v1/accounts/{id}/keys"), json!({"scope": "read"}));
        let status = node.try_api(key.text("key"), "GET /v1/links", b"").unwrap().status;
        assert_eq!(node.api(&format!("DELETE /v1/accounts/{id}/keys/{}", key.text("id"))).status, 204);
        status
    });
    assert_eq!(statuses, [200, 429]);

    assert_eq!(node.api("DELETE /v1/plans/slow").status, 409);
    node.send(&format!("PATCH /v1/accounts/{id}"), json!({"plan": null}));
    assert_eq!(node.api("DELETE /v1/plans/slow").status, 204);
}

#[test]
fn failed_sign_ins_are_limited_and_lock_no_valid_key_out() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let (_, key) = node.create_account(json!({}));
    let list = |key| node.call(key, "GET /v1/links", "", json!({}));
    let failures = (0..1000).take_while(|_| list("wrong").status == 401).count();
    assert!((60..1000).contains(&failures));
    let [account, admin] = [key.as_str(), KEY].map(list);
    assert_eq!(
        [(account.status, account.header("x-ratelimit-limit")), (admin.status, admin.header("x-ratelimit-limit"))],
        [(200, "100"), (200, "")]
    );
}

#[test]
fn the_audit_log_says_who_changed_what() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let (id, key) = node.create_account(json!({}));
    assert_eq!([(); 2].map(|()| create(&node, &key, json!({"alias": "a"})).status), [201, 409]);
    node.call(&key, "PATCH /v1/links/a", "", json!({"long_url": "https://t.example/2"}));
    node.api("DELETE /v1/links/a");

    let page = node.api("GET /v1/audit?limit=3");
    let entries = page.json["entries"].as_array().unwrap().iter();
    let entries: Vec<Value> = entries
        .map(|entry| json!([entry["action"], entry["account"], entry["subjects"], entry["address"], entry["detail"]]))
        .collect();
    assert_eq!(
        json!(entries),
        json!([
            ["link.delete", "admin", ["/a"], "127.0.0.1", "the target was https://t.example/2"],
            ["link.edit", id, ["/a"], "127.0.0.1", format!("the target was {TARGET}")],
            ["link.create", id, ["/a"], "127.0.0.1", ""],
        ])
    );
    let rest = node.api(&format!("GET /v1/audit?cursor={}", page.text("next_cursor"))).json;
    assert_eq!([&rest["entries"][1]["action"], &rest["next_cursor"]], [&json!("account.create"), &Value::Null]);
}

#[test]
fn a_code_that_is_retired_or_yet_to_start_gives_its_visits_to_no_other_account() {
    let dir = TestDir::new();
    let node = dir.serve("--gone-seconds 0");
    let [(_, first), (_, second)] = [(), ()].map(|()| node.create_account(json!({})));
    let create = |key, mut link: Value| {
        link["long_url"] = "https://t.example/".into();
        node.call(key, "POST /v1/links", "", link).status
    };
    for link in
        [json!({"alias": "sale"}), json!({"alias": "soon", "starts_at": "2100-01-01"}), json!({"alias": "wow!"})]
    {
        assert_eq!(create(&first, link), 201);
    }
    node.call(&first, "DELETE /v1/links/sale", "", json!({}));
    assert_eq!(["SALE", "SOON"].map(|alias| create(&second, json!({"alias": alias, "ignore_case": true}))), [201; 2]);
    assert_eq!(["/sale", "/soon/", "/Sale"].map(|path| node.visit(path)), ["404", "404", "302 https://t.example/"]);
    assert_eq!(create(&second, json!({"alias": "wow!."})), 409);
}

#[test]
fn a_domain_that_is_removed_or_taken_away_is_no_longer_an_accounts_to_use() {
    let dir = TestDir::new();
    let node = dir.serve("");
    let add = || assert_eq!(node.send("POST /v1/domains", json!({"domain": "go.example"})).status, 201);
    add();
    let (_, key) = node.create_account(json!({"domains": ["go.example"]}));
    let own = |route, body| node.call(&key, route, "", body).status;
    let link = |alias| json!({"long_url": "https://t.example/", "domain": "go.example", "alias": alias});
    assert_eq!(own("POST /v1/links", link("a")), 201);
    node.api("DELETE /v1/domains/go.example");
    assert_eq!(own("POST /v1/links", json!({"long_url": "http://go.example/loop", "alias": "loop"})), 422);
    add();
    let edit = |body| own("PATCH /v1/links/a?domain=go.example", body);
    assert_eq!([own("POST /v1/links", link("b")), edit(json!({"long_url": "https://u.example/"}))], [403; 2]);
    assert_eq!(edit(json!({"disabled": true})), 200);
}

#[test]
fn the_audit_log_keeps_a_target_however_it_is_replaced() {
    let dir = TestDir::new();
    let node = dir.serve("");
    node.create_alias("a", "https://first.example/");
    let edited = node.send("PATCH /v1/links/a", json!({"long_url": "https://second.example/", "disabled": true}));
    let delete =
        || node.call(KEY, "DELETE /v1/links/a", &format!("If-Match: {}", edited.header("etag")), json!({})).status;
    assert_eq!([delete(), delete()], [204; 2]);
    let audit = node.api("GET /v1/audit").body;
    assert!(["first", "second"].iter().all(|host| audit.contains(&format!("was https://{host}.example/"))), "{audit}");
}
