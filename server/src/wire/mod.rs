//! The layers that may lie between a socket and its protocol: a balancer's header, and TLS.

mod proxy;
mod tls;

use std::sync::Arc;

use ipnet::IpNet;
use rustls::ServerConfig;

pub use self::proxy::ProxyHeader;
use self::tls::{Session, Tls};
use crate::meter::Meter;
use crate::protocol::{Arrival, Drain, PortKind, Progress, Protocol, Then};
use crate::time::Now;
use crate::wait::Wakeups;

/// Speaks `P` on every kind of port. A plain connection pays one branch for it.
pub struct Wire<P> {
    inner: P,
    trusted_proxies: Vec<IpNet>,
    tls: Option<Tls>,
}

pub struct Layers<S> {
    inner: S,
    stage: Stage,
}

enum Stage {
    Plain,
    /// A trusted proxy may start with its header.
    BeforeHeader {
        port: PortKind,
    },
    BeforeTls,
    Tls(Box<Session>),
}

impl Stage {
    #[inline]
    fn first(port: PortKind) -> Self {
        if port == PortKind::Tls { Self::BeforeTls } else { Self::Plain }
    }
}

impl<P: Protocol> Wire<P> {
    /// Call it on the thread that will use it. Without `tls`, connections to a TLS port are closed.
    pub fn new(inner: P, trusted_proxies: Vec<IpNet>, tls: Option<Arc<ServerConfig>>, meter: Arc<Meter>) -> Self {
        Self { inner, trusted_proxies, tls: tls.map(|config| Tls::new(config, meter)) }
    }

    #[inline(never)]
    fn answer_layered(&mut self, state: &mut Layers<P::State>, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let mut header_bytes = 0;
        if let Stage::BeforeHeader { port } = state.stage {
            match ProxyHeader::read(input) {
                ProxyHeader::Unfinished => return Progress::none(Then::Incomplete),
                ProxyHeader::Invalid => return Progress::none(Then::Close),
                ProxyHeader::Absent => {}
                ProxyHeader::Whole { bytes, client } => {
                    header_bytes = bytes;
                    if let Some(peer) = client {
                        state.inner = self.inner.new_state(Arrival { peer, port });
                    }
                }
            }
            state.stage = Stage::first(port);
        }
        let input = &input[header_bytes..];
        if let (Stage::BeforeTls, Some(tls), Some(&first)) = (&state.stage, &self.tls, input.first()) {
            match tls.accept(first, out) {
                Some(session) => state.stage = Stage::Tls(session),
                None => return Progress::none(Then::Linger),
            }
        }
        let progress = match (&mut state.stage, &mut self.tls) {
            (Stage::Plain, _) => self.inner.answer(&mut state.inner, input, out),
            (Stage::Tls(session), Some(tls)) => tls.answer(session, input, out, |requests, answers, is_early| {
                self.inner.set_early_data(is_early);
                let progress = self.inner.answer(&mut state.inner, requests, answers);
                self.inner.set_early_data(false);
                progress
            }),
            (_, Some(_)) => Progress::none(Then::Incomplete),
            (_, None) => Progress::none(Then::Close),
        };
        Progress { consumed: header_bytes + progress.consumed, ..progress }
    }
}

impl<P: Protocol> Protocol for Wire<P> {
    type State = Layers<P::State>;

    #[inline]
    fn begin_round(&mut self, now: Now, drain: Option<Drain>) {
        self.inner.begin_round(now, drain);
    }

    #[inline]
    fn end_round(&mut self, connections: usize, clock: fn() -> Now) {
        self.inner.end_round(connections, clock);
    }

    #[inline]
    fn awaits_round(&self) -> bool {
        self.inner.awaits_round()
    }

    #[inline]
    fn wakeups(&self) -> Option<&Wakeups> {
        self.inner.wakeups()
    }

    #[inline]
    fn new_state(&self, arrival: Arrival) -> Self::State {
        let Arrival { peer, port } = arrival;
        let is_proxy = self.trusted_proxies.iter().any(|network| network.contains(&peer.to_canonical()));
        let stage = if is_proxy { Stage::BeforeHeader { port } } else { Stage::first(port) };
        Layers { inner: self.inner.new_state(arrival), stage }
    }

    #[inline]
    fn anticipate<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        self.inner.anticipate(inputs);
    }

    fn prepare_to_close(&mut self, state: &mut Self::State) -> bool {
        let wants_turn = self.inner.prepare_to_close(&mut state.inner);
        if wants_turn && let Stage::Tls(session) = &mut state.stage {
            session.expect_turn_without_input();
        }
        wants_turn
    }

    #[inline(always)]
    fn answer(&mut self, state: &mut Self::State, input: &[u8], out: &mut Vec<u8>) -> Progress {
        match state.stage {
            Stage::Plain => self.inner.answer(&mut state.inner, input, out),
            _ => self.answer_layered(state, input, out),
        }
    }
}
