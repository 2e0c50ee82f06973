use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::accounts::{Account, ApiKey, ErasedAccount, KeyList, Person, Plan};
use crate::audit::AuditEntry;
use crate::credentials::Credential;
use crate::error::StorageError;
use crate::history::{ChangeRecord, RevisionSet};
use crate::idempotency::StoredResponse;
use crate::jobs::{EventRange, ListsEdition, Pass};
use crate::level::OutdatedEdges;
use crate::links::{Details, Due, IndexProgress, ListingItem, StoredLink, TagCount, state_digest};
use crate::policy::{Domain, Rule, WholeRegistry};
use crate::webhooks::{Event, Webhook};

/// Released data holds these bytes. If one differs, give the type a new version, and keep its old line as a test of
/// [`Stored::read_older`].
#[track_caller]
fn pin<T: Stored + Serialize + DeserializeOwned>(value: Value, hex: &str) {
    let bytes = encode(&serde_json::from_str::<T>(&value.to_string()).unwrap());
    let found: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(found, hex, "{value}");
    assert_eq!(serde_json::to_value(decode::<T>(&bytes).unwrap()).unwrap(), value);
}

const ID: u64 = 9;

fn key() -> Value {
    json!({"host": "h", "code": "c"})
}

#[test]
fn the_bytes_of_links_stay_as_released() {
    let details = json!({
        "created_at": 1, "owner": ID, "revision": 2, "title": "t", "tags": ["a", "b"], "metadata": "{}",
        "takedown": "w", "fingerprint": vec![3; 16], "retired": true, "reuses_code": false, "is_cleared": true,
        "is_backdated": false, "imported_clicks": 4,
    });
    let with_sync_name = json!([details, {"Some": "s"}]);
    pin::<Details>(
        with_sync_name,
        "01010902010174020161016201027b7d01017701030303030303030303030303030303030100010004010173",
    );
    pin::<ListingItem>(json!({"offset": 5, "key": key()}), "01050101680163");
    pin::<Key>(key(), "010101680163");
    pin::<IndexProgress>(json!({"Below": 1}), "010001");
    pin::<IndexProgress>(json!("Complete"), "0101");
    pin::<Due>(json!({"End": [key(), 1]}), "0100010168016301");
    pin::<Due>(json!({"Retire": [key(), 1]}), "0101010168016301");
    pin::<Due>(json!({"Response": [7, 8]}), "0102020708");
    let edition = json!({"rules": 1, "block_lists": 2});
    pin::<Pass<ListsEdition>>(json!({"id": edition, "state": {"Running": [7, 8]}}), "0101020101020708");
    pin::<Pass<u64>>(json!({"id": 5, "state": {"Running": null}}), "01050100");
    pin::<Pass<u64>>(json!({"id": 5, "state": "Done"}), "010500");
    pin::<StoredResponse>(
        json!({"expires_at": 1, "request_hash": vec![2; 32], "response": [3]}),
        "010102020202020202020202020202020202020202020202020202020202020202020103",
    );
    for (number, kind) in ["created", "edited", "disabled", "expired", "deleted"].into_iter().enumerate() {
        let event = json!({"kind": kind, "at": 1, "owner": ID, "key": key(), "target": "/t"});
        pin::<Event>(event, &format!("010{number}0109010168016301022f74"));
    }
}

#[test]
fn the_bytes_of_accounts_stay_as_released() {
    let account = json!({"id": ID, "name": "n", "plan": "p", "domains": ["h"], "suspended": true, "created_at": 2});
    pin::<Account>(account, "0109016e0101700101680102");
    for (number, scope) in ["read", "write", "admin"].into_iter().enumerate() {
        let api_key = json!({"id": ID, "account": 8, "scope": scope, "slot": 7, "name": "n", "created_at": 6});
        pin::<ApiKey>(api_key, &format!("0109080{number}0701016e06"));
    }
    let plan = |allowances: Value| {
        let rate = json!({"per_second": 0.5, "burst": 3});
        json!({"name": "p", "monthly_links": 2, "key_rate": rate, "address_rate": null, "allowances": allowances})
    };
    pin::<Plan>(plan(Value::Null), "010170010201000000000000e03f0300");
    pin::<Plan>(plan(json!({"max_domains": 5, "max_webhooks": null})), "010170010201000000000000e03f0300010500");
    pin::<ErasedAccount>(json!({"freed_domains": [7]}), "010107");
    pin::<TagCount>(json!({"tag": "t", "links": 2}), "01017402");
    let caller = json!({"account": ID, "key": 8, "scope": "write", "address": "127.0.0.1"});
    let entry = json!({"number": 1, "at": 2, "caller": caller, "action": "a", "subjects": ["s"], "detail": "d"});
    pin::<AuditEntry>(entry, "0101020901080101007f00000101610101730164");
    pin::<KeyList>(json!([{"id": ID, "stored_under": [7, 8]}]), "010109020708");
    pin::<Credential>(json!({"edition": 1, "name": "n", "value": "v"}), "0101016e0176");
}

