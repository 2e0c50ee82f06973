//! `shunt backup` and `shunt restore`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use shunt_primary::Primary;
use shunt_replicator::Trust;
use shunt_replicator::backup::{self, Copied};

use crate::admin::print;
use crate::client::{Access, Client, Destination};
use crate::counting::{self, Role};
use crate::settings::{Place, WrongUsage};

#[derive(clap::Args)]
pub struct Backup {
    /// The backup's directory. If it holds an earlier one, only what has changed is copied
    to: PathBuf,

    #[command(flatten)]
    source: Destination,

    /// The authority of the node's certificate, for an https URL [default: the settings']
    #[arg(long, value_name = "FILE")]
    cluster_ca: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Restore {
    /// The backup's directory
    from: PathBuf,

    #[command(flatten)]
    place: Place,

    /// The most links a second that were minted since the backup, on average. Codes for that many are never used
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    creates_per_second: u64,
}

pub fn take(Backup { to, source, cluster_ca }: Backup) -> Result<()> {
    let settings = source.place.settings()?;
    let from_server = |client: Client| -> Result<Copied> {
        let mut trust = Trust::new(Some(client.key), Vec::new());
        cluster_ca.iter().chain(&settings.cluster_ca).take(1).try_for_each(|file| trust.check_others_by(file))?;
        Ok(backup::take(client.url.parse().map_err(|problem| WrongUsage(format!("--url {problem}")))?, trust, &to)?)
    };
    if let Some(client) = source.named_server()? {
        return report("backed up", &from_server(client)?);
    }
    let directory = settings.directory();
    ensure!(directory.join("manifest").exists(), "{} holds no data; name it with --data or --url", directory.display());
    let as_of = backup::current_until(directory);
    let copied = match Access::to(directory)? {
        Access::Server(client) => from_server(client)?,
        Access::Direct(mut writer, _lock) => {
            writer.steward.checkpoint_now();
            ensure!(writer.steward.store().log_bytes() == 0, "the backup needs a checkpoint, which has failed");
            let notes = writer.steward.store().notes().expect("a writer's store has notes").clone();
            let (primary, _writer_thread) = Primary::start(*writer)?;
            let (clicks, _click_threads) = counting::start(&settings, &primary, Role::Command)?;
            backup::take_offline(directory, as_of, &notes, &clicks, &to)?
        }
    };
    report("backed up", &copied)
}

pub fn restore(Restore { from, place, creates_per_second }: Restore) -> Result<()> {
    report("restored", &backup::restore(&from, &place.directory()?, creates_per_second)?)
}

fn report(verb: &str, Copied { checkpoint, fetched_bytes }: &Copied) -> Result<()> {
    print(&format!(
        "{verb} links={} index={} copied_bytes={fetched_bytes}\n",
        checkpoint.links, checkpoint.applied.index
    ))
}
