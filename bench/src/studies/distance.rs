//! Puts this machine's servers at a distance. The kernel's netem would do the same, but many machines lack it.

use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::machine::output_of;

pub const ROUND_TRIP: Duration = Duration::from_millis(80);
pub const NEAR: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// What listens on [`NEAR`] is reached under this address too, a round trip away.
pub const FAR: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
const MTU: u16 = 1500;
/// Where an IPv4 header has its source, which its destination follows.
const SOURCE_AT: usize = 12;

/// Its threads end with the process. It also lets servers take TCP Fast Open.
pub fn start() -> Result<()> {
    let devices = fs::read_to_string("/proc/self/net/dev")?;
    let has_routes = fs::read_to_string("/proc/self/net/route")?.lines().count() > 1;
    ensure!(
        !has_routes
            && devices
                .lines()
                .filter(|line| line.contains(':'))
                .all(|line| line.split_whitespace().nth(1) == Some("0")),
        "this study changes the network's settings, so it needs a network of its own: run it with `sudo unshare --net`"
    );
    output_of(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    fs::write("/proc/sys/net/ipv4/tcp_fastopen", "3")?;
    let mut config = tun::Configuration::default();
    let device = Arc::new(
        tun::create(config.address(NEAR).netmask((255, 255, 255, 0)).mtu(MTU).up())
            .context("cannot make a TUN device")?,
    );

    let (queue, delayed) = mpsc::channel();
    let receiver = Arc::clone(&device);
    thread::spawn(move || {
        let mut buffer = [0; MTU as usize];
        while let Ok(length) = receiver.recv(&mut buffer) {
            let mut packet = buffer[..length].to_vec();
            // To swap the two addresses changes no checksum.
            if let Some(addresses) =
                packet.get_mut(SOURCE_AT..SOURCE_AT + 8).filter(|both| both.ends_with(&FAR.octets()))
            {
                addresses.rotate_left(4);
                _ = queue.send((Instant::now() + ROUND_TRIP / 2, packet));
            }
        }
    });
    thread::spawn(move || {
        for (due, packet) in delayed {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            _ = device.send(&packet);
        }
    });
    Ok(())
}