#[test]
fn the_bytes_of_the_registry_stay_as_released() {
    let allow = json!({"domain": "a", "action": "allow", "created_at": 2});
    let deny = json!({"domain": "d", "action": "deny", "created_at": 2});
    let domain = json!({"host": "h", "isolated": true, "fallback": "/f"});
    let webhooks = json!([{"id": ID, "url": "u", "events": ["edited"], "secret": vec![1; 32]}]);
    let whole = json!({"rules": {"a": allow}, "rules_edition": 3, "domains": {"h": domain}, "webhooks": webhooks});
    pin::<WholeRegistry>(
        whole,
        "01010161016100020301016801680101022f660109017501010101010101010101010101010101010101010101010101010101010101010101",
    );
    pin::<Option<Rule>>(deny, "010101640102");
    pin::<Option<Domain>>(domain, "010101680101022f66");
    pin::<Vec<Webhook>>(webhooks, "010109017501010101010101010101010101010101010101010101010101010101010101010101");
}

#[test]
fn the_bytes_of_people_stay_as_released() {
    let sign_ins = json!([{"key_hash": vec![3; 32], "expires_at": 4}]);
    let earlier_roles = json!([{"name": "m", "account": ID, "scope": "write", "until": 1}]);
    pin::<Person>(
        json!({
            "id": 8, "name": "n", "account": ID, "scope": "write", "signed_in_at": 2, "sign_ins": sign_ins,
            "earlier_roles": earlier_roles,
        }),
        "0108016e0901020103030303030303030303030303030303030303030303030303030303030303030401016d090101",
    );
}

#[test]
fn the_bytes_of_the_history_stay_as_released() {
    let details = json!({
        "created_at": 1, "owner": ID, "revision": 2, "title": "t", "tags": ["a"], "metadata": "{}", "takedown": "w",
        "fingerprint": null, "retired": false, "reuses_code": false, "is_cleared": false, "is_backdated": false,
        "imported_clicks": 4,
    });
    let rules = shunt_engine::Rules { expires_at: Some(7), ..Default::default() };
    let link = json!({"key": key(), "target": "/t", "rules": rules, "serial": 5, "details": [details, {"Some": "s"}]});
    let digest = state_digest(&serde_json::from_str::<StoredLink>(&link.to_string()).unwrap());

    let caller = json!({"account": ID, "key": 8, "scope": "write", "address": "192.0.2.1"});
    let revisions = json!([
        {"Link": {"key": key(), "earlier": link, "owner": ID, "later": digest}},
        {"PlainLinks": {"start": 1, "end": 3}},
        {"Ruleset": {"name": "r", "earlier": [7], "later": "e"}},
        {"Fallback": {"host": "h", "earlier": "/f", "later": null}},
    ]);
    pin::<RevisionSet>(
        json!({"at": 1, "caller": caller, "action": "a", "change": "6", "revisions": revisions}),
        "0101090108010100c0000201016101013604000101680163010101680163022f74ae0200000000000001070000000501090201017401016101027b7d01017700000000000401017309c1eaa1f1ff84e1c0cb0101010302017201010701016503016801022f6600",
    );

    let change = json!({"id": "6", "at": 1, "caller": caller, "action": "a", "subject": "s", "detail": "d"});
    let record = json!({
        "change": change, "counts": {"created": 1, "edited": 2, "disabled": 3, "deleted": 4, "rules": 5},
        "has_expired": true, "rule": {"domain": "d", "earlier": "allow", "later": "deny"},
        "undo": {"change": change, "rest_below": 7, "left_alone": 8},
    });
    pin::<ChangeRecord>(
        record,
        "0101013601090108010100c0000201016101730164010203040501010164010001010101013601090108010100c0000201016101730164010708",
    );
}

#[test]
fn the_bytes_of_counters_and_marks_stay_as_released() {
    pin::<EventRange>(json!({"first": 1, "last": 2}), "010102");
    pin::<(String, u64)>(json!(["n", 2]), "01016e02");
    pin::<Bytes>(json!([7, 8]), "01020708");
    pin::<i64>(json!(-2), "0103");
    pin::<u64>(json!(300), "01ac02");
    pin::<OutdatedEdges>(json!({"e": 300}), "01010165ac02");
    pin::<Id>(json!(ID), "0109");
    pin::<()>(json!(null), "01");
}

#[test]
fn a_type_that_has_grown_reads_its_older_values_and_refuses_newer_ones() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Grown(u8, bool);

    impl Stored for Grown {
        const VERSION: u8 = 2;

        fn read_older(version: u8, bytes: &[u8]) -> Option<(Self, &[u8])> {
            let (first, rest) = postcard::take_from_bytes(bytes).ok().filter(|_| version == 1)?;
            Some((Self(first, false), rest))
        }
    }

    assert_eq!(encode(&Grown(7, true)), [2, 7, 1]);
    assert_eq!(decode_run::<Grown>(&[1, 7, 8]).unwrap(), [Grown(7, false), Grown(8, false)]);
    assert!(matches!(decode::<Grown>(&[3, 7, 1]), Err(Error::Storage(StorageError::TooNew))));
    assert!(matches!(decode::<u64>(&[2, 7]), Err(Error::Storage(StorageError::TooNew))));
}
