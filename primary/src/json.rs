//! JSON as the API reads and writes it.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use shunt_engine::UnixSeconds;

use crate::error::Error;

/// Reads an object as a `T`. Every error names the member at fault.
pub fn read_object<T: DeserializeOwned>(object: Map<String, Value>) -> Result<T, Error> {
    T::deserialize(ValueReader(Value::Object(object))).map_err(|error| match error {
        ReadError::Missing(name) => Error::invalid(name, "is required"),
        ReadError::Unknown(name) => Error::invalid(&name, "is not a known field"),
        ReadError::Wrong { member, cause } => Error::invalid(member.as_deref().unwrap_or("body"), plain_words(cause)),
    })
}

/// Words serde's complaint about a value for people, to follow the value's name. serde itself names Rust's types.
pub(crate) fn plain_words(cause: impl Display) -> String {
    let cause = cause.to_string();
    wrong_value_words(&cause).unwrap_or_else(|| format!("is wrong: {}", short_complaint(&cause)))
}

/// Shortens a complaint of serde's for which [`wrong_value_words`] has no words.
pub fn short_complaint(cause: &str) -> String {
    format!("{:.200}", cause.replace("unknown variant", "unknown value"))
}

/// Returns the words to follow a value's name, if serde's complaint is about its type or range.
pub fn wrong_value_words(cause: &str) -> Option<String> {
    let wrong_value = cause.strip_prefix("invalid type: ").or(cause.strip_prefix("invalid value: "))?;
    let (found, expected) = wrong_value.rsplit_once(", expected ")?;
    let expected = expected.split(" at line ").next().unwrap_or_default();
    let expected = match expected.trim_start_matches("a nonzero ") {
        "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" => {
            // The type's range is wider than the field's, so it would mislead.
            let is_huge =
                |number: &&str| number.trim_matches('`').parse().is_ok_and(|n: f64| n.abs() >= u64::MAX as f64);
            if let Some(number) =
                found.strip_prefix("integer ").or(found.strip_prefix("floating point ").filter(is_huge))
            {
                return Some(format!("cannot be {number:.100}, which is out of its range"));
            }
            "a whole number".to_owned()
        }
        "f32" | "f64" => "a number".into(),
        "a boolean" => "true or false".into(),
        "a sequence" => "a list".into(),
        other if other == "a map" || other.starts_with("struct ") => "an object".into(),
        other if other.starts_with("enum ") => "one of its names".into(),
        other => other.into(),
    };
    let found = match found {
        "sequence" => "a list",
        "map" => "an object",
        scalar => ["integer ", "floating point ", "boolean ", "string "]
            .iter()
            .find_map(|kind| scalar.strip_prefix(kind))
            .unwrap_or(scalar),
    };
    Some(format!("must be {expected}, and not {found:.100}"))
}

/// Takes only an object, where a derived `Deserialize` would also take an array of the members.
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData)).map(Self)
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}

/// Reads a member whose null, which clears it, differs from its absence.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// The name of an object's member. It borrows from the input where it can.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct MemberName<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub fn rfc_3339(seconds: UnixSeconds) -> String {
    timestamp(seconds).to_string()
}

/// A time past the year 9999 becomes the last one that can be shown.
pub(crate) fn timestamp(seconds: UnixSeconds) -> Timestamp {
    let time = seconds.try_into().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.unwrap_or(Timestamp::MAX)
}

/// The error of [`ValueReader`]. serde_json's own error tells these cases apart only by its text.
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("`{0}` is unknown")]
    Unknown(String),
    #[error("{cause}")]
    Wrong { member: Option<String>, cause: serde_json::Error },
}

impl ReadError {
    /// Blames the member that holds the fault. Each enclosing object does so in turn, so the outermost one is named.
    fn within(self, member: String) -> Self {
        match self {
            Self::Missing(name) => Self::Missing(name),
            Self::Unknown(_) => Self::Unknown(member),
            Self::Wrong { cause, .. } => Self::Wrong { member: Some(member), cause },
        }
    }
}

impl From<serde_json::Error> for ReadError {
    fn from(cause: serde_json::Error) -> Self {
        Self::Wrong { member: None, cause }
    }
}

impl de::Error for ReadError {
    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }

    fn unknown_field(name: &str, _expected: &'static [&'static str]) -> Self {
        Self::Unknown(name.to_owned())
    }

    fn custom<T: Display>(message: T) -> Self {
        serde_json::Error::custom(message).into()
    }

    // serde_json words these two in the terms of JSON.
    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        serde_json::Error::invalid_type(found, expected).into()
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        serde_json::Error::invalid_value(found, expected).into()
    }
}

/// Deserializes a value as serde_json does, but walks arrays and objects itself, so that errors are [`ReadError`]s.
struct ValueReader(Value);

impl<'de> Deserializer<'de> for ValueReader {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.0 {
            Value::Object(object) => visitor.visit_map(Members { rest: object.into_iter(), current: None }),
            Value::Array(array) => {
                let length = array.len();
                let mut elements = Elements(array.into_iter());
                let value = visitor.visit_seq(&mut elements)?;
                if elements.0.len() > 0 {
                    return Err(de::Error::invalid_length(length, &"fewer elements in array"));
                }
                Ok(value)
            }
            scalar => Ok(scalar.deserialize_any(visitor)?),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.0.is_object() { self.deserialize_any(visitor) } else { Ok(self.0.deserialize_map(visitor)?) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        Ok(self.0.deserialize_enum(name, variants, visitor)?)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct struct identifier
    }
}

struct Members {
    rest: serde_json::map::IntoIter,
    /// The member whose name has been read, and whose value has not.
    current: Option<(String, Value)>,
}

impl<'de> MapAccess<'de> for Members {
    type Error = ReadError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ReadError> {
        self.current = self.rest.next();
        self.current.as_ref().map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ReadError> {
        let (name, value) = self.current.take().ok_or_else(|| <ReadError as de::Error>::custom("value is missing"))?;
        seed.deserialize(ValueReader(value)).map_err(|error| error.within(name))
    }
}

struct Elements(std::vec::IntoIter<Value>);

impl<'de> SeqAccess<'de> for Elements {
    type Error = ReadError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ReadError> {
        self.0.next().map(|value| seed.deserialize(ValueReader(value))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Tree {
        size: u8,
        children: Option<Vec<Tree>>,
    }

    fn read(value: Value) -> Result<Tree, String> {
        read_object(value.as_object().unwrap().clone()).map_err(|error| error.to_string())
    }

    #[test]
    fn an_error_names_the_member_at_fault() {
        assert_eq!(read(json!({"size": 1, "children": null})), Ok(Tree { size: 1, children: None }));
        for (value, message) in [
            (json!({}), "`size` is required"),
            (json!({"size": 1, "sise": 2}), "`sise` is not a known field"),
            (json!({"size": null}), "`size` must be a whole number, and not null"),
            (json!({"size": [1]}), "`size` must be a whole number, and not a list"),
            (json!({"size": 1, "children": [{}]}), "`size` is required"),
            (json!({"size": 1, "children": [{"size": 300}]}), "`children` cannot be `300`, which is out of its range"),
        ] {
            assert_eq!(read(value), Err(message.to_owned()));
        }
    }
}
