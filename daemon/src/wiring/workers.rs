//! The workers that serve the redirect ports.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use shunt_clicks::{BotList, Countries, HandoverSpool, Outbox, Recorders};
use shunt_control::Api;
use shunt_groups::mirrors::Mirrors;
use shunt_groups::net::ClusterNode;
use shunt_groups::routing::TableRouter;
use shunt_primary::{Details, Primary, SafeBrowsing};
use shunt_server::meter::Meters;
use shunt_server::{
    AccessLog, AdmissionQueue, BasePath, Config, DisabledBy, Driver, Http2, LogWriter, Pager, Pages, Redirects, Server,
    Setup, Timeouts, VisitorData, Wire,
};
use shunt_service::NewRedirects;
use shunt_service::admission::{Admissions, ClickSource};

use super::clicks;
use super::tls::TlsSetup;
use crate::settings::{IoDriver, Settings};
use crate::sockets::Sockets;

/// What the workers are built from.
pub struct WorkerParts<'a> {
    pub settings: &'a Arc<Settings>,
    pub pages: &'a Arc<Pages>,
    pub tls: &'a TlsSetup,
    pub meters: &'a Meters,
    pub node: &'a Arc<ClusterNode>,
    pub api: &'a Api,
    pub outbox: Option<&'a Outbox>,
}

/// The running workers. They can go on serving the last table after the data has closed.
///
/// The server is dropped first, because the other fields take the clicks and log lines that its workers leave.
pub struct Workers {
    pub server: Server,
    pub count: usize,
    recorders: Option<Recorders>,
    handover_spool: Option<HandoverSpool>,
    access_log: Option<OpenAccessLog>,
    _admissions: Admissions,
    /// The mirrors fetch other groups' links for the workers, so they must run as long.
    _mirrors: Arc<Mirrors>,
}

struct OpenAccessLog {
    log: AccessLog,
    _writer: LogWriter,
}

impl Workers {
    pub fn start(parts: &WorkerParts<'_>, sockets: &mut Sockets) -> Result<Self> {
        let config = server_config(parts.settings);
        let count = config.workers;
        let recorders = parts.recorders();
        let access_log = match &parts.settings.access_log {
            Some(path) => Some(OpenAccessLog::open(path, parts.meters)?),
            None => None,
        };
        let admissions = Admissions::start(parts.click_source())?;
        let log = access_log.as_ref().map(|open| open.log.clone());
        let new_protocol = parts.protocol_factory(recorders.clone(), log, admissions.queue().clone())?;

        sockets.add_worker_sockets(count)?;
        let server = Server::start(config, &sockets.redirect_ports(), new_protocol)?;
        if parts.settings.realtime != Some(false) {
            server.enable_realtime(parts.settings.realtime.is_some())?;
        }
        let mirrors = Arc::clone(parts.node.mirrors());
        Ok(Self {
            server,
            count,
            recorders,
            handover_spool: None,
            access_log,
            _admissions: admissions,
            _mirrors: mirrors,
        })
    }

    pub fn reopen_access_log(&self) -> Result<()> {
        let Some(open) = &self.access_log else { return Ok(()) };
        open.log.reopen().context("cannot open the access log")
    }

    /// From now on, clicks wait in files for the next owner of the data. After an error nothing has changed.
    pub fn divert_clicks(&mut self, settings: &Settings, node: &ClusterNode) -> Result<()> {
        if let Some(recorders) = &self.recorders {
            self.handover_spool = Some(clicks::start_handover_spool(settings, node, recorders)?);
        }
        Ok(())
    }
}

impl WorkerParts<'_> {
    /// Returns where the workers record clicks, or `None` if clicks are not counted.
    fn recorders(&self) -> Option<Recorders> {
        if !self.settings.clicks.unwrap_or(true) {
            return None;
        }
        match self.outbox {
            Some(outbox) => Some(outbox.recorders().clone()),
            None => Some(self.node.clicks()?.recorders().clone()),
        }
    }

    fn click_source(&self) -> ClickSource {
        if self.node.has_others() {
            return ClickSource::Cluster(Arc::downgrade(self.node));
        }
        let api = self.api.clone();
        ClickSource::Local(Box::new(move || api.context()))
    }

    /// Returns the function that makes the protocol handler of each worker.
    fn protocol_factory(
        &self,
        recorders: Option<Recorders>,
        access_log: Option<AccessLog>,
        admissions: AdmissionQueue,
    ) -> Result<impl Fn() -> Wire<Http2<Redirects<TableRouter>>> + Clone + Send + Sync + use<>> {
        let settings = Arc::clone(self.settings);
        let has_tls = !settings.redirect_tls_addresses().is_empty();
        let tls_config = has_tls.then(|| self.tls.redirect_config()).transpose()?;
        let acme_thumbprint = Arc::clone(self.tls.certificates.acme_thumbprint());
        let pages = Arc::clone(self.pages);
        let visitor_data = visitor_data(&settings)?;
        let timeouts = server_config(&settings).timeouts;
        let meters = self.meters.clone();
        let reader = self.node.reader().clone();
        let remote_tables = self.node.has_others().then(|| self.node.mirrors().remote_tables().clone());
        Ok(move || {
            let meter = meters.add();
            let pager = Pager::start().inspect_err(|cause| tracing::warn!("cold links will stall a worker: {cause}"));
            let setup = Setup {
                pages: Arc::clone(&pages),
                disabled_by: Some(disabled_by),
                admissions: Some(admissions.clone()),
                acme_thumbprint: Arc::clone(&acme_thumbprint),
                trusted_proxies: settings.trusted_proxies(),
                recorder: recorders.as_ref().map(Recorders::recorder),
                logger: access_log.as_ref().map(AccessLog::logger),
                pager: pager.ok(),
                meter: Arc::clone(&meter),
                ..resolving_setup(&settings, visitor_data.clone())
            };
            let redirects = Redirects::with_router(reader.clone(), setup, |wakeups| {
                remote_tables.clone().map(|remote_tables| TableRouter::new(remote_tables, wakeups))
            });
            let versions = Http2::new(redirects, settings.speaks_http2(), timeouts, Arc::clone(&meter));
            Wire::new(versions, settings.trusted_proxies(), tls_config.clone(), meter)
        })
    }
}

