//! `shunt person`.

use crate::api::ApiCall;

#[derive(clap::Subcommand)]
pub enum PersonCommand {
    /// List the people who have signed in
    List,
    /// End all of a person's sign-ins, at once
    Revoke { id: String },
}

impl From<PersonCommand> for ApiCall {
    fn from(command: PersonCommand) -> Self {
        match command {
            PersonCommand::List => ApiCall::new("GET", &["people"])
                .with_table("people", &["id", "account", "scope", "sign_ins", "signed_in_at", "name"]),
            PersonCommand::Revoke { id } => ApiCall::new("DELETE", &["people", &id, "sign-ins"]),
        }
    }
}
