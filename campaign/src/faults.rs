//! What can go wrong in one group. Each fault checks that it has had its effect, and is over when it returns.

use std::fs;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use serde_json::json;

use crate::lab::{ADMIN_KEY, CONTROL_PORT, Lab, await_that};
use crate::layout::{NAMES, voters};

const HOUR: i64 = 3600;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Fault {
    KillLeader,
    KillAny,
    KillAllVoters,
    TwoFailovers,
    FreezeLeader,
    IsolateLeader,
    IsolateFollower,
    /// No packet of the others reaches the leader, or none of its reaches them.
    OneWayPackets,
    /// The leader cannot be called, or cannot call.
    OneWayCalls,
    FullDisk,
    ClockJump,
    EdgeAcrossCheckpoint,
    WipeVoter,
    HandOver,
}

impl Fault {
    /// Returns how long writes paused at each death of the leader.
    pub fn inject(self, lab: &Lab, rng: &mut Rng) -> Result<Vec<Duration>> {
        let leader = lab.leader(0)?;
        let (follower, any) = ((leader + rng.usize(1..3)) % 3, rng.usize(lab.layout.nodes()));
        let (either, is_inward) = (if rng.bool() { leader } else { follower }, rng.bool());
        let (span, mut pauses) = (Duration::from_millis(rng.u64(200..1500)), Vec::new());
        match self {
            Self::KillLeader => pauses.push(fail_over(lab, leader)?),
            Self::TwoFailovers => pauses.extend([fail_over(lab, leader)?, fail_over(lab, lab.leader(0)?)?]),
            Self::KillAny => {
                lab.kill(any)?;
                sleep(span);
                lab.start(any)?;
            }
            Self::KillAllVoters => {
                voters(0).try_for_each(|at| lab.kill(at))?;
                sleep(span);
                voters(0).try_for_each(|at| lab.start(at))?;
            }
            Self::FreezeLeader => {
                lab.freeze(leader, true)?;
                await_write(lab, follower)?;
                lab.freeze(leader, false)?;
            }
            Self::IsolateLeader => partition(lab, leader, Some(""), Some(""), || await_write(lab, follower))?,
            Self::IsolateFollower => partition(lab, follower, Some(""), Some(""), || {
                await_unready(lab, follower).and_then(|()| await_write(lab, leader))
            })?,
            Self::OneWayPackets => partition(lab, leader, is_inward.then_some(""), (!is_inward).then_some(""), || {
                await_write(lab, follower)
            })?,
            Self::OneWayCalls => {
                let calls = format!("tcp dport {CONTROL_PORT}");
                // A leader that cannot be called still leads, and takes the writes that come to it.
                let through = if is_inward { leader } else { follower };
                partition(lab, leader, is_inward.then_some(&calls), (!is_inward).then_some(&calls), || {
                    sleep(span);
                    await_write(lab, through)
                })?
            }
            Self::FullDisk => fill_disk(lab, if is_inward { leader } else { any }, leader, follower)?,
            Self::ClockJump => jump_clock(lab, either, rng.i64(1..6) * if is_inward { HOUR } else { -HOUR })?,
            Self::EdgeAcrossCheckpoint => cut_off_edge(lab, rng.usize(lab.layout.edges()), leader)?,
            Self::WipeVoter => wipe(lab, either)?,
            Self::HandOver => {
                let to = json!({"to": NAMES[follower]});
                let hand_over = || lab.call(any, ADMIN_KEY, "POST /v1/cluster/transfer", None, &to).ok();
                await_that("a hand-over", || hand_over().filter(|answer| answer.status == 200))?;
            }
        }
        Ok(pauses)
    }
}

fn write(lab: &Lab, through: usize, links: usize) -> bool {
    let links = json!({"links": vec![json!({"long_url": format!("https://filler.example/{:0400}", 0)}); links]});
    let answer = lab.call(through, ADMIN_KEY, "POST /v1/links/batch", None, &links);
    answer.is_ok_and(|answer| answer.json["results"][0]["status"] == 201)
}

