//! Visits to the standard set at a fixed rate. Every answer is checked.

use std::net::SocketAddr;
use std::ops::RangeBounds;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::figures::percentile;
use crate::fixed_rate::{Answer, Stream, Traffic};
use crate::links;
use crate::load::Work;

/// A prime. It spreads popular links over the table, where their order of import would put them on the same pages.
const SCATTER: usize = 2_147_483_647;

pub struct Visits {
    links: usize,
    is_zipf: bool,
    rng: Rng,
    /// The link's rank, when it was due in seconds, and its latency in milliseconds.
    answered: Vec<(u32, f32, f32)>,
}

impl Visits {
    pub fn uniform(links: usize) -> Self {
        Self { links, is_zipf: false, rng: Rng::new(), answered: Vec::with_capacity(1 << 22) }
    }

    /// A link's share of the visits is inverse to its rank.
    pub fn zipf(links: usize) -> Self {
        Self { is_zipf: true, ..Self::uniform(links) }
    }

    pub fn stream(&mut self, address: SocketAddr, per_second: f64, connections: usize) -> Stream<'_> {
        Stream { address, per_second, connections, traffic: self }
    }

    /// Percentiles of the latency, in milliseconds.
    pub fn latency<const N: usize>(
        &self,
        ranks: impl RangeBounds<u32>,
        seconds: impl RangeBounds<f32>,
        percents: [f64; N],
    ) -> [f64; N] {
        let chosen = self.answered.iter().filter(|(rank, due, _)| ranks.contains(rank) && seconds.contains(due));
        let mut latencies: Vec<f64> = chosen.map(|&(.., latency)| latency.into()).collect();
        latencies.sort_by(f64::total_cmp);
        percents.map(|percent| percentile(&latencies, percent))
    }

    fn number_of(&self, rank: usize) -> usize {
        rank * SCATTER % self.links
    }
}

impl Traffic for Visits {
    fn ask(&mut self) -> (String, usize) {
        let rank = match self.is_zipf {
            true => (self.links as f64).powf(self.rng.f64()) as usize - 1,
            false => self.rng.usize(..self.links),
        };
        (Work::KeepAlive.request(&links::code(self.number_of(rank))), rank)
    }

    fn check(&mut self, rank: usize, answer: &Answer<'_>) -> Result<()> {
        let link = links::nth(self.number_of(rank));
        ensure!(answer.status == 302 && answer.location == link.target, "/{} leads to {}", link.code, link.target);
        self.answered.push((rank as u32, answer.due.as_secs_f32(), answer.latency_ms as f32));
        Ok(())
    }
}
