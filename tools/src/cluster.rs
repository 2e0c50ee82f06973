//! A node's part in a cluster, from the settings.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use shunt_primary::Steward;
use shunt_replicator::{Config, Member, Role, Trust};

use crate::keys;
use crate::settings::{Settings, WrongUsage};

const NAME_BYTES: usize = 100;

/// A node's name. It goes into headers, so it is plain.
#[derive(Clone, PartialEq)]
pub struct Name(pub String);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_sound = (1..=NAME_BYTES).contains(&text.len()) && text.chars().all(is_plain);
        is_sound.then(|| Self(text.into())).ok_or(format!("a name has 1 to {NAME_BYTES} letters, digits or `-_.:`"))
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.:".contains(character)
}

/// `NAME=URL`.
#[derive(Clone)]
pub struct Peer(pub Member);

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, url) = text.split_once('=').ok_or("must be NAME=URL, such as a=http://10.0.0.1:8081")?;
        let address = url.trim().parse().map_err(|problem| format!("the URL {problem}"))?;
        Ok(Self(Member { name: name.trim().parse::<Name>()?.0, address }))
    }
}

/// Before anything is opened, so that wrong usage leaves no data behind.
pub fn role(settings: &Settings) -> Result<Role> {
    let peers: Vec<Member> = settings.peer.iter().flatten().map(|peer| peer.0.0.clone()).collect();
    let upstreams: Vec<_> = settings.follow.iter().flatten().map(|address| address.0.clone()).collect();
    let distinct = |part: fn(&Member) -> String| peers.iter().map(part).collect::<HashSet<_>>().len() == peers.len();
    let mut addresses = peers.iter().map(|peer| &peer.address).chain(&upstreams);
    let problem = match (&peers[..], &upstreams[..], &settings.node) {
        ([], [], _) => return Ok(Role::Single),
        ([_, ..], [_, ..], _) => "a node is a voter (--peer) or an edge (--follow), not both".into(),
        ([_, ..], _, None) => "--peer needs --node, which says which of the peers this is".into(),
        ([_, ..], _, Some(own)) if peers.iter().all(|peer| peer.name != own.0.0) => {
            format!("the peers must include this node, as in --peer {}=URL", own.0.0)
        }
        _ if !distinct(|peer| peer.name.clone()) => "two peers have the same name".into(),
        _ if !distinct(|peer| peer.address.to_string()) => "two peers have the same URL".into(),
        _ if settings.import.iter().flatten().next().is_some() => {
            "--import is for a single node; use `shunt import --url` once the cluster runs".into()
        }
        _ if keys::from_variable("SHUNT_CLUSTER_KEY")?.is_none() => {
            "a voter or an edge needs SHUNT_CLUSTER_KEY, the same on every node".into()
        }
        _ if settings.cluster_ca.is_none() && addresses.any(|address| address.is_tls()) => {
            "an https address needs --cluster-ca, to check its certificate by".into()
        }
        ([], ..) => return Ok(Role::Edge(upstreams)),
        _ => return Ok(Role::Voter(peers)),
    };
    bail!(WrongUsage(problem))
}

pub fn config(settings: &Settings, role: Role, control: SocketAddr, admin_keys: Vec<String>) -> Result<Config> {
    let mut trust = Trust::new(keys::from_variable("SHUNT_CLUSTER_KEY")?, admin_keys);
    settings.cluster_ca.iter().try_for_each(|authorities| trust.check_others_by(authorities))?;
    match (&settings.cluster_cert, &settings.cluster_cert_key) {
        (Some(chain), key) => trust.show(chain, key.as_ref().unwrap_or(chain))?,
        (None, Some(_)) => bail!(WrongUsage("--cluster-cert-key needs --cluster-cert".into())),
        (None, None) => {}
    }
    let host_and_port = || {
        let host = rustix::system::uname().nodename().to_string_lossy().replace(|it| !is_plain(it), "-");
        format!("{host}:{}", control.port())
    };
    Ok(Config {
        directory: settings.directory().to_owned(),
        name: settings.node.as_ref().map_or_else(host_and_port, |name| name.0.0.clone()),
        role,
        trust,
        log_bytes: settings.checkpoint_kb.map_or_else(Steward::default_log_bytes, |size| (size.get() as usize) << 10),
        max_lag: settings.max_lag_seconds.map(|seconds| Duration::from_secs(seconds.get().into())),
    })
}
