//! What the primary does by itself: sweeping, judging existing links anew, and sending events.
//!
//! Each chore reads on its own thread and writes through the writer's queue, a batch at a time.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shunt_engine::{Key, UnixSeconds};

use crate::background;
use crate::caller::Id;
use crate::changes::Changes;
use crate::error::Error;
use crate::keyspace::{NoteKey, Space};
use crate::links::{Kept, Place, sweep};
use crate::policy::{Judge, Watched};
use crate::primary::Primary;
use crate::reads::Reads;
use crate::reputation::Screen;
use crate::webhooks::{Courier, Couriers, clear_abandoned};
use crate::writer::unix_now;

const TICK: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// How often the sweeper looks at its whole queue, and not only at its newest end.
const FULL_SWEEP_SECONDS: u64 = 3600;
/// Of the longest targets, under the megabyte that servers often take.
const RECHECK_LINKS: usize = 25;
/// For those links, which no one waits for.
const RECHECK_TIME: Duration = Duration::from_secs(60);

pub struct Chores {
    pub block_lists: Vec<PathBuf>,
    pub screen: Arc<Screen>,
    /// From the start of one pass over all links to the start of the next.
    pub recheck_seconds: u64,
    pub short_url: Arc<dyn Fn(&Key) -> String + Send + Sync>,
}

/// Dropping it ends the chores. It does not wait for one that is talking to another server.
pub struct Running(Arc<Stop>);

#[derive(Default)]
struct Stop(Mutex<bool>, Condvar);

impl Stop {
    /// Returns whether to go on.
    fn pause(&self, length: Duration) -> bool {
        let stopped = self.0.lock().expect("no holder panics");
        !*self.1.wait_timeout_while(stopped, length, |stopped| !*stopped).expect("no holder panics").0
    }

