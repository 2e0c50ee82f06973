//! JSON as the API reads and writes it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use shunt_engine::UnixSeconds;

use crate::error::Error;

/// Every error names the field at fault.
pub fn read_object<T: DeserializeOwned>(object: Map<String, Value>) -> Result<T, Error> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        let message = error.inner().to_string();
        if let Some(missing) = message.strip_prefix("missing field ") {
            return Error::invalid(missing.trim_matches('`'), "is required");
        }
        let field = match error.path().iter().next() {
            Some(serde_path_to_error::Segment::Map { key }) => key.as_str(),
            _ => "body",
        };
        match message.starts_with("unknown field") {
            true => Error::invalid(field, "is not a known field"),
            false => Error::invalid(field, format!("is wrong: {message:.200}")),
        }
    })
}

/// For a field whose null, which clears it, differs from its absence.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub fn rfc_3339(seconds: UnixSeconds) -> String {
    let time = seconds.try_into().ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.unwrap_or(jiff::Timestamp::MAX).to_string()
}