/// Returns the function that makes a handler which answers as the workers do, and reports nothing.
pub fn explainer_factory(
    settings: &Arc<Settings>,
    primary: &Primary,
    node: Option<&ClusterNode>,
) -> Result<NewRedirects> {
    let settings = Arc::clone(settings);
    let reader = primary.reads().table.clone();
    let visitor_data = visitor_data(&settings)?;
    let remote_tables = node.filter(|node| node.has_others()).map(|node| node.mirrors().remote_tables().clone());
    Ok(Arc::new(move || {
        let trusted_proxies = vec![IpAddr::from(Ipv4Addr::LOCALHOST).into()];
        let setup = Setup { trusted_proxies, ..resolving_setup(&settings, visitor_data.clone()) };
        Redirects::with_router(reader.clone(), setup, |wakeups| {
            remote_tables.clone().map(|remote_tables| TableRouter::new(remote_tables, wakeups))
        })
    }))
}

/// Returns the part of a worker's setup that decides which link or rule answers.
fn resolving_setup(settings: &Settings, visitor_data: VisitorData) -> Setup {
    Setup {
        gone_seconds: settings.gone_seconds(),
        base_path: settings.base_url.as_ref().and_then(|url| BasePath::new(url.path())),
        visitor_data,
        ..Setup::default()
    }
}

fn visitor_data(settings: &Settings) -> Result<VisitorData> {
    Ok(VisitorData {
        countries: settings.geoip.as_deref().map(Countries::open).transpose()?,
        country_header: settings.country_header.clone(),
        bots: settings.bot_list.as_deref().map(BotList::read).transpose()?.map(Arc::new),
    })
}

impl OpenAccessLog {
    fn open(path: &Path, meters: &Meters) -> Result<Self> {
        let context = || format!("cannot open the access log {}", path.display());
        let log = AccessLog::open(path).with_context(context)?;
        let writer = log.clone().start_writing(meters.add()).with_context(context)?;
        Ok(Self { log, _writer: writer })
    }
}

/// In doubt, a disabled link gets the warning of a takedown.
fn disabled_by(stored_details: &[u8]) -> DisabledBy {
    match Details::from_stored(stored_details).map(|details| details.takedown) {
        Ok(None) => DisabledBy::Owner,
        Ok(Some(reason)) if SafeBrowsing::is_reason(&reason) => DisabledBy::SafeBrowsing,
        _ => DisabledBy::Takedown,
    }
}

fn server_config(settings: &Settings) -> Config {
    let default = Config::default();
    let seconds = |count: NonZero<u32>| Duration::from_secs(count.get().into());
    Config {
        workers: settings.workers.map_or(default.workers, |count| count.get().into()),
        driver: match settings.io {
            None | Some(IoDriver::Auto) => None,
            Some(IoDriver::Uring) => Some(Driver::Uring),
            Some(IoDriver::Epoll) => Some(Driver::Epoll),
        },
        timeouts: Timeouts {
            head: settings.head_timeout_seconds.map_or(default.timeouts.head, seconds),
            idle: settings.idle_timeout_seconds.map_or(default.timeouts.idle, seconds),
        },
        max_connections: settings.max_connections.map(usize::from),
        batch_wait: settings.batch_wait_us.map_or(default.batch_wait, |wait| Duration::from_micros(wait.into())),
        direct_descriptors: settings.direct_descriptors.unwrap_or(default.direct_descriptors),
        steers_connections: settings.steer_connections.unwrap_or(default.steers_connections),
        fast_open: settings.tcp_fast_open.unwrap_or(default.fast_open),
    }
}
