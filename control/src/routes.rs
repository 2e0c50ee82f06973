//! Passes a request to its handler.

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tower_service::Service;

use crate::app::App;
use crate::auth::{Admission, Client};
use crate::http::{Problem, uri_too_long};
use crate::monitoring::{self, Monitor};
use crate::usage::RequestBody;
use crate::{api, dashboard, openapi};

pub(crate) struct Routes {
    /// The routes under `/v1`, which need a key and the open data.
    keyed: Router,
    sign_in: Router,
    /// The routes that every node answers for itself, with no key.
    public: Router,
}

impl Routes {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        let document = async || ([(header::CONTENT_TYPE, "application/json")], openapi::DOCUMENT.as_str());
        let public =
            Router::from(monitoring::routes()).route("/openapi.json", get(document)).merge(dashboard::routes());
        Self {
            keyed: with_fallbacks(api::routes().into()).with_state(()),
            sign_in: with_fallbacks(api::sign_in_routes().into()).with_state(()),
            public: with_fallbacks(public).with_state(monitor),
        }
    }

    pub async fn answer_public(&self, request: Request<RequestBody>) -> Response {
        call(&self.public, request).await
    }

    /// This stands in for layers of the router, each of which would box every request once more.
    pub async fn answer_keyed(&self, app: &App, client: Client, mut request: Request<RequestBody>) -> Response {
        if api::is_for_signing_in(request.uri().path()) {
            request.extensions_mut().insert(client);
            request.extensions_mut().insert(app.clone());
            return call(&self.sign_in, request).await;
        }
        if let Err(problem) = disambiguate_batch(&mut request).and_then(|()| escape_file_path(&mut request)) {
            return problem.into_response();
        }
        let Admission { caller, rate_limit } = app.state.authenticator.admit(app.reads(), &request, client);
        let mut response = match caller {
            Ok(caller) => {
                request.extensions_mut().insert(caller);
                request.extensions_mut().insert(app.clone());
                call(&self.keyed, request).await
            }
            Err(problem) => problem.into_response(),
        };
        if app.context.has_written() {
            response = Problem::after_partial_write(response);
        }
        rate_limit.add_to(response.headers_mut());
        response
    }
}

fn with_fallbacks<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    let no_route =
        async || Problem::new(StatusCode::NOT_FOUND, "route_not_found", "the control port has no such route");
    let no_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route takes other methods");
    router.fallback(no_route).method_not_allowed_fallback(no_method)
}

async fn call(router: &Router, request: Request<RequestBody>) -> Response {
    router.clone().call(request).await.unwrap_or_else(|never| match never {})
}

/// A link may have the code `batch`. Written with its leading slash, it is not taken for the route of that name.
fn disambiguate_batch<B>(request: &mut Request<B>) -> Result<(), Problem> {
    let is_about_one_link = [Method::GET, Method::PATCH, Method::DELETE].contains(request.method());
    if request.uri().path() == "/v1/links/batch" && is_about_one_link {
        let query = request.uri().query().unwrap_or_default();
        *request.uri_mut() = format!("/v1/links/%2Fbatch?{query}").parse().map_err(|_| uri_too_long())?;
    }
    Ok(())
}

/// A file's path may be written with its slashes. OpenAPI has no such parameter, so the route takes one segment.
fn escape_file_path<B>(request: &mut Request<B>) -> Result<(), Problem> {
    let about_domain = request.uri().path().strip_prefix("/v1/domains/").and_then(|rest| rest.split_once('/'));
    if let Some((domain, rest)) = about_domain
        && let Some(path) = rest.strip_prefix("files/").filter(|path| path.contains('/'))
    {
        let query = request.uri().query().unwrap_or_default();
        let uri = format!("/v1/domains/{domain}/files/{}?{query}", path.replace('/', "%2F"));
        *request.uri_mut() = uri.parse().map_err(|_| uri_too_long())?;
    }
    Ok(())
}
