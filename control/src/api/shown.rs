//! A link as the API shows it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shunt_engine::{Host, Status, Target, UnixSeconds};
use shunt_primary::{Kept, rfc_3339};
use utoipa::ToSchema;

use crate::short_url::BaseUrl;

const ESCAPED_IN_ROUTE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// [`shunt_engine::State`], for the document.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Active,
    Scheduled,
    Expired,
    Disabled,
    Deleted,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Link {
    code: String,
    short_url: String,
    #[schema(value_type = String)]
    long_url: Target,
    #[schema(value_type = Option<String>)]
    domain: Option<Host>,
    #[schema(value_type = State)]
    state: shunt_engine::State,
    created_at: String,
    starts_at: Option<String>,
    expires_at: Option<String>,
    #[schema(value_type = u16)]
    redirect_status: Status,
    max_age: Option<u32>,
    forward_query: bool,
    ignore_case: bool,
    pattern: bool,
    track: bool,
    disabled: bool,
    /// Why the admin or a rule disabled it.
    takedown: Option<String>,
    /// Its owner's id, or `admin`.
    account: String,
    title: Option<String>,
    tags: Vec<String>,
    #[schema(value_type = Option<Object>)]
    metadata: Option<Value>,
}

impl Link {
    pub fn new(link: Kept, base_url: &BaseUrl, now: UnixSeconds) -> Self {
        let Kept { key, target, rules, details, .. } = link;
        Self {
            code: key.code.to_text(),
            short_url: base_url.short_url(&key),
            long_url: target,
            domain: key.host,
            state: rules.state(now),
            created_at: rfc_3339(details.created_at),
            starts_at: rules.starts_at.map(rfc_3339),
            expires_at: rules.expires_at.map(rfc_3339),
            redirect_status: rules.status,
            max_age: rules.max_age,
            forward_query: rules.forward_query,
            ignore_case: rules.ignore_case,
            pattern: rules.pattern_rank.is_some(),
            track: !rules.untracked,
            disabled: rules.disabled,
            takedown: details.takedown,
            account: details.owner.to_string(),
            title: details.title,
            tags: details.tags,
            metadata: details.metadata.and_then(|text| serde_json::from_str(&text).ok()),
        }
    }

    pub fn route(&self) -> String {
        let query = self.domain.as_ref().map_or(String::new(), |host| format!("?domain={}", host.as_str()));
        // With its leading slash, a code is not taken for the route of that name.
        let code = if self.code == "batch" { "/batch" } else { &self.code };
        format!("/v1/links/{}{query}", utf8_percent_encode(code, ESCAPED_IN_ROUTE))
    }
}
