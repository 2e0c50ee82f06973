//! What can go wrong between regions, most of it while slots move. Each fault is over when it returns.

use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::distance::ROUND_TRIP;
use crate::faults::{await_write, fail_over};
use crate::lab::{ADMIN_KEY, Lab, await_that};
use crate::layout::{GROUPS, voters};

const TIMED_REQUESTS: usize = 31;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum RegionFault {
    LoseRegion,
    CutOffRegion,
    KillSender,
    KillReceiver,
    /// Both leaders at once, and the first group's.
    KillAllInMove,
    LoseRegionInMove,
    CutOffInMove,
}

impl RegionFault {
    /// Returns how long writes paused at each death of a leader.
    pub fn inject(self, lab: &Lab, rng: &mut Rng) -> Result<Vec<Duration>> {
        let ends = match self {
            Self::LoseRegion | Self::CutOffRegion => [rng.usize(..GROUPS.len()); 2],
            _ => start_move(lab, rng)?,
        };
        let (either, mut pauses) = (ends[rng.usize(..2)], Vec::new());
        match self {
            Self::LoseRegion | Self::LoseRegionInMove => {
                let lost = || lab.layout.nodes().filter(|&at| lab.layout.region_of(at) == either);
                outage(lab, either, false, |is_on| {
                    lost().try_for_each(|at| if is_on { lab.kill(at) } else { lab.start(at) })
                })?
            }
            Self::CutOffRegion | Self::CutOffInMove => {
                outage(lab, either, true, |is_on| lab.cut_off(is_on.then_some(either)))?
            }
            Self::KillSender => pauses.push(fail_over(lab, lab.leader(ends[0])?)?),
            Self::KillReceiver => pauses.push(fail_over(lab, lab.leader(ends[1])?)?),
            Self::KillAllInMove => {
                let regions = lab.layout.regions().filter(|region| *region == 0 || ends.contains(region));
                let leaders = regions.map(|region| lab.leader(region)).collect::<Result<Vec<_>>>()?;
                leaders.iter().try_for_each(|&at| lab.kill(at))?;
                sleep(Duration::from_millis(rng.u64(200..1500)));
                leaders.iter().try_for_each(|&at| lab.start(at))?;
            }
        }
        await_balance(lab).map(|_| pauses)
    }
}

fn status(lab: &Lab, region: usize) -> Result<Value> {
    Ok(lab.get(lab.leader(region)?, "/v1/cluster")?.json)
}

/// The groups are listed in the order of joining, which is a race.
fn group(status: &Value, region: usize) -> &Value {
    status["groups"].as_array().into_iter().flatten().find(|it| it["name"] == GROUPS[region]).unwrap_or(&Value::Null)
}

/// Every region that is up and has slots must mint meanwhile.
fn outage(lab: &Lab, region: usize, stays_up: bool, set: impl Fn(bool) -> Result<()>) -> Result<()> {
    let is_moving = !status(lab, 0)?["rebalance"].is_null();
    lab.outages.fetch_add(1, Ordering::SeqCst);
    set(true)?;
    let (other, is_missed) = ((region + 1) % GROUPS.len(), |it: &Value| group(it, region)["state"] == "unreachable");
    await_that("the fault's effect", || status(lab, other).ok().filter(is_missed))?;
    for own in lab.layout.regions().filter(|&own| stays_up || own != region) {
        // A group whose every slot is in the move may have none that takes writes.
        if group(&status(lab, own)?, own)["slots"] != 0 && !(is_moving && own == 0) {
            await_write(lab, voters(own).start)?;
        }
    }
    set(false)?;
    lab.await_health().map(|()| _ = lab.outages.fetch_add(1, Ordering::SeqCst))
}

/// Drains the first group, or gives it its share back. Returns at some point of a move, with its sender and its receiver.
fn start_move(lab: &Lab, rng: &mut Rng) -> Result<[usize; 2]> {
    let has_slots = group(&status(lab, 0)?, 0)["slots"] != 0;
    rebalance(lab, has_slots.then_some(GROUPS[0]))?;
    let stage = rng.choice(["copying", "switching", "finishing"]).expect("there are three");
    let reached =
        |it: &Value| it["rebalance"]["move"]["stage"] == stage || it["rebalance"]["move"]["stage"] == "finishing";
    let now = await_that("a move", || status(lab, 0).ok().filter(|it| reached(it) || it["rebalance"].is_null()))?;
    let end = |end: &str| GROUPS.iter().position(|name| now["rebalance"]["move"][end] == *name);
    match end("from").zip(end("to")) {
        Some(ends) => Ok(ends.into()),
        // Both moves passed between two looks.
        None => start_move(lab, rng),
    }
}

fn rebalance(lab: &Lab, drain: Option<&str>) -> Result<()> {
    let ask =
        || lab.call(lab.leader(0).ok()?, ADMIN_KEY, "POST /v1/cluster/rebalance", None, &json!({"drain": drain})).ok();
    await_that("a rebalance", || ask().filter(|answer| answer.status == 202)).map(drop)
}

fn await_balance(lab: &Lab) -> Result<Value> {
    await_that("the end of a rebalance", || status(lab, 0).ok().filter(|status| status["rebalance"].is_null()))
}

/// Returns each group's links.
pub fn even_out(lab: &Lab) -> Result<Vec<u64>> {
    rebalance(lab, None).and_then(|()| await_balance(lab))?;
    lab.await_health()?;
    let links =
        |region: usize| group(&status(lab, region)?, region)["links"].as_u64().context("a group knows its links");
    lab.layout.regions().map(links).collect()
}

/// Prints what a request to a follower of each region takes, beside the round trip.
pub fn time_requests(lab: &Lab) -> Result<()> {
    for (kind, name) in ["a minted create", "the same with an Idempotency-Key", "an alias"].into_iter().enumerate() {
        let mut times = Vec::new();
        for region in lab.layout.regions() {
            let follower =
                voters(region).find(|&at| lab.leader(region).is_ok_and(|it| it != at)).context("it has one")?;
            for number in 0..TIMED_REQUESTS {
                let (word, start) = (format!("timed-{region}-{number}"), Instant::now());
                let body = json!({"long_url": "https://timed.example/", "alias": (kind == 2).then_some(&word)});
                let answer = lab.call(follower, ADMIN_KEY, "POST /v1/links", (kind == 1).then_some(&word), &body)?;
                ensure!(answer.status == 201, "{name} was answered with {}", answer.json);
                times.push(start.elapsed());
            }
        }
        times.sort();
        let crossed = times.iter().filter(|&&time| time >= ROUND_TRIP).count();
        let (median, most) = (times[times.len() / 2], times[times.len() - 1]);
        println!(
            "{name}: {median:.1?} at the median, {most:.1?} at most; {crossed} of {} took {ROUND_TRIP:?} or more",
            times.len()
        );
    }
    Ok(())
}
