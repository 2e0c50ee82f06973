//! The io_uring driver. A round is one system call: it sends the last round's answers and brings the next requests.

mod buffers;
mod ring;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use self::ring::{ACCEPTS, Completion, File, Operation, Ring, Send, Wait};
use crate::connection::{Connection, Next};
use crate::context::{Context, Now};
use crate::limits::{GROUP, SPARE_BYTES, TURN_ROOM_BYTES};
use crate::listener::Listener;
use crate::pacer::Pacer;
use crate::parked::Parked;
use crate::protocol::{Arrival, Protocol};
use crate::workers::{Assignment, DrainSignal};

/// A new connection wakes every accept that waits on its listener, and all but one go back to waiting.
const ACCEPTS_PER_LISTENER: usize = 16;

/// The state of a receive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Armed {
    No,
    Once,
    Repeating,
    Cancelled,
    /// Not in the kernel: it found no buffer, and waits for its turn to try again.
    Starved,
}

struct Socket<S> {
    file: File,
    connection: Connection<S>,
    receiving: Armed,
    /// Its last read was answered at once. Only then does it get a repeating receive, which must be cancelled before a
    /// close, and brings bytes whether or not they can be answered.
    keeps_up: bool,
    /// It has an entry in [`Ring::sends`].
    sending: bool,
    /// The kernel is waiting for room to write, or shutting the writing side.
    awaits_writable: bool,
    /// It is among the turns, or parked.
    awaits_turn: bool,
    /// It only waits for the kernel and the queues to be done with its slot.
    closing: bool,
    last_window: u32,
}

pub(crate) struct Worker<P: Protocol> {
    ring: Ring,
    listeners: Vec<Listener>,
    /// A bit for each accept that is in the kernel. They belong to the listeners in turn.
    accepts: u64,
    /// No accept is added: one found no descriptor, or all have been cancelled.
    accepts_paused: bool,
    stop: Arc<DrainSignal>,
    context: Context<P>,
    sockets: Slab<Socket<P::State>>,
    max_connections: usize,
    batch_wait: Duration,
    pacer: Pacer,
    turns: VecDeque<usize>,
    parked: Parked,
    starved: VecDeque<usize>,
    /// Slots to settle, gathered while something else is borrowed.
    unsettled: Vec<usize>,
}

impl<P: Protocol> Worker<P> {
    pub fn new(assignment: Assignment<P>) -> io::Result<Self> {
        let Assignment { listeners, stop, context, max_connections, config } = assignment;
        // A closed socket's place is counted free a moment before the kernel frees it.
        let places = max_connections + max_connections.min(64) + listeners.len();
        Ok(Self {
            ring: Ring::new(config.direct_descriptors.then_some(places as u32))?,
            listeners,
            accepts: 0,
            accepts_paused: false,
            stop,
            context,
            sockets: Slab::with_capacity(places),
            max_connections,
            batch_wait: config.batch_wait,
            pacer: Pacer::default(),
            turns: VecDeque::with_capacity(places),
            parked: Parked::with_capacity(places),
            starved: VecDeque::with_capacity(places),
            unsettled: Vec::with_capacity(places),
        })
    }

    pub fn run(mut self) {
        let mut completions = Vec::with_capacity(8192);
        let mut wait = Wait::No;
        self.ring.await_stop(&self.stop.event);
        self.await_fetches();
        while !self.listeners.is_empty() || !self.sockets.is_empty() || self.ring.has_deferred_work() {
            self.ring.enter(wait, &mut completions);
            let now = Now::read();
            self.context.begin_round(now);
            self.round(&mut completions);
            self.context.protocol.end_round(self.open_connections(), Now::read);
            self.parked.release(&self.context.protocol, &mut self.turns);
            wait = self.next_wait(now);
        }
    }

    fn await_fetches(&mut self) {
        self.context.protocol.pager().into_iter().for_each(|pager| self.ring.await_fetches(pager.event()));
    }

