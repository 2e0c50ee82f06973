//! The kinds of server that are compared.

use shunt_server::Driver;

use crate::machine::Machine;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Shunt(Driver),
    Floor(Driver),
    /// It holds the index of one of the machine's builds.
    Nginx(usize),
    Haproxy,
    /// It looks nothing up. See `h2o.conf`.
    H2o,
    /// See [`crate::redis_service`].
    RedisService,
}

impl Peer {
    pub fn name(self, machine: &Machine) -> String {
        match self {
            Self::Shunt(driver) => format!("shunt, {driver}"),
            Self::Floor(driver) => format!("floor, {driver}"),
            Self::Nginx(build) => machine.nginx[build].name.clone(),
            Self::Haproxy => machine.haproxy.name.clone(),
            Self::H2o => "h2o, with no lookup".into(),
            Self::RedisService => "axum on Redis".into(),
        }
    }
}
