//! The routes by which a person signs in through an identity provider. They need no key.

use std::sync::Arc;

use axum::Extension;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use shunt_primary::rfc_3339;
use shunt_service::sign_in::{self, Returned, SignInConfig, Started};
use utoipa::ToSchema;

use crate::app::App;
use crate::auth::Client;
use crate::http::{Json, Problem, SmallFields};

#[derive(Serialize, ToSchema)]
pub(super) struct SignInOffer {
    /// The host of the identity provider. It is null if there is none, so that only keys work.
    provider: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SignInStart {
    /// The page that the provider sends the browser back to. The provider must know it.
    redirect_uri: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct StartedSignIn {
    /// Send the browser here.
    url: String,
    /// The provider sends this back. Do not go on if it sends anything else.
    state: String,
    /// Keep it secret until the sign-in is finished.
    verifier: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SignInFinish {
    /// The code that the provider has sent back.
    code: String,
    verifier: String,
    redirect_uri: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct FinishedSignIn {
    /// It is used as any other key is.
    key: String,
    expires_at: String,
}

/// Say whether people can sign in through an identity provider
#[utoipa::path(get, path = "/v1/sign-in", responses((status = 200, description = "The provider", body = SignInOffer)))]
pub(super) async fn show_provider(app: App) -> Json<SignInOffer> {
    Json(SignInOffer { provider: app.state.sign_in.as_ref().map(|config| config.provider.name()) })
}

/// Begin a sign-in
#[utoipa::path(post, path = "/v1/sign-in/start", request_body = SignInStart,
    responses((status = 200, description = "Where the browser goes next", body = StartedSignIn)))]
pub(super) async fn start_sign_in(
    app: App,
    Extension(client): Extension<Client>,
    SmallFields(request): SmallFields<SignInStart>,
) -> Result<Json<StartedSignIn>, Problem> {
    let Started { url, state, verifier } = sign_in::start(admit(&app, client)?, request.redirect_uri).await?;
    Ok(Json(StartedSignIn { url, state, verifier }))
}

/// Exchange the provider's code for a key that expires
#[utoipa::path(post, path = "/v1/sign-in/finish", request_body = SignInFinish,
    responses((status = 201, description = "The key", body = FinishedSignIn)))]
pub(super) async fn finish_sign_in(
    app: App,
    Extension(client): Extension<Client>,
    SmallFields(SignInFinish { code, verifier, redirect_uri }): SmallFields<SignInFinish>,
) -> Result<(StatusCode, Json<FinishedSignIn>), Problem> {
    let returned = Returned { code, verifier, redirect_uri };
    let (key, expires_at) = sign_in::finish(&app.context, admit(&app, client)?, returned, client.address).await?;
    Ok((StatusCode::CREATED, Json(FinishedSignIn { key, expires_at: rfc_3339(expires_at) })))
}

/// Each step makes requests to the provider, so their rate is limited.
fn admit(app: &App, client: Client) -> Result<Arc<SignInConfig>, Problem> {
    let no_provider =
        || Problem::new(StatusCode::NOT_FOUND, "provider_not_found", "no identity provider has been set up");
    let config = app.state.sign_in.clone().ok_or_else(no_provider)?;
    app.state.authenticator.admit_sign_in_step(client).map(|()| config)
}
