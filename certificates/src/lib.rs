//! The certificates that both ports show, chosen by the name that a client asks for.
//!
//! Some come from the operator's files, and are read again when those change. The primary gets the others by ACME, for
//! the registered domains, and writes them to the log as *credentials*. Each node's [`CertificateManager`] copies them
//! from there into its [`Certificates`]. The keys of session tickets travel in the same way.

mod acme;
mod backoff;
mod certificate;
mod credential_sync;
mod error;
mod files;
mod issuer;
mod manager;
mod renewal;
mod requested_waits;
mod resolver;
mod sessions;
mod tickets;
mod transport;

pub use acme::AcmeConfig;
pub use error::{CertificateError, EmptyPath, Error};
pub use files::CertificateFiles;
pub use manager::CertificateManager;
pub use resolver::{Certificates, Resumption};
