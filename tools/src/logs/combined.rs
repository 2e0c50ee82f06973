//! The combined log format, with a host before it or further fields after it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Fields;

/// The words by which caches tell how they answered.
const CACHE_WORDS: [&str; 13] = [
    "hit",
    "miss",
    "stale",
    "updating",
    "expired",
    "revalidated",
    "bypass",
    "pass",
    "dynamic",
    "refreshhit",
    "refresh",
    "originshieldhit",
    "hitpass",
];

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""((?:[^"\\]|\\.)*)""#;
    let pattern = format!(r"(?-u)^(?:(\S+) )?(\S+) \S+ \S+ \[([^\]]+)\] {quoted} (\d+) \S+ {quoted} {quoted}(.*)$");
    Regex::new(&pattern).expect("a test uses it")
});

pub(super) fn read(line: &str) -> Result<Fields, String> {
    let found = LINE.captures(line.as_bytes()).ok_or("it is neither in the combined format nor a JSON object")?;
    let [host, address, time, request, status, referrer, agent, rest] =
        [1, 2, 3, 4, 5, 6, 7, 8].map(|at| found.get(at).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned()));
    let request = request.unwrap_or_default();
    let mut words = request.split(' ').map(str::to_owned);
    let is_cache_word = |word: &&str| CACHE_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word));
    let rest = rest.unwrap_or_default();
    // Words with a dot or a slash in them are parts of addresses.
    let cache: Vec<&str> = rest.split([' ', '\t', '"', ',', '=', '_', '-']).filter(is_cache_word).collect();
    let cache = (!cache.is_empty()).then(|| cache.join(" "));
    Ok(Fields {
        time,
        method: words.next(),
        host,
        target: words.next(),
        status,
        cache,
        address,
        agent,
        referrer,
        purpose: None,
    })
}
