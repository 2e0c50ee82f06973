//! The requests to an OpenID provider. Each of them blocks.
//!
//! Sign-ins are rare, so nothing is cached. A new signing key then works at once and a withdrawn one stops at once, and
//! no browser is sent to a provider that is down.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use shunt_runtime::outbound::{self, RequestError};
use ureq::http::Response;
use url::{Host, Url, form_urlencoded};

use super::claims::Claims;
use super::id_token::{self, Expected};

/// A sign-in takes four requests, and the dashboard waits 15 seconds for it.
const REQUEST_TIME: Duration = Duration::from_millis(3500);
const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";

pub struct Provider {
    pub issuer: String,
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
}

/// What the browser has brought back from the provider.
pub struct Returned {
    pub code: String,
    pub verifier: String,
    pub redirect_uri: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ProviderError {
    #[error("the identity provider cannot be reached: {0}")]
    Unreachable(#[from] RequestError),
    #[error("the identity provider's {0}")]
    WrongAnswer(String),
    #[error("the identity provider has refused the sign-in: {0:.200}")]
    Refused(String),
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

#[derive(Deserialize)]
struct TokenError {
    error: String,
    error_description: Option<String>,
}

/// Also takes the address of the discovery document, which is what many providers show.
pub fn parse_issuer(text: &str) -> Result<String, &'static str> {
    secure_url(text).ok_or("must be an `https` address, or an `http` one on this machine")?;
    Ok(text.trim_end_matches(DISCOVERY_PATH).trim_end_matches('/').to_owned())
}

/// Whoever can change what comes from these addresses can sign in as anyone.
fn secure_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_local = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "https" || url.scheme() == "http" && is_local).then_some(url)
}

fn endpoint(text: &str) -> Result<Url, ProviderError> {
    secure_url(text).ok_or_else(|| ProviderError::WrongAnswer(format!("address {text:.200} is not an `https` one")))
}

impl Provider {
    /// Returns the issuer's host, by which people know it.
    pub fn name(&self) -> String {
        Url::parse(&self.issuer).ok().and_then(|url| url.host_str().map(String::from)).unwrap_or_default()
    }

    pub(super) fn authorization_url(&self, parameters: &[(&str, String)]) -> Result<String, ProviderError> {
        let mut url = endpoint(&self.discover(&outbound::agent(Some(REQUEST_TIME)))?.authorization_endpoint)?;
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.client_id)
            .append_pair("scope", &self.scopes.join(" "))
            .extend_pairs(parameters);
        Ok(url.into())
    }

    /// Exchanges the code for what the provider says of the person.
    pub(super) fn redeem(&self, returned: &Returned, nonce: &str) -> Result<Claims, ProviderError> {
        let agent = outbound::agent(Some(REQUEST_TIME));
        let metadata = self.discover(&agent)?;
        let tokens = self.fetch_tokens(&agent, &metadata, returned)?;
        let keys = read_json("list of keys", agent.get(endpoint(&metadata.jwks_uri)?.as_str()).call())?;
        let expected = Expected { issuer: &metadata.issuer, client_id: &self.client_id, nonce };
        let mut claims = id_token::verify(&tokens.id_token, keys, &expected)
            .map_err(|problem| ProviderError::WrongAnswer(format!("ID token {problem}")))?;

        // In the code flow many providers give names and groups only here.
        if let Some(address) = &metadata.userinfo_endpoint {
            let bearer = format!("Bearer {}", tokens.access_token);
            let sent = agent.get(endpoint(address)?.as_str()).header("Authorization", bearer).call();
            let more: Claims = read_json("user info", sent)?;
            if more.subject() != claims.subject() {
                return Err(ProviderError::WrongAnswer("user info is about someone else".into()));
            }
            claims.complete_with(more);
        }
        Ok(claims)
    }

    fn discover(&self, agent: &ureq::Agent) -> Result<Metadata, ProviderError> {
        let metadata: Metadata = read_json("configuration", agent.get(self.issuer.clone() + DISCOVERY_PATH).call())?;
        if metadata.issuer.trim_end_matches('/') != self.issuer {
            return Err(ProviderError::WrongAnswer(format!(
                "configuration is for the issuer {:.200}",
                metadata.issuer
            )));
        }
        Ok(metadata)
    }

    fn fetch_tokens(
        &self,
        agent: &ureq::Agent,
        metadata: &Metadata,
        returned: &Returned,
    ) -> Result<Tokens, ProviderError> {
        let mut request = agent.post(endpoint(&metadata.token_endpoint)?.as_str());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", &returned.code),
            ("code_verifier", &returned.verifier),
            ("redirect_uri", &returned.redirect_uri),
            ("client_id", &self.client_id),
        ];
        let methods = &metadata.token_endpoint_auth_methods_supported;
        let takes_basic = methods.is_empty() || methods.iter().any(|method| method == "client_secret_basic");
        match &self.client_secret {
            Some(secret) if takes_basic => request = request.header("Authorization", basic(&self.client_id, secret)),
            Some(secret) => form.push(("client_secret", secret)),
            None => {}
        }
        match request.send_form(form) {
            Ok(mut refusal) if refusal.status().is_client_error() => {
                let body = refusal.body_mut().read_to_vec().unwrap_or_default();
                Err(match serde_json::from_slice::<TokenError>(&body) {
                    Ok(TokenError { error, error_description }) => {
                        ProviderError::Refused(error_description.unwrap_or(error))
                    }
                    Err(_) => RequestError::Status(refusal.status()).into(),
                })
            }
            sent => read_json("answer with the tokens", sent),
        }
    }
}

/// OAuth encodes both parts as in a form before it joins them.
fn basic(client_id: &str, secret: &str) -> String {
    let parts = [client_id, secret].map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
    format!("Basic {}", BASE64_STANDARD.encode(parts.join(":")))
}

fn read_json<T: DeserializeOwned>(
    what: &str,
    sent: Result<Response<ureq::Body>, ureq::Error>,
) -> Result<T, ProviderError> {
    let body = outbound::body_of(sent).map_err(|error| match error {
        RequestError::Status(status) if status.is_client_error() => {
            ProviderError::WrongAnswer(format!("{what} is refused with {status}"))
        }
        other => other.into(),
    })?;
    serde_json::from_slice(&body).map_err(|_| ProviderError::WrongAnswer(format!("{what} cannot be read")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuer_is_reached_over_tls_unless_it_is_on_this_machine() {
        for given in ["https://id.example/", "https://id.example/.well-known/openid-configuration"] {
            assert_eq!(parse_issuer(given).as_deref(), Ok("https://id.example"));
        }
        assert!(parse_issuer("http://127.0.0.1:9000").is_ok());
        for given in ["http://id.example", "id.example", "javascript://localhost/"] {
            assert!(parse_issuer(given).is_err(), "{given}");
        }
    }
}