pub fn await_write(lab: &Lab, through: usize) -> Result<()> {
    await_that(&format!("a write through `{}`", NAMES[through]), || write(lab, through, 1).then_some(()))
}

fn await_unready(lab: &Lab, at: usize) -> Result<()> {
    await_that("the fault's effect", || lab.get(at, "/readyz").ok().filter(|answer| answer.status != 200)).map(drop)
}

pub fn fail_over(lab: &Lab, leader: usize) -> Result<Duration> {
    let death = Instant::now();
    lab.kill(leader)?;
    await_write(lab, leader / 3 * 3 + (leader + 1) % 3)?;
    let pause = death.elapsed();
    lab.start(leader).map(|()| pause)
}

/// Drops the packets to the node that match one rule, and those from it that match the other.
fn partition(
    lab: &Lab,
    at: usize,
    inward: Option<&str>,
    outward: Option<&str>,
    meanwhile: impl FnOnce() -> Result<()>,
) -> Result<()> {
    inward.map_or(Ok(()), |rule| lab.drop_packets(at, rule))?;
    for (other, rule) in lab.layout.nodes().filter(|&other| other != at).filter_map(|other| Some((other, outward?))) {
        lab.drop_packets(other, &format!("ip saddr {} {rule}", lab.layout.host(at)))?;
    }
    let outcome = meanwhile();
    lab.layout.nodes().try_for_each(|at| lab.heal(at)).and(outcome)
}

fn fill_disk(lab: &Lab, at: usize, leader: usize, follower: usize) -> Result<()> {
    let (path, through) = (lab.data(at).join("filler"), if at == leader { follower } else { leader });
    let filler = fs::File::create(&path)?;
    await_that("a full disk", || {
        // The node frees some as it goes.
        let (room, length) = (statvfs(&path).ok()?, filler.metadata().ok()?.len());
        _ = fallocate(&filler, FallocateFlags::empty(), length, room.f_bavail * room.f_frsize);
        write(lab, through, 10);
        lab.get(at, "/readyz").ok().filter(|answer| answer.status == 507)
    })?;
    await_write(lab, through)?;
    drop(filler);
    Ok(fs::remove_file(path)?)
}

fn jump_clock(lab: &Lab, at: usize, seconds: i64) -> Result<()> {
    let hour = |at| lab.get(at, "/_/ready").ok().and_then(|answer| Some(answer.date.split(':').next()?.to_owned()));
    for (offset, is_apart) in [(seconds, true), (0, false)] {
        lab.set_clock(at, offset)?;
        await_that("the clock's jump", || ((hour(at)? != hour(lab.layout.edges().start)?) == is_apart).then_some(()))?;
        await_write(lab, at)?;
    }
    Ok(())
}

fn cut_off_edge(lab: &Lab, edge: usize, leader: usize) -> Result<()> {
    let fetches = || lab.times_logged(edge, "fetched the checkpoint");
    let before = fetches();
    partition(lab, edge, Some(""), Some(""), || {
        // Until then, its upstream only queues the records on the old connection.
        await_unready(lab, edge)?;
        (0..16).try_for_each(|_| await_that("a batch", || write(lab, leader, 200).then_some(())))
    })?;
    await_that("a resync", || (fetches() > before).then_some(()))
}

fn wipe(lab: &Lab, at: usize) -> Result<()> {
    lab.kill(at)?;
    for entry in fs::read_dir(lab.data(at))? {
        let path = entry?.path();
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    lab.launch(at)?;
    // It is no survivor until it has links again.
    await_that("a rebuild", || lab.get(at, "/_/ready").ok().filter(|answer| answer.status == 200))?;
    lab.lives[at].fetch_add(1, Ordering::SeqCst);
    Ok(())
}