    fn open_connections(&self) -> usize {
        self.sockets.len() - self.ring.sends.iter().filter(|send| send.then_close).count()
    }

    fn next_wait(&mut self, now: Now) -> Wait {
        let wanted = self.pacer.wanted(now.monotonic_us).filter(|_| !self.batch_wait.is_zero());
        // These have a next step that no completion will prompt.
        let follows_send = |send: &Send| !send.then_close && self.sockets[send.slot].needs_settling_after_send();
        if !self.turns.is_empty() || !self.starved.is_empty() || self.ring.sends.iter().any(follows_send) {
            return Wait::No;
        }
        // With no accept armed, the worker is full or draining, and must see at once that a place has come free.
        if self.accepts == 0
            && !self.accepts_paused
            && (self.sockets.is_empty() || self.ring.sends.iter().any(|send| send.then_close))
        {
            return Wait::No;
        }
        let quiet = self.sockets.is_empty() && !self.accepts_paused && self.context.may_rest();
        let timeout = (!quiet).then(|| self.context.until_sweep());
        Wait::Until { timeout, gather: wanted.map(|wanted| (wanted, self.batch_wait)) }
    }

    fn round(&mut self, completions: &mut Vec<Completion>) {
        self.finish_sends();
        self.parked.release(&self.context.protocol, &mut self.turns);
        for _ in 0..self.turns.len() {
            let slot = self.turns.pop_front().expect("counted above");
            self.take_turn(slot);
        }
        for _ in 0..self.starved.len().min(buffers::COUNT.into()) {
            let slot = self.starved.pop_front().expect("counted above");
            self.sockets[slot].receiving = Armed::No;
            self.settle(slot);
        }
        for group in completions.chunks_mut(GROUP) {
            if group.len() > 1 {
                let buffers = group.iter().filter_map(|completion| completion.buffer.as_ref());
                self.context.protocol.anticipate(buffers.map(|filled| self.ring.buffers.bytes(filled)));
            }
            group.iter_mut().for_each(|completion| self.complete(completion));
        }
        completions.clear();
        if self.context.sweep_is_due() {
            self.sweep();
        }
        self.settle_listener();
        for at in 0..self.ring.sends.len() {
            let socket = &self.sockets[self.ring.sends[at].slot];
            let unwatched = socket.receiving == Armed::No && !socket.awaits_turn && !socket.closing;
            self.ring.sends[at].then_close = unwatched && socket.connection.next_once_sent() == Next::Close;
        }
    }

    /// Keeps what the last round's sends left over, which frees the output buffer for this round.
    fn finish_sends(&mut self) {
        for send in self.ring.sends.drain(..) {
            let socket = &mut self.sockets[send.slot];
            socket.sending = false;
            match send.shortfall {
                None if send.then_close => {
                    self.sockets.remove(send.slot).connection.close(&mut self.context);
                    continue;
                }
                None if socket.connection.unsent().is_empty() && !socket.needs_settling_after_send() => continue,
                None => socket.connection.set_unsent(&mut self.context, &[]),
                Some(sent) if sent >= 0 || sent == -libc::EAGAIN => {
                    let rest = &self.ring.output[send.range][sent.max(0) as usize..];
                    socket.connection.set_unsent(&mut self.context, rest);
                }
                Some(_) => socket.closing = true,
            }
            self.unsettled.push(send.slot);
        }
        self.ring.output.clear();
        self.settle_gathered();
    }

    #[inline]
    fn complete(&mut self, completion: &mut Completion) {
        let slot = completion.number;
        match completion.operation {
            Operation::Receive => self.received(completion),
            Operation::Accept => self.accepted(completion),
            Operation::Writable => {
                self.sockets[slot].awaits_writable = false;
                self.take_turn_when_free(slot);
                self.settle(slot);
            }
            Operation::Stop => self.context.start_draining(self.stop.cause()),
            Operation::Fetched if !completion.more => self.await_fetches(),
            Operation::Fetched | Operation::Send | Operation::Quiet => {}
        }
    }

