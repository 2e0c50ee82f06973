//! Decides where a request is answered: on this node, or by a primary that it is forwarded to.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use ipnet::IpNet;
use shunt_clicks::client_address;
use shunt_runtime::panics;
use shunt_service::cluster::{Cluster, ConfigOwnerSearch, Destination, EdgeReport, WrittenRecords};
use xxhash_rust::xxh3::xxh3_64;

use crate::api::is_for_signing_in;
use crate::app::{Api, App};
use crate::auth::{AdminKeys, Client, bearer};
use crate::cors::Cors;
use crate::forward::{ForwardError, ForwardedCaller, Forwarder, headers};
use crate::http::{Json, Problem, WAIT_FOR_EDGES, WriteOutcome, check_head_size};
use crate::monitoring::Monitor;
use crate::routes::Routes;
use crate::usage::{Owner, RequestBody};

/// Where a request comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    Client(IpAddr),
    /// Another node, which has shown the cluster key and forwards its clients' requests.
    Node,
}

pub(crate) struct Dispatcher {
    pub keys: AdminKeys,
    pub api: Api,
    pub cluster: Option<Cluster>,
    pub trusted_proxies: Vec<IpNet>,
    pub cors: Cors,
    pub routes: Routes,
    pub monitor: Arc<Monitor>,
    pub forwarder: Forwarder,
}

impl Dispatcher {
    pub async fn answer(&self, peer: Peer, request: Request<RequestBody>) -> Response {
        let allowed_origin = self.cors.allowed_origin(&request);
        let mut response = match allowed_origin.as_ref().and_then(|_| Cors::answer_preflight(&request)) {
            Some(response) => response,
            None => {
                let answered = panics::contain_future("request", self.route(peer, request)).await;
                answered.unwrap_or_else(|panicked| Problem::from(panicked).into_response())
            }
        };
        // The node that the browser asked decides, so a forwarded answer gets none of these headers.
        if peer != Peer::Node {
            self.cors.add_headers(&mut response, allowed_origin);
        }
        match (&self.cluster, peer) {
            (Some(cluster), Peer::Node) => headers::add_index(response.headers_mut(), cluster.applied_index()),
            (Some(_), Peer::Client(_)) => headers::remove_index(response.headers_mut()),
            (None, _) => {}
        }
        self.monitor.count_answer(response.status());
        response
    }

    /// Returns who the request says that it is from. An account's key has not been checked yet.
    pub fn claimed_owner<B>(&self, peer: Peer, request: &Request<B>) -> Option<Owner> {
        let headers = request.headers();
        if self.keys.accept(headers) || peer == Peer::Node && ForwardedCaller::read(headers).client.is_admin {
            return Some(Owner::Trusted);
        }
        bearer(headers)
            .filter(|_| is_for_api(request) && !is_for_signing_in(request.uri().path()))
            .map(|key| Owner::Key(xxh3_64(key.as_bytes())))
    }

    async fn route(&self, peer: Peer, request: Request<RequestBody>) -> Response {
        // A forwarded head was measured by the first node, and has grown since.
        if peer != Peer::Node
            && let Err(problem) = check_head_size(&request)
        {
            return problem.into_response();
        }
        if !is_for_api(&request) {
            return self.routes.answer_public(request).await;
        }
        let caller = self.identify(peer, &request);
        match self.cluster.as_ref().filter(|cluster| !cluster.is_standalone()) {
            // Boxed, so that the requests of a single node do not carry its state.
            Some(cluster) => Box::pin(self.answer_in_cluster(cluster, peer, caller, request)).await,
            None => match self.api.start_request() {
                Some(app) => self.answer_here(&app, caller.client, request).await,
                None => self.no_primary(caller.client),
            },
        }
    }

    fn identify<B>(&self, peer: Peer, request: &Request<B>) -> ForwardedCaller {
        let mut caller = match peer {
            Peer::Client(address) => {
                let proxies = request.headers().get_all("x-forwarded-for").into_iter().map(HeaderValue::as_bytes);
                let address = client_address(address, proxies, &self.trusted_proxies);
                ForwardedCaller { client: Client { address, is_admin: false }, hops: 0 }
            }
            Peer::Node => ForwardedCaller::read(request.headers()),
        };
        caller.client.is_admin |= self.keys.accept(request.headers());
        caller
    }

