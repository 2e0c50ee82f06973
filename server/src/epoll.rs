//! The driver for kernels and sandboxes without io_uring: level-triggered readiness, and one read for each event.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags};
use slab::Slab;

use crate::assignment::{Assignment, DrainSignal};
use crate::connection::{Connection, Next};
use crate::context::Context;
use crate::limits::{LISTENERS, READ_BATCH, READ_BYTES, TURN_ROOM_BYTES};
use crate::listener::{self, Listener};
use crate::pacer::Pacer;
use crate::parked::Parked;
use crate::protocol::{Arrival, Protocol};
use crate::time::{Now, thread_cpu_us};
use crate::wait::Wakeups;

const EVENTS: usize = 256;
const ACCEPTS_PER_ROUND: usize = 64;
/// An event's data is a socket's id, or one of these.
const STOP: u64 = 1 << 62;
const WAKEUP: u64 = STOP + 1;
const FIRST_LISTENER: u64 = STOP + 2;

struct Socket<S> {
    fd: OwnedFd,
    connection: Connection<S>,
    /// This is `None` until the socket has to wait, which a connection for one request never does.
    interest: Option<EventFlags>,
    /// Whether it is among the parked that go on reading.
    is_watching: bool,
    last_window: u32,
}

pub(crate) struct Worker<P: Protocol> {
    epoll: OwnedFd,
    listeners: Vec<Listener>,
    accepting: bool,
    rounds: usize,
    stop: Arc<DrainSignal>,
    context: Context<P>,
    sockets: Slab<Socket<P::State>>,
    max_connections: usize,
    batch_wait: Duration,
    pacer: Pacer,
    readable: Vec<usize>,
    /// Connections that want another turn. They wait for no event meanwhile.
    turns: VecDeque<usize>,
    parked: Parked,
    input: Box<[u8]>,
    output: Vec<u8>,
}

impl<P: Protocol> Worker<P> {
    pub fn new(assignment: Assignment<P>) -> io::Result<Self> {
        let Assignment { listeners, stop, context, max_connections, batch_wait, .. } = assignment;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (listener, token) in listeners.iter().zip(FIRST_LISTENER..) {
            epoll::add(&epoll, &listener.socket, EventData::new_u64(token), EventFlags::IN)?;
        }
        epoll::add(&epoll, stop.event(), EventData::new_u64(STOP), EventFlags::IN)?;
        if let Some(event) = context.protocol.wakeups().and_then(Wakeups::event) {
            epoll::add(&epoll, event, EventData::new_u64(WAKEUP), EventFlags::IN | EventFlags::ET)?;
        }
        // The default slack, 50 µs, would stretch each pause by half.
        _ = rustix::thread::set_current_timer_slack(std::num::NonZero::new(1));
        Ok(Self {
            epoll,
            accepting: true,
            rounds: 0,
            stop,
            context,
            sockets: Slab::with_capacity(max_connections),
            max_connections,
            batch_wait,
            pacer: Pacer::default(),
            readable: Vec::with_capacity(EVENTS + ACCEPTS_PER_ROUND * listeners.len()),
            turns: VecDeque::with_capacity(max_connections),
            parked: Parked::with_capacity(max_connections),
            input: vec![0; READ_BATCH * READ_BYTES].into(),
            output: Vec::with_capacity(TURN_ROOM_BYTES),
            listeners,
        })
    }

    pub fn run(mut self) {
        let mut events: Vec<Event> = Vec::with_capacity(EVENTS);
        while !self.listeners.is_empty() || !self.sockets.is_empty() {
            let is_idle = self.sockets.is_empty() && self.accepting && self.context.may_sleep();
            let timeout = if self.turns.is_empty() { self.context.until_sweep() } else { Duration::ZERO };
            let timeout = timeout.try_into().ok().filter(|_| !is_idle);
            events.clear();
            match epoll::wait(&self.epoll, spare_capacity(&mut events), timeout.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => panic!("epoll_wait failed: {errno}"),
            }

            let now = Now::read();
            self.context.begin_round(now);
            let reads = self.round(&events);
            self.context.protocol.end_round(self.sockets.len(), Now::read);
            let wanted = self.pacer.wanted(now.monotonic_us, thread_cpu_us);
            if wanted.is_some_and(|wanted| reads < wanted as usize) && self.turns.is_empty() {
                std::thread::sleep(self.batch_wait);
            }
        }
    }

