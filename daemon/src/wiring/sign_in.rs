//! The identity provider through which people sign in.

use shunt_service::sign_in::{Provider, SignInConfig, parse_issuer};

use crate::keys;
use crate::settings::Settings;
use crate::usage::UsageError;

const DEFAULT_SIGN_IN_SECONDS: u64 = 12 * 3600;
const DEFAULT_SCOPES: [&str; 2] = ["profile", "email"];

/// The provider is not asked anything here, so a node starts while it is down.
pub fn config(settings: &Settings) -> Result<Option<SignInConfig>, UsageError> {
    let (issuer, client_id, grants) = match (&settings.oidc_issuer, &settings.oidc_client_id, &settings.oidc_grant) {
        (None, None, None) => return Ok(None),
        (Some(issuer), Some(client_id), Some(grants)) => (issuer, client_id, grants),
        _ => return Err(UsageError::new("--oidc-issuer, --oidc-client-id and --oidc-grant must be given together")),
    };
    let scopes = settings.oidc_scope.clone().unwrap_or_else(|| DEFAULT_SCOPES.map(String::from).into());
    let provider = Provider {
        issuer: parse_issuer(issuer).map_err(|problem| UsageError::new(format!("--oidc-issuer {problem}")))?,
        client_id: client_id.clone(),
        client_secret: keys::from_variable("SHUNT_OIDC_CLIENT_SECRET")?,
        scopes: ["openid".to_owned()].into_iter().chain(scopes.into_iter().filter(|scope| scope != "openid")).collect(),
    };
    let lifetime_seconds = settings.sign_in_seconds.map_or(DEFAULT_SIGN_IN_SECONDS, |seconds| seconds.get().into());
    Ok(Some(SignInConfig { provider, grants: grants.clone(), lifetime_seconds }))
}
