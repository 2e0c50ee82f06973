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
use shunt_clicks::Clicks;
use shunt_primary::{Primary, Rate, Screen};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::auth::AdminKeys;
use crate::limiter::Limiter;
use crate::routes::{self, App, Shared};
use crate::short_url::BaseUrl;

/// From the last answer to the end of the next head.
const IDLE: Duration = Duration::from_secs(75);
const HEAD_BYTES: usize = 64 * 1024;
/// How long a refused client may go on sending. Closing on unread bytes resets the connection and loses the refusal.
const LINGER: Duration = Duration::from_secs(2);
/// For listings, stats and reputation checks.
const BLOCKING_THREADS: usize = 64;
const DRAIN: Duration = Duration::from_secs(10);

pub struct Config {
    pub keys: AdminKeys,
    pub clicks: Arc<Clicks>,
    pub base_url: BaseUrl,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    pub screen: Arc<Screen>,
    /// For each address. Past it a wrong key gets 429 in place of 401; a valid key is never held back by it.
    pub failures: Rate,
    /// Further clients wait in the kernel's queue.
    pub max_connections: usize,
}

/// The running port. Dropping it finishes the requests under way.
pub struct Control {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Control {
    pub fn start(listener: TcpListener, config: Config, primary: Primary) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(BLOCKING_THREADS)
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let Config { keys, clicks, base_url, trusted_proxies, screen, failures, max_connections } = config;
        let app = Arc::new(Shared {
            primary,
            clicks,
            keys,
            base_url,
            trusted_proxies,
            screen,
            failures,
            limiter: Limiter::default(),
            answers: Default::default(),
            batch_room: Default::default(),
        });
        let (stop, stopping) = watch::channel(false);
        let run = move || runtime.block_on(accept(listener, app, max_connections, stopping));
        Ok(Self { stop, thread: Some(thread::Builder::new().name("control".into()).spawn(run)?) })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        _ = self.stop.send(true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: tokio::net::TcpListener, app: App, most: usize, mut stopping: watch::Receiver<bool>) {
    let (router, mut connections) = (routes::router(Arc::clone(&app)), JoinSet::new());
    loop {
        tokio::select! {
            _ = stopping.changed() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < most => match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(serve(stream, peer.ip(), Arc::clone(&app), router.clone(), stopping.clone()));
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

async fn serve(mut stream: TcpStream, peer: IpAddr, app: App, router: Router, mut stopping: watch::Receiver<bool>) {
    _ = stream.set_nodelay(true);
    let (app, router) = (&app, &router);
    let service =
        service_fn(
            |request| async move { Ok::<_, Infallible>(routes::answer(app, router.clone(), peer, request).await) },
        );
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
