//! A certificate authority, and a client for the HTTPS ports.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned};

use super::{Answer, TIMEOUT};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "An authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Returns a certificate and its key. `names` are separated by spaces.
    pub fn issue(&self, names: &str) -> [String; 2] {
        let names = names.split(' ').map(String::from).collect::<Vec<_>>();
        let key = KeyPair::generate().unwrap();
        [CertificateParams::new(names).unwrap().signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }

    pub fn issue_expired(&self, name: &str) -> String {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        let key = KeyPair::generate().unwrap();
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        params.signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }
}

/// An HTTPS client that remembers its TLS sessions.
pub struct Browser(Arc<ClientConfig>);

pub struct HttpsVisit {
    pub answer: Answer,
    pub certificate: CertificateDer<'static>,
    pub is_resumed: bool,
}

impl Browser {
    pub fn trusting(pem: &str) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.enable_early_data = true;
        Self(config.into())
    }

    /// Begins a connection with `request` as early data. Returns it with its first bytes, unless it has no such ticket.
    pub fn begin_early(&self, host: &str, request: &str) -> Option<(ClientConnection, Vec<u8>)> {
        let name = ServerName::try_from(host.to_owned()).unwrap();
        let mut connection = ClientConnection::new(Arc::clone(&self.0), name).unwrap();
        connection.early_data()?.write_all(request.as_bytes()).unwrap();
        let mut first_bytes = Vec::new();
        while connection.wants_write() {
            connection.write_tls(&mut first_bytes).unwrap();
        }
        Some((connection, first_bytes))
    }

    pub fn connect(&self, address: &str, host: &str) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let connection = ClientConnection::new(Arc::clone(&self.0), ServerName::try_from(host.to_owned()).unwrap());
        Ok(StreamOwned::new(connection.unwrap(), socket))
    }

    /// Connects to `address`, and requests `url`, which has the form `host/path`.
    pub fn visit(&self, address: &str, url: &str) -> io::Result<HttpsVisit> {
        let (host, path) = url.split_at(url.find('/').unwrap());
        let mut stream = self.connect(address, host)?;
        let mut text = Vec::new();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())?;
        stream.read_to_end(&mut text)?;
        Ok(HttpsVisit {
            answer: Answer::read(&text[..])?,
            certificate: stream.conn.peer_certificates().unwrap()[0].clone(),
            is_resumed: stream.conn.handshake_kind() == Some(HandshakeKind::Resumed),
        })
    }
}
