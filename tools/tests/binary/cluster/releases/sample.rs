//! Data of every kind that a release stores, and all the answers that it gives about them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use shunt_runtime::outbound;

use crate::common::mock_server::{MockServer, Reply};
use crate::common::traffic::{BROWSER, PHONE, pipeline, request};
use crate::common::{Answer, KEY, Node, eventually};

/// The base URL keeps a node's answers from depending on its ports. The short log leads to several checkpoints.
pub const FLAGS: &str = "--base-url https://go.test --checkpoint-kb 64";
const TARGET: &str = "https://t.example/";
const NUMBERED_LINKS: usize = 900;
const CLICKS: usize = 60;

pub struct Sample {
    account: String,
    key: String,
    revoked_key: String,
    /// Query parameters for the days around the clicks.
    days: String,
    /// This webhook receiver refuses every event, so they stay in their queue.
    _receiver: MockServer,
}

pub type Answers = BTreeMap<String, Value>;

#[track_caller]
fn succeeded(answer: Answer) -> Answer {
    assert!(answer.status < 300, "{answer:?}");
    answer
}

fn special_links() -> Vec<Value> {
    vec![
        json!({"alias": "München/straße", "title": "Ü", "tags": ["a", "ü"], "metadata": {"n": 1}}),
        json!({"alias": "Any", "ignore_case": true, "forward_query": true, "redirect_status": 308, "max_age": 5}),
        json!({"alias": "docs/:page/*", "long_url": "/new/:page/:splat", "redirect_status": 301}),
        json!({"alias": "gone/*"}),
        json!({"alias": "own", "domain": "own.test", "track": false}),
        json!({"alias": "later", "starts_at": "2090-01-01", "expires_at": "2091-01-01"}),
        json!({"alias": "expired", "ttl_seconds": 1}),
        json!({"alias": "deleted"}),
        json!({"alias": "disabled"}),
        json!({"alias": "denied", "long_url": "https://bad.example/"}),
    ]
}

impl Sample {
    pub fn write(node: &Node) -> Self {
        let receiver = MockServer::new(|_| Reply::With(503, Vec::new()));
        succeeded(node.send("POST /v1/plans", json!({"name": "large", "monthly_quota": 100_000})));
        succeeded(node.send("POST /v1/domains", json!({"domain": "own.test", "fallback_url": TARGET})));
        succeeded(node.send("POST /v1/domains", json!({"domain": "shared.test", "isolated": false})));
        let (account, key) = node.create_account(json!({"plan": "large", "domains": ["shared.test"]}));
        let revoked = succeeded(node.send(&format!("POST /v1/accounts/{account}/keys"), json!({"scope": "read"})));
        succeeded(node.api(&format!("DELETE /v1/accounts/{account}/keys/{}", revoked.text("id"))));

        let numbered = |number: usize| {
            let tags = ["all".to_owned(), format!("t{}", number % 7)];
            json!({"alias": number.to_string(), "long_url": format!("{TARGET}{number}"), "tags": tags, "ttl": "1y"})
        };
        for numbers in Vec::from_iter(0..NUMBERED_LINKS).chunks(100) {
            let links: Vec<Value> = numbers.iter().copied().map(numbered).collect();
            succeeded(node.call(&key, "POST /v1/links/batch", "", json!({"links": links})));
        }
        succeeded(node.send("POST /v1/webhooks", json!({"url": receiver.url})));
        for mut link in special_links() {
            link.as_object_mut().unwrap().entry("long_url").or_insert(TARGET.into());
            succeeded(node.create(link));
        }
        succeeded(node.try_api(KEY, "POST /v1/imports?sync=site", b"/synced\thttps://t.example/s\n").unwrap());
        succeeded(node.api("DELETE /v1/links/deleted"));
        succeeded(node.api("DELETE /v1/links/gone%2F*"));
        succeeded(node.send("PATCH /v1/links/disabled", json!({"disabled": true})));
        succeeded(node.send("POST /v1/rules", json!({"domain": "bad.example", "action": "deny"})));
        succeeded(node.send("POST /v1/rules", json!({"domain": "good.bad.example", "action": "allow"})));

        let days = format!("from={}&to={}", day(-2), day(2));
        let sample = Self { account, key, days, revoked_key: revoked.text("key").into(), _receiver: receiver };
        sample.repeated_creates(node).into_iter().for_each(|answer| _ = succeeded(answer));
        pipeline(node, 0..CLICKS - 1, BROWSER);
        request(node, "GET /missing", &[&format!("User-Agent: {BROWSER}")]);
        request(node, "GET /7", &[&format!("User-Agent: {PHONE}"), "Referer: https://r.example/"]);
        eventually(|| node.try_api(&sample.key, "GET /v1/stats", b"").unwrap().json["clicks"] == CLICKS);
        // Each group reports its count to the others once a second.
        let own_account = format!("GET /v1/accounts/{}", sample.account);
        eventually(|| node.api(&own_account).json["links_this_month"] == NUMBERED_LINKS + 3);
        eventually(|| node.api("GET /v1/stats/misses").body.contains("missing"));
        eventually(|| ["expired", "denied"].iter().all(|code| request(node, &format!("HEAD /{code}"), &[]) == 410));
        sample
    }

