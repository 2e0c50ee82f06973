//! A generation: all that runs under one set of settings.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use shunt_certificates::CertificateManager;
use shunt_clicks::{ClickThreads, HandoverImport};
use shunt_control::{AdminKeys, Control, ControlConfig, ServerMetrics, TlsListener};
use shunt_groups::net::{ClusterNode, RunningCluster};
use shunt_server::PortKind;
use shunt_server::meter::Meters;
use shunt_service::cluster::Cluster;

use super::config::LoadedConfig;
use super::data_events::ServicesOwner;
use super::events::EventSender;
use crate::import::{ImportScope, import_lists};
use crate::sockets::Sockets;
use crate::wiring::services::ServicesConfig;
use crate::wiring::workers::{WorkerParts, Workers};
use crate::wiring::{self, clicks, role};
use crate::{keys, logging};

/// What all the generations of a process share.
pub struct ProcessState {
    /// A second admin key, which is written to the lock file. With it, a command that is given `--data` can call this
    /// process, wherever the real admin key came from.
    pub local_key: String,
    pub meters: Meters,
    /// Whether the last reload or takeover has failed. It is a metric.
    pub reload_failed: Arc<AtomicBool>,
    pub events: EventSender,
}

/// A generation that serves redirects, but has not yet opened its control port.
pub struct StartingGeneration {
    control_config: ControlConfig,
    generation: Generation,
}

/// The fields are dropped in this order. The node comes last, because the last clicks reach the primary through it.
pub struct Generation {
    pub config: LoadedConfig,
    pub sockets: Sockets,
    /// This is `None` only inside a [`StartingGeneration`].
    control: Option<Control>,
    certificate_manager: CertificateManager,
    workers: Workers,
    handover_import: HandoverImport,
    outbox_threads: Option<ClickThreads>,
    cluster: RunningCluster,
    node: Arc<ClusterNode>,
}

/// What remains of a generation that has closed its data.
pub struct ClosedGeneration {
    pub config: LoadedConfig,
    pub sockets: Sockets,
    /// They still serve the table as it was.
    pub workers: Workers,
}

impl StartingGeneration {
    /// Opens the data and starts the workers. The caller must hold the directory's lock.
    ///
    /// Sockets that are added for more workers stay in `sockets` even after an error, as visitors may be waiting there.
    pub fn start(
        config: LoadedConfig,
        sockets: &mut Sockets,
        process: &ProcessState,
        imports: ImportScope,
    ) -> Result<Self> {
        let settings = &config.settings;
        let directory = settings.directory();
        logging::configure(settings.log_format, settings.log_level);
        // This comes before a new admin key is made, which the restore would then keep in place of the backup's.
        shunt_replicator::check_restored(directory)?;
        let admin_keys = vec![keys::ensure_admin_key(directory)?, process.local_key.clone()];
        let node = open_node(&config, sockets.control_address(), admin_keys.clone(), process, imports)?;

        let outbox = clicks::needs_outbox(&node).then(|| clicks::start_outbox(settings, &node)).transpose()?;
        let (outbox, outbox_threads) = outbox.unzip();
        let services =
            ServicesConfig::new(Arc::clone(settings), sockets.first_redirect_address(), sockets.all_addresses())?;
        let api = services.api.clone();
        let cluster = start_node(&node, services)?;
        let tls = &config.tls;
        let certificate_manager = CertificateManager::start(
            &tls.certificates,
            &node,
            directory,
            tls.acme.clone(),
            config.settings.has_tls_port(),
        )?;
        let handover_import = HandoverImport::start(directory, node.clicks_sender())?;
        let worker_parts = WorkerParts {
            settings,
            pages: &config.pages,
            tls,
            meters: &process.meters,
            node: &node,
            api: &api,
            outbox: outbox.as_ref(),
        };
        let workers = Workers::start(&worker_parts, sockets)?;

        let control_config = ControlConfig {
            keys: AdminKeys::new(admin_keys.iter().map(String::as_str)),
            api,
            cluster: Some(Cluster::new(Arc::clone(&node))),
            outbox,
            server_metrics: Some(ServerMetrics {
                meters: process.meters.clone(),
                certificates: Arc::clone(&tls.certificates),
                reload_failed: Arc::clone(&process.reload_failed),
            }),
            trusted_proxies: settings.trusted_proxies(),
            cors_origins: settings.cors_origins(),
            max_connections: workers.server.spare_descriptors() / 2,
        };
        let generation = Generation {
            config,
            sockets: sockets.clone(),
            control: None,
            certificate_manager,
            workers,
            handover_import,
            outbox_threads,
            cluster,
            node,
        };
        Ok(Self { control_config, generation })
    }

