//! `shunt serve`: wires the node, the click path and the two ports together, and drains them on a signal.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use shunt_clicks::Recorders;
use shunt_control::{AdminKeys, Control};
use shunt_replicator::{Error, Node, Role};
use shunt_server::{Driver, Listeners, Redirects, Timeouts};
use shunt_snapshot::Lock;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::service::Service;
use crate::settings::{Io, Settings};
use crate::{cluster, counting, import, keys};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,

    /// A TOML file of settings, named like the flags but with `_`
    #[arg(long, env = "SHUNT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let settings = Arc::new(arguments.settings.over_file(arguments.config.as_deref())?);
    let (directory, role) = (settings.directory(), cluster::role(&settings)?);
    let lock = Lock::acquire(directory)?;
    let admin_key = keys::admin_or_new(directory)?;
    let control_address = settings.control_address();
    let listener = TcpListener::bind(control_address).with_context(|| format!("cannot listen on {control_address}"))?;
    let control_address = listener.local_addr()?;

    // Lets `--data` commands reach this process, however it was given its admin key.
    let local_key = keys::random()?;
    let keys = AdminKeys::new([admin_key.as_str(), &local_key]);
    if matches!(role, Role::Edge(_)) && settings.sink.is_some() {
        tracing::warn!("an edge feeds no sink; its clicks go to the primary's");
    }
    let node =
        Node::open(cluster::config(&settings, role, control_address, vec![admin_key, local_key.clone()])?, |writer| {
            if let Some(files) = &settings.import {
                files.iter().try_for_each(|file| import::before_serving(file, writer))?;
                writer.settle();
            }
            anyhow::Ok(())
        })?;

    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let (outbox, outbox_threads) =
        (!node.is_single()).then(|| counting::start_outbox(&settings, &node)).transpose()?.unzip();
    let recorders = outbox.as_ref().map(|outbox| outbox.recorders().clone());
    let (config, reader) = (server_config(&settings), node.reader().clone());
    let listeners = Listeners::bind(config)?;
    let service = Service::new(Arc::clone(&settings), listeners.address(), control_address)?;
    let (api, own) = (service.api.clone(), Arc::downgrade(&node));
    let running = match node.start(Box::new(move |primary| service.start(primary, own.upgrade()))) {
        // It may be wrong usage, which has an exit status of its own.
        Err(Error::Services(error)) => return Err(error),
        started => started?,
    };
    let recorders =
        recorders.or_else(|| Some(node.clicks()?.recorders().clone())).filter(|_| settings.clicks.unwrap_or(true));
    let gone_seconds = settings.gone_seconds();
    let redirects = move || Redirects::new(reader.clone(), gone_seconds, recorders.as_ref().map(Recorders::recorder));
    let server = listeners.serve(redirects)?;

    let (links, trusted_proxies) = (node.reader().load().links(), settings.trusted_proxies());
    let max_connections = server.spare_descriptors() / 2;
    let control =
        shunt_control::Config { keys, api, node: Some(Arc::clone(&node)), outbox, trusted_proxies, max_connections };
    let control = Control::start(listener, control)?;
    lock.announce(control_address, &local_key);
    let (redirects, io, workers) = (server.address(), server.driver(), config.workers);
    _ = writeln!(
        std::io::stdout(),
        "ready redirects={redirects} control={control_address} io={io} workers={workers} links={links}"
    );

    signals.forever().next();
    tracing::info!("draining; a second signal stops at once");
    [SIGTERM, SIGINT].into_iter().try_for_each(|signal| {
        signal_hook::flag::register_conditional_default(signal, Arc::new(true.into())).map(drop)
    })?;
    server.start_draining();
    running.hand_over();
    // The last clicks need the node, to reach the primary.
    drop((control, server, outbox_threads, running));
    Ok(())
}

fn server_config(settings: &Settings) -> shunt_server::Config {
    let default = shunt_server::Config::new(settings.redirect_address());
    let seconds = |count: std::num::NonZero<u32>| Duration::from_secs(count.get().into());
    shunt_server::Config {
        workers: settings.workers.map_or(default.workers, |count| count.get().into()),
        driver: match settings.io {
            None | Some(Io::Auto) => None,
            Some(Io::Uring) => Some(Driver::Uring),
            Some(Io::Epoll) => Some(Driver::Epoll),
        },
        timeouts: Timeouts {
            head: settings.head_timeout_seconds.map_or(default.timeouts.head, seconds),
            idle: settings.idle_timeout_seconds.map_or(default.timeouts.idle, seconds),
        },
        max_connections: settings.max_connections.map(usize::from),
        batch_wait: settings.batch_wait_us.map_or(default.batch_wait, |wait| Duration::from_micros(wait.into())),
        direct_descriptors: settings.direct_descriptors.unwrap_or(default.direct_descriptors),
        ..default
    }
}