    async fn answer_here(&self, app: &App, client: Client, request: Request<RequestBody>) -> Response {
        let waits_for_edges =
            request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == WAIT_FOR_EDGES));
        let changes_config = changes_shared_config(&request);
        let mut response = self.routes.answer_keyed(app, client, request).await;
        if response.status().is_success() {
            if changes_config {
                app.context.await_config_spread().await;
            }
            if let Some(cluster) = self.cluster.as_ref().filter(|_| waits_for_edges) {
                add_edge_headers(&mut response, Box::pin(cluster.await_edges(&app.context)).await);
            }
        }
        response
    }

    /// A client is told of a change only once the node that it asked serves it.
    async fn answer_in_cluster(
        &self,
        cluster: &Cluster,
        peer: Peer,
        caller: ForwardedCaller,
        request: Request<RequestBody>,
    ) -> Response {
        let mut response = self.ask_primary(cluster, caller, request).await;
        if peer == Peer::Node {
            return response;
        }
        let written = headers::take_written(response.headers_mut());
        if response.status().is_success() && !cluster.await_written(&written).await {
            return not_served_yet();
        }
        response
    }

    async fn ask_primary(
        &self,
        cluster: &Cluster,
        caller: ForwardedCaller,
        mut request: Request<RequestBody>,
    ) -> Response {
        let is_read = is_read(&request);
        // The status is about the node that was asked. The primary is needed only to check a key that is not known here.
        let wants_local = wants_local_status(&request);
        let is_status = wants_local.is_some();
        let asks_members = caller.hops == 0 && wants_local == Some(false);
        let own_status = async || Json(cluster.status(asks_members).await).into_response();
        if is_status && caller.client.is_admin {
            return own_status().await;
        }
        let mut search = cluster.primary(caller.hops);
        loop {
            let next_hop = match search.next().await {
                Destination::Here => return self.answer_as_primary(cluster, caller, request).await,
                Destination::Next(next_hop) => next_hop,
                // Only the admin may read this node's copy, since an account's key may have been revoked meanwhile.
                Destination::Unreachable if is_read && caller.client.is_admin => {
                    return self.answer_as_primary(cluster, caller, request).await;
                }
                Destination::Unreachable => return self.no_primary(caller.client),
            };
            match self.forwarder.send(&next_hop, caller, request).await {
                Ok(response) if !response.status().is_success() => return response,
                Ok(_) if is_status => return own_status().await,
                Ok(response) if is_read => return response,
                Ok(response) => {
                    let is_served = cluster.await_index(headers::index(response.headers())).await;
                    return if is_served { response } else { not_served_yet() };
                }
                Err(ForwardError::Unanswered) => return Problem::from(next_hop.unanswered()).into_response(),
                Err(ForwardError::Unsent(unsent)) => request = *unsent,
            }
        }
    }

    async fn answer_as_primary(
        &self,
        cluster: &Cluster,
        caller: ForwardedCaller,
        request: Request<RequestBody>,
    ) -> Response {
        let Some(app) = self.api.start_request() else { return self.no_primary(caller.client) };
        if let Some(search) = cluster.config_owner(caller.hops) {
            // Without the shared configuration no key can be checked here. Changes of the voters do not need it.
            let lacks_config = !app.context.has_shared_config() && !request.uri().path().starts_with("/v1/cluster");
            // The first group also has the clicks of all rules.
            let is_about_rulesets = request.uri().path().starts_with("/v1/rulesets/");
            let is_rule_stats = is_about_rulesets && request.uri().path().ends_with("/stats");
            if lacks_config || is_rule_stats || changes_shared_config(&request) {
                return self.ask_config_owner(search, caller, request).await.into_response();
            }
        }
        let mut response = self.answer_here(&app, caller.client, request).await;
        headers::add_written(response.headers_mut(), &WrittenRecords::of(&app.context));
        response
    }

    async fn ask_config_owner(
        &self,
        mut search: ConfigOwnerSearch<'_>,
        caller: ForwardedCaller,
        mut request: Request<RequestBody>,
    ) -> Result<Response, Problem> {
        loop {
            let next_hop = search.next().await?;
            match self.forwarder.send(&next_hop, caller, request).await {
                Ok(mut response) => {
                    // That index is in another log than this node's.
                    headers::remove_index(response.headers_mut());
                    return Ok(response);
                }
                Err(ForwardError::Unanswered) => return Err(next_hop.unanswered().into()),
                Err(ForwardError::Unsent(unsent)) => request = *unsent,
            }
        }
    }

    fn no_primary(&self, client: Client) -> Response {
        Problem::no_primary(self.cluster.as_ref().and_then(Cluster::problem), client.is_admin).into_response()
    }
}

fn is_for_api<B>(request: &Request<B>) -> bool {
    request.uri().path().starts_with("/v1/")
}

fn is_read<B>(request: &Request<B>) -> bool {
    [Method::GET, Method::HEAD].contains(request.method()) || request.uri().path() == "/v1/explain"
}

/// Every write does, except those of single links and of the voters. An import may add accounts and patterns, and a CDN's
/// clicks must all go to one place, which remembers those that it has counted.
fn changes_shared_config<B>(request: &Request<B>) -> bool {
    let path = request.uri().path();
    let is_about_voters =
        path.starts_with("/v1/cluster") && !["/v1/cluster/rebalance", "/v1/cluster/upgrade"].contains(&path);
    !is_read(request) && !path.starts_with("/v1/links") && !is_about_voters
}

/// A node of a cluster answers before any handler runs, so this reads `local` as `api/cluster.rs` does.
///
/// Returns `None` for any other request, and for a value of `local` that the route has to refuse.
fn wants_local_status<B>(request: &Request<B>) -> Option<bool> {
    if request.method() != Method::GET || request.uri().path() != "/v1/cluster" {
        return None;
    }
    let mut parameters = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let local = parameters.find(|(name, value)| name == "local" && !value.is_empty());
    local.map_or(Some(false), |(_, value)| value.parse().ok())
}

fn add_edge_headers(response: &mut Response, edges: EdgeReport) {
    response.headers_mut().insert("shunt-edges-serving", edges.serving.into());
    if let Ok(names) = HeaderValue::try_from(Vec::from_iter(edges.behind).join(", "))
        && !names.is_empty()
    {
        response.headers_mut().insert("shunt-edges-behind", names);
    }
}

fn not_served_yet() -> Response {
    let detail = "the change is durable, but this node does not serve it yet";
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "not_served_yet", detail)
        .with_outcome(WriteOutcome::Applied)
        .into_response()
}
