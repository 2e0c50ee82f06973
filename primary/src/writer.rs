//! The single writer, from a request's place in the queue to its log record.
//!
//! [`Primary::write`] queues a request. The writer's thread takes all that have arrived during the last sync, and runs
//! them in one commit batch. The [`Writer`] turns the batch into a log record, which goes to the store's own log, or
//! through the [`Quorum`] on a voter. Each request is answered once the record is durable and served.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use shunt_engine::Draft;
use shunt_runtime::channel::{self, Receiver, RecvTimeoutError, Sender, TrySendError};
use shunt_runtime::{Wakeup, unix_ms};
use shunt_snapshot::{Directory, Disk, Record, Store};
use tokio::sync::oneshot;

use crate::changes::{Changes, NoHooks, WriteHooks};
use crate::checkpointer::Checkpointer;
use crate::error::{Error, Refusal, Unavailable, WriteOutcome};
use crate::links::{CursorCipher, Minter};
use crate::metadata::{Metadata, NewestListings, PendingEntries};
use crate::policy::{ActivePolicy, Policy, Registry};
use crate::quorum::Quorum;
use crate::reads::Reads;
use crate::{metrics, secrets};

/// This many requests may wait for the writer. A further one gets [`Unavailable::Busy`].
const QUEUE_LENGTH: usize = 4096;
/// A commit batch takes no further request once its log record is this large.
const BATCH_BYTES: usize = 4 << 20;
/// An idle writer looks this often whether a checkpoint is due.
const TICK: Duration = Duration::from_millis(500);

/// The thread ended without an answer. If it panicked, it may have committed the request first.
const UNANSWERED: Error = Error::Unavailable(Unavailable::Closing(WriteOutcome::Unknown));
/// The thread never ran the request.
const NOT_RUN: Error = Error::Unavailable(Unavailable::Closing(WriteOutcome::NotApplied));

/// A queued request. It gets no changes if no batch could be started, and then only waits to be told why.
type Request = Box<dyn FnOnce(Option<&mut Changes<'_>>) -> Reply + Send>;

/// Answers a request, given the result of its batch's commit.
type Reply = Box<dyn FnOnce(Result<(), Error>) + Send>;

enum Message {
    Write(Request),
    Stop,
}

/// A handle to a [`Writer`] that runs on its own thread.
#[derive(Clone)]
pub struct Primary {
    queue: Sender<Message>,
    reads: Reads,
    stopped: Arc<AtomicBool>,
    quorum: Option<Arc<dyn Quorum>>,
    is_replicated: bool,
}

impl Primary {
    pub fn start(writer: Writer) -> io::Result<(Self, WriterThread)> {
        Self::start_with(writer, None)
    }

    /// Starts a writer that commits through `quorum`, if there is one.
    pub fn start_with(mut writer: Writer, quorum: Option<Arc<dyn Quorum>>) -> io::Result<(Self, WriterThread)> {
        let (queue, messages) = channel::bounded(QUEUE_LENGTH);
        let primary = Self {
            queue: queue.clone(),
            reads: writer.start_serving(),
            stopped: Arc::default(),
            quorum: quorum.clone(),
            is_replicated: writer.is_replicated(),
        };
        let writer = Arc::new(Mutex::new(writer));
        let commit_loop = CommitLoop {
            writer: Arc::clone(&writer),
            quorum,
            stopped: Arc::clone(&primary.stopped),
            term: None,
            is_failing: false,
        };
        let thread = thread::Builder::new().name("writer".into()).spawn(move || commit_loop.run(&messages))?;
        Ok((primary, WriterThread { queue, writer, thread: Some(thread) }))
    }

    /// Queues `work` at once. `Ok` means that what it did is durable and served.
    pub fn write<T: Send + 'static, W: FnOnce(&mut Changes<'_>) -> Result<T, Error> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, Error>> + use<T, W> {
        let queued = self.enqueue(work);
        async move { queued?.await.unwrap_or(Err(UNANSWERED)) }
    }

    /// Like [`Primary::write`], for a thread that may block.
    pub(crate) fn write_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.enqueue(work)?.blocking_recv().unwrap_or(Err(UNANSWERED))
    }

    fn enqueue<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<oneshot::Receiver<Result<T, Error>>, Error> {
        let (reply, answer) = oneshot::channel();
        let request: Request = Box::new(|changes| {
            let outcome = changes.ok_or(NOT_RUN).and_then(|changes| {
                changes.begin_request();
                work(changes)
            });
            // A refusal waits for the commit too, because the link that it ran into may be one of the same batch.
            Box::new(|committed| {
                metrics::count_write(committed.as_ref().err());
                _ = reply.send(committed.and(outcome));
            })
        });
        match self.queue.try_send(Message::Write(request)) {
            Ok(()) => Ok(answer),
            Err(TrySendError::Full(_)) => {
                let busy = Unavailable::Busy.into();
                metrics::count_write(Some(&busy));
                Err(busy)
            }
            Err(TrySendError::Disconnected(_)) => Err(NOT_RUN),
        }
    }

    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    /// Whether the data is a voter's.
    pub fn is_replicated(&self) -> bool {
        self.is_replicated
    }

    /// Whether it is this node that makes the writes.
    pub fn is_leader(&self) -> bool {
        self.quorum.as_ref().map_or(!self.is_replicated, |quorum| quorum.is_leader())
    }

    /// Whether a failed sync has ended writing until a restart.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.reads.policy.load().settings)
    }

    /// The policy is set after the start, because it names the ports that were bound.
    pub fn set_policy(&self, policy: &Policy) {
        self.reads.policy.rcu(|active| active.with_settings(policy.clone()));
    }
}

