//! Decides where a request is answered: on this node, or on the way to the primary.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use axum::Router;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use ipnet::IpNet;
use shunt_clicks::{Clicks, Outbox, client_address};
use shunt_primary::{Error, Primary, Rate, Screen};
use shunt_replicator::{MOST_HOPS, Node, Route};

use crate::api::{Answers, Front, cluster};
use crate::auth::{AdminKeys, Client};
use crate::body::Json;
use crate::forward::{Failure, Forwarder, Passage};
use crate::problem::Problem;
use crate::routes::{self, App, Shared};
use crate::short_url::BaseUrl;

/// Between nodes: the record that an answer shows.
const INDEX: &str = "shunt-index";
/// How long an answer waits for this node to serve its change.
const CATCH_UP: Duration = Duration::from_secs(5);
const REDIAL: Duration = Duration::from_millis(25);

pub struct ApiConfig {
    pub primary: Primary,
    pub clicks: Arc<Clicks>,
    pub node: Option<Arc<Node>>,
    pub base_url: BaseUrl,
    pub screen: Arc<Screen>,
    /// For each address. Past it a wrong key gets 429 in place of 401; a valid key is never held back by it.
    pub failures: Rate,
}

/// The routes that need the data. An edge never has them, and a voter only while its data is open.
#[derive(Clone, Default)]
pub struct Api(Arc<ArcSwapOption<(App, Router)>>);

/// Dropping it takes the routes away.
pub struct OpenApi(Api);

impl Api {
    pub fn open(&self, config: ApiConfig) -> OpenApi {
        let ApiConfig { primary, clicks, node, base_url, screen, failures } = config;
        let (limiter, batch_room) = Default::default();
        let app = Arc::new(Shared { primary, clicks, node, base_url, screen, failures, limiter, batch_room });
        self.0.store(Some(Arc::new((Arc::clone(&app), routes::keyed(app)))));
        OpenApi(self.clone())
    }

    pub(crate) fn app(&self) -> Option<App> {
        self.0.load().as_ref().map(|open| Arc::clone(&open.0))
    }
}

impl Drop for OpenApi {
    fn drop(&mut self) {
        self.0.0.store(None);
    }
}

pub(crate) struct Gate {
    pub keys: AdminKeys,
    pub api: Api,
    pub node: Option<Arc<Node>>,
    pub outbox: Option<Outbox>,
    pub front: Option<Front>,
    pub trusted_proxies: Vec<IpNet>,
    pub answers: Answers,
    pub forwarder: Forwarder,
}

impl Gate {
    /// With no `peer`, the request comes from another node.
    pub async fn answer(&self, open: &Router, peer: Option<IpAddr>, request: Request<Incoming>) -> Response {
        let mut response = match request.uri().path().starts_with("/v1/") {
            true => self.answer_keyed(peer, request).await,
            false => routes::call(open.clone(), request).await,
        };
        match &self.node {
            Some(node) if peer.is_none() => _ = response.headers_mut().entry(INDEX).or_insert(node.index().into()),
            Some(node) if !node.is_single() => _ = response.headers_mut().remove(INDEX),
            _ => {}
        }
        self.answers.count(response.status());
        response
    }

    async fn answer_keyed(&self, peer: Option<IpAddr>, request: Request<Incoming>) -> Response {
        let mut passage = match peer {
            Some(peer) => {
                let forwarded = request.headers().get_all("x-forwarded-for").into_iter().map(HeaderValue::as_bytes);
                let address = client_address(peer, forwarded, &self.trusted_proxies);
                Passage { client: Client { address, is_admin: false }, hops: 0 }
            }
            None => Passage::of(request.headers()),
        };
        passage.client.is_admin |= self.keys.accept(request.headers());
        match self.node.as_ref().filter(|node| !node.is_single()) {
            // Boxed, so that a single node's requests do not carry its state.
            Some(node) => Box::pin(self.answer_in_cluster(node, passage, request)).await,
            None => self.answer_here(passage.client, request).await,
        }
    }

    async fn answer_here(&self, client: Client, request: Request<Incoming>) -> Response {
        let Some(open) = self.api.0.load_full() else { return self.no_primary(client.is_admin).into_response() };
        let waits = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "wait=edges"));
        let mut response = routes::answer(&open.0, open.1.clone(), client, request).await;
        if let Some(node) = self.node.as_ref().filter(|_| waits && response.status().is_success()) {
            let awaited = Box::pin(node.await_edges(node.index())).await;
            let behind = HeaderValue::try_from(awaited.behind.join(", ")).ok().filter(|names| !names.is_empty());
            response.headers_mut().insert("shunt-edges-serving", awaited.serving.into());
            response
                .headers_mut()
                .extend(behind.map(|names| (axum::http::HeaderName::from_static("shunt-edges-behind"), names)));
        }
        response
    }

    async fn answer_in_cluster(&self, node: &Node, passage: Passage, mut request: Request<Incoming>) -> Response {
        let (Passage { client, hops }, deadline) = (passage, node.route_deadline());
        let is_read = [Method::GET, Method::HEAD].contains(request.method());
        // It is about the node that was asked. Only if that cannot judge the key does the primary.
        let is_status = request.method() == Method::GET && request.uri().path() == "/v1/cluster";
        if is_status && client.is_admin {
            return Json(cluster::status(node, hops == 0).await).into_response();
        }
        loop {
            let address = match node.await_route(deadline).await {
                Route::Here => return self.answer_here(client, request).await,
                Route::Via(address) if hops < MOST_HOPS => address,
                _ => break,
            };
            match self.forwarder.send(node, &address, passage, request).await {
                Ok(response) if is_status && response.status().is_success() => {
                    return Json(cluster::status(node, hops == 0).await).into_response();
                }
                Ok(response) if is_read || !response.status().is_success() => return response,
                Ok(response) => return once_served(node, response).await,
                Err(Failure::Unanswered) => {
                    let why = "the primary did not answer; if this was a write, it may still be made";
                    return Problem::from(Error::NoQuorum(why)).into_response();
                }
                Err(Failure::Unsent(unsent)) => request = *unsent,
            }
            if Instant::now() >= deadline {
                break;
            }
            tokio::time::sleep(REDIAL).await;
        }
        // An account's key may have been revoked since this node last heard.
        match is_read && client.is_admin {
            true => self.answer_here(client, request).await,
            false => self.no_primary(client.is_admin).into_response(),
        }
    }

    /// The cause may name other nodes, which is not for an account to see.
    pub fn no_primary(&self, tells_cause: bool) -> Problem {
        let problem = self.node.as_ref().and_then(|node| node.problem());
        let detail = match &problem {
            Some((cause, _)) if tells_cause => format!("no primary can be reached, and nothing was changed: {cause}"),
            _ => "no primary can be reached, and nothing was changed".into(),
        };
        match problem {
            Some((_, true)) => Problem::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", detail),
            _ => Problem::new(StatusCode::SERVICE_UNAVAILABLE, "no_quorum", detail),
        }
    }

    pub fn are_writes_stopped(&self) -> bool {
        self.api.app().is_some_and(|app| app.primary.is_stopped())
    }
}

async fn once_served(node: &Node, response: Response) -> Response {
    let index = response.headers().get(INDEX).and_then(|index| index.to_str().ok()?.parse().ok());
    if node.await_index(index.unwrap_or(0), CATCH_UP).await {
        return response;
    }
    let detail = "the change is durable, but this node does not serve it yet";
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "not_served_yet", detail).into_response()
}
