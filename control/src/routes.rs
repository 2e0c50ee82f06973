//! Which handler answers which request, and the OpenAPI document that is made from that.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Request, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use hyper::body::Incoming;
use ipnet::IpNet;
use shunt_clicks::Clicks;
use shunt_primary::{Primary, Rate, Screen};
use tower_service::Service;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder, SecurityRequirement};
use utoipa_axum::router::OpenApiRouter;

use crate::api::{self, Answers, BatchRoom};
use crate::auth::{self, AdminKeys};
use crate::limiter::Limiter;
use crate::problem::{self, Problem};
use crate::short_url::BaseUrl;

pub(crate) struct Shared {
    pub primary: Primary,
    pub clicks: Arc<Clicks>,
    pub keys: AdminKeys,
    pub base_url: BaseUrl,
    pub trusted_proxies: Vec<IpNet>,
    pub screen: Arc<Screen>,
    pub failures: Rate,
    pub limiter: Limiter,
    pub answers: Answers,
    pub batch_room: BatchRoom,
}

pub(crate) type App = Arc<Shared>;

#[derive(OpenApi)]
#[openapi(
    info(title = "shunt", description = "An answer of 2xx means that the change is durable and served."),
    components(schemas(Problem))
)]
struct Document;

pub(crate) fn router(app: App) -> Router {
    let (router, mut document) =
        OpenApiRouter::with_openapi(Document::openapi()).merge(api::keyed()).merge(api::open()).split_for_parts();
    add_what_all_share(&mut document);
    let document: axum::body::Bytes = document.to_json().expect("the document is plain data").into();

    let no_route =
        async || Problem::new(StatusCode::NOT_FOUND, "route_not_found", "the control port has no such route");
    let no_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route takes other methods");
    router
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], document)))
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .with_state(app)
}

/// Stands in for layers of the router, each of which would box every request once more.
pub(crate) async fn answer(app: &App, mut router: Router, peer: IpAddr, mut request: Request<Incoming>) -> Response {
    let mut route = async |request| router.call(request).await.unwrap_or_else(|never| match never {});
    // A link may have the code `batch`. With its leading slash, it is not taken for the route.
    if request.uri().path() == "/v1/links/batch"
        && [Method::GET, Method::PATCH, Method::DELETE].contains(request.method())
    {
        let query = request.uri().query().unwrap_or_default();
        *request.uri_mut() = format!("/v1/links/%2Fbatch?{query}").parse().expect("the query was parsed before");
    }
    let response = match request.uri().path().starts_with("/v1/") {
        true => auth::identify(app, peer, request, |request| route(request)).await,
        false => route(request).await,
    };
    app.answers.count(response.status());
    response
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