    /// These requests make a link only the first time that they are sent.
    fn repeated_creates(&self, node: &Node) -> [Answer; 3] {
        let link = json!({"long_url": TARGET});
        [
            node.call(&self.key, "POST /v1/links", "Idempotency-Key: one", link.clone()),
            node.call(&self.key, "POST /v1/links/batch", "Idempotency-Key: many", json!({"links": [link, {}]})),
            node.call(&self.key, "POST /v1/links", "", json!({"long_url": format!("{TARGET}once"), "dedupe": true})),
        ]
    }

    /// Asks every question. This changes nothing, and counts no click.
    pub fn answers(&self, node: &Node) -> Answers {
        let mut answers = self.visits(node);
        let Self { account, days, .. } = self;
        let of_admin = [
            "links?limit=1000",
            "links?state=deleted",
            "links?state=disabled",
            "links?state=expired",
            "links?domain=own.test",
            "links/Any",
            "accounts",
            &format!("accounts/{account}/keys"),
            "plans",
            "domains",
            "rules",
            "webhooks",
            "audit?limit=1000",
            &format!("stats/misses?{days}"),
        ];
        let of_account = [
            "links?limit=1000",
            "links?tag=t3&limit=1000",
            "links?q=example/89",
            "links?limit=5",
            "accounts/me",
            &format!("stats?{days}"),
            &format!("links/7/stats?{days}"),
            "links/Any",
        ];
        let asked = [
            ("admin", KEY, &of_admin[..]),
            ("account", &self.key, &of_account),
            ("revoked", &self.revoked_key, &["links"]),
        ];
        for (caller, key, routes) in asked {
            for route in routes {
                let answer = node.try_api(key, &format!("GET /v1/{route}"), b"").unwrap();
                assert!(answer.status == 200 || caller != "admin", "{route}: {answer:?}");
                answers.insert(format!("{caller}: {route}"), described(answer));
            }
        }
        for (number, answer) in self.repeated_creates(node).into_iter().enumerate() {
            answers.insert(format!("create {number}"), described(answer));
        }
        answers.insert("export".into(), export(node));
        let refused = node.create(json!({"long_url": "https://www.bad.example/"}));
        answers.insert("a denied target".into(), described(refused));
        answers
    }

    /// Returns the answers of the redirect port, which an edge gives by itself.
    pub fn visits(&self, node: &Node) -> Answers {
        let special = [
            "/M%C3%BCnchen/stra%C3%9Fe",
            "/aNY/?q=1",
            "/docs/a/b/c",
            "/gone/a",
            "/own",
            "/later",
            "/expired",
            "/deleted",
            "/disabled",
            "/denied",
            "/synced",
            "/7.",
            "/missing",
        ];
        let paths = special
            .map(String::from)
            .into_iter()
            .chain((0..NUMBERED_LINKS).step_by(29).map(|number| format!("/{number}")));
        let mut answers = Answers::new();
        for (host, path) in
            paths.flat_map(|path| ["go.test", "own.test", "shared.test"].map(|host| (host, path.clone())))
        {
            let answer = node.exchange("redirects", &format!("HEAD {path} HTTP/1.1\r\nHost: {host}"), b"").unwrap();
            let headers = ["location", "cache-control"].map(|name| answer.header(name));
            answers.insert(format!("{host}{path}"), json!([answer.status, headers]));
        }
        answers
    }
}

fn day(from_today: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * from_today)).strftime("%F").to_string()
}

/// Returns each line of the export, which loses nothing of a link.
fn export(node: &Node) -> Value {
    let request = outbound::agent(None).get(format!("http://{}/v1/export", node.ready["control"]));
    let lines = outbound::body_of(request.header("Authorization", format!("Bearer {KEY}")).call()).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter::<Value>().map(Result::unwrap).collect()
}

fn described(answer: Answer) -> Value {
    let etag = answer.header("etag").to_owned();
    let mut body = answer.json;
    if let Some(entries) = body.get_mut("entries").and_then(Value::as_array_mut) {
        // The rise of the feature level is the one thing that happens in between.
        entries.retain(|entry| entry["action"] != "cluster.upgrade");
    }
    json!({"status": answer.status, "etag": etag, "body": body})
}

/// Describes where `new` first lacks or changes something of `old`. It may have further fields.
fn first_difference(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().find_map(|(name, old)| {
            let difference = new.get(name).map_or(Some(" is gone".into()), |new| first_difference(old, new))?;
            Some(format!(".{name}{difference}"))
        }),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let mut pairs = old.iter().zip(new).enumerate();
            pairs.find_map(|(index, (old, new))| Some(format!("[{index}]{}", first_difference(old, new)?)))
        }
        _ => (old != new).then(|| format!(" was {:.600} and is {:.600}", old.to_string(), new.to_string())),
    }
}

#[track_caller]
pub fn assert_same(old: &Answers, new: &Answers) {
    let differences = old
        .iter()
        .zip(new.values())
        .filter_map(|((question, old), new)| Some(format!("{question}: {}", first_difference(old, new)?)));
    assert_eq!((old.len(), differences.collect::<Vec<_>>()), (new.len(), Vec::new()));
}
