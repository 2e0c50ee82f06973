//! The driver's event loop, which turns completions into turns of connections, and their next steps into operations.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::acceptor::Acceptor;
use super::outbox::{Outbox, Send};
use super::ring::{Completion, Gather, Operation, RECEIVE_BUFFERS, Ring, Wait};
use super::socket::{Receive, Socket};
use crate::assignment::{Assignment, DrainSignal};
use crate::connection::{Connection, Next};
use crate::context::Context;
use crate::limits::{READ_BATCH, SPARE_BYTES};
use crate::pacer::Pacer;
use crate::parked::Parked;
use crate::protocol::Protocol;
use crate::time::{Now, thread_cpu_us};
use crate::wait::Wakeups;

pub(crate) struct Worker<P: Protocol> {
    ring: Ring,
    outbox: Outbox,
    acceptor: Acceptor,
    stop: Arc<DrainSignal>,
    context: Context<P>,
    sockets: Slab<Socket<P::State>>,
    max_connections: usize,
    batch_wait: Duration,
    pacer: Pacer,
    turns: VecDeque<usize>,
    parked: Parked,
    starved: VecDeque<usize>,
    /// The sockets to advance once something else is no longer borrowed.
    deferred: Vec<usize>,
}

impl<P: Protocol> Worker<P> {
    pub fn new(assignment: Assignment<P>) -> io::Result<Self> {
        let Assignment { listeners, stop, context, max_connections, batch_wait, direct_descriptors } = assignment;
        // A closed socket stops counting a moment before the kernel frees its entry.
        let capacity = max_connections + max_connections.min(64) + listeners.len();
        Ok(Self {
            ring: Ring::new(direct_descriptors.then_some(capacity as u32))?,
            outbox: Outbox::new(),
            acceptor: Acceptor::new(listeners),
            stop,
            context,
            sockets: Slab::with_capacity(capacity),
            max_connections,
            batch_wait,
            pacer: Pacer::default(),
            turns: VecDeque::with_capacity(capacity),
            parked: Parked::with_capacity(capacity),
            starved: VecDeque::with_capacity(capacity),
            deferred: Vec::with_capacity(capacity),
        })
    }

    pub fn run(mut self) {
        let mut completions = Vec::with_capacity(8192);
        let mut wait = Wait::No;
        self.ring.await_stop(self.stop.event());
        self.await_wakeups();
        while !self.acceptor.is_closed() || !self.sockets.is_empty() || self.ring.has_deferred_work() {
            self.ring.enter(wait, &mut self.outbox, &mut completions);
            let now = Now::read();
            self.context.begin_round(now);
            self.round(&mut completions);
            self.context.protocol.end_round(self.open_connections(), Now::read);
            self.parked.release(self.context.protocol.wakeups(), &mut self.turns);
            wait = self.next_wait(now);
        }
    }

    fn await_wakeups(&mut self) {
        if let Some(event) = self.context.protocol.wakeups().and_then(Wakeups::event) {
            self.ring.await_wakeups(event);
        }
    }

    fn open_connections(&self) -> usize {
        self.sockets.len() - self.outbox.closing()
    }

    fn next_wait(&mut self, now: Now) -> Wait {
        let wanted = self.pacer.wanted(now.monotonic_us, thread_cpu_us).filter(|_| !self.batch_wait.is_zero());
        let follows_send = |send: &Send| !send.then_close && self.sockets[send.id].has_step_after_send();
        if !self.turns.is_empty() || !self.starved.is_empty() || self.outbox.sends.iter().any(follows_send) {
            return Wait::No;
        }
        // With no accept armed, the worker is full or draining, and must see at once that it has room again.
        if !self.acceptor.is_armed()
            && !self.acceptor.is_paused()
            && (self.sockets.is_empty() || self.outbox.closing() > 0)
        {
            return Wait::No;
        }
        let is_idle = self.sockets.is_empty() && !self.acceptor.is_paused() && self.context.may_sleep();
        let timeout = (!is_idle).then(|| self.context.until_sweep());
        Wait::Until { timeout, gather: wanted.map(|completions| Gather { completions, within: self.batch_wait }) }
    }