    /// Returns how many connections it read from.
    fn round(&mut self, events: &[Event]) -> usize {
        let mut waiting_listeners = ArrayVec::<usize, LISTENERS>::new();
        self.parked.release(self.context.protocol.wakeups(), &mut self.turns);
        if let Some(ids) = self.parked.take_watching(self.context.protocol.wakeups()) {
            self.wake_watching(ids);
        }
        let waiting_turns = self.turns.len();
        for event in events {
            match event.data.u64() {
                token @ FIRST_LISTENER.. => waiting_listeners.push((token - FIRST_LISTENER) as usize),
                WAKEUP => {}
                STOP => {
                    _ = epoll::delete(&self.epoll, self.stop.event());
                    self.context.start_draining(self.stop.cause());
                }
                id => self.handle_ready(id as usize),
            }
        }
        // On a full worker the first listener takes all the room that comes free, so they take turns at being first.
        self.rounds = self.rounds.wrapping_add(1);
        let first = self.rounds % waiting_listeners.len().max(1);
        waiting_listeners.rotate_left(first);
        waiting_listeners.into_iter().for_each(|listener| self.accept(listener));
        let reads = self.readable.len();
        for start in (0..reads).step_by(READ_BATCH) {
            self.read_batch(start..reads.min(start + READ_BATCH));
        }
        self.readable.clear();
        for _ in 0..waiting_turns {
            let id = self.turns.pop_front().expect("counted above");
            self.sockets[id].connection.receive(&mut self.context, &[], &mut self.output);
            self.write_and_advance(id);
        }
        if self.context.sweep_is_due() {
            self.sweep();
        }
        if self.context.stops_accepting() {
            // A successor's copy of a socket would keep it in the set.
            self.listeners.drain(..).for_each(|listener| _ = epoll::delete(&self.epoll, &listener.socket));
        }
        reads
    }

    #[cold]
    fn wake_watching(&mut self, ids: Vec<usize>) {
        for id in ids {
            let Some(socket) = self.sockets.get_mut(id) else { continue };
            // One that has gone on to something else is queued for that already.
            if std::mem::take(&mut socket.is_watching) && socket.connection.next() == Next::Watch {
                self.advance(id);
            }
        }
    }

    fn handle_ready(&mut self, id: usize) {
        let socket = &mut self.sockets[id];
        match socket.connection.next() {
            Next::Write => {
                self.output.extend_from_slice(socket.connection.unsent());
                self.write_and_advance(id);
            }
            Next::Read | Next::Watch => self.readable.push(id),
            // Its event would come again at once, for as long as it is parked.
            Next::Park(_) => _ = socket.interest.take_if(|_| epoll::delete(&self.epoll, &socket.fd).is_ok()),
            Next::Turn | Next::Shutdown | Next::Close => {}
        }
    }

