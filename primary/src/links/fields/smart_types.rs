//! The types of a smart link's fields. Every error here continues a sentence that starts with the field's name.

use std::marker::PhantomData;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use shunt_engine::Target;
use shunt_engine::limits::{FILE_BYTES, TARGET_BYTES};
use utoipa::openapi::{KnownFormat, Object, Type};

use super::destinations::{MAX_ROUTES, MAX_SHARES, MAX_WEIGHT, RouteList, ShareList};
use super::types::{Cell, CellError, FieldType, ReadTime, Shape, text_weight, unsigned_schema};
use crate::links::address::parse_target_of_any_scheme;
use crate::links::password::check_password_hash;

/// A list of objects, which a table holds as JSON.
pub struct JsonList<T>(PhantomData<T>);

pub trait ListValue: std::fmt::Debug + Clone + Default + Eq + Serialize + DeserializeOwned + 'static {
    const EXAMPLE: &'static str;
    const MAX_ITEMS: usize;

    fn item_schema() -> Value;
}

impl<T: ListValue> FieldType for JsonList<T> {
    type Value = T;
    type Json = T;
    const SHAPE: Shape = Shape::ObjectList;
    const EXAMPLE: &str = T::EXAMPLE;
    const CAN_BE_EMPTY: bool = true;

    fn from_json<E>(json: T, _: ReadTime<'_, E>) -> Result<Option<T>, E> {
        Ok(Some(json))
    }

    fn from_cell(cell: &impl Cell) -> Result<Option<T>, CellError> {
        if cell.is_blank() {
            return Ok(Some(T::default()));
        }
        serde_json::from_str(cell.text()).map(Some).map_err(|cause| crate::json::plain_words(cause).into())
    }

    fn write_cell(value: &T, cell: &mut String) {
        if *value != T::default() {
            cell.push_str(&json!(value).to_string());
        }
    }

    /// A short value in JSON takes many times its size once it is parsed.
    fn weight(value: &T) -> usize {
        8 * json!(value).to_string().len()
    }

    fn request_schema() -> Object {
        let mut schema = Object::with_type(Type::Array);
        let extensions = schema.extensions.get_or_insert_default();
        extensions.insert("items".into(), T::item_schema());
        extensions.insert("maxItems".into(), T::MAX_ITEMS.into());
        schema
    }
}

impl ListValue for RouteList {
    const EXAMPLE: &str = r#"[{"when":{"query":{"a":{"regex":"^\\d$"}}},"long_url":"https://route.example/"}]"#;
    const MAX_ITEMS: usize = MAX_ROUTES;

    fn item_schema() -> Value {
        let one_or_many = |item: Value| json!({"anyOf": [item, {"type": "array", "items": item}]});
        let words = one_or_many(json!({"type": "string"}));
        let choices = |names: &[&str]| one_or_many(json!({"type": "string", "enum": names}));
        let regex = json!({"type": "object", "properties": {"regex": {"type": "string"}}, "required": ["regex"]});
        let test = json!({"anyOf": [{"type": "string"}, {"type": "boolean"}, regex]});
        let named = json!({"type": "object", "additionalProperties": one_or_many(test)});
        let when = json!({
            "country": words,
            "language": words,
            "os": choices(&["ios", "android", "windows", "macos", "linux"]),
            "device": choices(&["desktop", "mobile", "tablet"]),
            "bot": {"type": "boolean"},
            "query": named,
            "header": named,
            "cookie": named,
            "scheme": choices(&["http", "https"]),
            "method": words,
            "referrer": words,
            "ip": words,
            "after": {"type": "string"},
            "before": {"type": "string"},
        });
        let properties = json!({"when": {"type": "object", "properties": when}, "long_url": {"type": "string"}});
        json!({"type": "object", "properties": properties, "required": ["when", "long_url"]})
    }
}

impl ListValue for ShareList {
    const EXAMPLE: &str =
        r#"[{"weight":3,"long_url":"https://a.example/"},{"weight":1,"long_url":"https://b.example/"}]"#;
    const MAX_ITEMS: usize = MAX_SHARES;

    fn item_schema() -> Value {
        let weight = json!({"type": "integer", "minimum": 0, "maximum": MAX_WEIGHT});
        let properties = json!({"weight": weight, "long_url": {"type": "string"}});
        json!({"type": "object", "properties": properties, "required": ["weight", "long_url"]})
    }
}

/// A further target of a link.
pub struct Address;

/// It is deserialized as an address that a person has typed. One that is well formed stays as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TypedTarget(pub Target);

