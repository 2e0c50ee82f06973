//! The flags by which `shunt link edit` and `shunt link delete` choose many links.

use serde::Serialize;
use serde_json::{Value, json};
use shunt_daemon::UsageError;

use crate::api::ApiCall;

/// Each value is sent under its own name.
#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Without a code, these and --tag and --domain choose the links")]
pub struct BulkFlags {
    /// Words that must all be in the code, the target, the title or a tag; quote a phrase
    #[arg(long = "search", short = 'q', value_name = "TEXT", conflicts_with = "code")]
    q: Option<String>,
    #[arg(long, value_parser = ["active", "scheduled", "expired", "disabled"], conflicts_with = "code")]
    state: Option<String>,
    /// Whose links [default: the key's own]
    #[arg(long, value_name = "ID", conflicts_with = "code")]
    account: Option<String>,
    /// No visit since this date or RFC 3339 time
    #[arg(long, value_name = "TIME", conflicts_with = "code")]
    unvisited_since: Option<String>,
    /// Take all the links
    #[arg(long, conflicts_with = "code")]
    #[serde(skip)]
    all: bool,
    /// Count them, and change nothing
    #[arg(long, conflicts_with = "code")]
    #[serde(skip)]
    dry_run: bool,
}

impl BulkFlags {
    /// With no `change`, the links are deleted.
    pub fn into_call(
        self,
        tag: Option<String>,
        domain: Option<String>,
        change: Option<Value>,
    ) -> Result<ApiCall, UsageError> {
        let chooses_some =
            [&self.q, &self.state, &self.unvisited_since, &tag, &domain].iter().any(|part| part.is_some());
        if !chooses_some && !self.all {
            return Err(UsageError::new(
                "name a link's code, or choose links with a flag such as --tag, or with --all",
            ));
        }
        let mut filter = json!(self);
        filter["tag"] = json!(tag);
        filter["domain"] = json!(domain);
        let body = json!({"filter": filter, "delete": change.is_none(), "change": change, "dry_run": self.dry_run});
        Ok(ApiCall::new("POST", &["bulk"]).with_body(body).repeated())
    }
}
