//! Starts and stops the threads of the click path.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use shunt_engine::UnixSeconds;
use shunt_runtime::{Stop, background, unix_now};
use shunt_snapshot::Directory;

use crate::batch::{Batch, Link};
use crate::error::Error;
use crate::feeder::{Feeder, Standing};
use crate::intake::{Builder, Classifier, Folder, Recorders};
use crate::sink::Sink;
use crate::spool::Spool;
use crate::stats::{Figures, Retention, Store, StoreSink};

const STORE: &str = "store";
const TICK: Duration = Duration::from_millis(100);
/// The longest that a click is held in the folding thread.
const FLUSH: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// How long a stop waits for the sinks. What they have not taken by then stays in the spool.
const DRAIN: Duration = Duration::from_secs(3);
/// And then for each to note how far it has got.
const LAST_WORD: Duration = Duration::from_secs(2);
/// How long a query waits for the store to take what has been spooled.
const QUERY_WAIT: Duration = Duration::from_secs(2);

pub struct Config {
    pub visitor_key: u64,
    pub trusted_proxies: Vec<IpNet>,
    pub geoip: Option<PathBuf>,
    pub bot_list: Option<PathBuf>,
    pub retention: Retention,
    /// `None` for a command that has the directory for a moment. It removes nothing, as a server's flags may keep more.
    pub spool_bytes: Option<u64>,
    /// Each with its name.
    pub sinks: Vec<(String, Box<dyn Sink>)>,
    /// In place of the embedded store.
    pub figures: Option<Box<dyn Figures>>,
}

pub struct Clicks {
    pub(crate) store: Arc<Store>,
    pub(crate) classifier: Mutex<Classifier>,
    pub(crate) logs: Mutex<()>,
    recorders: Recorders,
    spool: Arc<Spool>,
    figures: Option<Box<dyn Figures>>,
    /// The store's is the first.
    standings: Vec<(String, Arc<Standing>)>,
    spooled: AtomicU64,
    without_detail: AtomicU64,
}

/// Since the start. Clicks include those of bots.
pub struct Metrics {
    pub clicks: u64,
    pub shed_detail: u64,
    pub shed_clicks: u64,
    pub shed_misses: u64,
    pub spool_bytes: u64,
    pub sinks: Vec<SinkMetrics>,
}

pub struct SinkMetrics {
    pub name: String,
    pub lag_clicks: u64,
    pub lag_seconds: u64,
    pub shed_clicks: u64,
    pub failures: u64,
}

/// Drop it after the workers: it then spools every click that they recorded.
pub struct Running {
    clicks: Arc<Clicks>,
    folding: Stop,
    feeding: Stop,
    folder: Option<JoinHandle<()>>,
    /// Those that use only the disk, and so end soon.
    keepers: Vec<JoinHandle<()>>,
}

pub(crate) fn folder_in(data: &Path, name: &str) -> PathBuf {
    data.join("clicks").join(name)
}

impl Clicks {
    /// The caller holds the lock of the directory `data`.
    pub fn start(data: &Path, config: Config) -> Result<(Arc<Self>, Running), Error> {
        let Config { visitor_key, trusted_proxies, geoip, bot_list, retention, spool_bytes, mut sinks, figures } =
            config;
        let classifier = Mutex::new(Classifier::new(visitor_key, bot_list, geoip)?);
        let disk = |name| Directory::create(&folder_in(data, name)).map(Arc::new);
        let store = Arc::new(Store::open(disk(STORE)?, retention)?);
        let spool = Arc::new(Spool::open(disk("spool")?, spool_bytes.unwrap_or(u64::MAX), store.next_sequence())?);

        sinks.insert(0, (STORE.to_owned(), Box::new(StoreSink::new(Arc::clone(&store)))));
        let mut feeders: Vec<Feeder> = Vec::new();
        for (name, sink) in sinks {
            if feeders.iter().any(|feeder| feeder.name() == name) {
                return Err(Error::Setting(format!("two sinks are named `{name}`; give one another --name")));
            }
            feeders.push(Feeder::new(name, sink, Arc::clone(&spool))?);
        }
        let is_absent = |name: &&String| spool_bytes.is_some() && feeders.iter().all(|feeder| feeder.name() != *name);
        for name in spool.sinks().iter().filter(is_absent) {
            let file = spool.cursor_file(name);
            tracing::warn!("clicks are kept for the sink `{name}`; if it is gone for good, remove {}", file.display());
        }
        let clicks = Arc::new(Self {
            recorders: Recorders::new(&trusted_proxies, spool.sinks().len() > 1),
            standings: feeders.iter().map(|feeder| (feeder.name().to_owned(), Arc::clone(&feeder.standing))).collect(),
            store,
            classifier,
            logs: Mutex::default(),
            spool,
            figures,
            spooled: AtomicU64::default(),
            without_detail: AtomicU64::default(),
        });
        let running = Running::start(&clicks, feeders, spool_bytes.is_some()).map_err(Error::Thread)?;
        Ok((clicks, running))
    }

