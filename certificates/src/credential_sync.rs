//! Keeps a node's copy of the credentials: the ACME account, the certificates that the primary has obtained, and the
//! keys of session tickets.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use shunt_engine::FeatureLevel;
use shunt_groups::net::ClusterNode;
use shunt_primary::Credential;
use shunt_runtime::unix_now;
use shunt_snapshot::{ChecksummedFile, Directory};

use crate::acme::thumbprint_of;
use crate::certificate::Certificate;
use crate::error::Error;
use crate::resolver::Certificates;
use crate::tickets;

/// Every credential but these two is a certificate, under the name of its host.
pub(crate) const ACCOUNT: &str = "@account";
const TICKET_KEYS: &str = "@tickets";

const CACHE_FORMAT: ChecksummedFile = ChecksummedFile { magic: *b"shuntcrt", version: 1 };
const CACHE_FOLDER: &str = "certificates";
const CACHE_FILE: &str = "issued";

pub(crate) struct CredentialSync {
    certificates: Arc<Certificates>,
    /// Only an edge has a cache on disk. It has no metadata store, and must serve after a restart with no upstream.
    cache: Option<Directory>,
    is_cache_current: bool,
    /// The edition of the last credential that was fetched.
    edition: u64,
    /// The index of the node's last record when the copy was last known to be complete.
    complete_at: Option<u64>,
    /// Each credential by its name. A removed one is empty.
    values: BTreeMap<String, String>,
}

impl CredentialSync {
    /// Loads what this node has on its own disk, and asks no other node.
    pub fn open(certificates: Arc<Certificates>, node: &ClusterNode, data: &Path) -> Result<Self, Error> {
        let folder = data.join(CACHE_FOLDER);
        let cache = node.is_edge().then(|| Directory::create(&folder)).transpose()?;
        let mut sync = Self {
            certificates,
            cache,
            is_cache_current: true,
            edition: 0,
            complete_at: None,
            values: BTreeMap::new(),
        };
        if let Some(cache) = &sync.cache
            && folder.join(CACHE_FILE).exists()
        {
            match CACHE_FORMAT.read::<Vec<(String, String)>>(cache, CACHE_FILE) {
                Ok(cached) => sync.apply(cached),
                Err(error) => tracing::warn!("the certificates are fetched anew: {error}"),
            }
        }
        while let Some(page @ [_, ..]) = node.credential_store().own_credentials(sync.edition).transpose()?.as_deref() {
            sync.apply_page(page);
        }
        Ok(sync)
    }

    /// Returns the ACME account as the log has it, or an empty text if there is none.
    pub fn account(&self) -> &str {
        self.values.get(ACCOUNT).map_or("", String::as_str)
    }

    /// Fetches the credentials that have changed. It asks nobody while the node has applied no new record.
    pub async fn catch_up(&mut self, node: &ClusterNode) -> Result<(), Error> {
        let index = node.index();
        while self.complete_at != Some(index) {
            match &node.credential_store().credentials(self.edition).await?[..] {
                [] => self.complete_at = Some(index),
                page => self.apply_page(page),
            }
        }
        if let Some(cache) = &self.cache
            && !self.is_cache_current
        {
            CACHE_FORMAT.write(cache, CACHE_FILE, &self.values)?;
            self.is_cache_current = true;
        }
        Ok(())
    }

    /// Makes a new key for session tickets if this is the primary and one is due. Returns whether it did.
    pub async fn rotate_ticket_keys(&self, node: &ClusterNode) -> Result<bool, Error> {
        // The first release would take the credential for a certificate.
        let is_allowed =
            node.first_primary().is_some_and(|primary| primary.reads().table.load().level() >= FeatureLevel::SECOND);
        let stored = self.values.get(TICKET_KEYS).map_or("", String::as_str);
        let Some(rotated) = is_allowed.then(|| tickets::rotated(stored, unix_now())).flatten() else {
            return Ok(false);
        };
        node.credential_store().set_credential(TICKET_KEYS.into(), rotated).await?;
        Ok(true)
    }

    fn apply_page(&mut self, page: &[Credential]) {
        self.apply(page.iter().map(|credential| (credential.name.clone(), credential.value.clone())));
        self.edition = page.last().map_or(self.edition, |last| last.edition);
        self.is_cache_current = false;
    }

    fn apply(&mut self, values: impl IntoIterator<Item = (String, String)>) {
        let mut issued = HashMap::clone(&self.certificates.issued.load());
        for (name, value) in values {
            if name == ACCOUNT {
                self.certificates.acme_thumbprint().store(thumbprint_of(&value).map(Arc::new));
            } else if name == TICKET_KEYS {
                self.certificates.ticket_keys.set(&value);
            } else if value.is_empty() {
                issued.remove(&name);
            } else {
                match Certificate::from_pem(value.as_bytes(), value.as_bytes()) {
                    Ok(certificate) => _ = issued.insert(name.clone(), certificate),
                    Err(problem) => tracing::error!("cannot use the certificate of {name}: {problem}"),
                }
            }
            self.values.insert(name, value);
        }
        self.certificates.issued.store(Arc::new(issued));
    }
}