    fn accept(&mut self, listener: usize) {
        for _ in 0..ACCEPTS_PER_ROUND {
            let &Listener { ref socket, kind } = &self.listeners[listener];
            if self.sockets.len() >= self.max_connections {
                return self.set_accepting(false);
            }
            match net::acceptfrom_with(socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                Ok((fd, peer)) => {
                    let connection =
                        Connection::new(&self.context, Arrival { peer: listener::ip_of(peer), port: kind });
                    self.readable.push(self.sockets.insert(Socket {
                        fd,
                        connection,
                        interest: None,
                        is_watching: false,
                        last_window: 0,
                    }));
                }
                Err(Errno::AGAIN) => return,
                Err(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => return self.set_accepting(false),
                // That one connection failed.
                Err(_) => {}
            }
        }
    }

    fn set_accepting(&mut self, accepting: bool) {
        if self.accepting != accepting {
            let interest = if accepting { EventFlags::IN } else { EventFlags::empty() };
            let watch = |(listener, token): (&Listener, u64)| {
                epoll::modify(&self.epoll, &listener.socket, EventData::new_u64(token), interest)
            };
            // After a failure, the next sweep tries again.
            self.accepting = self.listeners.iter().zip(FIRST_LISTENER..).try_for_each(watch).is_ok() && accepting;
        }
    }

    /// Reads from several connections before it answers any, so that their lookups overlap.
    fn read_batch(&mut self, batch: Range<usize>) {
        let mut reads: ArrayVec<(usize, Range<usize>), READ_BATCH> = ArrayVec::new();
        let mut end = 0;
        for at in batch {
            let id = self.readable[at];
            let socket = &mut self.sockets[id];
            match net::recv(&socket.fd, &mut self.input[end..end + READ_BYTES], RecvFlags::empty()) {
                Ok((0, _)) => socket.connection.finish_input(),
                Ok((length, _)) => {
                    self.pacer.count_read(&mut socket.last_window);
                    reads.push((id, end..end + length));
                    end += length;
                    continue;
                }
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => {
                    self.close(id);
                    continue;
                }
            }
            self.advance(id);
        }
        if reads.len() > 1 {
            self.context.protocol.anticipate(reads.iter().map(|(_, range)| &self.input[range.clone()]));
        }
        for (id, range) in reads {
            self.sockets[id].connection.receive(&mut self.context, &self.input[range], &mut self.output);
            self.write_and_advance(id);
        }
    }

    /// Writes `self.output`, and leaves it empty.
    fn write_and_advance(&mut self, id: usize) {
        let socket = &mut self.sockets[id];
        if !self.output.is_empty() {
            // `MORE` holds the answer back for the close, so that it shares a packet with the FIN.
            let more =
                if socket.connection.next_once_sent() == Next::Close { SendFlags::MORE } else { SendFlags::empty() };
            let sent = match net::send(&socket.fd, &self.output, SendFlags::NOSIGNAL | more) {
                Ok(sent) => sent,
                Err(Errno::AGAIN | Errno::INTR) => 0,
                Err(_) => {
                    self.output.clear();
                    return self.close(id);
                }
            };
            socket.connection.set_unsent(&mut self.context, &self.output[sent..]);
            self.output.clear();
        }
        self.advance(id);
    }

    /// Does, or arranges to wait for, what the connection wants next.
    fn advance(&mut self, id: usize) {
        let socket = &mut self.sockets[id];
        let interest = match socket.connection.next() {
            Next::Read => EventFlags::IN,
            Next::Watch if socket.connection.wake(&self.context) => return self.turns.push_back(id),
            Next::Watch => {
                self.parked.watch(id, &mut socket.is_watching);
                EventFlags::IN
            }
            Next::Write => EventFlags::OUT,
            Next::Turn => return self.turns.push_back(id),
            Next::Park(token) => return self.parked.push(id, token, self.context.protocol.wakeups(), &mut self.turns),
            Next::Shutdown => {
                _ = net::shutdown(&socket.fd, net::Shutdown::Write);
                socket.connection.start_lingering(&self.context);
                EventFlags::IN
            }
            Next::Close => return self.close(id),
        };
        let data = EventData::new_u64(id as u64);
        let waiting = match socket.interest.replace(interest) {
            None => epoll::add(&self.epoll, &socket.fd, data, interest),
            Some(old) if old != interest => epoll::modify(&self.epoll, &socket.fd, data, interest),
            Some(_) => Ok(()),
        };
        if waiting.is_err() {
            self.close(id);
        }
    }

    fn close(&mut self, id: usize) {
        self.sockets.remove(id).connection.close(&mut self.context);
        self.set_accepting(true);
    }

    fn sweep(&mut self) {
        let crowded = !self.accepting;
        self.sockets.retain(|id, socket| {
            if !socket.connection.is_overdue(&self.context, crowded) {
                return true;
            }
            if socket.connection.begin_last_turn(&mut self.context) {
                self.turns.push_back(id);
                return true;
            }
            socket.connection.close(&mut self.context);
            false
        });
        self.turns.retain(|&id| self.sockets.contains(id));
        self.parked.retain(|id| self.sockets.contains(id));
        self.set_accepting(true);
    }
}
