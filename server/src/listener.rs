//! Listening sockets, with the options that their connections inherit.
#![allow(unsafe_code)]

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketFlags, SocketType, sockopt};

use crate::limits::KERNEL_UNSENT_BYTES;
use crate::protocol::PortKind;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// Past this many unfinished handshakes that have brought a request, further clients get an ordinary one.
const FAST_OPEN_QUEUE: i32 = 4096;
/// The kernel frees a killed process's ring, and the port with it, some time after the process has gone.
const RING_TEARDOWN: Duration = Duration::from_secs(2);

/// One address that visitors come to. Until a worker serves it, they wait in the kernel's queue.
#[derive(Clone)]
pub struct Port {
    pub address: SocketAddr,
    pub kind: PortKind,
    /// The sockets share the visitors. Closing one resets those in its queue, so a successor takes over all of them.
    pub sockets: Vec<Arc<OwnedFd>>,
}

impl Port {
    /// With `only_v6`, `[::]` leaves IPv4 to another port.
    pub fn bind(address: SocketAddr, kind: PortKind, only_v6: bool) -> io::Result<Self> {
        let start = Instant::now();
        // With SO_REUSEPORT alone, a second server on this port would silently take half of the visitors.
        let address = loop {
            match bind_socket(address, only_v6, false).and_then(|probe| address_of(&probe)) {
                Err(cause) if cause.kind() == io::ErrorKind::AddrInUse && start.elapsed() < RING_TEARDOWN => {
                    thread::sleep(Duration::from_millis(5));
                }
                probed => break probed?,
            }
        };
        Ok(Self { address, kind, sockets: vec![listen_shared(address, only_v6)?] })
    }

    /// Takes over the sockets of another server's port, of which there is at least one.
    pub fn inherit(sockets: Vec<Arc<OwnedFd>>, kind: PortKind) -> io::Result<Self> {
        Ok(Self { address: address_of(&sockets[0])?, kind, sockets })
    }

    /// Lets a returning client send its request with its first packet, where `net.ipv4.tcp_fastopen` allows that.
    pub fn set_fast_open(&self, is_enabled: bool) {
        let waiting = if is_enabled { FAST_OPEN_QUEUE } else { 0 };
        self.sockets.iter().for_each(|socket| set_tcp_option(socket, libc::TCP_FASTOPEN, waiting));
    }

    /// Adds sockets until each worker can have its own.
    pub fn widen(&mut self, workers: usize) -> io::Result<()> {
        let only_v6 = self.address.is_ipv6() && sockopt::ipv6_v6only(&self.sockets[0])?;
        while self.sockets.len() < workers {
            self.sockets.push(listen_shared(self.address, only_v6)?);
        }
        Ok(())
    }
}

/// One of a worker's sockets.
pub(crate) struct Listener {
    pub socket: Arc<OwnedFd>,
    pub kind: PortKind,
}

impl Listener {
    /// Asks for the connections whose packets arrive on this core, or with `None` for an even share of all.
    pub fn steer(&self, core: Option<usize>) {
        _ = sockopt::set_socket_incoming_cpu(&self.socket, core.map_or(u32::MAX, |core| core as u32));
    }

    pub fn has_waiting(&self) -> bool {
        poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }
}

#[inline]
pub(crate) fn ip_of(peer: Option<SocketAddrAny>) -> IpAddr {
    peer.and_then(|peer| SocketAddr::try_from(peer).ok()).map_or([0; 4].into(), |peer| peer.ip())
}

fn address_of(socket: &OwnedFd) -> io::Result<SocketAddr> {
    Ok(net::getsockname(socket)?.try_into()?)
}

fn bind_socket(address: SocketAddr, only_v6: bool, reuses_port: bool) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    sockopt::set_socket_reuseport(&socket, reuses_port)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, only_v6)?;
    }
    net::bind(&socket, &address)?;
    Ok(socket)
}

fn listen_shared(address: SocketAddr, only_v6: bool) -> io::Result<Arc<OwnedFd>> {
    let socket = bind_socket(address, only_v6, true)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    net::listen(&socket, BACKLOG)?;
    set_tcp_option(&socket, libc::TCP_NOTSENT_LOWAT, KERNEL_UNSENT_BYTES);
    // Wake a worker when the request is there, not at the handshake before it.
    set_tcp_option(&socket, libc::TCP_DEFER_ACCEPT, 1);
    // The answer acknowledges the request, which saves a packet. `listen` resets this, so it comes after.
    set_tcp_option(&socket, libc::TCP_QUICKACK, 0);
    Ok(socket.into())
}

/// All of these are tuning, so a sandbox that lacks one is no error.
fn set_tcp_option(socket: &OwnedFd, option: i32, value: i32) {
    // SAFETY: the descriptor is open, and the pointer and length describe one `i32` that outlives the call.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, option, (&raw const value).cast(), 4) };
}
