//! A driver's parked connections, each waiting for its token to be ready.

use std::collections::VecDeque;

use crate::wait::{WaitToken, Wakeups};

struct Waiter {
    token: WaitToken,
    socket: usize,
}

pub(crate) struct Parked {
    /// These become ready in order, so only the first needs a check.
    ordered: VecDeque<Waiter>,
    unordered: Vec<Waiter>,
    /// The count of events when the unordered ones were last checked.
    events: u32,
    /// These go on reading while they wait. An id may be that of a socket that has closed since.
    watching: Vec<usize>,
    /// The count of events when those were last woken.
    watched_events: u32,
}

impl Parked {
    pub fn with_capacity(sockets: usize) -> Self {
        Self {
            ordered: VecDeque::with_capacity(sockets),
            unordered: Vec::with_capacity(sockets),
            events: 0,
            watching: Vec::new(),
            watched_events: 0,
        }
    }

    /// Parks a socket, or adds it to `turns` if its token is ready already.
    pub fn push(&mut self, socket: usize, token: WaitToken, wakeups: Option<&Wakeups>, turns: &mut VecDeque<usize>) {
        if wakeups.is_none_or(|wakeups| wakeups.is_ready(token)) {
            turns.push_back(socket);
        } else if token.is_ordered() {
            self.ordered.push_back(Waiter { token, socket });
        } else {
            self.unordered.push(Waiter { token, socket });
        }
    }

    /// Moves the sockets whose wait is over to `turns`.
    #[inline]
    pub fn release(&mut self, wakeups: Option<&Wakeups>, turns: &mut VecDeque<usize>) {
        let Some(wakeups) = wakeups else { return };
        while let Some(waiter) = self.ordered.front().filter(|waiter| wakeups.is_ready(waiter.token)) {
            turns.push_back(waiter.socket);
            self.ordered.pop_front();
        }
        if self.unordered.is_empty() {
            return;
        }
        let events = wakeups.events();
        if events != self.events {
            self.events = events;
            let ready = self.unordered.extract_if(.., |waiter| wakeups.is_ready(waiter.token));
            turns.extend(ready.map(|waiter| waiter.socket));
        }
    }

    /// Makes [`Self::take_watching`] return the socket after the next event. `is_listed` belongs to the socket.
    pub fn watch(&mut self, socket: usize, is_listed: &mut bool) {
        if !std::mem::replace(is_listed, true) {
            self.watching.push(socket);
        }
    }

    /// Returns the watching sockets if there has been an event. The caller clears each one's `is_listed`.
    #[inline]
    pub fn take_watching(&mut self, wakeups: Option<&Wakeups>) -> Option<Vec<usize>> {
        let events = wakeups.filter(|_| !self.watching.is_empty())?.events();
        (std::mem::replace(&mut self.watched_events, events) != events).then(|| std::mem::take(&mut self.watching))
    }

    pub fn retain(&mut self, is_open: impl Fn(usize) -> bool) {
        self.ordered.retain(|waiter| is_open(waiter.socket));
        self.unordered.retain(|waiter| is_open(waiter.socket));
    }
}
