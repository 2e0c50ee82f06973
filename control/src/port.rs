//! Accepts and drains the control port's connections.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use shunt_clicks::Outbox;
use shunt_replicator::{Node, starts_cluster_talk};
use shunt_server::ProxyHeader;
use shunt_server::limits::PROXY_HEADER_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::api::Front;
use crate::auth::AdminKeys;
use crate::gate::Gate;
use crate::opening::Api;
use crate::routes;

/// From the last answer to the end of the next head.
const IDLE: Duration = Duration::from_secs(75);
const HEAD_BYTES: usize = 64 * 1024;
/// How long a refused client may go on sending. Closing on unread bytes resets the connection and loses the refusal.
const LINGER: Duration = Duration::from_secs(2);
/// For listings, stats and reputation checks.
const BLOCKING_THREADS: usize = 64;
/// A client that takes nothing of its answer for this long is dropped, and the answer's memory with it.
const STALL: Duration = Duration::from_secs(20);
/// For a PROXY header, and for a TLS handshake.
const OPENING: Duration = Duration::from_secs(10);
/// At a stop, a client that asks within it is answered and told to close, so it meets no reset.
const GRACE: Duration = Duration::from_millis(500);
const DRAIN: Duration = Duration::from_secs(10);

pub struct Config {
    pub keys: AdminKeys,
    pub api: Api,
    /// `None` for a command that has the data for a moment.
    pub node: Option<Arc<Node>>,
    /// A voter's or an edge's.
    pub outbox: Option<Outbox>,
    pub front: Option<Front>,
    /// Whose `X-Forwarded-For` and PROXY header are believed.
    pub trusted_proxies: Vec<IpNet>,
    /// Further clients wait in the kernel's queue.
    pub max_connections: usize,
}

/// A further port, for the API alone.
pub struct Tls {
    pub listener: TcpListener,
    pub config: Arc<ServerConfig>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    Grace,
    Closing,
}

/// The running port. Dropping it finishes the requests under way.
pub struct Control {
    phase: watch::Sender<Phase>,
    thread: Option<JoinHandle<()>>,
}

impl Control {
    pub fn start(listener: TcpListener, tls: Option<Tls>, config: Config) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(BLOCKING_THREADS)
            .enable_all()
            .build()?;
        let adopt = |listener: TcpListener| {
            listener.set_nonblocking(true)?;
            runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })
        };
        let tls = tls.map(|tls| adopt(tls.listener).map(|listener| (listener, tls.config.into()))).transpose()?;
        let listeners = Listeners { plain: adopt(listener)?, tls };
        let Config { keys, api, node, outbox, front, trusted_proxies, max_connections } = config;
        let (answers, forwarder) = Default::default();
        let gate = Arc::new(Gate { keys, api, node, outbox, front, trusted_proxies, answers, forwarder });
        let phase = watch::Sender::new(Phase::Open);
        let own = phase.clone();
        let run = move || {
            shunt_runtime::background::give_way_to_redirects();
            runtime.block_on(accept(listeners, gate, max_connections, own));
        };
        Ok(Self { phase, thread: Some(thread::Builder::new().name("control".into()).spawn(run)?) })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.phase.send_replace(Phase::Grace);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Listeners {
    plain: tokio::net::TcpListener,
    tls: Option<(tokio::net::TcpListener, TlsAcceptor)>,
}

impl Listeners {
    async fn accept(&self) -> io::Result<(TcpStream, IpAddr, Option<TlsAcceptor>)> {
        let with_tls = async { Some((self.tls.as_ref()?.0.accept().await, self.tls.as_ref()?.1.clone())) };
        tokio::select! {
            accepted = self.plain.accept() => accepted.map(|(stream, peer)| (stream, peer.ip(), None)),
            Some((accepted, tls)) = with_tls => accepted.map(|(stream, peer)| (stream, peer.ip(), Some(tls))),
        }
    }
}

/// What each connection is served by.
#[derive(Clone)]
struct Serving {
    gate: Arc<Gate>,
    router: Router,
    phase: watch::Receiver<Phase>,
}

impl Serving {
    async fn reach(&self, wanted: fn(&Phase) -> bool) {
        _ = self.phase.clone().wait_for(wanted).await;
    }
}