    pub fn recorders(&self) -> &Recorders {
        &self.recorders
    }

    pub fn retention(&self) -> Retention {
        self.store.retention
    }

    /// Whether old clicks are known only by the quarter of an hour.
    pub fn rolls_up(&self) -> bool {
        self.figures.is_none()
    }

    /// It may block.
    pub fn figures(&self) -> &dyn Figures {
        self.figures.as_deref().unwrap_or_else(|| self.current_store())
    }

    /// Hosts with their paths, the busiest first. Each count may be too low.
    pub fn missed_paths(&self, during: Range<UnixSeconds>) -> Result<Vec<(String, u64)>, Error> {
        self.current_store().missed_paths(during)
    }

    /// Of all accounts, the busiest first.
    pub fn busiest_links(&self, during: Range<UnixSeconds>) -> Result<Vec<Link>, Error> {
        self.current_store().busiest_links(during)
    }

    fn current_store(&self) -> &Store {
        self.await_store(QUERY_WAIT);
        &self.store
    }

    pub(crate) fn await_store(&self, most: Duration) -> bool {
        self.standings[0].1.await_sequence(self.spool.head().sequence, most)
    }

    pub fn metrics(&self) -> Metrics {
        let (head, [shed_clicks, shed_misses]) = (self.spool.head(), self.recorders.shed());
        let sinks = self.standings.iter().map(|(name, standing)| {
            let progress = *standing.progress();
            let waiting_since = progress.waiting_since.filter(|_| progress.place.sequence < head.sequence);
            SinkMetrics {
                name: name.clone(),
                lag_clicks: head.clicks.saturating_sub(progress.place.clicks),
                lag_seconds: waiting_since.map_or(0, |since| unix_now().saturating_sub(since)),
                shed_clicks: progress.shed_clicks,
                failures: progress.failures,
            }
        });
        let [clicks, shed_detail] = [&self.spooled, &self.without_detail].map(|count| count.load(Ordering::Relaxed));
        let spool_bytes = self.spool.bytes();
        Metrics { clicks, shed_detail, shed_clicks, shed_misses, spool_bytes, sinks: sinks.collect() }
    }

    /// Takes what [`Builder::finish`] returns.
    pub(crate) fn append(&self, (batch, without_detail): &mut (Batch, u64)) -> Result<(), Error> {
        batch.made_at = unix_now();
        self.spool.append(batch)?;
        self.spooled.fetch_add(batch.clicks(), Ordering::Relaxed);
        self.without_detail.fetch_add(*without_detail, Ordering::Relaxed);
        Ok(())
    }

    /// While the disk takes nothing, the clicks wait in the workers' buffers.
    fn fold(&self, stop: &Stop) {
        let (mut folder, mut builder, mut flushed) =
            (Folder::new(self.recorders.clone()), Builder::default(), Instant::now());
        loop {
            let is_stopping = stop.is_set();
            let mut classifier = self.classifier.lock().expect("no holder panics");
            let is_busy = folder.fold(&mut classifier, &mut builder);
            let is_due = flushed.elapsed() >= FLUSH || is_stopping && !is_busy;
            if is_due && let Err(error) = classifier.reload() {
                tracing::error!("the countries stay as they were: {error}");
            }
            drop(classifier);
            if is_due || builder.is_full() {
                flushed = Instant::now();
                if !builder.is_empty() {
                    self.insist(std::mem::take(&mut builder).finish(), stop);
                }
            }
            match (is_busy, is_stopping) {
                (true, _) => {}
                (false, true) => return,
                (false, false) => _ = stop.pause(TICK),
            }
        }
    }

