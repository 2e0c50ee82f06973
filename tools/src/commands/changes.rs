//! `shunt changes`, `shunt undo` and `shunt audit`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::{self, ApiCall, MissingData, tables};
use crate::location::Location;
use crate::stdout;

/// An audit entry shows this many of its subjects, unless JSON is asked for.
const SHOWN_SUBJECTS: usize = 3;

#[derive(clap::Args)]
pub struct ListArguments {
    /// Only what this account has done, or `admin`
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// An action such as link.sync, or a kind such as link
    #[arg(long)]
    action: Option<String>,
    /// A link such as go.example/spring, a file, a list, a ruleset or a domain
    #[arg(long)]
    subject: Option<String>,
    /// A date in UTC, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// A date, which is included, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    location: Location,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UndoArguments {
    /// The id that `shunt changes` shows
    id: String,
    #[command(flatten)]
    location: Location,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl ListArguments {
    fn list(&self, route: &str, rows_field: &'static str, columns: &'static [&'static str]) -> Result<()> {
        let call = ApiCall::new("GET", &[route])
            .with_parameter("account", self.account.as_ref())
            .with_parameter("action", self.action.as_ref())
            .with_parameter("subject", self.subject.as_ref())
            .with_parameter("from", self.from.as_ref())
            .with_parameter("to", self.to.as_ref())
            .with_table(rows_field, columns)
            .with_text_rows(shorten)
            .paged(self.limit);
        api::call_and_print(&call, &self.location, self.json)
    }
}

fn shorten(row: &mut Value) {
    if row["counts"].is_object() {
        row["counts"] = describe_counts(&row["counts"]).into();
    }
    if let Some(subjects) = row["subjects"].as_array_mut().filter(|subjects| subjects.len() > SHOWN_SUBJECTS) {
        let more = subjects.drain(SHOWN_SUBJECTS..).count();
        subjects.push(format!("and {more} more").into());
    }
}

fn describe_counts(counts: &Value) -> String {
    let nonzero = counts.as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    let parts: Vec<_> = nonzero
        .map(|(name, count)| if name == "rules" && *count == 1 { "1 rule".into() } else { format!("{count} {name}") })
        .collect();
    if parts.is_empty() { "nothing".into() } else { parts.join(", ") }
}

pub fn list(arguments: &ListArguments) -> Result<()> {
    arguments.list("changes", "changes", &["id", "at", "account", "action", "subject", "counts", "state", "person"])
}

pub fn audit(arguments: &ListArguments) -> Result<()> {
    arguments.list("audit", "entries", &["at", "account", "person", "action", "subjects", "change", "counts", "detail"])
}

pub fn undo(UndoArguments { id, location, json }: &UndoArguments) -> Result<()> {
    let call = ApiCall::new("POST", &["changes", id, "undo"]);
    let mut left_alone = Vec::new();
    let mut answer = api::with_client(location, MissingData::Refuse, |client| {
        loop {
            let mut answer = call.send(client)?;
            left_alone.append(answer["left_alone"].as_array_mut().unwrap_or(&mut Vec::new()));
            if answer["done"] != false {
                return Ok(answer);
            }
            tracing::info!("{} so far; if this is stopped, run it again", describe_counts(&answer["counts"]));
        }
    })?;
    answer["left_alone"] = json!(left_alone);
    if *json {
        return stdout::print(&format!("{answer}\n"));
    }
    let mut text = format!("undone: {}", describe_counts(&answer["counts"]));
    if answer["left_alone_count"] != 0 {
        text +=
            &format!("; {} left alone (undo the later changes, and then this one again)", answer["left_alone_count"]);
    }
    text += &format!("; `shunt undo {}` takes this back\n", answer["change"].as_str().unwrap_or_default());
    stdout::print(&(text + &tables::left_alone(&answer)))
}