impl TryFrom<String> for TypedTarget {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_target_of_any_scheme(&text).map(Self).map_err(|problem| format!("it {problem}"))
    }
}

impl Default for TypedTarget {
    fn default() -> Self {
        Self(Target::none())
    }
}

impl FieldType for Address {
    type Value = TypedTarget;
    type Json = TypedTarget;
    const SHAPE: Shape = Shape::Text { max_bytes: TARGET_BYTES };
    const EXAMPLE: &str = r#""https://over.example/""#;

    fn from_json<E>(json: TypedTarget, _: ReadTime<'_, E>) -> Result<Option<TypedTarget>, E> {
        Ok(Some(json))
    }

    fn from_cell(cell: &impl Cell) -> Result<Option<TypedTarget>, CellError> {
        Ok((!cell.is_blank()).then(|| parse_target_of_any_scheme(cell.text())).transpose()?.map(TypedTarget))
    }

    fn write_cell(value: &TypedTarget, cell: &mut String) {
        cell.push_str(value.0.as_str());
    }

    fn weight(value: &TypedTarget) -> usize {
        text_weight(value.0.as_str())
    }

    fn request_schema() -> Object {
        Object::with_type(Type::String)
    }
}

/// A number of clicks, of at least one. In a table, 0 means no limit, as other products write it.
pub struct ClickLimit;

impl FieldType for ClickLimit {
    type Value = u64;
    type Json = u64;
    const SHAPE: Shape = Shape::Number { max: u64::MAX };
    const EXAMPLE: &str = "500";

    fn from_json<E>(json: u64, _: ReadTime<'_, E>) -> Result<Option<u64>, E> {
        Ok(Some(json))
    }

    fn from_cell(cell: &impl Cell) -> Result<Option<u64>, CellError> {
        Ok(cell.count()?.filter(|&count| count > 0))
    }

    fn check(value: &u64) -> Result<(), String> {
        if *value == 0 { Err("must be at least 1".into()) } else { Ok(()) }
    }

    fn write_cell(value: &u64, cell: &mut String) {
        cell.push_str(&value.to_string());
    }

    fn request_schema() -> Object {
        unsigned_schema(KnownFormat::UInt64).minimum(Some(1)).build()
    }
}

/// Whoever reads a password hashes it before the value is checked. Only a hash passes, so no other text is ever stored.
pub struct PasswordHash;

impl FieldType for PasswordHash {
    type Value = String;
    type Json = String;
    const SHAPE: Shape = Shape::Text { max_bytes: 256 };
    const EXAMPLE: &str = r#""open sesame""#;

    fn from_json<E>(json: String, _: ReadTime<'_, E>) -> Result<Option<String>, E> {
        Ok(Some(json))
    }

    fn from_cell(cell: &impl Cell) -> Result<Option<String>, CellError> {
        Ok((!cell.text().is_empty()).then(|| cell.text().to_owned()))
    }

    fn check(hash: &String) -> Result<(), String> {
        check_password_hash(hash)
    }

    fn write_cell(_: &String, _: &mut String) {}

    fn weight(hash: &String) -> usize {
        text_weight(hash)
    }

    fn request_schema() -> Object {
        Object::with_type(Type::String)
    }
}

/// The bytes of a file. JSON has them in Base64.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileContent(pub Vec<u8>);

impl Serialize for FileContent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_str(&BASE64_STANDARD.encode(&self.0)),
            false => serializer.serialize_bytes(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for FileContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Vec::deserialize(deserializer).map(Self);
        }
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map(Self)
            .map_err(|_| D::Error::custom("it is not Base64"))
    }
}

impl FieldType for FileContent {
    type Value = Self;
    type Json = Self;
    const SHAPE: Shape = Shape::Text { max_bytes: 2 * FILE_BYTES };
    const EXAMPLE: &str = r#""e30=""#;

    fn from_json<E>(json: Self, _: ReadTime<'_, E>) -> Result<Option<Self>, E> {
        Ok(Some(json))
    }

    fn from_cell(_: &impl Cell) -> Result<Option<Self>, CellError> {
        Ok(None)
    }

    fn check(content: &Self) -> Result<(), String> {
        if content.0.len() > FILE_BYTES { Err(format!("is larger than {} KiB", FILE_BYTES / 1024)) } else { Ok(()) }
    }

    fn write_cell(_: &Self, _: &mut String) {}

    fn weight(content: &Self) -> usize {
        2 * content.0.len()
    }

    fn request_schema() -> Object {
        Object::with_type(Type::String)
    }
}
