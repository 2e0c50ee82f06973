//! The time from a visitor's first packet to the redirect, for each way of making a connection.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::net::{self, AddressFamily, SendFlags, SocketType};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use shunt_server::Driver;

use super::distance::{self, FAR, NEAR, ROUND_TRIP};
use super::study::Study;
use crate::links;
use crate::peer::{EARLY_DATA, Files, Peer, RunningServer};
use crate::summary::{format_range, table};
use crate::workload::Workload;

const REDIRECT: &[u8; 12] = b"HTTP/1.1 302";

#[derive(Clone, Copy, PartialEq)]
enum Security {
    Plain,
    FullHandshake,
    Resumed,
    EarlyData,
}

/// Each has a name, and says whether it uses TCP Fast Open.
const WAYS: [(&str, Security, bool); 6] = [
    ("plain HTTP", Security::Plain, false),
    ("plain HTTP, with Fast Open", Security::Plain, true),
    ("a full TLS handshake", Security::FullHandshake, false),
    ("a resumed session", Security::Resumed, false),
    ("early data", Security::EarlyData, false),
    ("early data, with Fast Open", Security::EarlyData, true),
];

pub fn run(study: &Study<'_>) -> Result<String> {
    distance::start()?;
    let mut machine = study.machine.clone();
    machine.server_ip = NEAR;
    study.files.write_nginx_map(study.links)?;
    study.import(&format!("data-{}", Driver::Uring))?;
    let peers = [Peer::Shunt(Driver::Uring)].into_iter().chain((0..machine.nginx.len()).map(Peer::Nginx));
    let start =
        |peer: Peer| peer.start_with(&machine, &study.files, Workload::TlsResumed, &links::nth(0), &[EARLY_DATA]);
    let servers = peers.map(start).collect::<Result<Vec<_>>>()?;

    let mut rows = Vec::new();
    for (name, security, uses_fast_open) in WAYS {
        let mut row = vec![name.to_owned()];
        for server in &servers {
            let config = client_config(&study.files, security)?;
            // The first visit gets the ticket and the cookie.
            let times = (0..=study.rounds).map(|_| visit(server, config.as_ref(), uses_fast_open));
            row.push(format_range(&times.collect::<Result<Vec<_>>>()?[1..]));
        }
        rows.push(row);
    }
    let names: Vec<String> = servers.iter().map(|server| server.peer.name(&machine)).collect();
    let header: Vec<&str> = ["Time to the redirect, ms"].into_iter().chain(names.iter().map(String::as_str)).collect();
    Ok(format!("A round trip takes {ROUND_TRIP:?}.\n\n{}", table(&header, rows.into_iter())))
}

fn client_config(files: &Files, security: Security) -> Result<Option<Arc<ClientConfig>>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(files.certificate())?)?;
    // Not every nginx has the hybrid exchange, whose larger first message could cost a round trip.
    let provider = CryptoProvider { kx_groups: vec![aws_lc_rs::kx_group::X25519], ..aws_lc_rs::default_provider() };
    let builder = ClientConfig::builder_with_provider(provider.into());
    let mut config = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    config.enable_early_data = security == Security::EarlyData;
    if security == Security::FullHandshake {
        config.resumption = rustls::client::Resumption::disabled();
    }
    Ok((security != Security::Plain).then(|| config.into()))
}

/// Returns the milliseconds until the answer began to arrive.
fn visit(server: &RunningServer, tls: Option<&Arc<ClientConfig>>, uses_fast_open: bool) -> Result<f64> {
    let request = Workload::KeepAlive.request(&links::code(0));
    let started = Instant::now();
    let Some(config) = tls else {
        return time_answer(&mut connect(server.address, request.as_bytes(), uses_fast_open)?, started);
    };
    let mut session = ClientConnection::new(Arc::clone(config), "s.example".try_into()?)?;
    let is_early = session.early_data().map(|mut early| early.write_all(request.as_bytes())).transpose()?.is_some();
    let mut hello = Vec::new();
    while session.wants_write() {
        session.write_tls(&mut hello)?;
    }
    let mut socket = connect(server.tls, &hello, uses_fast_open)?;
    session.complete_io(&mut socket)?;
    let has_asked = is_early && session.is_early_data_accepted();
    let mut stream = rustls::Stream::new(&mut session, &mut socket);
    if !has_asked {
        stream.write_all(request.as_bytes())?;
    }
    let milliseconds = time_answer(&mut stream, started)?;
    // The next ticket may come after the answer.
    stream.write_all(Workload::NewConnection.request(&links::code(0)).as_bytes())?;
    stream.read_to_end(&mut Vec::new())?;
    Ok(milliseconds)
}

fn connect(near: SocketAddr, first_bytes: &[u8], uses_fast_open: bool) -> Result<TcpStream> {
    let address = SocketAddr::from((FAR, near.port()));
    let mut socket = TcpStream::from(net::socket(AddressFamily::INET, SocketType::STREAM, None)?);
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    let sent = match uses_fast_open {
        true => net::sendto(&socket, first_bytes, SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32), &address)?,
        false => net::connect(&socket, &address).map(|()| 0)?,
    };
    socket.write_all(&first_bytes[sent..])?;
    Ok(socket)
}

fn time_answer(stream: &mut impl Read, started: Instant) -> Result<f64> {
    let mut status = [0; REDIRECT.len()];
    stream.read_exact(&mut status)?;
    ensure!(status == *REDIRECT, "the answer is no redirect");
    Ok(started.elapsed().as_secs_f64() * 1e3)
}
