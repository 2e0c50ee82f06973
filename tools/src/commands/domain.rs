//! `shunt domain`.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::api::{self, ApiCall, ApiCommand, MissingData};
use crate::client::Client;

#[derive(clap::Subcommand)]
pub enum DomainCommand {
    /// Add a domain; an account must first put its challenge into the DNS
    Add {
        host: String,
        #[command(flatten)]
        settings: DomainSettings,
    },
    /// Show the DNS record that proves a domain to be the account's
    Challenge { host: String },
    /// Show a domain
    Get { host: String },
    /// List the domains
    List,
    /// Change a domain
    Edit {
        host: String,
        #[command(flatten)]
        settings: DomainSettings,
        /// Answer a miss with 404 again
        #[arg(long, conflicts_with = "fallback_url")]
        no_fallback: bool,
        /// Delete the link for the domain's root
        #[arg(long, conflicts_with = "root_url")]
        no_root: bool,
    },
    /// Get a new certificate for a domain by ACME, whether or not it is due
    Renew { host: String },
    /// Remove a domain; its links stay, but its files are deleted
    Remove { host: String },
}

#[derive(clap::Args, Serialize)]
pub struct DomainSettings {
    /// Where a miss goes
    #[arg(long, value_name = "URL")]
    fallback_url: Option<String>,
    /// Where the domain's root goes
    #[arg(long, value_name = "URL")]
    root_url: Option<String>,
    /// Whether links with no domain are kept from answering on it [default when added: true, but false for the host of the base URL]
    #[arg(long, value_name = "BOOL")]
    isolated: Option<bool>,
}

pub fn run(mut arguments: ApiCommand<DomainCommand>) -> Result<()> {
    let is_new = matches!(arguments.command, DomainCommand::Add { .. });
    if let DomainCommand::Add { host, settings } | DomainCommand::Edit { host, settings, .. } = &mut arguments.command
        && settings.isolated.unwrap_or(is_new)
    {
        let missing_data = if is_new { MissingData::Create } else { MissingData::Refuse };
        let links = api::with_client(&arguments.location, missing_data, |client| Ok(links_at_stake(client, host)))?;
        match (links, settings.isolated) {
            (None, _) => {}
            (Some(links), Some(_)) => tracing::warn!(
                "{host} is the host of the base URL, so isolating it breaks {links} with no domain, and every new one; \
                 `shunt domain edit {host} --isolated false` takes that back"
            ),
            (Some(links), None) => {
                settings.isolated = Some(false);
                tracing::warn!(
                    "{host} is the host of the base URL, so it is added without isolation; \
                     `--isolated true` would break {links} with no domain"
                );
            }
        }
    }
    api::run(arguments)
}

/// Returns words such as "3 short links" if the host is that of the base URL. A server that cannot tell, as an earlier
/// release cannot, gives `None`, and the request that follows reports whatever else is wrong.
fn links_at_stake(client: &Client, host: &str) -> Option<String> {
    let preview = ApiCall::new("GET", &["domains", host, "isolation"]).send(client).ok()?;
    let links = preview["links"].as_u64()?;
    let bound = if preview["at_least"] == true { "at least " } else { "" };
    Some(format!("{bound}{links} short link{}", if links == 1 { "" } else { "s" }))
}

impl From<DomainCommand> for ApiCall {
    fn from(command: DomainCommand) -> Self {
        match command {
            DomainCommand::Add { host, settings } => {
                let mut body = json!(settings);
                body["domain"] = host.into();
                ApiCall::new("POST", &["domains"]).with_body(body)
            }
            DomainCommand::List => {
                ApiCall::new("GET", &["domains"]).with_table("domains", &["domain", "isolated", "fallback_url"])
            }
            DomainCommand::Edit { host, settings, no_fallback, no_root } => ApiCall::new("PATCH", &["domains", &host])
                .with_body(json!(settings))
                .with_cleared(no_fallback.then(|| "fallback_url".to_owned()).as_slice())
                .with_cleared(no_root.then(|| "root_url".to_owned()).as_slice()),
            DomainCommand::Challenge { host } => ApiCall::new("GET", &["domains", &host, "challenge"]),
            DomainCommand::Get { host } => ApiCall::new("GET", &["domains", &host]),
            DomainCommand::Renew { host } => ApiCall::new("POST", &["domains", &host, "renew"]),
            DomainCommand::Remove { host } => ApiCall::new("DELETE", &["domains", &host]),
        }
    }
}