    /// Repeats `step`, which says whether there is more to do at once, or ends the chore with `None`.
    fn repeat(
        self: &Arc<Self>,
        name: &'static str,
        mut step: impl FnMut() -> Option<Result<bool, Error>> + Send + 'static,
    ) -> io::Result<std::thread::JoinHandle<()>> {
        let stop = Arc::clone(self);
        background::spawn(name, move || {
            let mut pause = TICK;
            while stop.pause(pause) {
                pause = match step() {
                    None | Some(Err(Error::Closing)) => return,
                    Some(Ok(true)) => Duration::ZERO,
                    Some(Ok(false)) => TICK,
                    Some(Err(error)) => {
                        tracing::warn!("{name}: {error}");
                        AFTER_FAILURE
                    }
                };
            }
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        *self.0.0.lock().expect("no holder panics") = true;
        self.0.1.notify_all();
    }
}

impl Chores {
    /// The block lists are in force when it returns.
    pub fn start(self, primary: &Primary) -> io::Result<Running> {
        let running = Running(Arc::default());
        let stop = &running.0;
        let mut lists = Watched::new(self.block_lists);
        reload(&mut lists, primary.reads())?;

        let (own, mut swept_to, mut full_at) = (primary.clone(), 0, 0);
        stop.repeat("sweeper", move || {
            let now = unix_now();
            // The margin is for a write that read the clock before the last sweep, and was committed after it.
            let from = if now >= full_at || now < swept_to { 0 } else { swept_to.saturating_sub(60) };
            let more = sweep(&own, from, now).and_then(|more| Ok(more || from == 0 && clear_abandoned(&own)?));
            if matches!(more, Ok(false)) {
                (swept_to, full_at) = (now, if from == 0 { now + FULL_SWEEP_SECONDS } else { full_at });
            }
            Some(more)
        })?;

        let own = primary.clone();
        stop.repeat("rules", move || {
            if let Err(error) = reload(&mut lists, own.reads()) {
                tracing::error!("the block lists stay as they were: {error}");
            }
            Some(apply_lists(&own))
        })?;

        if !self.screen.services.is_empty() {
            let own = primary.clone();
            stop.repeat("recheck", move || Some(recheck(&own, &self.screen, self.recheck_seconds)))?;
        }

        let (own, own_stop, mut couriers) = (primary.clone(), Arc::clone(stop), Couriers::new());
        stop.repeat("webhooks", move || {
            couriers.retain(|_, thread| !thread.is_finished());
            for id in own.reads().webhooks().iter().map(|webhook| webhook.id) {
                if !couriers.contains_key(&id) {
                    couriers.extend(
                        start_courier(&own_stop, own.clone(), id, Arc::clone(&self.short_url))
                            .map(|thread| (id, thread)),
                    );
                }
            }
            Some(Ok(false))
        })?;
        Ok(running)
    }
}

fn start_courier(
    stop: &Arc<Stop>,
    primary: Primary,
    id: Id,
    short_url: Arc<dyn Fn(&Key) -> String + Send + Sync>,
) -> io::Result<std::thread::JoinHandle<()>> {
    let mut courier = Courier::new();
    stop.repeat("webhook", move || {
        let webhook = primary.reads().webhooks().into_iter().find(|webhook| webhook.id == id)?;
        Some(courier.deliver(&primary, &webhook, &*short_url))
    })
}

fn reload(lists: &mut Watched, reads: &Reads) -> io::Result<()> {
    if let Some(blocklist) = lists.reload()?.map(Arc::new) {
        reads.judge.rcu(|judge| judge.with_blocklist(Arc::clone(&blocklist)));
    }
    Ok(())
}

/// How far a pass over all links has got. It is stored with each batch, so a restart goes on from there.
#[derive(Default, Serialize, Deserialize)]
struct Pass<T> {
    /// What the pass is for.
    reason: T,
    /// `None` once it is done.
    place: Option<Option<Place>>,
}

fn pass_note(name: &str) -> NoteKey {
    Space::Progress.key().bytes(name)
}

impl Changes<'_> {
    pub(crate) fn judge_all_again(&mut self) {
        self.remove(pass_note("lists"));
    }
}

impl Reads {
    /// Whether every link has been judged by the present rules and block lists.
    pub fn rules_are_applied(&self) -> Result<bool, Error> {
        let pass: Pass<(u64, u64)> = self.get(&pass_note("lists"))?.unwrap_or_default();
        Ok(pass.reason == self.judge.load().edition() && pass.place.is_none())
    }
}

fn apply_lists(primary: &Primary) -> Result<bool, Error> {
    let judge: Arc<Judge> = primary.reads().judge.load_full();
    let mut pass: Pass<(u64, u64)> = primary.reads().get(&pass_note("lists"))?.unwrap_or_default();
    if pass.reason != judge.edition() {
        // A create that an older list let through may still be on its way to the disk.
        primary.write_and_wait(|_| Ok(()))?;
        pass = Pass { reason: judge.edition(), place: Some(None) };
    }
    let batches = if judge.has_lists() { 16 } else { 0 };
    let verdict = |link: &Kept| judge.check_lists(&link.target).err().map(|refusal| refusal.to_string());
    step(primary, "lists", pass, batches, |links| Ok(links.iter().map(verdict).collect()))
}

fn recheck(primary: &Primary, screen: &Screen, every_seconds: u64) -> Result<bool, Error> {
    let mut pass: Pass<UnixSeconds> = primary.reads().get(&pass_note("recheck"))?.unwrap_or_default();
    if pass.place.is_none() && unix_now() >= pass.reason.saturating_add(every_seconds) {
        pass = Pass { reason: unix_now(), place: Some(None) };
    }
    step(primary, "recheck", pass, 1, |links| {
        let mut reasons = Vec::new();
        for links in links.chunks(RECHECK_LINKS) {
            let targets: Vec<_> = links.iter().map(|link| &link.target).collect();
            let (threats, failure) = screen.threats(&targets, Instant::now() + RECHECK_TIME);
            if let Some(cause) = failure {
                tracing::warn!("a reputation check failed: {cause}");
                return Err(Error::Unchecked);
            }
            reasons.extend(threats.into_iter().map(|threat| threat.map(|why| format!("the target {why}"))));
        }
        Ok(reasons)
    })
}

/// Judges the next `batches` batches of a pass, and takes down the links for which `judge` gives a reason.
/// With no batches, it ends the pass.
fn step<T: Serialize + Send + 'static>(
    primary: &Primary,
    name: &'static str,
    mut pass: Pass<T>,
    batches: usize,
    judge: impl Fn(&[Kept]) -> Result<Vec<Option<String>>, Error>,
) -> Result<bool, Error> {
    if pass.place.is_none() {
        return Ok(false);
    }
    pass.place = pass.place.filter(|_| batches > 0);
    let mut condemned = Vec::new();
    for _ in 0..batches {
        let Some(place) = pass.place.take() else { break };
        let Some((mut links, next)) = primary.reads().walk(place.as_ref())? else { break };
        links.retain(|link| link.details.takedown.is_none() && link.rules.deleted_at.is_none());
        let reasons = judge(&links)?;
        condemned.extend(links.into_iter().zip(reasons).filter_map(|(link, why)| Some((link, why?))));
        pass.place = Some(Some(next));
        if condemned.len() >= 1000 {
            break;
        }
    }
    primary.write_and_wait(move |changes| {
        condemned.iter().try_for_each(|(link, why)| changes.take_down(link, why))?;
        changes.set(pass_note(name), &pass);
        Ok(true)
    })
}