    fn accepted(&mut self, completion: &Completion) {
        self.accepts &= !(1 << completion.number);
        self.accepts_paused |= [libc::EMFILE, libc::ENFILE, libc::ENOBUFS, libc::ENOMEM].contains(&-completion.result);
        if let Ok(file) = u32::try_from(completion.result) {
            let is_tls = self.listeners[completion.number % self.listeners.len()].is_tls;
            let slot = self.sockets.insert(Socket {
                file: File(file),
                connection: Connection::new(&self.context, Arrival { peer: self.ring.peer(completion.number), is_tls }),
                receiving: Armed::No,
                keeps_up: false,
                sending: false,
                awaits_writable: false,
                awaits_turn: false,
                closing: false,
                last_window: 0,
            });
            self.settle(slot);
        }
    }

    #[inline]
    fn received(&mut self, completion: &mut Completion) {
        let slot = completion.number;
        let has_room = self.has_room();
        let socket = &mut self.sockets[slot];
        if !completion.more {
            socket.receiving = Armed::No;
        }
        match -completion.result {
            ..0 => {}
            0 => socket.connection.finish_input(),
            libc::ENOBUFS => {
                socket.receiving = Armed::Starved;
                self.starved.push_back(slot);
            }
            libc::ECANCELED | libc::EINTR | libc::EAGAIN => {}
            _ => socket.closing = true,
        }
        if let Some(filled) = completion.buffer.take() {
            let input = self.ring.buffers.bytes(&filled);
            if !socket.closing && !input.is_empty() {
                self.pacer.heard(&mut socket.last_window);
                // A second send in one round could overtake what the first leaves over, so answers must adjoin.
                let adjoins = !socket.sending || self.ring.sends.last().is_some_and(|send| send.slot == slot);
                if has_room && adjoins && socket.connection.next() == Next::Read {
                    socket.keeps_up = true;
                    let start = self.ring.output.len();
                    socket.connection.receive(&mut self.context, input, &mut self.ring.output);
                    self.queue_send(slot, start);
                } else {
                    socket.connection.hold(&mut self.context, input);
                }
            }
            self.ring.buffers.give_back(filled);
        }
        self.settle(slot);
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.ring.output.capacity() - self.ring.output.len() >= TURN_ROOM_BYTES
            && self.ring.sends.len() < self.ring.sends.capacity()
    }

    /// Sends the output from `start` on.
    #[inline]
    fn queue_send(&mut self, slot: usize, start: usize) {
        let (socket, end) = (&mut self.sockets[slot], self.ring.output.len());
        match self.ring.sends.last_mut() {
            _ if start == end => {}
            Some(last) if socket.sending => last.range.end = end,
            _ => {
                socket.sending = true;
                self.ring.sends.push(Send {
                    slot,
                    file: socket.file,
                    range: start..end,
                    then_close: false,
                    shortfall: None,
                });
            }
        }
    }

    fn take_turn_when_free(&mut self, slot: usize) {
        if !std::mem::replace(&mut self.sockets[slot].awaits_turn, true) {
            self.turns.push_back(slot);
        }
    }

    /// Sends what is unsent, or else answers what is held.
    fn take_turn(&mut self, slot: usize) {
        if !self.has_room() {
            return self.turns.push_back(slot);
        }
        let (socket, start) = (&mut self.sockets[slot], self.ring.output.len());
        socket.awaits_turn = false;
        match socket.connection.next() {
            _ if socket.closing => {}
            Next::Write => self.ring.output.extend_from_slice(socket.connection.unsent()),
            Next::Turn | Next::Park => socket.connection.receive(&mut self.context, &[], &mut self.ring.output),
            _ => {}
        }
        self.queue_send(slot, start);
        self.settle(slot);
    }

