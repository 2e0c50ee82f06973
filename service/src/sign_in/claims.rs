//! What a provider says of a person.

use serde::Deserialize;
use serde_json::{Map, Value};

/// A name and an address are each cut to this many characters.
const MAX_NAME_CHARACTERS: usize = 100;

#[derive(Debug, Deserialize)]
pub(super) struct Claims {
    sub: String,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Claims {
    pub fn subject(&self) -> &str {
        &self.sub
    }

    /// Adds the claims that this lacks.
    pub fn complete_with(&mut self, mut more: Self) {
        // A provider has vouched for one address, and not for whichever the other source names.
        if self.text("email").is_some_and(|own| more.text("email") != Some(own)) {
            more.others.remove("email_verified");
        }
        for (name, value) in more.others {
            self.others.entry(name).or_insert(value);
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.others.get(name)?.as_str().filter(|text| !text.trim().is_empty())
    }

    /// Returns each value of a claim as text. A name with dots may also be a path into objects.
    pub fn values(&self, name: &str) -> Vec<String> {
        if name == "sub" {
            return vec![self.sub.clone()];
        }
        let nested = || {
            let (first, rest) = name.split_once('.')?;
            rest.split('.').try_fold(self.others.get(first)?, |value, member| value.get(member))
        };
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match self.others.get(name).or_else(nested) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(values)) => values.iter().map(as_text).collect(),
            Some(value) => vec![as_text(value)],
        }
    }

    /// Many providers let a person enter any address.
    pub fn has_verified_email(&self) -> bool {
        self.values("email_verified") == ["true"]
    }

    /// Returns one line such as `Ada Lovelace (ada@example.com)`.
    pub fn display_name(&self) -> String {
        let one_line = |text: &str| -> String {
            text.trim().chars().filter(|character| !character.is_control()).take(MAX_NAME_CHARACTERS).collect()
        };
        // Some providers never say whether an address is verified, so only a plain no counts here.
        let email = self.text("email").filter(|_| self.values("email_verified") != ["false"]);
        let login = email.or(self.text("preferred_username"));
        match (self.text("name"), login) {
            (Some(name), Some(login)) if name != login => format!("{} ({})", one_line(name), one_line(login)),
            (name, login) => one_line(name.or(login).unwrap_or(&self.sub)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claims(value: Value) -> Claims {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_person_is_named_by_the_best_claims_on_one_line() {
        for (given, name) in [
            (json!({"sub": "1", "name": "Ada\nL", "email": "a@x.example"}), "AdaL (a@x.example)"),
            (json!({"sub": "1", "name": " ", "preferred_username": "ada"}), "ada"),
            (json!({"sub": "1", "name": "Wes", "email": "a@x.example", "email_verified": false}), "Wes"),
            (json!({"sub": "1", "name": 7}), "1"),
        ] {
            assert_eq!(claims(given).display_name(), name);
        }
    }

    #[test]
    fn an_address_is_not_verified_by_what_is_said_of_another() {
        for (other, is_verified) in [("a@x.example", true), ("b@x.example", false)] {
            let mut own = claims(json!({"sub": "1", "email": "a@x.example"}));
            own.complete_with(claims(json!({"sub": "1", "email": other, "email_verified": true})));
            assert_eq!(own.has_verified_email(), is_verified);
        }
    }
}
