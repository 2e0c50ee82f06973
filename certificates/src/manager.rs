//! The thread that keeps a node's certificates current.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use shunt_groups::net::ClusterNode;
use shunt_runtime::{Stop, WatchedFile, background, panics};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::acme::AcmeConfig;
use crate::credential_sync::CredentialSync;
use crate::error::Error;
use crate::issuer::Issuer;
use crate::resolver::Certificates;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Dropping this stops the thread, and abandons an order that is under way.
pub struct CertificateManager {
    signals: Arc<Signals>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Signals {
    retry: Notify,
    stop: Notify,
}

impl CertificateManager {
    /// When this returns, `certificates` has those that the node's own disk holds.
    pub fn start(
        certificates: &Arc<Certificates>,
        node: &Arc<ClusterNode>,
        data: &Path,
        acme: Option<AcmeConfig>,
        has_tls_port: bool,
    ) -> Result<Self, Error> {
        let certificates = Arc::clone(certificates);
        let mut follower = LogFollower {
            node: Arc::clone(node),
            sync: CredentialSync::open(Arc::clone(&certificates), node, data)?,
            // Any other node may have such a port.
            needs_ticket_keys: has_tls_port || node.has_others(),
            issuer: acme.map(|acme| Issuer::new(acme, Arc::clone(&certificates))),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(Error::Thread)?;
        let signals = Arc::<Signals>::default();
        let thread_signals = Arc::clone(&signals);
        let work = move || {
            let mut run = async || {
                tokio::select! {
                    () = watch_files(&certificates) => {}
                    () = follower.run(&thread_signals.retry) => {}
                    () = thread_signals.stop.notified() => {}
                }
            };
            panics::restart_after_panic("certificates", &Stop::default(), || runtime.block_on(run()));
            runtime.shutdown_background();
        };
        Ok(Self { signals, thread: Some(background::spawn("certificates", work).map_err(Error::Thread)?) })
    }

    /// Ends the backoff of the domains that have failed, unless the authority has asked for it.
    pub fn retry(&self) {
        self.signals.retry.notify_one();
    }
}

impl Drop for CertificateManager {
    fn drop(&mut self) {
        self.signals.stop.notify_one();
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

async fn watch_files(certificates: &Certificates) {
    let paths = certificates.files.iter().flat_map(|files| [files.chain.clone(), files.key.clone()]);
    let mut watched = WatchedFile::new(paths.collect());
    let mut was_changing = false;
    loop {
        // A chain and its key are seldom written at one moment, so they are read once they have stopped changing.
        let is_changing = watched.changed().is_some();
        if was_changing
            && !is_changing
            && let Err(error) = certificates.read_files()
        {
            tracing::error!("the certificates stay as they were: {error}");
        }
        was_changing = is_changing;
        sleep(POLL_INTERVAL).await;
    }
}

/// Copies the credentials from the log, and lets the issuer add to them.
struct LogFollower {
    node: Arc<ClusterNode>,
    sync: CredentialSync,
    needs_ticket_keys: bool,
    issuer: Option<Issuer>,
}

impl LogFollower {
    async fn run(&mut self, retry: &Notify) {
        let mut last_warning = None;
        loop {
            let result = self.step().await;
            // A node that is cut off says so itself.
            let is_connected = || self.node.primary_route().reaches_primary();
            let warning = result.as_ref().err().filter(|_| is_connected()).map(Error::to_string);
            if let Some(text) = &warning
                && warning != last_warning
            {
                tracing::warn!("certificates: {text}");
            }
            last_warning = warning;

            let is_idle = !matches!(result, Ok(true));
            if is_idle
                && timeout(POLL_INTERVAL, retry.notified()).await.is_ok()
                && let Some(issuer) = &mut self.issuer
            {
                issuer.retry();
            }
        }
    }

    /// Returns whether it tried to change something.
    async fn step(&mut self) -> Result<bool, Error> {
        self.sync.catch_up(&self.node).await?;
        if self.needs_ticket_keys && self.sync.rotate_ticket_keys(&self.node).await? {
            return Ok(true);
        }
        match &mut self.issuer {
            Some(issuer) => issuer.step(&self.node, self.sync.account()).await,
            None => Ok(false),
        }
    }
}