    /// Does, or arranges to wait for, what the connection wants next.
    #[inline]
    fn settle(&mut self, slot: usize) {
        let socket = &mut self.sockets[slot];
        let next = if socket.closing { Next::Close } else { socket.connection.next() };
        if next == Next::Read {
            if socket.receiving == Armed::No {
                socket.receiving = if socket.keeps_up { Armed::Repeating } else { Armed::Once };
                self.ring.receive(slot, socket.file, socket.keeps_up);
            }
            return;
        }
        if socket.receiving == Armed::Repeating && socket.connection.held_bytes() > SPARE_BYTES {
            (socket.receiving, socket.keeps_up) = (Armed::Cancelled, false);
            self.ring.cancel(Operation::Receive, slot);
        }
        match next {
            // It is settled again once the send is over.
            _ if socket.sending => {}
            Next::Write if !socket.awaits_writable && !socket.awaits_turn => {
                socket.awaits_writable = true;
                self.ring.await_writable(slot, socket.file);
            }
            Next::Turn => self.take_turn_when_free(slot),
            Next::Park if !socket.awaits_turn => {
                socket.awaits_turn = true;
                self.parked.push(
                    slot,
                    socket.connection.ticket(&self.context),
                    &self.context.protocol,
                    &mut self.turns,
                );
            }
            Next::Shutdown => {
                socket.awaits_writable = true;
                socket.connection.start_lingering(&self.context);
                self.ring.shut_writing(slot, socket.file);
            }
            Next::Close => self.close(slot),
            Next::Write | Next::Park | Next::Read => {}
        }
    }

    /// Cancels what the kernel has for the socket, and closes it once nothing refers to its slot.
    fn close(&mut self, slot: usize) {
        let socket = &mut self.sockets[slot];
        socket.closing = true;
        socket.connection.close(&mut self.context);
        if matches!(socket.receiving, Armed::Once | Armed::Repeating) {
            socket.receiving = Armed::Cancelled;
            self.ring.cancel(Operation::Receive, slot);
        }
        if socket.awaits_writable {
            self.ring.cancel(Operation::Writable, slot);
        } else if socket.receiving == Armed::No && !socket.awaits_turn {
            self.ring.close(self.sockets.remove(slot).file);
        }
    }

    fn settle_gathered(&mut self) {
        while let Some(slot) = self.unsettled.pop() {
            self.settle(slot);
        }
    }

    fn settle_listener(&mut self) {
        if self.listeners.is_empty() {
            return;
        }
        if !self.context.takes_no_more() {
            let free = if self.accepts_paused { 0 } else { self.max_connections.saturating_sub(self.sockets.len()) };
            // While a place is free, no listener is without an accept, whatever waits on the others.
            let least = if free == 0 { 0 } else { self.listeners.len() };
            let wanted = free.min(ACCEPTS).min(ACCEPTS_PER_LISTENER * self.listeners.len());
            while (self.accepts.count_ones() as usize) < wanted || (self.accepts.trailing_ones() as usize) < least {
                let number = self.accepts.trailing_ones() as usize;
                self.accepts |= 1 << number;
                self.ring.accept(&self.listeners[number % self.listeners.len()].socket, number);
            }
        } else if self.accepts == 0 {
            (self.listeners, self.accepts_paused) = (Vec::new(), false);
        } else if !std::mem::replace(&mut self.accepts_paused, true) {
            let armed = (0..ACCEPTS).filter(|number| self.accepts >> number & 1 == 1);
            armed.for_each(|number| self.ring.cancel(Operation::Accept, number));
        }
    }

    fn sweep(&mut self) {
        let is_full = self.accepts_paused || self.sockets.len() >= self.max_connections;
        let crowded = is_full && self.listeners.iter().any(Listener::has_waiting);
        for (slot, socket) in &mut self.sockets {
            if !socket.closing && socket.connection.is_overdue(&self.context, crowded) {
                socket.closing = true;
                socket.connection.close(&mut self.context);
                self.unsettled.push(slot);
            }
        }
        self.settle_gathered();
        self.accepts_paused = false;
    }
}

impl<S> Socket<S> {
    #[inline]
    fn needs_settling_after_send(&self) -> bool {
        self.closing || self.connection.next() != Next::Read
    }
}
