//! A link's routes and its split, as values. JSON has them as people write them, and postcard as they were checked.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use shunt_engine::{Route, RouteCompiler, Share, Target, When};

use crate::json::{Object, wrong_value_words};
use crate::links::address::parse_target_of_any_scheme;

/// There is room for a route for each country.
pub(super) const MAX_ROUTES: usize = 256;
pub(super) const MAX_SHARES: usize = 100;
pub(super) const MAX_WEIGHT: u32 = 1_000_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RouteList(Vec<StoredRoute>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct StoredRoute {
    /// The conditions in JSON, to be shown.
    when: String,
    route: Route,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRoute {
    when: Object<When>,
    long_url: String,
}

impl RouteList {
    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.iter().map(|stored| &stored.route)
    }
}

impl Serialize for RouteList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.collect_seq(self.0.iter().map(|StoredRoute { when, route }| {
            json!({"when": when.parse::<Value>().unwrap_or_default(), "long_url": route.target})
        }))
    }
}

impl<'de> Deserialize<'de> for RouteList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Vec::deserialize(deserializer).map(Self);
        }
        let mut compiler = RouteCompiler::default();
        let compile = |WrittenRoute { when: Object(when), long_url }| {
            Ok(StoredRoute { route: compiler.compile(&when, read_target(&long_url)?)?, when: json!(when).to_string() })
        };
        read_list(deserializer, "route", MAX_ROUTES, compile).map(Self)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ShareList(pub Vec<Share>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenShare {
    weight: serde_json::Number,
    long_url: String,
}

impl Serialize for ShareList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.collect_seq(self.0.iter().map(|share| json!({"weight": share.weight, "long_url": share.target})))
    }
}

impl<'de> Deserialize<'de> for ShareList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Vec::deserialize(deserializer).map(Self);
        }
        let shares = read_list(deserializer, "share", MAX_SHARES, |WrittenShare { weight, long_url }| {
            let weight =
                weight.as_f64().filter(|weight| weight.fract() == 0.0 && (0.0..=MAX_WEIGHT.into()).contains(weight));
            let weight = weight.ok_or_else(|| format!("`weight` must be a whole number from 0 to {MAX_WEIGHT}"))?;
            Ok(Share { weight: weight as u32, target: read_target(&long_url)? })
        })?;
        if !shares.is_empty() && shares.iter().all(|share| share.weight == 0) {
            return Err(D::Error::custom("at least one weight must be above 0"));
        }
        Ok(Self(shares))
    }
}

fn read_target(text: &str) -> Result<Target, String> {
    parse_target_of_any_scheme(text).map_err(|problem| format!("`long_url` {problem}"))
}

/// An error says which item is at fault.
fn read_list<'de, D: Deserializer<'de>, W: DeserializeOwned, T>(
    deserializer: D,
    noun: &str,
    max_items: usize,
    mut convert: impl FnMut(W) -> Result<T, String>,
) -> Result<Vec<T>, D::Error> {
    let items = Vec::<Value>::deserialize(deserializer)?;
    if items.len() > max_items {
        return Err(D::Error::custom(format!("it has more than {max_items} {noun}s")));
    }
    let converted = (1..).zip(items).map(|(number, item)| {
        let written = serde_json::from_value(item).map_err(|cause| {
            let cause = cause.to_string();
            wrong_value_words(&cause).map_or(cause, |words| format!("a value {words}"))
        });
        written.and_then(|Object(written)| convert(written)).map_err(|cause| format!("in {noun} {number}, {cause}"))
    });
    converted.collect::<Result<_, _>>().map_err(D::Error::custom)
}
