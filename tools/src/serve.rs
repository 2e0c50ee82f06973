//! `shunt serve`: wires the writer, the click path and the two ports together, and drains them on a signal.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use shunt_clicks::Recorders;
use shunt_control::AdminKeys;
use shunt_primary::{Primary, Writer};
use shunt_server::{Driver, Redirects, Server, Timeouts};
use shunt_snapshot::Lock;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::counting::{self, Role};
use crate::service::Service;
use crate::settings::{Io, Settings};
use crate::{import, keys};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,

    /// A TOML file of settings, named like the flags but with `_`
    #[arg(long, env = "SHUNT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let settings = arguments.settings.over_file(arguments.config.as_deref())?;
    let directory = settings.directory();
    let lock = Lock::acquire(directory)?;
    let admin_key = keys::admin_or_new(directory)?;
    let control_address = settings.control_address();
    let listener = TcpListener::bind(control_address).with_context(|| format!("cannot listen on {control_address}"))?;
    let control_address = listener.local_addr()?;

    let mut writer = Writer::open(directory)?;
    if let Some(files) = &settings.import {
        files.iter().try_for_each(|file| import::before_serving(file, &mut writer))?;
        writer.settle();
    }

    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let (primary, writer_thread) = Primary::start(writer)?;
    let (config, reader) = (server_config(&settings), primary.reads().table.clone());
    let gone_seconds = settings.gone_seconds();
    let (clicks, click_threads) = counting::start(&settings, &primary, Role::Server)?;
    let recorders = settings.clicks.unwrap_or(true).then(|| clicks.recorders().clone());
    let redirects = move || Redirects::new(reader.clone(), gone_seconds, recorders.as_ref().map(Recorders::recorder));
    let server = Server::start(config, redirects)?;

    // Lets `--data` commands reach this process, however it was given its admin key.
    let local_key = keys::random()?;
    let links = primary.reads().table.load().links();
    let keys = AdminKeys::new([admin_key.as_str(), &local_key]);
    let service =
        Service::start(&settings, primary, clicks, listener, server.address(), keys, server.spare_descriptors() / 2)?;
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
    drop((service, server, click_threads, writer_thread));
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