    /// Call this only once no earlier workers answer from their old table, since an acknowledged write must be served
    /// at once.
    pub fn open_control_port(self) -> Result<Generation> {
        let Self { mut generation, control_config } = self;
        let listener = generation.sockets.control_listener()?;
        let tls = match generation.sockets.control_tls_listener()? {
            Some(listener) => Some(TlsListener { listener, config: generation.config.tls.control_config()? }),
            None => None,
        };
        generation.control = Some(Control::start(listener, tls, control_config)?);
        Ok(generation)
    }
}

fn open_node(
    config: &LoadedConfig,
    control: SocketAddr,
    admin_keys: Vec<String>,
    process: &ProcessState,
    imports: ImportScope,
) -> Result<Arc<ClusterNode>> {
    let settings = &config.settings;
    let role = role::from_settings(settings)?;
    config.log_warnings(&role);
    let node_config = wiring::node::config(settings, role, control, admin_keys)?;
    let mut group_config = wiring::node::group_config(settings, control);
    let events = process.events.clone();
    group_config.on_second_group = Some(Arc::new(move || events.second_group_joined()));
    ClusterNode::open(node_config, group_config, |writer| import_lists(settings, imports, writer))
}

fn start_node(node: &Arc<ClusterNode>, services: ServicesConfig) -> Result<RunningCluster> {
    match node.start(Arc::new(ServicesOwner::new(services, node))) {
        // The error is unwrapped because it may be a usage error, which has an exit status of its own.
        Err(shunt_replicator::Error::Services(error)) => Err(error),
        started => Ok(started?),
    }
}

impl Generation {
    /// Returns the line that `serve` prints once it is ready. Scripts parse it.
    pub fn ready_line(&self) -> String {
        let join = |addresses: Vec<SocketAddr>| addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let mut line = format!(
            "ready redirects={} control={} io={} workers={} links={}",
            join(self.sockets.redirect_addresses(PortKind::Plain)),
            self.sockets.control_address(),
            self.workers.server.driver(),
            self.workers.count,
            self.node.reader().load().links(),
        );
        for (name, kind) in [("tls", PortKind::Tls), ("check", PortKind::Check)] {
            let addresses = self.sockets.redirect_addresses(kind);
            if !addresses.is_empty() {
                line += &format!(" {name}={}", join(addresses));
            }
        }
        if let Some(address) = self.sockets.control_tls_address() {
            line += &format!(" control_tls={address}");
        }
        line
    }

    /// Whether the node has come to need an outbox since this generation started without one.
    pub fn lacks_outbox(&self) -> bool {
        self.outbox_threads.is_none() && clicks::needs_outbox(&self.node)
    }

    /// Does what every reload does, even with unchanged settings: retries ACME and reopens the access log.
    pub fn refresh(&self) -> Result<()> {
        self.certificate_manager.retry();
        self.workers.reopen_access_log()
    }

    /// Call this before [`Self::close_data`], or the clicks that follow are lost. After an error nothing has changed.
    pub fn divert_clicks(&mut self) -> Result<()> {
        self.workers.divert_clicks(&self.config.settings, &self.node)
    }

    /// Closes the data, so that another generation or process can open it. Connections to the control port wait in the
    /// kernel's queue meanwhile.
    pub fn close_data(self) -> ClosedGeneration {
        self.cluster.hand_over();
        drop(self.control);
        drop(self.certificate_manager);
        drop(self.handover_import);
        drop(self.outbox_threads);
        self.cluster.make_way();
        ClosedGeneration { config: self.config, sockets: self.sockets, workers: self.workers }
    }

    /// Finishes the requests under way, and closes everything.
    pub fn stop(self) {
        // With this copy gone, each port closes as soon as the workers or the API let go of it.
        drop(self.sockets);
        self.workers.server.start_draining();
        self.cluster.hand_over();
    }
}
