//! Which handler answers which request, and the OpenAPI document that is made from that.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use ipnet::IpNet;
use shunt_primary::{Primary, Rate, Screen};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder, SecurityRequirement};
use utoipa_axum::router::OpenApiRouter;

use crate::api::{self, Answers};
use crate::auth::{self, AdminKeys};
use crate::limiter::Limiter;
use crate::problem::{self, Problem};
use crate::short_url::BaseUrl;

pub(crate) struct Shared {
    pub primary: Primary,
    pub keys: AdminKeys,
    pub base_url: BaseUrl,
    pub trusted_proxies: Vec<IpNet>,
    pub screen: Arc<Screen>,
    pub failures: Rate,
    pub limiter: Limiter,
    pub answers: Answers,
}

pub(crate) type App = Arc<Shared>;

#[derive(OpenApi)]
#[openapi(
    info(title = "shunt", description = "An answer of 2xx means that the change is durable and served."),
    components(schemas(Problem))
)]
struct Document;

pub(crate) fn router(app: App) -> Router {
    let keyed = api::keyed().route_layer(middleware::from_fn_with_state(Arc::clone(&app), auth::identify));
    let (router, mut document) =
        OpenApiRouter::with_openapi(Document::openapi()).merge(keyed).merge(api::open()).split_for_parts();
    add_what_all_share(&mut document);
    let document: axum::body::Bytes = document.to_json().expect("the document is plain data").into();

    let no_route =
        async || Problem::new(StatusCode::NOT_FOUND, "route_not_found", "the control port has no such route");
    let no_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route takes other methods");
    let count = async |State(app): State<App>, response: Response| {
        app.answers.count(response.status());
        response
    };
    router
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], document)))
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(middleware::map_response_with_state(Arc::clone(&app), count))
        .with_state(app)
}

/// The key, and the errors.
fn add_what_all_share(document: &mut openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem =
        ResponseBuilder::new().description("A problem document").content(problem::MEDIA_TYPE, content).build();
    for (path, item) in &mut document.paths.paths {
        for operation in [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.extend(["4XX", "5XX"].map(|range| (range.into(), problem.clone().into())));
            operation.security = path.starts_with("/v1/").then(|| vec![SecurityRequirement::new("key", [""; 0])]);
        }
    }
}
