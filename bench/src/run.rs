//! The order of a run. Within each round the peers take turns, so that noise affects them alike.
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
use crate::load::{Load, Sample};
use crate::machine::{Machine, output_of};
use crate::peer::{Files, Peer, RunningServer};
use crate::workload::Workload;

const DRIVERS: [Driver; 2] = [Driver::Uring, Driver::Epoll];

pub struct Plan {
    pub links: usize,
    pub rounds: u32,
    pub start_rounds: u32,
    pub seconds: u32,
    pub workloads: Vec<Workload>,
    pub creates: bool,
    pub clicks: bool,
    pub cluster: bool,
}

/// Each list has a value for each round.
pub struct PeerResults {
    pub peer: Peer,
    pub name: String,
    pub samples: Vec<(Workload, Sample)>,
    pub start_seconds: Vec<f64>,
    /// This is measured after all the loads.
    pub resident_bytes: Option<f64>,
}

impl PeerResults {
    fn new(peer: Peer, machine: &Machine) -> Self {
        Self { peer, name: peer.name(machine), samples: Vec::new(), start_seconds: Vec::new(), resident_bytes: None }
    }

    pub fn values(&self, workload: Workload, value: fn(&Sample) -> f64) -> Vec<f64> {
        self.samples.iter().filter(|(done, _)| *done == workload).map(|(_, sample)| value(sample)).collect()
    }
}

#[derive(Default)]
pub struct Results {
    pub peers: Vec<PeerResults>,
    pub import_seconds: Vec<f64>,
    pub one_core_import_seconds: Vec<f64>,
    pub creates: Creates,
    pub clicks: Vec<ClickCost>,
    pub replication: Option<Replication>,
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
    let loads: Vec<Load> = plan
        .workloads
        .iter()
        .map(|&workload| Load::prepare(workload, plan.links, &files.folder))
        .collect::<Result<_>>()?;

    let shunts_and_floors = DRIVERS.into_iter().flat_map(|driver| [Peer::Shunt(driver), Peer::Floor(driver)]);
    let peers: Vec<Peer> = shunts_and_floors
        .chain((0..machine.nginx.len()).map(Peer::Nginx))
        .chain([Peer::Haproxy, Peer::RedisService])
        .chain(machine.h2o.as_ref().map(|_| Peer::H2o))
        .collect();
    let results =
        Results { peers: peers.iter().map(|&peer| PeerResults::new(peer, machine)).collect(), ..Results::default() };
    let mut run = Run { machine, files, peers, servers: Vec::new(), results };

    for round in 1..=plan.start_rounds {
        eprintln!("imports and starts, round {round} of {}", plan.start_rounds);
        run.import_and_start()?;
    }
    run.servers.iter().try_for_each(|server| server.check_answers(plan.links))?;
    for round in 1..=plan.rounds {
        for load in loads.iter().filter(|load| !load.workload.is_tls()) {
            eprintln!("{}, round {round} of {}", load.workload.title(), plan.rounds);
            run.apply_to_each(load, plan.seconds)?;
        }
        run.peers.reverse();
    }
    for server in &run.servers {
        server.check_answers(plan.links)?;
        run.results.of(server.peer).resident_bytes = Some(server.resident_bytes()?);
        if let Peer::Shunt(_) = server.peer {
            let counts = server.click_counts()?;
            ensure!(
                counts.shed_detail == 0.0 && counts.shed_totals == 0.0,
                "clicks were shed, so the costs are not those of counting all"
            );
        }
    }
    run.servers.clear();
    loads.iter().filter(|load| load.workload.is_tls()).try_for_each(|load| run.apply_with_tls(load, plan))?;
    if plan.clicks {
        run.results.clicks = clicks::measure(machine, &run.files, plan.links, plan.rounds, plan.seconds)?;
    }
    if plan.creates {
        run.results.creates = creates::measure(machine, &run.files, plan.links, plan.rounds, plan.seconds)?;
    }
    if plan.cluster {
        run.results.replication = Some(cluster::measure(machine, &run.files, plan.links, plan.rounds, plan.seconds)?);
    }
    Ok(run.results)
}

struct Run<'a> {
    machine: &'a Machine,
    files: Files,
    peers: Vec<Peer>,
    /// These are all servers but the floors, which are started for each load.
    servers: Vec<RunningServer>,
    results: Results,
}

impl Run<'_> {
    fn import_and_start(&mut self) -> Result<()> {
        self.servers.clear();
        let shunt = &self.machine.shunt;
        self.results.import_seconds.push(self.import(Command::new(shunt), Driver::Uring)?);
        self.results.one_core_import_seconds.push(self.import(self.machine.on_server_core(shunt), Driver::Epoll)?);
        for &peer in self.peers.iter().filter(|peer| !matches!(peer, Peer::Floor(_))) {
            let server = peer.start(self.machine, &self.files, Workload::KeepAlive, &links::nth(0))?;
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

    /// Starts servers of their own, so that the other rows are measured with the default settings.
    fn apply_with_tls(&mut self, load: &Load, plan: &Plan) -> Result<()> {
        let peers = self.peers.iter().filter(|peer| matches!(peer, Peer::Shunt(_) | Peer::Nginx(_)));
        let start = |peer: &Peer| peer.start(self.machine, &self.files, load.workload, &links::nth(0));
        let mut servers = peers.map(start).collect::<Result<Vec<_>>>()?;
        servers.iter().try_for_each(|server| server.cpu_once_idle().map(drop))?;
        for round in 1..=plan.rounds {
            eprintln!("{}, round {round} of {}", load.workload.title(), plan.rounds);
            for server in &servers {
                self.results
                    .of(server.peer)
                    .samples
                    .push((load.workload, load.apply(self.machine, server, plan.seconds)?));
            }
            servers.reverse();
        }
        for server in servers.iter().filter(|server| matches!(server.peer, Peer::Shunt(_))) {
            let resumed = server.metric(r#"shunt_tls_handshakes_total{kind="resumed"}"#)?;
            ensure!((resumed > 0.0) == (load.workload == Workload::TlsResumed), "{resumed} sessions were resumed");
        }
        Ok(())
    }

    fn apply_to_each(&mut self, load: &Load, seconds: u32) -> Result<()> {
        // The floor counts requests by their length, and that of oha's requests is not known.
        let takes_part = |peer: &&Peer| match peer {
            Peer::Shunt(_) => true,
            Peer::Nginx(_) => load.workload.is_for_peers(),
            Peer::H2o => load.workload.is_for_peers() && load.workload != Workload::Oha,
            _ => load.workload.is_for_peers() && load.workload != Workload::Oha && !load.workload.is_http2(),
        };
        for &peer in self.peers.iter().filter(takes_part) {
            let floor;
            let server = match self.servers.iter().find(|server| server.peer == peer) {
                Some(server) => server,
                None => {
                    floor = peer.start(self.machine, &self.files, load.workload, &links::nth(0))?;
                    &floor
                }
            };
            self.results.of(peer).samples.push((load.workload, load.apply(self.machine, server, seconds)?));
        }
        Ok(())
    }
}