async fn accept(listeners: Listeners, gate: Arc<Gate>, most: usize, phase: watch::Sender<Phase>) {
    let serving = Serving { router: routes::open(Arc::clone(&gate)), gate, phase: phase.subscribe() };
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = serving.reach(|&phase| phase != Phase::Open) => break,
            Some(_) = connections.join_next() => {}
            Some(stream) = async { Some(serving.gate.node.as_ref()?.accept_api().await) } => {
                connections.spawn(serve(stream, None, serving.clone()));
            }
            accepted = listeners.accept(), if connections.len() < most => match accepted {
                Ok((stream, peer, tls)) => _ = connections.spawn(sort(stream, peer, tls, serving.clone())),
                // Out of descriptors, most likely. The client stays in the queue.
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
        }
    }
    drop(listeners);
    _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
    phase.send_replace(Phase::Closing);
    if timeout(DRAIN, connections.join_all()).await.is_err() {
        tracing::warn!("closing control connections that did not finish in time");
    }
}

/// Other nodes come to the plain port too, and their first byte tells them from the API's clients.
async fn sort(mut stream: TcpStream, peer: IpAddr, tls: Option<TlsAcceptor>, serving: Serving) {
    _ = stream.set_nodelay(true);
    _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL.as_millis() as u32);
    let opened = tokio::select! {
        biased;
        opened = timeout(IDLE, open(&mut stream, peer, &serving.gate.trusted_proxies)) => opened.ok().flatten(),
        () = serving.reach(|&phase| phase == Phase::Closing) => None,
    };
    let Some((peer, first)) = opened else { return };
    match (tls, serving.gate.node.as_ref().filter(|_| starts_cluster_talk(first))) {
        (None, None) => serve(stream, Some(peer), serving).await,
        (Some(tls), _) => {
            // Boxed, so that plain connections do not carry its state.
            if let Ok(Ok(stream)) = timeout(OPENING, Box::pin(tls.accept(stream))).await {
                Box::pin(serve(stream, Some(peer), serving)).await;
            }
        }
        (None, Some(node)) => {
            let Ok(socket) = stream.into_std() else { return };
            // Only its place among the connections ends with the port. The talk goes on until the node stops.
            tokio::select! {
                biased;
                () = node.answer(socket) => {}
                () = serving.reach(|&phase| phase != Phase::Open) => {}
            }
        }
    }
}

/// Takes a trusted proxy's header, if it sends one. Returns the client and its first byte, which stays unread.
async fn open(stream: &mut TcpStream, mut peer: IpAddr, trusted_proxies: &[IpNet]) -> Option<(IpAddr, u8)> {
    let mut first = [0];
    (stream.peek(&mut first).await.ok()? == 1).then_some(())?;
    if trusted_proxies.iter().any(|network| network.contains(&peer.to_canonical())) {
        peer = timeout(OPENING, read_proxy_header(stream)).await.ok()??.unwrap_or(peer);
        (stream.peek(&mut first).await.ok()? == 1).then_some(())?;
    }
    Some((peer, first[0]))
}

/// `None` when it is invalid.
async fn read_proxy_header(stream: &mut TcpStream) -> Option<Option<IpAddr>> {
    let mut start = vec![0; PROXY_HEADER_BYTES];
    loop {
        let length = stream.peek(&mut start).await.ok()?;
        match ProxyHeader::read(&start[..length]) {
            ProxyHeader::Absent => return Some(None),
            ProxyHeader::Invalid => return None,
            ProxyHeader::Whole { bytes, client } => {
                return stream.read_exact(&mut start[..bytes]).await.ok().map(|_| client);
            }
            // A peek does not wait for more than is there.
            ProxyHeader::Unfinished => sleep(Duration::from_millis(20)).await,
        }
    }
}

/// With no `peer`, the requests are forwarded by another node.
async fn serve(mut stream: impl AsyncRead + AsyncWrite + Unpin, peer: Option<IpAddr>, serving: Serving) {
    let Serving { gate, router, phase } = &serving;
    let service = service_fn(|request| async move {
        let mut response = gate.answer(router, peer, request).await;
        if *phase.borrow() != Phase::Open {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(HEAD_BYTES)
        .half_close(true)
        .serve_connection(TokioIo::new(&mut stream), service);
    tokio::select! {
        _ = &mut connection => {}
        () = serving.reach(|&phase| phase == Phase::Closing) => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            _ = connection.await;
            return;
        }
    }
    drop(connection);
    _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
