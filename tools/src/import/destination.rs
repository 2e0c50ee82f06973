//! Where imported rows go: straight into a data directory, or to the server that has it open.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use shunt_primary::{ImportBatch, Imported, Writer};
use shunt_snapshot::{Directory, Error, Holder, Lock};
use tempfile::TempDir;

use crate::keys;
use crate::settings::WrongUsage;

/// A batch may wait for a checkpoint.
const ANSWER_TIME: Duration = Duration::from_secs(300);

pub(super) enum Destination {
    // Dropped in this order.
    Local { writer: Box<Writer>, _lock: Lock, _stand_in: Option<TempDir> },
    Remote { agent: ureq::Agent, url: String, key: String },
}

impl Destination {
    pub fn in_directory(directory: &Path, dry_run: bool) -> Result<Self> {
        // A dry run leaves no new data behind.
        let is_new = directory.read_dir().map_or(!directory.exists(), |mut entries| entries.next().is_none());
        let stand_in = (dry_run && is_new).then(TempDir::new).transpose()?;
        let directory = stand_in.as_ref().map_or(directory, TempDir::path);
        match Lock::acquire(directory) {
            Err(Error::Locked { holder: Holder { control: Some(mut control), key: Some(key), .. }, .. }) => {
                if control.ip().is_unspecified() {
                    control.set_ip(if control.is_ipv4() {
                        IpAddr::from(Ipv4Addr::LOCALHOST)
                    } else {
                        Ipv6Addr::LOCALHOST.into()
                    });
                }
                Ok(Self::remote(&format!("http://{control}"), keys::from_variable("SHUNT_KEY")?.unwrap_or(key)))
            }
            locked => {
                let _lock = locked?;
                if let Ok(manifest) = directory.join("manifest").metadata()
                    && manifest.uid() != rustix::process::geteuid().as_raw()
                {
                    let (place, owner) = (directory.display(), manifest.uid());
                    bail!(
                        "{place} belongs to user {owner}, who could not read what this user writes; import as that user"
                    );
                }
                let writer = Box::new(Writer::open(Arc::new(Directory::new(directory)?))?);
                Ok(Self::Local { writer, _lock, _stand_in: stand_in })
            }
        }
    }

    /// The key may be in `directory`.
    pub fn at_url(url: &str, directory: &Path) -> Result<Self> {
        if !url.starts_with("http://") {
            bail!(WrongUsage(format!(
                "--url or SHUNT_URL must be a control port such as http://127.0.0.1:8081, not {url}"
            )));
        }
        let key = keys::from_variable("SHUNT_KEY")?.map_or_else(|| keys::admin(directory), |key| Ok(Some(key)))?;
        Ok(Self::remote(url, key.context("no key was found; set SHUNT_KEY or SHUNT_ADMIN_KEY")?))
    }

    fn remote(url: &str, key: String) -> Self {
        // The key goes to the named server alone: through no proxy, and after no redirect.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_global(Some(ANSWER_TIME)).build().into();
        Self::Remote { agent, url: format!("{}/v1/import", url.trim_end_matches('/')), key }
    }

    pub fn import(&mut self, batch: ImportBatch) -> Result<Imported> {
        let (agent, url, key) = match self {
            Self::Local { writer, .. } => return Ok(writer.write(|changes| changes.import(batch))?),
            Self::Remote { agent, url, key } => (agent, url.as_str(), key),
        };
        let request = agent.post(url).header("Authorization", format!("Bearer {key}")).content_type("application/json");
        let mut response = request.send(serde_json::to_vec(&batch)?).with_context(|| format!("cannot reach {url}"))?;
        let (status, body) = (response.status(), response.body_mut().as_reader());
        if !status.is_success() {
            let problem: serde_json::Value = serde_json::from_reader(body).unwrap_or_default();
            bail!("{url} answered {status}: {}", problem["detail"].as_str().unwrap_or("is that shunt's control port?"));
        }
        serde_json::from_reader(std::io::BufReader::new(body))
            .with_context(|| format!("cannot read the answer of {url}"))
    }

    pub fn settle(&mut self) {
        if let Self::Local { writer, .. } = self {
            let spinner = ProgressBar::new_spinner().with_message("writing the table");
            spinner.enable_steady_tick(Duration::from_millis(100));
            writer.settle();
            spinner.finish_and_clear();
        }
    }
}
