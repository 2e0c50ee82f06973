//! The operator's rules for which people get which rights.

use std::str::FromStr;

use shunt_primary::{Error, Id, Reads, Refusal, Scope, accounts};

use super::claims::Claims;

const SYNTAX: &str =
    "must be `CLAIM=VALUE admin` or `CLAIM=VALUE ACCOUNT SCOPE`, with quotes around a part that has a space";

/// It is written as `groups=ops admin`, or as `email=*@example.com Marketing write`.
#[derive(Debug, Clone)]
pub struct Grant {
    claim: String,
    /// A `*` at its start stands for any text.
    value: String,
    /// The name or the id of an account. It is `None` for the admin.
    account: Option<String>,
    pub(super) scope: Scope,
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words = shlex::split(text).ok_or("has a quote that is not closed")?;
        let (condition, account, scope) = match Vec::from_iter(words.iter().map(String::as_str))[..] {
            [condition, "admin"] => (condition, None, Scope::Admin),
            [_, "admin", _] => return Err("gives a scope to the admin, who has none"),
            [condition, account, "read"] => (condition, Some(account), Scope::Read),
            [condition, account, "write"] => (condition, Some(account), Scope::Write),
            [condition, account, "admin"] => (condition, Some(account), Scope::Admin),
            [_, _] | [_, _, _] => return Err("must end in `admin`, or in an account and `read`, `write` or `admin`"),
            _ => return Err(SYNTAX),
        };
        let parts = condition.split_once('=').filter(|(claim, value)| !claim.is_empty() && !value.is_empty());
        let (claim, value) = parts.ok_or(SYNTAX)?;
        Ok(Self { claim: claim.into(), value: value.into(), account: account.map(String::from), scope })
    }
}

impl Grant {
    pub(super) fn matches(&self, claims: &Claims) -> bool {
        let is_email = self.claim == "email";
        let fold = |text: &str| if is_email { text.to_ascii_lowercase() } else { text.to_owned() };
        let wanted = fold(&self.value);
        let fits = |value: String| wanted.strip_prefix('*').map_or(value == wanted, |end| value.ends_with(end));
        (!is_email || claims.has_verified_email()) && claims.values(&self.claim).iter().any(|value| fits(fold(value)))
    }

    /// Says what the person has in the claim that this looks at, for an operator who wonders why it did not match.
    pub(super) fn describe_claim(&self, claims: &Claims) -> String {
        let caveat = if self.claim == "email" && !claims.has_verified_email() { ", which is not verified" } else { "" };
        format!("`{}` is {:.500}{caveat}", self.claim, format!("{:?}", claims.values(&self.claim)))
    }

    pub(super) fn find_account(&self, reads: &Reads) -> Result<Id, Error> {
        let Some(wanted) = &self.account else { return Ok(Id::ADMIN) };
        let mut found = accounts::list(reads, None, usize::MAX)?;
        found.retain(|account| account.name == *wanted || account.id.to_string() == *wanted);
        let problem = match &found[..] {
            [only] => return Ok(only.id),
            [] => "which does not exist",
            _ => "and several have that name",
        };
        Err(Refusal::Conflict(format!("you are to get the account `{wanted}`, {problem}; tell the admin")).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn matches(condition: &str, mut claims: Value) -> bool {
        claims["sub"] = "7".into();
        format!("{condition} admin").parse::<Grant>().unwrap().matches(&serde_json::from_value(claims).unwrap())
    }

    #[test]
    fn a_claim_matches_as_text_in_a_list_or_in_an_object() {
        assert!(matches("groups=ops", json!({"groups": ["dev", "ops"]})));
        assert!(matches("'groups=Link Admins'", json!({"groups": "Link Admins"})));
        assert!(matches("realm.roles=ops", json!({"realm": {"roles": ["ops"]}})));
        assert!(matches("https://x.example/role=cn=ops", json!({"https://x.example/role": "cn=ops"})));
        assert!(matches("staff=true", json!({"staff": true})));
        assert!(matches("sub=*", json!({})));
        assert!(!matches("groups=ops", json!({"groups": ["devops", "Ops"]})));
        assert!(!matches("groups=*", json!({"groups": null})));
    }

    #[test]
    fn an_address_counts_only_if_it_is_verified() {
        let with = |email: &str, verified: Value| json!({"email": email, "email_verified": verified});
        assert!(matches("email=*@x.example", with("Ada@X.example", true.into())));
        assert!(!matches("email=*@x.example", with("ada@x.example", false.into())));
        assert!(!matches("email=*@x.example", with("ada@x.example", Value::Null)));
        assert!(!matches("email=*@x.example", with("ada@x.example.test", true.into())));
    }

    #[test]
    fn a_grant_that_could_give_more_than_was_meant_is_refused() {
        for text in
            ["admin", "groups admin", "groups= admin", "g=a Acme", "g=a admin read", "g=a Acme all", "g=a b c admin"]
        {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }
}
