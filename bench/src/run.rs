//! The order of a run. Within each round the peers take turns, so that noise meets them alike.
//! Every other round goes backwards.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use shunt_server::Driver;

use crate::clicks::{self, ClickCost};
use crate::cluster::{self, Replication};
use crate::creates::{self, Creates};
use crate::links;
use crate::load::{Load, Sample, Work};
use crate::machine::{Machine, output_of};
use crate::peer::{Files, Peer, Running};

const DRIVERS: [Driver; 2] = [Driver::Uring, Driver::Epoll];

pub struct Plan {
    pub links: usize,
    pub rounds: u32,
    pub start_rounds: u32,
    pub seconds: u32,
    pub works: Vec<Work>,
    pub creates: bool,
    pub clicks: bool,
    pub cluster: bool,
}

/// Each list has a value for each round.
pub struct PeerResults {
    pub peer: Peer,
    pub name: String,
    pub samples: Vec<(Work, Sample)>,
    pub start_seconds: Vec<f64>,
    /// After all the loads.
    pub resident_bytes: Option<f64>,
}

impl PeerResults {
    pub fn values(&self, work: Work, value: fn(&Sample) -> f64) -> Vec<f64> {
        self.samples.iter().filter(|(done, _)| *done == work).map(|(_, sample)| value(sample)).collect()
    }
}

pub struct Results {
    pub peers: Vec<PeerResults>,
    pub import_seconds: Vec<f64>,
    pub one_core_import_seconds: Vec<f64>,
    pub creates: Creates,
    pub clicks: Vec<ClickCost>,
    pub replication: Replication,
}

impl Results {
    fn of(&mut self, peer: Peer) -> &mut PeerResults {
        self.peers.iter_mut().find(|results| results.peer == peer).expect("every peer has its results")
    }
}

pub fn measure(machine: &Machine, plan: &Plan, files: Files) -> Result<Results> {
    links::write_table(plan.links, &files.table)?;
    files.write_nginx_map(plan.links)?;
    files.write_redis_dump(machine, plan.links)?;
    let loads: Vec<Load> =
        plan.works.iter().map(|&work| Load::prepare(work, plan.links, &files.folder)).collect::<Result<_>>()?;

    let shunts_and_floors = DRIVERS.into_iter().flat_map(|driver| [Peer::Shunt(driver), Peer::Floor(driver)]);
    let peers: Vec<Peer> = shunts_and_floors
        .chain((0..machine.nginx.len()).map(Peer::Nginx))
        .chain([Peer::Haproxy, Peer::Stack])
        .collect();
    let empty = |&peer: &Peer| PeerResults {
        peer,
        name: peer.name(machine),
        samples: Vec::new(),
        start_seconds: Vec::new(),
        resident_bytes: None,
    };
    let results = Results {
        peers: peers.iter().map(empty).collect(),
        import_seconds: Vec::new(),
        one_core_import_seconds: Vec::new(),
        creates: Creates::default(),
        clicks: Vec::new(),
        replication: Replication::default(),
    };
    let mut run = Run { machine, files, peers, servers: Vec::new(), results };

    for round in 1..=plan.start_rounds {
        eprintln!("imports and starts, round {round} of {}", plan.start_rounds);
        run.import_and_start()?;
    }
    run.servers.iter().try_for_each(|server| server.check_answers(plan.links))?;
    for round in 1..=plan.rounds {
        for load in loads.iter().filter(|load| !load.work.is_tls()) {
            eprintln!("{}, round {round} of {}", load.work.title(), plan.rounds);
            run.apply_to_each(load, plan.seconds)?;
        }
        run.peers.reverse();
    }
    for server in &run.servers {
        server.check_answers(plan.links)?;
        run.results.of(server.peer).resident_bytes = Some(server.resident_bytes()?);
        if let Peer::Shunt(_) = server.peer {
            ensure!(
                server.click_counts()?[1..] == [0.0; 2],
                "clicks were shed, so the costs are not those of counting all"
            );
        }
    }
    run.servers.clear();
    loads.iter().filter(|load| load.work.is_tls()).try_for_each(|load| run.apply_with_tls(load, plan))?;
    if plan.clicks {
        run.results.clicks = clicks::measure(machine, &run.files, plan.links, plan.rounds, plan.seconds)?;
    }
    if plan.creates {
        run.results.creates = creates::measure(machine, &run.files, plan.links, plan.rounds, plan.seconds)?;
    }
    if plan.cluster {
        run.results.replication = cluster::measure(machine, &run.files, plan.links, plan.rounds, plan.seconds)?;
    }
    Ok(run.results)
}