    fn round(&mut self, completions: &mut Vec<Completion>) {
        self.finish_sends();
        self.parked.release(self.context.protocol.wakeups(), &mut self.turns);
        if let Some(ids) = self.parked.take_watching(self.context.protocol.wakeups()) {
            self.wake_watching(ids);
        }
        for _ in 0..self.turns.len() {
            let id = self.turns.pop_front().expect("counted above");
            self.take_turn(id);
        }
        for _ in 0..self.starved.len().min(RECEIVE_BUFFERS) {
            let id = self.starved.pop_front().expect("counted above");
            self.sockets[id].receive = Receive::Idle;
            self.advance(id);
        }
        for batch in completions.chunks_mut(READ_BATCH) {
            if batch.len() > 1 {
                let buffers = batch.iter().filter_map(|completion| completion.buffer.as_ref());
                self.context.protocol.anticipate(buffers.map(|filled| self.ring.received(filled)));
            }
            batch.iter_mut().for_each(|completion| self.complete(completion));
        }
        completions.clear();
        if self.context.sweep_is_due() {
            self.sweep();
        }
        if self.context.stops_accepting() {
            self.acceptor.close(&mut self.ring);
        } else {
            self.acceptor.arm(&mut self.ring, self.max_connections.saturating_sub(self.sockets.len()));
        }
        for send in &mut self.outbox.sends {
            send.then_close = self.sockets[send.id].may_close_with_send();
        }
    }

    #[cold]
    fn wake_watching(&mut self, ids: Vec<usize>) {
        for id in ids {
            if self.sockets.get_mut(id).is_some_and(|socket| std::mem::take(&mut socket.is_watching)) {
                self.advance(id);
            }
        }
    }

    /// Keeps what the last round's sends left over, which frees the output buffer for this round.
    fn finish_sends(&mut self) {
        for send in self.outbox.sends.drain(..) {
            let socket = &mut self.sockets[send.id];
            socket.sending = false;
            match send.shortfall {
                None if send.then_close => {
                    self.sockets.remove(send.id).connection.close(&mut self.context);
                    continue;
                }
                None if socket.connection.unsent().is_empty() && !socket.has_step_after_send() => continue,
                None => socket.connection.set_unsent(&mut self.context, &[]),
                Some(sent) if sent >= 0 || sent == -libc::EAGAIN => {
                    let rest = &self.outbox.bytes[send.range][sent.max(0) as usize..];
                    socket.connection.set_unsent(&mut self.context, rest);
                }
                Some(_) => socket.closing = true,
            }
            self.deferred.push(send.id);
        }
        self.outbox.bytes.clear();
        self.advance_deferred();
    }

    #[inline]
    fn complete(&mut self, completion: &mut Completion) {
        let id = completion.number;
        match completion.operation {
            Operation::Receive => self.received(completion),
            Operation::Accept => self.accepted(completion),
            Operation::Writable => {
                self.sockets[id].awaits_writable = false;
                self.queue_turn(id);
                self.advance(id);
            }
            Operation::Stop => self.context.start_draining(self.stop.cause()),
            Operation::Wakeup if !completion.more => self.await_wakeups(),
            Operation::Wakeup | Operation::Send | Operation::Quiet => {}
        }
    }

    fn accepted(&mut self, completion: &Completion) {
        if let Some((file, arrival)) = self.acceptor.complete(&self.ring, completion) {
            let id = self.sockets.insert(Socket::new(file, Connection::new(&self.context, arrival)));
            self.advance(id);
        }
    }

    #[inline]
    fn received(&mut self, completion: &mut Completion) {
        let id = completion.number;
        let socket = &mut self.sockets[id];
        if !completion.more {
            socket.receive = Receive::Idle;
        }
        match -completion.result {
            ..0 => {}
            0 => socket.connection.finish_input(),
            libc::ENOBUFS => {
                socket.receive = Receive::Starved;
                self.starved.push_back(id);
            }
            libc::ECANCELED | libc::EINTR | libc::EAGAIN => {}
            _ => socket.closing = true,
        }
        if let Some(filled) = completion.buffer.take() {
            let input = self.ring.received(&filled);
            if !socket.closing && !input.is_empty() {
                self.pacer.count_read(&mut socket.last_window);
                if self.outbox.accepts_more_from(id, socket)
                    && matches!(socket.connection.next(), Next::Read | Next::Watch)
                {
                    socket.keeps_up = true;
                    let start = self.outbox.bytes.len();
                    socket.connection.receive(&mut self.context, input, &mut self.outbox.bytes);
                    self.outbox.queue(id, socket, start);
                } else {
                    socket.connection.buffer(&mut self.context, input);
                }
            }
            self.ring.recycle(filled);
        }
        self.advance(id);
    }

