//! The writer on its own thread, with group commit.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::changes::Changes;
use crate::error::Error;
use crate::policy::Policy;
use crate::reads::Reads;
use crate::writer::Writer;

/// Requests that may wait for the writer. Past it: [`Error::Busy`].
const QUEUE: usize = 4096;
/// A group takes no further request once its log record is this large.
const GROUP_BYTES: usize = 4 << 20;
const TICK: Duration = Duration::from_millis(500);

/// Called with the fate of the group's commit.
type Reply = Box<dyn FnOnce(Result<(), Error>) + Send>;

enum Message {
    Write(Box<dyn FnOnce(&mut Changes<'_>) -> Reply + Send>),
    Stop,
}

#[derive(Clone)]
pub struct Primary {
    queue: SyncSender<Message>,
    reads: Reads,
    stopped: Arc<AtomicBool>,
}

/// Dropping it finishes the writes that wait, settles the log and ends the thread.
pub struct WriterThread {
    queue: SyncSender<Message>,
    thread: Option<JoinHandle<()>>,
}

impl Primary {
    pub fn start(mut writer: Writer) -> io::Result<(Self, WriterThread)> {
        let (queue, messages) = mpsc::sync_channel(QUEUE);
        let primary = Self { queue: queue.clone(), reads: writer.start_serving(), stopped: Arc::default() };
        let stopped = Arc::clone(&primary.stopped);
        let thread = thread::Builder::new().name("writer".into()).spawn(move || run(writer, &messages, &stopped))?;
        Ok((primary, WriterThread { queue, thread: Some(thread) }))
    }

    /// Shows only what is durable.
    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    /// Comes after the start, since the policy names the ports that were bound.
    pub fn set_policy(&self, policy: &Policy) {
        self.reads.judge.rcu(|judge| judge.with_policy(policy.clone()));
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.reads.judge.load().policy)
    }

    /// Whether a failed sync has ended writing until a restart.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Queues `work` at once. `Ok` means that what it did is durable and served.
    pub fn write<T: Send + 'static, W: FnOnce(&mut Changes<'_>) -> Result<T, Error> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, Error>> + use<T, W> {
        let queued = self.enqueue(work);
        async move { queued?.await.unwrap_or(Err(Error::Closing)) }
    }

    /// For a thread that may block.
    pub(crate) fn write_and_wait<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.enqueue(work)?.blocking_recv().unwrap_or(Err(Error::Closing))
    }

    fn enqueue<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Changes<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<oneshot::Receiver<Result<T, Error>>, Error> {
        let (reply, answer) = oneshot::channel();
        let queued = self.queue.try_send(Message::Write(Box::new(|changes| {
            changes.touched.clear();
            let outcome = work(changes);
            // A refusal waits for the commit too: the link that it ran into may be one of this group.
            Box::new(|committed| _ = reply.send(committed.and(outcome)))
        })));
        match queued {
            Ok(()) => Ok(answer),
            Err(TrySendError::Full(_)) => Err(Error::Busy),
            Err(TrySendError::Disconnected(_)) => Err(Error::Closing),
        }
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        _ = self.queue.send(Message::Stop);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(mut writer: Writer, messages: &Receiver<Message>, stopped: &AtomicBool) {
    let mut stopping = false;
    let mut failing = false;
    while !stopping {
        let mut replies = Vec::new();
        let committed = match messages.recv_timeout(TICK) {
            Ok(first) => writer.write(|changes| {
                for message in [first].into_iter().chain(messages.try_iter()).take(QUEUE) {
                    match message {
                        Message::Write(work) => replies.push(work(changes)),
                        Message::Stop => stopping = true,
                    }
                    if changes.bytes() >= GROUP_BYTES {
                        break;
                    }
                }
                Ok(())
            }),
            Err(RecvTimeoutError::Timeout) => {
                writer.maintain();
                Ok(())
            }
            Err(RecvTimeoutError::Disconnected) => break,
        };
        if let (Err(error), false) = (&committed, failing) {
            tracing::error!("writes are failing, and redirects go on: {error}");
        }
        failing = committed.is_err() || failing && replies.is_empty();
        stopped.store(writer.is_stopped(), Ordering::Relaxed);
        replies.into_iter().for_each(|reply| reply(committed.clone()));
    }
    if !writer.is_stopped() {
        writer.settle();
    }
}