    fn insist(&self, mut finished: (Batch, u64), stop: &Stop) {
        let mut is_reported = false;
        while let Err(error) = self.append(&mut finished) {
            if stop.is_set() {
                return tracing::error!("{} clicks are lost: {error}", finished.0.clicks());
            }
            if !std::mem::replace(&mut is_reported, true) {
                tracing::error!("clicks cannot be spooled, and wait in memory: {error}");
            }
            stop.pause(IDLE);
        }
    }
}

impl Running {
    fn start(clicks: &Arc<Clicks>, feeders: Vec<Feeder>, maintains: bool) -> std::io::Result<Self> {
        let (folding, feeding) = Default::default();
        let mut running = Self { clicks: Arc::clone(clicks), folding, feeding, folder: None, keepers: Vec::new() };
        // These two keep the workers' priority, or a busy worker would starve its own totals.
        let (own, stop) = (Arc::clone(clicks), running.folding.clone());
        running.folder = Some(thread::Builder::new().name("clicks".into()).spawn(move || own.fold(&stop))?);
        for mut feeder in feeders {
            feeder.stop = running.feeding.clone();
            let (is_store, draining) = (feeder.name() == STORE, running.folding.clone());
            let work = move || feed(feeder, &draining);
            match is_store {
                true => running.keepers.push(thread::Builder::new().name("stats".into()).spawn(work)?),
                false => drop(background::spawn("sink", work)?),
            }
        }
        if maintains {
            let (store, stop) = (Arc::clone(&clicks.store), running.folding.clone());
            running.keepers.push(background::spawn("stats-merge", move || maintain(&store, &stop))?);
        }
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.folding.set();
        self.clicks.spool.wake();
        _ = self.folder.take().map(JoinHandle::join);
        let (head, deadline) = (self.clicks.spool.head(), Instant::now() + DRAIN);
        for (name, standing) in &self.clicks.standings[1..] {
            if !standing.await_saved(head.sequence, deadline.saturating_duration_since(Instant::now())) {
                tracing::warn!("sink {name} is behind, and gets the rest after the next start");
            }
        }
        self.feeding.set();
        self.clicks.spool.wake();
        for (_, standing) in &self.clicks.standings[1..] {
            standing.await_end((deadline + LAST_WORD).saturating_duration_since(Instant::now()));
        }
        self.keepers.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// Its last step starts after the stop, so that a sink which was between two tries can still note its progress.
fn feed(mut feeder: Feeder, draining: &Stop) {
    let mut pause = Duration::ZERO;
    loop {
        let is_last = feeder.stop.is_set();
        match feeder.step() {
            _ if is_last => return,
            Ok(was_busy) => {
                if !std::mem::take(&mut pause).is_zero() {
                    tracing::info!("sink {} works again", feeder.name());
                }
                if !was_busy {
                    feeder.wait(if draining.is_set() { TICK } else { IDLE });
                }
            }
            Err(_) if draining.is_set() => _ = feeder.stop.pause(FIRST_RETRY),
            Err(error) => {
                pause = (2 * pause).clamp(FIRST_RETRY, LONGEST_RETRY);
                tracing::warn!("sink {}: {error}; trying again in {pause:?}", feeder.name());
                draining.pause(pause);
            }
        }
    }
}

fn maintain(store: &Store, stop: &Stop) {
    let mut pause = IDLE;
    while stop.pause(pause) {
        pause = match store.maintain(unix_now(), stop) {
            Ok(true) => Duration::ZERO,
            Ok(false) => IDLE,
            Err(error) => {
                tracing::error!("the stats cannot be merged: {error}");
                6 * LONGEST_RETRY
            }
        };
    }
}
