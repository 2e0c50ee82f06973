//! Google Safe Browsing, by the `urls.search` method of version 5. It sends Google each whole address.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use prost::Message;
use shunt_runtime::outbound;
use xxhash_rust::xxh3::xxh3_128;

use super::{Reputation, time_left};
use crate::links::service_url;

/// The method's own limit.
const URLS_PER_REQUEST: usize = 50;
/// They go in the query, which servers bound. A longer address is cut: its host and first segments decide.
const URL_BYTES: usize = 2000;
const QUERY_BYTES: usize = 4000;
const CACHED: usize = 100_000;
const LONGEST_CACHED: Duration = Duration::from_secs(24 * 3600);

/// The service answers in protobuf alone.
#[derive(Message)]
struct SearchUrlsResponse {
    #[prost(message, repeated, tag = 1)]
    threats: Vec<ThreatUrl>,
    #[prost(message, optional, tag = 2)]
    cache_duration: Option<Seconds>,
}

#[derive(Message)]
struct ThreatUrl {
    #[prost(int32, repeated, tag = 2)]
    threat_types: Vec<i32>,
}

#[derive(Message)]
struct Seconds {
    #[prost(int64, tag = 1)]
    seconds: i64,
}

pub struct SafeBrowsing {
    agent: ureq::Agent,
    url: String,
    key: String,
    /// The reference obliges a client to keep each verdict for as long as its answer says.
    cache: Mutex<HashMap<u128, (Instant, Option<&'static str>)>>,
}

impl SafeBrowsing {
    pub const SERVICE: &str = "https://safebrowsing.googleapis.com";

    pub fn new(service: &str, key: String) -> Result<Self, String> {
        let url = format!("{}/v5/urls:search", service_url(service)?.trim_end_matches('/'));
        Ok(Self { agent: outbound::agent(None), url, key, cache: Mutex::default() })
    }

    fn cached(&self, address: &str) -> Option<Option<&'static str>> {
        let cache = self.cache.lock().expect("no holder panics");
        cache.get(&xxh3_128(address.as_bytes())).filter(|(until, _)| Instant::now() < *until).map(|&(_, threat)| threat)
    }

    /// Adds a verdict for each address to `found`.
    fn search<'a>(
        &self,
        addresses: &[&'a str],
        deadline: Instant,
        found: &mut HashMap<&'a str, Option<&'static str>>,
    ) -> Result<(), String> {
        let cut = |address: &&'a str| &address[..address.len().min(URL_BYTES)];
        let is_too_long = addresses.iter().map(cut).map(str::len).sum::<usize>() > QUERY_BYTES;
        if !is_too_long {
            let request = self.agent.get(&self.url).config().timeout_global(Some(time_left(deadline)?)).build();
            let request =
                request.header("X-Goog-Api-Key", &self.key).query_pairs(addresses.iter().map(|url| ("urls", cut(url))));
            let body = outbound::body_of(request.call())?;
            let answer =
                SearchUrlsResponse::decode(&body[..]).map_err(|error| format!("its answer is wrong: {error}"))?;
            if answer.threats.is_empty() || addresses.len() == 1 {
                let threat = answer.threats.first().map(|threat| name_of(threat.threat_types.first()));
                let seconds = answer.cache_duration.map_or(0, |duration| duration.seconds.max(0) as u64);
                self.remember(addresses, threat, Duration::from_secs(seconds).min(LONGEST_CACHED));
                found.extend(addresses.iter().map(|&address| (address, threat)));
                return Ok(());
            }
        }
        // A threat may name only a part of an address, such as a parent domain, so halving finds whose it is.
        let (first, second) = addresses.split_at(addresses.len() / 2);
        self.search(first, deadline, found).and_then(|()| self.search(second, deadline, found))
    }

    fn remember(&self, addresses: &[&str], threat: Option<&'static str>, duration: Duration) {
        let (mut cache, now) = (self.cache.lock().expect("no holder panics"), Instant::now());
        if cache.len() >= CACHED {
            cache.clear();
        }
        cache.extend(addresses.iter().map(|address| (xxh3_128(address.as_bytes()), (now + duration, threat))));
    }
}

fn name_of(threat_type: Option<&i32>) -> &'static str {
    match threat_type {
        Some(1) => "malware (Google Safe Browsing)",
        Some(2) => "social engineering (Google Safe Browsing)",
        Some(3) => "unwanted software (Google Safe Browsing)",
        Some(4) => "a potentially harmful application (Google Safe Browsing)",
        _ => "a threat (Google Safe Browsing)",
    }
}

impl Reputation for SafeBrowsing {
    fn check(&self, addresses: &[&str], deadline: Instant, threats: &mut [Option<String>]) -> Result<(), String> {
        let mut found: HashMap<_, _> =
            addresses.iter().filter_map(|&address| Some((address, self.cached(address)?))).collect();
        let mut unknown: Vec<&str> = addresses.iter().copied().filter(|address| !found.contains_key(address)).collect();
        unknown.sort_unstable();
        unknown.dedup();
        let searched = unknown.chunks(URLS_PER_REQUEST).try_for_each(|chunk| self.search(chunk, deadline, &mut found));
        for (slot, address) in threats.iter_mut().zip(addresses) {
            *slot = found.get(address).copied().flatten().map(str::to_owned);
        }
        searched
    }
}
