//! `shunt link`.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};
use shunt_daemon::UsageError;

use super::link_bulk::BulkFlags;
use super::link_fields::{FieldFlags, clearable_field};
use super::stats::Period;
use crate::api::{self, ApiCall, ApiCommand, MissingData};
use crate::stdout;

#[derive(clap::Subcommand)]
pub enum LinkCommand {
    /// Make a link
    Create(NewLink),
    /// Show a link
    Get(LinkName),
    /// List links, the newest or the most clicked first
    List {
        /// Words that must all be in the code, the target, the title or a tag; quote a phrase
        #[arg(long, short = 'q', value_name = "TEXT")]
        search: Option<String>,
        #[arg(long)]
        tag: Option<String>,
        /// [default: all but the deleted]
        #[arg(long, value_parser = ["active", "scheduled", "expired", "disabled", "deleted"])]
        state: Option<String>,
        #[arg(long, value_name = "HOST")]
        domain: Option<String>,
        /// Whose links [default: the key's own]
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        /// Only the links with no visit since this date or RFC 3339 time
        #[arg(long, value_name = "TIME")]
        unvisited_since: Option<String>,
        /// [default: newest]
        #[arg(long, value_parser = ["newest", "clicks"])]
        sort: Option<String>,
        /// Show each link's clicks, as --sort clicks does
        #[arg(long)]
        with_clicks: bool,
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// List the tags, with the number of links that have each
    Tags {
        /// Whose tags [default: the key's own]
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: usize,
    },
    /// Give links to another account
    Transfer(Transfer),
    /// Change a link, or all the links that flags choose. With no code, --tag chooses and does not set
    Edit {
        code: Option<String>,
        /// The link's domain, if it has one
        #[arg(long, value_name = "HOST")]
        domain: Option<String>,
        /// The new target
        #[arg(long, value_name = "URL", alias = "to")]
        long_url: Option<String>,
        #[command(flatten)]
        fields: LinkFields,
        /// Remove a field's value
        #[arg(long, value_name = "FIELD", value_parser = clearable_field())]
        clear: Vec<String>,
        /// With no code: the tags that the links get in place of theirs; may be repeated
        #[arg(long, value_name = "TAG", conflicts_with = "code")]
        set_tag: Vec<String>,
        /// Disable or enable
        #[arg(long, value_name = "BOOL")]
        disabled: Option<bool>,
        #[command(flatten)]
        bulk: BulkFlags,
    },
    /// Take a link down, and keep its record
    Disable(LinkName),
    /// Put a disabled link back up
    Enable(LinkName),
    /// Delete a link, or all the links that flags choose
    Delete {
        code: Option<String>,
        /// The link's domain, if it has one
        #[arg(long, value_name = "HOST")]
        domain: Option<String>,
        #[arg(long, conflicts_with = "code")]
        tag: Option<String>,
        #[command(flatten)]
        bulk: BulkFlags,
    },
    /// List a link's earlier states, with who changed each and when
    History {
        #[command(flatten)]
        link: LinkName,
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Undelete a link, or give it an earlier state
    #[command(visible_alias = "undelete")]
    Restore {
        #[command(flatten)]
        link: LinkName,
        /// A state that `shunt link history` lists
        #[arg(long, value_name = "N")]
        revision: Option<String>,
    },
    /// Write a QR code of a link's short address to standard output
    Qr {
        #[command(flatten)]
        link: LinkName,
        /// [default: svg]
        #[arg(long, value_parser = ["svg", "png"])]
        format: Option<String>,
        /// The width and height [default: 512]
        #[arg(long, value_name = "PIXELS")]
        size: Option<u32>,
    },
    /// Show a link's clicks
    Stats {
        #[command(flatten)]
        link: LinkName,
        #[command(flatten)]
        period: Period,
    },
}

#[derive(Clone, clap::Args)]
pub struct LinkName {
    code: String,
    /// The link's domain, if it has one
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct Transfer {
    /// The links, whoever owns them
    #[arg(required_unless_present = "from", conflicts_with_all = ["from", "tag"])]
    codes: Option<Vec<String>>,
    /// The account that gets them, or `admin`
    #[arg(long, value_name = "ID")]
    to: String,
    /// Take all links of this account, or those with --tag and --domain
    #[arg(long, value_name = "ID")]
    from: Option<String>,
    #[arg(long)]
    tag: Option<String>,
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct NewLink {
    /// The target; a link with the status 404 or 410 has none
    #[arg(required_unless_present = "redirect_status")]
    long_url: Option<String>,
    /// The code [default: minted]
    #[arg(long, value_name = "CODE")]
    alias: Option<String>,
    /// The one host on which the link answers
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
    #[arg(long, value_parser = ["sequence", "random"])]
    code_style: Option<String>,
    #[arg(long, value_name = "N")]
    code_length: Option<u32>,
    /// Show the link from the same request, if there is one, and make no other
    #[arg(long)]
    dedupe: bool,
    #[command(flatten)]
    #[serde(flatten)]
    fields: LinkFields,
}

/// What both a create and an edit can set. Each value is sent under its own name.
#[derive(clap::Args, Serialize)]
pub struct LinkFields {
    /// The link's lifetime, in place of --expires-at
    #[arg(long, value_parser = ["1d", "7d", "30d", "1y", "never"])]
    ttl: Option<String>,
    /// The same in seconds
    #[arg(long, value_name = "N")]
    ttl_seconds: Option<u64>,
    #[command(flatten)]
    #[serde(flatten)]
    declared: FieldFlags,
}

pub fn run(arguments: ApiCommand<LinkCommand>) -> Result<()> {
    let LinkCommand::Qr { link, format, .. } = &arguments.command else {
        return api::call_and_print(&arguments.command.try_into()?, &arguments.location, arguments.json);
    };
    ensure!(!arguments.json, "a QR code is an image, so it cannot be printed as JSON");
    let would_garble = format.as_deref() == Some("png") && std::io::stdout().is_terminal();
    ensure!(!would_garble, "a PNG cannot be shown in a terminal; send it to a file with `> code.png`");
    let show_link = link.clone().call("GET");
    let draw = ApiCall::try_from(arguments.command)?;
    api::with_client(&arguments.location, MissingData::Refuse, |client| {
        // A printed code cannot be taken back, so say what it holds.
        let link = show_link.send(client)?;
        let [address, state] = ["short_url", "state"].map(|field| link[field].as_str().unwrap_or_default());
        stdout::copy(draw.download(client)?)?;
        tracing::info!("the code holds {address}, which is {state}");
        Ok(())
    })
}

impl LinkName {
    /// The code gets a leading slash, so that a code such as `batch` is not taken for a route.
    fn call(self, method: &'static str) -> ApiCall {
        let code = if self.code.starts_with('/') { self.code } else { format!("/{}", self.code) };
        ApiCall::new(method, &["links", &code]).with_parameter("domain", self.domain)
    }
}

/// Returns the body of an edit. Null stands for a field that is cleared.
fn edit_body(
    fields: &LinkFields,
    long_url: Option<String>,
    disabled: Option<bool>,
    clear: &[String],
) -> Map<String, Value> {
    let Value::Object(mut body) = json!(fields) else { unreachable!("the fields are a struct") };
    body.extend([("long_url".into(), json!(long_url)), ("disabled".into(), json!(disabled))]);
    body.retain(|_, value| !value.is_null());
    body.extend(clear.iter().map(|field| (field.clone(), Value::Null)));
    body
}

/// Takes `--tag` out of a bulk edit's body, since there it chooses the links.
fn take_chosen_tag(body: &mut Map<String, Value>, set_tags: Vec<String>) -> Result<Option<String>, UsageError> {
    let chosen = if body.get("tags").is_some_and(Value::is_array) { body.remove("tags") } else { None };
    body.extend((!set_tags.is_empty()).then(|| ("tags".to_owned(), set_tags.into())));
    match chosen.unwrap_or_default() {
        tags if !tags[1].is_null() => {
            Err(UsageError::new("with no code, one --tag chooses the links; --set-tag sets tags"))
        }
        _ if body.is_empty() => Err(UsageError::new("name a link's code, or say what to change in the chosen links")),
        tags => Ok(tags[0].as_str().map(Into::into)),
    }
}

fn show_earlier_state(row: &mut Value) {
    for field in ["state", "redirect_status", "long_url"] {
        row[field] = row["link"][field].clone();
    }
}

impl TryFrom<LinkCommand> for ApiCall {
    type Error = UsageError;

    fn try_from(command: LinkCommand) -> Result<Self, UsageError> {
        Ok(match command {
            LinkCommand::Create(new) => ApiCall::new("POST", &["links"]).with_body(json!(new)),
            LinkCommand::Get(link) => link.call("GET"),
            LinkCommand::List { search, tag, state, domain, account, unvisited_since, sort, with_clicks, limit } => {
                let columns: &[&str] = match with_clicks || sort.as_deref() == Some("clicks") {
                    true => &["code", "domain", "state", "clicks", "title", "long_url"],
                    false => &["code", "domain", "state", "created_at", "title", "long_url"],
                };
                ApiCall::new("GET", &["links"])
                    .with_parameter("q", search)
                    .with_parameter("tag", tag)
                    .with_parameter("state", state)
                    .with_parameter("domain", domain)
                    .with_parameter("account", account)
                    .with_parameter("unvisited_since", unvisited_since)
                    .with_parameter("sort", sort)
                    .with_parameter("with_clicks", with_clicks.then_some(true))
                    .with_table("links", columns)
                    .paged(limit)
            }
            LinkCommand::Tags { account, limit } => ApiCall::new("GET", &["tags"])
                .with_parameter("account", account)
                .with_table("tags", &["tag", "links"])
                .paged(limit),
            LinkCommand::Transfer(transfer) => {
                ApiCall::new("POST", &["transfers"]).with_body(json!(transfer)).repeated()
            }
            LinkCommand::Edit { code, domain, long_url, fields, clear, set_tag, disabled, bulk } => {
                let mut body = edit_body(&fields, long_url, disabled, &clear);
                match code {
                    Some(code) => LinkName { code, domain }.call("PATCH").with_body(body.into()).with_cleared(&clear),
                    None => bulk.into_call(take_chosen_tag(&mut body, set_tag)?, domain, Some(body.into()))?,
                }
            }
            LinkCommand::Disable(link) => link.call("PATCH").with_body(json!({"disabled": true})),
            LinkCommand::Enable(link) => link.call("PATCH").with_body(json!({"disabled": false})),
            LinkCommand::Delete { code: Some(code), domain, .. } => LinkName { code, domain }.call("DELETE"),
            LinkCommand::Delete { code: None, domain, tag, bulk } => bulk.into_call(tag, domain, None)?,
            LinkCommand::History { link, limit } => {
                let columns = &[
                    "revision",
                    "changed_at",
                    "changed_by",
                    "action",
                    "change",
                    "state",
                    "redirect_status",
                    "long_url",
                ];
                let call = link.call("GET").with_segment("history");
                call.with_table("history", columns).with_text_rows(show_earlier_state).paged(limit)
            }
            LinkCommand::Restore { link, revision } => {
                link.call("POST").with_segment("restore").with_parameter("revision", revision)
            }
            LinkCommand::Qr { link, format, size } => {
                link.call("GET").with_segment("qr").with_parameter("format", format).with_parameter("size", size)
            }
            LinkCommand::Stats { link, period } => period.add_to(link.call("GET").with_segment("stats")),
        })
    }
}
