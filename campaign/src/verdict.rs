//! Judges the cluster and its clients' records, once the faults are over.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::clients::{Clients, target};
use crate::history::{Outcome, Request, unlinearizable_aliases};
use crate::lab::{Lab, NAMES, await_that, host};

pub fn judge(lab: &Lab, clients: Clients<'_>) -> Result<Vec<String>> {
    lab.await_health()?;
    let aliases: BTreeSet<u64> =
        clients.seen.lock().expect("no holder panics").operations.iter().map(|it| it.alias).collect();
    for &alias in &aliases {
        await_that("a last read", || clients.ask(0, alias, Request::Read).then_some(()))?;
    }
    let digests =
        || (0..NAMES.len()).map(|at| Some(lab.get(at, "/v1/cluster").ok()?.json["digest"].as_str()?.to_owned()));
    await_that("one digest on all nodes", || digests().collect::<Option<BTreeSet<_>>>().filter(|all| all.len() == 1))?;
    let (listed, clicks) = (count_links(lab, &clients.mint_key)?, await_that("the figures", || clients.figure(0))?);

    let seen = clients.seen.into_inner().expect("no holder panics");
    let mut violations = Vec::new();
    violations
        .extend(unlinearizable_aliases(&seen.operations).iter().map(|alias| format!("/k-{alias} is not linearizable")));
    let mut by_code = HashMap::new();
    let repeats = seen.minted.iter().filter(|(code, number)| by_code.insert(code, number).is_some());
    violations.extend(repeats.map(|(code, _)| format!("/{code} was minted twice")));
    if listed != seen.minted.len() {
        violations.push(format!("{} idempotency keys made {listed} links", seen.minted.len()));
    }
    // A kill loses the clicks of its last moment, and a wipe those in the outbox.
    if !(seen.visits / 2..=seen.visits).contains(&clicks) {
        violations.push(format!("{} visits made {clicks} clicks", seen.visits));
    }

    let paths: Vec<String> = seen
        .minted
        .iter()
        .map(|(code, _)| code.clone())
        .chain(aliases.iter().map(|alias| format!("k-{alias}")))
        .collect();
    let first = locations(0, &paths)?;
    let lost = seen.minted.iter().zip(&first).filter(|((_, number), location)| **location != Some(target(*number)));
    violations.extend(lost.map(|((code, _), _)| format!("the acknowledged link /{code} is lost")));
    for (at, name) in NAMES.iter().enumerate().skip(1) {
        violations.extend((locations(at, &paths)? != first).then(|| format!("`{name}` serves other links than `a`")));
    }
    let in_doubt = seen.operations.iter().filter(|it| matches!(it.outcome, Outcome::Unknown)).count();
    println!("{} requests on {} aliases, {in_doubt} of them in doubt", seen.operations.len(), aliases.len());
    println!(
        "{} minted links, {} redirects, {clicks} clicks of {} visits",
        seen.minted.len(),
        seen.redirects,
        seen.visits
    );
    violations.extend(seen.violations);
    Ok(violations)
}

fn count_links(lab: &Lab, key: &str) -> Result<usize> {
    let (mut count, mut cursor) = (0, Some(String::new()));
    while let Some(place) = cursor {
        let route = format!("GET /v1/links?limit=1000&cursor={place}");
        let page =
            await_that("a page", || lab.call(0, key, &route, None, &Value::Null).ok().filter(|it| it.status == 200))?;
        count += page.json["links"].as_array().context("a page has links")?.len();
        cursor = page.json["next_cursor"].as_str().map(Into::into);
    }
    Ok(count)
}

/// Pipelined, as there may be a hundred thousand.
fn locations(at: usize, paths: &[String]) -> Result<Vec<Option<String>>> {
    let mut stream = TcpStream::connect((host(at), 8080))?;
    let (mut lines, mut found) = (BufReader::new(stream.try_clone()?).lines(), Vec::new());
    for paths in paths.chunks(100) {
        stream.write_all(
            paths.iter().map(|path| format!("HEAD /{path} HTTP/1.1\r\nHost: h\r\n\r\n")).collect::<String>().as_bytes(),
        )?;
        for _ in paths {
            let head: Vec<String> = lines.by_ref().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            found.push(head.iter().find_map(|line| line.strip_prefix("Location: ").map(Into::into)));
        }
    }
    Ok(found)
}
