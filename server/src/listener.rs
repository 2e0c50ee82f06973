//! Listening sockets, with the options that their connections inherit.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketFlags, SocketType, sockopt};

use crate::limits::KERNEL_UNSENT_BYTES;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// One listener for each worker, all on one port.
pub(crate) fn bind(address: SocketAddr, count: usize) -> io::Result<(Vec<OwnedFd>, SocketAddr)> {
    // With SO_REUSEPORT alone, a second server on this port would silently take half of the visitors.
    let address = TcpListener::bind(address)?.local_addr()?;
    Ok(((0..count).map(|_| shared(address)).collect::<io::Result<_>>()?, address))
}

pub(crate) fn has_waiting(listener: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

pub(crate) fn ip_of(peer: Option<SocketAddrAny>) -> IpAddr {
    peer.and_then(|peer| SocketAddr::try_from(peer).ok()).map_or([0; 4].into(), |peer| peer.ip())
}

fn shared(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    sockopt::set_socket_reuseport(&socket, true)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, BACKLOG)?;
    set_tcp_option(&socket, libc::TCP_NOTSENT_LOWAT, KERNEL_UNSENT_BYTES);
    // Wake a worker when the request is there, not at the handshake before it.
    set_tcp_option(&socket, libc::TCP_DEFER_ACCEPT, 1);
    // The answer acknowledges the request, which saves a packet. `listen` resets this, so it comes after.
    set_tcp_option(&socket, libc::TCP_QUICKACK, 0);
    Ok(socket)
}

/// All of these are tuning, so a sandbox that lacks one is no error.
fn set_tcp_option(socket: &OwnedFd, option: i32, value: i32) {
    // SAFETY: the descriptor is open, and the pointer and length describe one `i32` that outlives the call.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, option, (&raw const value).cast(), 4) };
}
