//! Signs people in by OpenID Connect, with the code flow and PKCE.
//!
//! No node remembers a sign-in that has begun. The page keeps a random verifier, from which the challenge, the state and
//! the nonce all follow. So a sign-in may begin on one node and end on another, also across a failover.

mod claims;
mod grant;
mod id_token;
mod provider;

use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use shunt_engine::UnixSeconds;
use shunt_primary::accounts::{self, NewSignIn};
use shunt_primary::{Error, Id, Refusal, Unavailable, random_bytes};
use tokio::sync::Semaphore;
use url::Url;

use self::claims::Claims;
pub use self::grant::Grant;
pub use self::provider::{Provider, ProviderError, Returned, parse_issuer};
use crate::context::{Context, blocking};

/// Anyone can begin a sign-in, so a provider that hangs must not take all the threads that other requests need.
static PROVIDER_REQUESTS: Semaphore = Semaphore::const_new(16);

pub struct SignInConfig {
    pub provider: Provider,
    /// The first that matches decides.
    pub grants: Vec<Grant>,
    pub lifetime_seconds: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Provider(#[from] ProviderError),
}

pub struct Started {
    /// The page of the provider that the browser is to open.
    pub url: String,
    /// The provider sends this back.
    pub state: String,
    pub verifier: String,
}

pub async fn start(config: Arc<SignInConfig>, redirect_uri: String) -> Result<Started, SignInError> {
    Url::parse(&redirect_uri).map_err(|_| Error::invalid("redirect_uri", "is not an address"))?;
    let verifier = BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>());
    let state = derive("state", &verifier);
    let parameters = [
        ("redirect_uri", redirect_uri),
        ("state", state.clone()),
        ("nonce", derive("nonce", &verifier)),
        ("code_challenge", derive("", &verifier)),
        ("code_challenge_method", "S256".into()),
    ];
    let url = ask_provider(move || config.provider.authorization_url(&parameters)).await?;
    Ok(Started { url, state, verifier })
}

/// Returns a key for the person, and when it expires.
pub async fn finish(
    context: &Context,
    config: Arc<SignInConfig>,
    returned: Returned,
    address: IpAddr,
) -> Result<(String, UnixSeconds), SignInError> {
    let shared = Arc::clone(&config);
    let claims = ask_provider(move || shared.provider.redeem(&returned, &derive("nonce", &returned.verifier))).await?;
    let person = accounts::person_id(&config.provider.issuer, claims.subject());
    let outcome = grant_access(context, &config, &claims, person, address).await;
    if matches!(outcome, Err(Error::Refused(_))) {
        context.write_config(move |changes| accounts::revoke_after_refusal(changes, person)).await?;
    }
    Ok(outcome?)
}

async fn grant_access(
    context: &Context,
    config: &SignInConfig,
    claims: &Claims,
    person: Id,
    address: IpAddr,
) -> Result<(String, UnixSeconds), Error> {
    let name = claims.display_name();
    let Some(grant) = config.grants.iter().find(|grant| grant.matches(claims)).cloned() else {
        let seen = config.grants.iter().map(|grant| grant.describe_claim(claims));
        tracing::info!("no --oidc-grant matches {name}: {}", seen.unique().join("; "));
        return Err(Refusal::Forbidden(format!("{name} has been given no access here; ask the admin")).into());
    };
    let scope = grant.scope;
    let account = context.run_blocking(move |backend| grant.find_account(backend.primary.reads())).await?;
    let new = NewSignIn { person, name, account, scope, address, lifetime_seconds: config.lifetime_seconds };
    context.write_config(move |changes| accounts::sign_in(changes, new)).await
}

async fn ask_provider<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ProviderError> + Send + 'static,
) -> Result<T, SignInError> {
    let permit = PROVIDER_REQUESTS.try_acquire().map_err(|_| Error::from(Unavailable::Busy))?;
    let answer = blocking(move || {
        let _permit = permit;
        work()
    });
    Ok(answer.await?.inspect_err(|error| tracing::warn!("a sign-in has failed: {error}"))?)
}

/// With no purpose, this is PKCE's `S256`.
fn derive(purpose: &str, verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::new_with_prefix(purpose).chain_update(verifier).finalize())
}
