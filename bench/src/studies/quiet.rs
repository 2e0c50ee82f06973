//! What a server with little to do costs: one client's latency, idle CPU, and idle connections.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use shunt_server::Driver;

use super::Study;
use super::visits::Visits;
use crate::figures::{Bound, figure, middle, table, verdict};
use crate::load::Work;
use crate::peer::{Peer, Running};
use crate::{fixed_rate, links};

const PER_SECOND: f64 = 1000.0;
const IDLE_CONNECTIONS: usize = 15_000;

pub fn run(study: &Study<'_>) -> Result<String> {
    study.files.write_nginx_map(study.links)?;
    let mut servers = Vec::new();
    for driver in [Driver::Uring, Driver::Epoll] {
        servers.push(study.start(Peer::Shunt(driver), &study.import(&driver.to_string())?, &[])?);
    }
    for build in 0..study.machine.nginx.len() {
        servers.push(study.start(Peer::Nginx(build), &study.files.folder, &[])?);
    }
    let mut latencies = vec![[const { Vec::new() }; 2]; servers.len()];
    for round in 1..=study.rounds {
        eprintln!("one connection, round {round} of {}", study.rounds);
        for (server, all) in servers.iter().zip(&mut latencies) {
            let mut visits = Visits::uniform(study.links);
            study
                .machine
                .as_client(|| fixed_rate::run(&mut [visits.stream(server.address, PER_SECOND, 1)], study.seconds))?;
            all.iter_mut().zip(visits.latency(.., .., [50.0, 99.0])).for_each(|(all, ms)| all.push(ms * 1e3));
        }
    }
    let mut rows = Vec::new();
    for (server, [median, p99]) in servers.iter().zip(&latencies) {
        let mut row = vec![server.peer.name(study.machine), middle(median), middle(p99), idle_share(study, server)?];
        if let Peer::Shunt(_) = server.peer {
            let before = server.process.own_bytes()?;
            let connections = (0..IDLE_CONNECTIONS).map(|number| visit_and_stay(server, number % study.links));
            let connections = connections.collect::<Result<Vec<_>>>()?;
            let share = idle_share(study, server)?;
            ensure!(server.metric("shunt_connections")? == connections.len() as f64, "connections were closed");
            let bytes = (server.process.own_bytes()? - before) / connections.len() as f64;
            row.extend([share, verdict(&[bytes], Bound::AtMost(1024.0))]);
        }
        row.resize(6, String::new());
        rows.push(row);
    }
    let header =
        ["Server", "One connection: median, µs", "p99", "Idle CPU", "with 15,000 connections", "Bytes for each"];
    Ok(table(&header, rows.into_iter()))
}

fn idle_share(study: &Study<'_>, server: &Running) -> Result<String> {
    server.cpu_once_idle()?;
    let before = server.process.thread_seconds(|_| true)?;
    sleep(Duration::from_secs(study.seconds.into()));
    let share = (server.process.thread_seconds(|_| true)? - before) / f64::from(study.seconds);
    Ok(format!("{}%", figure(100.0 * share.max(0.0))))
}

fn visit_and_stay(server: &Running, number: usize) -> Result<TcpStream> {
    let (mut stream, mut answer) = (TcpStream::connect(server.address)?, [0; 1024]);
    stream.write_all(Work::KeepAlive.request(&links::code(number)).as_bytes())?;
    ensure!(stream.read(&mut answer)? > 0 && answer.starts_with(b"HTTP/1.1 302"), "a visit failed");
    Ok(stream)
}
