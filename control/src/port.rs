//! Accepts and drains the control port's connections.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use shunt_primary::Primary;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::auth::AdminKeys;
use crate::routes::{self, Shared};
use crate::short_url::BaseUrl;

/// From the last answer to the end of the next head.
const IDLE: Duration = Duration::from_secs(75);
const HEAD_BYTES: usize = 64 * 1024;
/// How long a refused client may go on sending. Closing on unread bytes resets the connection and loses the refusal.
const LINGER: Duration = Duration::from_secs(2);
const DRAIN: Duration = Duration::from_secs(10);

pub struct Config {
    pub keys: AdminKeys,
    pub base_url: BaseUrl,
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
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let Config { keys, base_url, max_connections } = config;
        let router = routes::router(Arc::new(Shared { primary, keys, base_url }));
        let (stop, stopping) = watch::channel(false);
        let run = move || runtime.block_on(accept(listener, router, max_connections, stopping));
        Ok(Self { stop, thread: Some(thread::Builder::new().name("control".into()).spawn(run)?) })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        _ = self.stop.send(true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: tokio::net::TcpListener, router: Router, most: usize, mut stopping: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = stopping.changed() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < most => match accepted {
                Ok((stream, _)) => _ = connections.spawn(serve(stream, router.clone(), stopping.clone())),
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

async fn serve(mut stream: TcpStream, router: Router, mut stopping: watch::Receiver<bool>) {
    _ = stream.set_nodelay(true);
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(HEAD_BYTES)
        .half_close(true)
        .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router));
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