/// Owns the writer's thread. Dropping it finishes the queued writes, checkpoints a long log and ends the thread.
pub struct WriterThread {
    queue: Sender<Message>,
    writer: Arc<Mutex<Writer>>,
    thread: Option<JoinHandle<()>>,
}

impl WriterThread {
    /// Locks the writer. The lock is free while the thread waits for a quorum, so that the record can be applied.
    pub fn writer(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock().expect("no holder panics")
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        _ = self.queue.send(Message::Stop);
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

/// The state of the writer's thread.
struct CommitLoop {
    writer: Arc<Mutex<Writer>>,
    quorum: Option<Arc<dyn Quorum>>,
    stopped: Arc<AtomicBool>,
    /// The term of the last batch.
    term: Option<u64>,
    /// Whether the last batch failed. Only the first failure of a series is logged.
    is_failing: bool,
}

impl CommitLoop {
    fn run(mut self, messages: &Receiver<Message>) {
        shunt_runtime::background::give_way_to_redirects();
        shunt_runtime::allocator::prefer_huge_pages();
        let mut is_stopping = false;
        while !is_stopping {
            shunt_runtime::panics::failpoint("writer");
            match messages.recv_timeout(TICK) {
                Ok(first) => is_stopping = self.run_batch([first].into_iter().chain(messages.try_iter())),
                Err(RecvTimeoutError::Timeout) => {
                    self.writer().checkpointer.maintain();
                    self.publish_whether_stopped();
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let mut writer = self.writer();
        if !writer.checkpointer.store().is_stopped() {
            writer.settle();
        }
    }

    /// Commits the waiting requests together, and answers them. Returns whether the thread was told to stop.
    fn run_batch(&mut self, waiting: impl Iterator<Item = Message>) -> bool {
        let mut replies = Vec::new();
        let mut is_stopping = false;
        let committed = self.commit(|mut changes| {
            for message in waiting.take(QUEUE_LENGTH) {
                match message {
                    Message::Write(request) => replies.push(request(changes.as_deref_mut())),
                    Message::Stop => is_stopping = true,
                }
                if changes.as_ref().is_some_and(|changes| changes.bytes() >= BATCH_BYTES) {
                    break;
                }
            }
        });
        if let Err(error) = &committed {
            if !self.is_failing && !replies.is_empty() {
                tracing::error!("writes are failing, and redirects go on: {error}");
            }
            self.publish_whether_stopped();
        }
        self.is_failing = committed.is_err();
        for reply in replies {
            reply(committed.clone());
        }
        is_stopping
    }

    fn commit(&mut self, run_requests: impl FnOnce(Option<&mut Changes<'_>>)) -> Result<(), Error> {
        let term = match self.quorum.as_ref().map(|quorum| quorum.leading_term()).transpose() {
            Ok(term) => term,
            Err(error) => {
                run_requests(None);
                return Err(error);
            }
        };
        if term != self.term {
            self.term = term;
            self.writer().begin_term();
        }
        let work = |changes: &mut Changes<'_>| {
            run_requests(Some(changes));
            Ok(())
        };
        match self.quorum.as_ref().zip(term) {
            Some((quorum, term)) => {
                let payload = self.writer().prepare(work)?.payload;
                quorum.commit(term, payload)
            }
            None => self.writer().write(work),
        }
    }

    fn publish_whether_stopped(&self) {
        self.stopped.store(self.writer().checkpointer.store().is_stopped(), Ordering::Relaxed);
    }

    fn writer(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock().expect("no holder panics")
    }
}

/// Turns commit batches into log records. A command that has the data to itself uses it directly, with no thread.
pub struct Writer {
    pub checkpointer: Checkpointer,
    metadata: Metadata,
    minter: Minter,
    newest_listings: NewestListings,
    policy: Arc<ArcSwap<ActivePolicy>>,
    rules_changed: Wakeup,
    hooks: &'static dyn WriteHooks,
}

/// A commit batch that has run and is yet to be committed.
struct PreparedBatch<T> {
    outcome: T,
    /// It is `None` if the batch changed nothing.
    payload: Option<Bytes>,
    registry: Arc<Registry>,
}

impl Writer {
    /// The caller must hold the directory's lock.
    pub fn open(directory: &Path) -> Result<Self, Error> {
        Self::open_on(Arc::new(Directory::new(directory)?), directory)
    }

    /// Opens the table and the log on any disk. The metadata store needs a real directory.
    pub fn open_on(disk: Arc<dyn Disk>, directory: &Path) -> Result<Self, Error> {
        let store = Store::open(disk, Some(directory))?;
        Self::new(Checkpointer::new(store, Checkpointer::default_log_bytes()))
    }

    /// The checkpointer's store must have been opened with its metadata.
    pub fn new(checkpointer: Checkpointer) -> Result<Self, Error> {
        let store = checkpointer.store();
        let metadata = Metadata::new(store.metadata().expect("a writer's store has metadata").clone());
        let policy = ActivePolicy::default().with_registry(Registry::load(&metadata)?);
        Ok(Self {
            minter: Minter::new(store.identity().mint_key, store.view().reserved()),
            newest_listings: NewestListings::after(store.view().last_serial()),
            checkpointer,
            metadata,
            policy: Arc::new(ArcSwap::from_pointee(policy)),
            rules_changed: Wakeup::default(),
            hooks: &NoHooks,
        })
    }

    /// Data that has a slot map, or may come to have one, cannot be written without hooks.
    pub fn with_hooks(self, hooks: &'static dyn WriteHooks) -> Self {
        Self { hooks, ..self }
    }

    /// Whether the data is a voter's, so that only a leader may change it.
    pub fn is_replicated(&self) -> bool {
        !self.checkpointer.store().view().members().is_empty()
    }

    /// Runs `work` as one commit batch, and returns once it is durable and served. After an error, none of it is
    /// served.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let PreparedBatch { outcome, payload, registry } = self.prepare(work)?;
        if let Some(payload) = payload {
            if self.is_replicated() {
                let problem =
                    "the data is a voter's, and only its cluster can change it; name a running node with --url";
                return Err(Refusal::Conflict(problem.into()).into());
            }
            self.checkpointer.write(|store| store.commit(&payload))?;
            if self.checkpointer.has_new_level() {
                self.checkpointer.checkpoint_now();
            }
        }
        self.publish_registry(&registry);
        Ok(outcome)
    }

    fn prepare<T>(
        &mut self,
        work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error>,
    ) -> Result<PreparedBatch<T>, Error> {
        self.checkpointer.maintain();
        let view = self.checkpointer.store().view();
        let mut draft = Draft::new(view);
        draft.unix_ms = unix_ms();
        self.newest_listings.advance(view.last_serial());
        let entries = PendingEntries::new(&self.metadata, &mut self.newest_listings);
        let policy = ActivePolicy::clone(&self.policy.load());
        let mut changes = Changes::new(draft, entries, &mut self.minter, policy, self.hooks);
        let outcome = work(&mut changes)?;
        let (draft, registry) = changes.finish()?;
        Ok(PreparedBatch { outcome, payload: draft.finish(), registry })
    }

    /// Publishes a record that the voters have committed.
    pub fn apply(&mut self, record: &Record) -> Result<(), Error> {
        self.checkpointer.write(|store| store.apply(record))?;
        let mut registry = Arc::clone(&self.policy.load().registry);
        for (key, value) in shunt_engine::metadata(&record.payload) {
            Registry::apply(&mut registry, key, value)?;
        }
        self.publish_registry(&registry);
        Ok(())
    }

    /// See [`Checkpointer::settle`].
    pub fn settle(&mut self) {
        self.checkpointer.settle();
    }

    fn publish_registry(&self, registry: &Arc<Registry>) {
        if !Arc::ptr_eq(registry, &self.policy.load().registry) {
            self.policy.rcu(|active| active.with_registry(Arc::clone(registry)));
            self.rules_changed.wake();
        }
    }

    /// Drops what it remembers of codes and listings, because other leaders may have written since this one last did.
    fn begin_term(&mut self) {
        let store = self.checkpointer.store();
        self.minter = Minter::new(store.identity().mint_key, store.view().reserved());
        self.newest_listings = NewestListings::after(store.view().last_serial());
    }

    fn start_serving(&mut self) -> Reads {
        let table = self.checkpointer.start_serving();
        let store = self.checkpointer.store();
        Reads {
            table,
            metadata: self.metadata.clone(),
            visitor_key: secrets::visitor_key(store.identity()),
            click_batches: store.click_batches().clone(),
            mint_key: store.identity().mint_key,
            cursors: Arc::new(CursorCipher::new(secrets::cursor_key(store.identity()))),
            policy: Arc::clone(&self.policy),
            rules_changed: self.rules_changed.clone(),
        }
    }
}
