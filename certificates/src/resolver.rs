//! Chooses the certificate for a handshake, and takes no lock for it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::certificate::Certificate;
use crate::error::Error;
use crate::files::CertificateFiles;
use crate::sessions::SessionCache;
use crate::tickets::{TicketKeys, Ticketer};

/// It has room for a browser's request, and stays within what a client may send during a handshake.
const EARLY_DATA_BYTES: u32 = 8192;

/// All the certificates that a node has.
#[derive(Default)]
pub struct Certificates {
    pub(crate) files: Vec<CertificateFiles>,
    pub(crate) from_files: ArcSwap<FileCertificates>,
    /// The certificates that were obtained by ACME, by their hosts.
    pub(crate) issued: ArcSwap<HashMap<String, Certificate>>,
    pub(crate) acme_failures: AtomicU64,
    pub(crate) acme_failing_domains: AtomicU64,
    pub(crate) ticket_keys: Arc<TicketKeys>,
    thumbprint: Arc<ArcSwapOption<String>>,
}

/// How a returning client skips the full handshake.
#[derive(Clone, Copy, PartialEq)]
pub enum Resumption {
    Off,
    /// Its ticket holds the session, and works on every node.
    Shared,
    /// Its ticket names a session that this process keeps and gives out once, so early data cannot be replayed.
    EarlyData,
}

/// The certificates from the operator's files.
#[derive(Default)]
pub(crate) struct FileCertificates {
    all: Vec<Certificate>,
    /// The indexes in `all` of the certificates that have each name.
    by_name: HashMap<String, Vec<usize>>,
}

impl FileCertificates {
    /// Returns the certificates for exactly this name, and then those with a matching wildcard.
    pub fn matching(&self, name: &str) -> impl Iterator<Item = &Certificate> {
        let wildcard = || self.by_name.get(&format!("*.{}", name.split_once('.')?.1));
        let indexes = self.by_name.get(name).into_iter().chain(std::iter::once_with(wildcard).flatten());
        indexes.flatten().map(|&index| &self.all[index])
    }

    /// Returns whether the name needs no other certificate.
    pub fn covers(&self, name: &str) -> bool {
        self.matching(name).any(|certificate| !certificate.has_expired())
    }
}

impl Certificates {
    pub fn open(files: Vec<CertificateFiles>) -> Result<Arc<Self>, Error> {
        let certificates = Self { files, ..Self::default() };
        certificates.read_files()?;
        Ok(Arc::new(certificates))
    }

    /// Reads every file again. After an error, all certificates stay as they were.
    pub fn read_files(&self) -> Result<(), Error> {
        let all = self.files.iter().map(CertificateFiles::read).collect::<Result<Vec<_>, _>>()?;
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (index, certificate) in all.iter().enumerate() {
            for name in &certificate.names {
                by_name.entry(name.clone()).or_default().push(index);
            }
        }
        self.from_files.store(Arc::new(FileCertificates { all, by_name }));
        Ok(())
    }

    pub fn server_config(
        self: &Arc<Self>,
        resumption: Resumption,
        offers_http2: bool,
    ) -> Result<Arc<ServerConfig>, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let mut config = builder.with_cert_resolver(Arc::clone(self) as _);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        match resumption {
            Resumption::Off => {}
            Resumption::Shared => {
                config.ticketer =
                    Arc::new(Ticketer { shared: Arc::clone(&self.ticket_keys), own: aws_lc_rs::Ticketer::new()? });
            }
            Resumption::EarlyData => {
                config.session_storage = SessionCache::of_process();
                config.max_early_data_size = EARLY_DATA_BYTES;
                config.send_half_rtt_data = true;
            }
        }
        // A visitor seldom needs a second connection at once.
        config.send_tls13_tickets = (resumption != Resumption::Off).into();
        let protocols = offers_http2.then_some("h2").into_iter().chain(["http/1.1", "http/1.0"]);
        config.alpn_protocols = protocols.map(Vec::from).collect();
        Ok(Arc::new(config))
    }

    /// Returns the thumbprint of the ACME account's key, once there is one. It answers the HTTP challenge.
    pub fn acme_thumbprint(&self) -> &Arc<ArcSwapOption<String>> {
        &self.thumbprint
    }

    pub fn acme_failures(&self) -> u64 {
        self.acme_failures.load(Ordering::Relaxed)
    }

    /// Returns the number of domains whose last order failed.
    pub fn acme_failing_domains(&self) -> u64 {
        self.acme_failing_domains.load(Ordering::Relaxed)
    }

    /// Returns when each certificate starts and ends, by its first name or else its file. Of several with one name, it
    /// gives the one that ends first.
    pub fn validities(&self) -> BTreeMap<String, Range<u64>> {
        let from_files = self.from_files.load();
        let issued = self.issued.load();
        let of_files = from_files.all.iter().zip(&self.files).map(|(certificate, files)| {
            (certificate.names.first().cloned().unwrap_or_else(|| files.chain.display().to_string()), certificate)
        });
        let in_use = issued.iter().filter(|(name, _)| !from_files.covers(name));
        let mut validities = BTreeMap::new();
        for (name, certificate) in of_files.chain(in_use.map(|(name, certificate)| (name.clone(), certificate))) {
            let validity = validities.entry(name).or_insert(0..u64::MAX);
            if certificate.not_after < validity.end {
                *validity = certificate.not_before..certificate.not_after;
            }
        }
        validities
    }
}

impl ResolvesServerCert for Certificates {
    /// A client that names no host, or an unknown one, gets the certificate of the first file.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let from_files = self.from_files.load();
        let issued = self.issued.load();
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        let matching = || from_files.matching(name).chain(issued.get(name));
        let unexpired = matching().filter(|certificate| !certificate.has_expired());
        let mut candidates = unexpired.chain(matching()).chain(&from_files.all).map(|certificate| &certificate.key);
        candidates.find(|candidate| candidate.key.choose_scheme(hello.signature_schemes()).is_some()).cloned()
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.validities().keys()).finish()
    }
}