    #[inline]
    fn queue_turn(&mut self, id: usize) {
        if !std::mem::replace(&mut self.sockets[id].awaits_turn, true) {
            self.turns.push_back(id);
        }
    }

    /// Sends what is unsent, or else answers what is buffered.
    fn take_turn(&mut self, id: usize) {
        if !self.outbox.has_room() {
            return self.turns.push_back(id);
        }
        let socket = &mut self.sockets[id];
        let start = self.outbox.bytes.len();
        socket.awaits_turn = false;
        match socket.connection.next() {
            _ if socket.closing => {}
            Next::Write => self.outbox.bytes.extend_from_slice(socket.connection.unsent()),
            Next::Turn | Next::Park(_) => socket.connection.receive(&mut self.context, &[], &mut self.outbox.bytes),
            _ => {}
        }
        self.outbox.queue(id, socket, start);
        self.advance(id);
    }

    /// Does, or arranges to wait for, what the connection wants next.
    #[inline]
    fn advance(&mut self, id: usize) {
        let socket = &mut self.sockets[id];
        let mut next = if socket.closing { Next::Close } else { socket.connection.next() };
        if next == Next::Read {
            return keep_receiving(&mut self.ring, id, socket);
        }
        if next == Next::Watch && socket.connection.wake(&self.context) {
            next = Next::Turn;
        } else if next == Next::Watch {
            self.parked.watch(id, &mut socket.is_watching);
            return keep_receiving(&mut self.ring, id, socket);
        }
        if socket.receive == Receive::Multishot && socket.connection.buffered_bytes() > SPARE_BYTES {
            socket.receive = Receive::Cancelled;
            socket.keeps_up = false;
            self.ring.cancel(Operation::Receive, id);
        }
        match next {
            // It is advanced again once the send is over.
            _ if socket.sending => {}
            Next::Write if !socket.awaits_writable && !socket.awaits_turn => {
                socket.awaits_writable = true;
                self.ring.await_writable(id, socket.file);
            }
            Next::Turn => self.queue_turn(id),
            Next::Park(token) if !socket.awaits_turn => {
                socket.awaits_turn = true;
                self.parked.push(id, token, self.context.protocol.wakeups(), &mut self.turns);
            }
            Next::Shutdown => {
                socket.awaits_writable = true;
                socket.connection.start_lingering(&self.context);
                self.ring.shut_writing(id, socket.file);
            }
            Next::Close => self.close(id),
            Next::Write | Next::Park(_) | Next::Read | Next::Watch => {}
        }
    }

    /// Cancels what the kernel has for the socket, and closes it once nothing refers to its id.
    fn close(&mut self, id: usize) {
        let socket = &mut self.sockets[id];
        socket.closing = true;
        socket.connection.close(&mut self.context);
        if matches!(socket.receive, Receive::Once | Receive::Multishot) {
            socket.receive = Receive::Cancelled;
            self.ring.cancel(Operation::Receive, id);
        }
        if socket.awaits_writable {
            self.ring.cancel(Operation::Writable, id);
        } else if socket.receive == Receive::Idle && !socket.awaits_turn {
            self.ring.close(self.sockets.remove(id).file);
        }
    }

    fn advance_deferred(&mut self) {
        while let Some(id) = self.deferred.pop() {
            self.advance(id);
        }
    }

    fn sweep(&mut self) {
        let is_full = self.acceptor.is_paused() || self.sockets.len() >= self.max_connections;
        let crowded = is_full && self.acceptor.has_waiting();
        for (id, socket) in &mut self.sockets {
            if socket.closing || !socket.connection.is_overdue(&self.context, crowded) {
                continue;
            }
            if !socket.connection.begin_last_turn(&mut self.context) {
                socket.closing = true;
                socket.connection.close(&mut self.context);
            }
            self.deferred.push(id);
        }
        self.advance_deferred();
        self.acceptor.resume();
    }
}

#[inline]
fn keep_receiving<S>(ring: &mut Ring, id: usize, socket: &mut Socket<S>) {
    if socket.receive == Receive::Idle {
        socket.receive = if socket.keeps_up { Receive::Multishot } else { Receive::Once };
        ring.receive(id, socket.file, socket.keeps_up);
    }
}
