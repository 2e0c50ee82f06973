//! An authority, and clients of the ports for HTTPS.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned};

use super::{Answer, PATIENCE};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, "An authority");
        Self(CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key, for names with spaces between them.
    pub fn issue(&self, names: &str) -> [String; 2] {
        let (names, key) = (names.split(' ').map(String::from).collect::<Vec<_>>(), KeyPair::generate().unwrap());
        [CertificateParams::new(names).unwrap().signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }

    pub fn issue_expired(&self, name: &str) -> String {
        let (mut params, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        params.signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }
}

/// It remembers its sessions.
pub struct Browser(Arc<ClientConfig>);

pub struct Visited {
    pub answer: Answer,
    pub certificate: CertificateDer<'static>,
    pub is_resumed: bool,
}

impl Browser {
    pub fn trusting(pem: &str) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        Self(
            builder
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth()
                .into(),
        )
    }

    /// `url` is `host/path`, whatever `address` is.
    pub fn visit(&self, address: &str, url: &str) -> io::Result<Visited> {
        let (host, path) = url.split_at(url.find('/').unwrap());
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let connection = ClientConnection::new(Arc::clone(&self.0), ServerName::try_from(host.to_owned()).unwrap());
        let (mut stream, mut text) = (StreamOwned::new(connection.unwrap(), socket), Vec::new());
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())?;
        stream.read_to_end(&mut text)?;
        Ok(Visited {
            answer: Answer::read(&text[..])?,
            certificate: stream.conn.peer_certificates().unwrap()[0].clone(),
            is_resumed: stream.conn.handshake_kind() == Some(HandshakeKind::Resumed),
        })
    }
}
