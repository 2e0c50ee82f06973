//! The certificates of the TLS ports, from files or by ACME.

use std::sync::Arc;

use anyhow::{Result, bail};
use shunt_certificates::{AcmeConfig, Certificates, Resumption};

use crate::settings::Settings;
use crate::usage::UsageError;

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
const LETS_ENCRYPT_STAGING: &str = "https://acme-staging-v02.api.letsencrypt.org/directory";

#[derive(Clone)]
pub struct TlsSetup {
    pub certificates: Arc<Certificates>,
    pub acme: Option<AcmeConfig>,
    resumption: Resumption,
    offers_http2: bool,
}

impl TlsSetup {
    pub fn read(settings: &Settings) -> Result<Self> {
        let files = settings.certificate.clone().unwrap_or_default();
        let acme = acme_config(settings)?;
        // A voter or an edge may get its certificates from other nodes.
        let is_single = settings.follow.is_none() && settings.peer.is_none();
        if settings.has_tls_port() && files.is_empty() && acme.is_none() && is_single {
            bail!(UsageError::new("a port for TLS needs --certificate or --acme-directory"));
        }
        let certificates = Certificates::open(files)?;
        let resumption = match (settings.tls_resumption.unwrap_or(true), settings.tls_early_data.unwrap_or(false)) {
            (false, true) => bail!(UsageError::new("--tls-early-data needs --tls-resumption")),
            (false, false) => Resumption::Off,
            (true, false) => Resumption::Shared,
            (true, true) => Resumption::EarlyData,
        };
        Ok(Self { certificates, acme, resumption, offers_http2: settings.speaks_http2() })
    }

    pub fn redirect_config(&self) -> Result<Arc<rustls::ServerConfig>> {
        Ok(self.certificates.server_config(self.resumption, self.offers_http2)?)
    }

    /// The control port has neither early data nor HTTP/2.
    pub fn control_config(&self) -> Result<Arc<rustls::ServerConfig>> {
        let resumption = if self.resumption == Resumption::Off { Resumption::Off } else { Resumption::Shared };
        Ok(self.certificates.server_config(resumption, false)?)
    }
}

fn acme_config(settings: &Settings) -> Result<Option<AcmeConfig>, UsageError> {
    let directory_url = match settings.acme_directory.as_deref() {
        None if settings.acme_email.is_some() => return Err(UsageError::new("--acme-email needs --acme-directory")),
        None => return Ok(None),
        Some("letsencrypt") => LETS_ENCRYPT,
        Some("letsencrypt-staging") => LETS_ENCRYPT_STAGING,
        Some(url) if url.starts_with("https://") && url.parse::<ureq::http::Uri>().is_ok() => url,
        Some(_) => {
            return Err(UsageError::new("--acme-directory must be letsencrypt, letsencrypt-staging or an https URL"));
        }
    };
    Ok(Some(AcmeConfig { directory_url: directory_url.into(), email: settings.acme_email.clone() }))
}
