//! What becomes of the addresses that people type.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use shunt_primary::{parse_host, parse_target};
use url::Url;

#[test]
fn a_well_formed_target_stays_byte_for_byte() {
    for text in [
        "HTTPS://A.Example",
        "https://a.example?Ref=AbC",
        "https://a.example:443/a/../b//c?x=%2f%2B&y={1|2}#Top",
        "http://user:pass@[::1]:8080/%",
        "http://127.0.0.1/",
        "https://xn--caf-dma.example./",
        "/relative?x#y",
    ] {
        assert_eq!(parse_target(text).unwrap().as_str(), text);
    }
}

#[test]
fn spaces_and_other_scripts_are_encoded() {
    for (text, want) in [
        (" https://a.example/a b?q=\"é\"#<x> ", "https://a.example/a%20b?q=%22%C3%A9%22#%3Cx%3E"),
        ("https://é@Café.example:80?A", "https://%C3%A9@xn--caf-dma.example:80?A"),
        ("/서울%20", "/%EC%84%9C%EC%9A%B8%20"),
    ] {
        assert_eq!(parse_target(text).unwrap().as_str(), want);
    }
    assert_eq!(parse_host("Café.example:8080").unwrap().as_str(), "xn--caf-dma.example");
}

#[test]
fn a_target_that_clients_would_read_differently_is_refused() {
    for text in [
        "",
        "a.example",
        "javascript:alert(1)",
        "//a.example",
        "/\\a.example",
        "/\t/a.example",
        "https:a.example",
        "https:///a.example",
        "https://a.example\\@b.example",
        "https://a.example /x",
        "https://a.example:99999",
        "https://1.2.3.4.5",
        "https://xn--0.example",
        "https://a.example/\r\nX: 1",
    ] {
        assert!(parse_target(text).is_err(), "{text:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_browser_reaches_the_host_that_was_typed(text in "https?://([aAxn01é.。:@/?#% \"\\\\-]|xn--|0x|%41){1,9}") {
        let host = |text: &str| Url::parse(text).map(|url| (url.host_str().map(str::to_owned), url.port()));
        if let Ok(target) = parse_target(&text) {
            prop_assert!(host(&text).is_ok());
            prop_assert_eq!(host(target.as_str()), host(&text));
            prop_assert_eq!(parse_target(target.as_str()), Ok(target));
        }
    }
}
