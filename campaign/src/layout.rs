//! Which nodes there are, and where.

use std::ops::Range;

use crate::lab::CONTROL_PORT;

pub const NAMES: [&str; 11] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];
pub const GROUPS: [&str; 3] = ["us", "eu", "ap"];

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Three voters. `d` follows `a`, and `e` follows `d`.
    OneGroup,
    /// Three groups of three voters. `j` is in the first region and holds all. `k` is in the second, and holds the third.
    Regions,
}

/// Of one region.
pub fn voters(region: usize) -> Range<usize> {
    3 * region..3 * region + 3
}

impl Layout {
    pub fn regions(self) -> Range<usize> {
        0..if self == Self::Regions { GROUPS.len() } else { 1 }
    }

    pub fn edges(self) -> Range<usize> {
        3 * self.regions().end..3 * self.regions().end + 2
    }

    pub fn nodes(self) -> Range<usize> {
        0..self.edges().end
    }

    pub fn region_of(self, at: usize) -> usize {
        at.checked_sub(self.edges().start).unwrap_or(at / 3) % self.regions().end
    }

    pub fn host(self, at: usize) -> String {
        format!("10.77.{}.{}", self.region_of(at), 11 + at)
    }

    pub fn flags(self, at: usize) -> Vec<String> {
        let (region, url) = (self.region_of(at), |at| format!("http://{}:{CONTROL_PORT}", self.host(at)));
        let peers = voters(region).map(|peer| format!("--peer={}={}", NAMES[peer], url(peer)));
        match (self, at.checked_sub(self.edges().start)) {
            (_, Some(0)) => vec![format!("--follow={}", url(0))],
            (Self::OneGroup, Some(_)) => vec![format!("--follow={}", url(at - 1))],
            (Self::Regions, Some(_)) => {
                vec![format!("--follow={}", url(voters(region).start)), format!("--hold={}", GROUPS[2])]
            }
            (Self::OneGroup, None) => peers.collect(),
            (Self::Regions, None) => {
                let join = (region > 0).then(|| format!("--join={}", url(0)));
                peers.chain([format!("--group={}", GROUPS[region])]).chain(join).collect()
            }
        }
    }
}
