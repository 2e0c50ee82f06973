//! Accepts and drains the control port's connections.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use shunt_clicks::Outbox;
use shunt_replicator::{Node, starts_cluster_talk};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::auth::AdminKeys;
use crate::gate::{Api, Gate};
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
const DRAIN: Duration = Duration::from_secs(10);

pub struct Config {
    pub keys: AdminKeys,
    pub api: Api,
    /// `None` for a command that has the data for a moment.
    pub node: Option<Arc<Node>>,
    /// A voter's or an edge's.
    pub outbox: Option<Outbox>,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// Further clients wait in the kernel's queue.
    pub max_connections: usize,
}

/// The running port. Dropping it finishes the requests under way.
pub struct Control {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Control {
    pub fn start(listener: TcpListener, config: Config) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(BLOCKING_THREADS)
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let Config { keys, api, node, outbox, trusted_proxies, max_connections } = config;
        let (answers, forwarder) = Default::default();
        let gate = Arc::new(Gate { keys, api, node, outbox, trusted_proxies, answers, forwarder });
        let (stop, stopping) = watch::channel(false);
        let run = move || runtime.block_on(accept(listener, gate, max_connections, stopping));
        Ok(Self { stop, thread: Some(thread::Builder::new().name("control".into()).spawn(run)?) })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        _ = self.stop.send(true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: tokio::net::TcpListener, gate: Arc<Gate>, most: usize, mut stopping: watch::Receiver<bool>) {
    let (router, mut connections) = (routes::open(Arc::clone(&gate)), JoinSet::new());
    loop {
        tokio::select! {
            _ = stopping.changed() => break,
            Some(_) = connections.join_next() => {}
            Some(stream) = async { Some(gate.node.as_ref()?.accept_api().await) } => {
                connections.spawn(serve(stream, None, Arc::clone(&gate), router.clone(), stopping.clone()));
            }
            accepted = listener.accept(), if connections.len() < most => match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(sort(stream, peer.ip(), Arc::clone(&gate), router.clone(), stopping.clone()));
                }
                // Out of descriptors, most likely. The client stays in the queue.
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
        }
    }
    drop(listener);
    if timeout(DRAIN, connections.join_all()).await.is_err() {
        tracing::warn!("closing control connections that did not finish in time");
    }
}

/// Other nodes come to the same port, and their first byte tells them from the API's clients.
async fn sort(stream: TcpStream, peer: IpAddr, gate: Arc<Gate>, router: Router, mut stopping: watch::Receiver<bool>) {
    _ = stream.set_nodelay(true);
    _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL.as_millis() as u32);
    let mut first = [0];
    let has_spoken = tokio::select! {
        biased;
        peeked = timeout(IDLE, stream.peek(&mut first)) => matches!(peeked, Ok(Ok(1))),
        _ = stopping.changed() => false,
    };
    if !has_spoken {
        return;
    }
    match gate.node.as_ref().filter(|_| starts_cluster_talk(first[0])) {
        None => serve(stream, Some(peer), gate, router, stopping).await,
        Some(node) => {
            let Ok(socket) = stream.into_std() else { return };
            // Only its place among the connections ends with the port. The talk goes on until the node stops.
            tokio::select! {
                biased;
                () = node.answer(socket) => {}
                _ = stopping.changed() => {}
            }
        }
    }
}

/// With no `peer`, the requests are forwarded by another node.
async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Option<IpAddr>,
    gate: Arc<Gate>,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let (gate, router) = (&gate, &router);
    let service = service_fn(|request| async move { Ok::<_, Infallible>(gate.answer(router, peer, request).await) });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(HEAD_BYTES)
        .half_close(true)
        .serve_connection(TokioIo::new(&mut stream), service);
    tokio::select! {
        _ = &mut connection => {}
        _ = stopping.changed() => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            _ = connection.await;
            return;
        }
    }
    drop(connection);
    _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