struct Run<'a> {
    machine: &'a Machine,
    files: Files,
    peers: Vec<Peer>,
    /// All but the floors, which are started for each load.
    servers: Vec<Running>,
    results: Results,
}

impl Run<'_> {
    fn import_and_start(&mut self) -> Result<()> {
        self.servers.clear();
        let shunt = &self.machine.shunt;
        self.results.import_seconds.push(self.import(Command::new(shunt), Driver::Uring)?);
        self.results.one_core_import_seconds.push(self.import(self.machine.on_server_core(shunt), Driver::Epoll)?);
        for &peer in self.peers.iter().filter(|peer| !matches!(peer, Peer::Floor(_))) {
            let server = peer.start(self.machine, &self.files, Work::KeepAlive, &links::nth(0))?;
            server.cpu_once_idle()?;
            self.results.of(peer).start_seconds.push(server.start_seconds);
            self.servers.push(server);
        }
        Ok(())
    }

    /// Fills the directory that `driver`'s server will use. Returns the seconds that took.
    fn import(&self, mut shunt: Command, driver: Driver) -> Result<f64> {
        let data = self.files.data(driver);
        if data.exists() {
            fs::remove_dir_all(&data)?;
        }
        let started = Instant::now();
        output_of(shunt.arg("import").arg(&self.files.table).arg("--data").arg(data))?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// To servers of their own, so that the other rows are of the default settings.
    fn apply_with_tls(&mut self, load: &Load, plan: &Plan) -> Result<()> {
        let peers = self.peers.iter().filter(|peer| matches!(peer, Peer::Shunt(_) | Peer::Nginx(_)));
        let start = |peer: &Peer| peer.start(self.machine, &self.files, load.work, &links::nth(0));
        let mut servers = peers.map(start).collect::<Result<Vec<_>>>()?;
        servers.iter().try_for_each(|server| server.cpu_once_idle().map(drop))?;
        for round in 1..=plan.rounds {
            eprintln!("{}, round {round} of {}", load.work.title(), plan.rounds);
            for server in &servers {
                self.results.of(server.peer).samples.push((load.work, load.apply(self.machine, server, plan.seconds)?));
            }
            servers.reverse();
        }
        for server in servers.iter().filter(|server| matches!(server.peer, Peer::Shunt(_))) {
            let resumed = server.metric(r#"shunt_tls_handshakes_total{kind="resumed"}"#)?;
            ensure!((resumed > 0.0) == (load.work == Work::TlsResumed), "{resumed} sessions were resumed");
        }
        Ok(())
    }

    fn apply_to_each(&mut self, load: &Load, seconds: u32) -> Result<()> {
        // The floor counts requests by their length, and oha's is not known.
        let takes_part = |peer: &&Peer| match peer {
            Peer::Shunt(_) => true,
            Peer::Nginx(_) => load.work.is_for_peers(),
            _ => load.work.is_for_peers() && load.work != Work::Oha,
        };
        for &peer in self.peers.iter().filter(takes_part) {
            let floor;
            let server = match self.servers.iter().find(|server| server.peer == peer) {
                Some(server) => server,
                None => {
                    floor = peer.start(self.machine, &self.files, load.work, &links::nth(0))?;
                    &floor
                }
            };
            self.results.of(peer).samples.push((load.work, load.apply(self.machine, server, seconds)?));
        }
        Ok(())
    }
}
