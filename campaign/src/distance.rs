//! The way between regions. Their packets are routed into a TUN device, and come out of it late or not at all.
//!
//! The kernel's netem would do the same, but is a module that many machines lack.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub const DEVICE: &str = "distance";
pub const ROUND_TRIP: Duration = Duration::from_millis(80);
/// With fewer packets, the copying here takes less of the machine.
pub const MTU: u16 = 9000;
const NONE: u8 = u8::MAX;

/// Its threads end with the process.
pub struct Distance {
    cut_off: Arc<AtomicU8>,
}

/// Of the source and of the destination. A region is the third byte of its addresses.
fn regions_of(packet: &[u8]) -> Option<[u8; 2]> {
    let region = |at: usize| Some(Ipv4Addr::from(*packet.get(at..)?.first_chunk::<4>()?).octets()[2]);
    Some([region(12)?, region(16)?])
}

impl Distance {
    pub fn start() -> Result<Self> {
        let device = tun::create(tun::Configuration::default().tun_name(DEVICE).mtu(MTU).up());
        let (device, cut_off) = (Arc::new(device.context("cannot make a TUN device")?), Arc::new(AtomicU8::new(NONE)));
        let ((depart, underway), own, cut) = (mpsc::channel(), Arc::clone(&device), Arc::clone(&cut_off));
        thread::spawn(move || {
            let mut packet = vec![0; MTU.into()];
            while let Ok(length) = own.recv(&mut packet) {
                if regions_of(&packet[..length]).is_some_and(|ends| !ends.contains(&cut.load(Ordering::Relaxed))) {
                    _ = depart.send((Instant::now() + ROUND_TRIP / 2, packet[..length].to_vec()));
                }
            }
        });
        thread::spawn(move || {
            for (due, packet) in underway {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                _ = device.send(&packet);
            }
        });
        Ok(Self { cut_off })
    }

    pub fn cut_off(&self, region: Option<usize>) {
        self.cut_off.store(region.map_or(NONE, |region| region as u8), Ordering::Relaxed);
    }
}
