//! Judges the cluster and its clients' records, once the faults are over.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::clients::{Clients, target};
use crate::history::{Outcome, Request, unlinearizable_aliases};
use crate::lab::{Lab, await_that};
use crate::layout::{Layout, NAMES};
use crate::regions::even_out;

const CONNECTIONS: usize = 200;

pub fn judge(lab: &Lab, clients: Clients<'_>) -> Result<Vec<String>> {
    lab.await_health()?;
    let shares = (lab.layout == Layout::Regions).then(|| even_out(lab)).transpose()?;
    let aliases: BTreeSet<u64> =
        clients.seen.lock().expect("no holder panics").operations.iter().map(|it| it.alias).collect();
    for &alias in &aliases {
        await_that("a last read", || clients.ask(0, alias, Request::Read).then_some(()))?;
    }
    // An edge that holds only chosen groups has no table of its own.
    let with_table = lab.layout.nodes().take(lab.layout.nodes().end - usize::from(lab.layout == Layout::Regions));
    let digest =
        |at| Some((lab.layout.region_of(at), lab.get(at, "/v1/cluster").ok()?.json["digest"].as_str()?.to_owned()));
    let digests = || with_table.clone().map(digest).collect::<Option<BTreeSet<_>>>();
    await_that("one digest in each group", || digests().filter(|all| all.len() == lab.layout.regions().end))?;
    let (listed, clicks) = (count_links(lab, &clients.mint_key)?, await_that("the figures", || clients.figure(0))?);

    let seen = clients.seen.into_inner().expect("no holder panics");
    let mut violations = Vec::new();
    violations
        .extend(unlinearizable_aliases(&seen.operations).iter().map(|alias| format!("/k-{alias} is not linearizable")));
    let mut by_code = HashMap::new();
    let repeats = seen.minted.iter().filter(|(code, number)| by_code.insert(code, number).is_some());
    violations.extend(repeats.map(|(code, _)| format!("/{code} was minted twice")));
    if !(seen.minted.len()..=seen.minted.len() + seen.excused).contains(&listed) {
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
    let first = locations(lab, 0, &paths)?;
    let lost = seen.minted.iter().zip(&first).filter(|((_, number), location)| **location != Some(target(*number)));
    violations.extend(lost.map(|((code, _), _)| format!("the acknowledged link /{code} is lost")));
    for (at, name) in lab.layout.nodes().zip(NAMES).skip(1) {
        violations
            .extend((locations(lab, at, &paths)? != first).then(|| format!("`{name}` serves other links than `a`")));
    }
    let in_doubt = seen.operations.iter().filter(|it| matches!(it.outcome, Outcome::Unknown)).count();
    println!("{} requests on {} aliases, {in_doubt} of them in doubt", seen.operations.len(), aliases.len());
    println!(
        "{} minted links, {} redirects, {clicks} clicks of {} visits",
        seen.minted.len(),
        seen.redirects,
        seen.visits
    );
    if let Some(shares) = shares {
        let (all, twice) = (shares.iter().sum::<u64>(), listed.saturating_sub(seen.minted.len()));
        println!("while a region was away, {} visits got 503, and {twice} retries made a second link", seen.refusals);
        println!("the groups hold {shares:?} links");
        violations
            .extend(shares.iter().any(|share| 5 * share < all).then(|| "a group has far less than a third".into()));
    }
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

/// There may be a hundred thousand, and a connection waits a round trip for each few that are another region's.
fn locations(lab: &Lab, at: usize, paths: &[String]) -> Result<Vec<Option<String>>> {
    std::thread::scope(|scope| {
        let shares = paths.chunks(paths.len() / CONNECTIONS + 1);
        let readers: Vec<_> = shares.map(|paths| scope.spawn(move || pipeline(lab, at, paths))).collect();
        let found = readers.into_iter().map(|reader| reader.join().expect("it does not panic"));
        Ok(found.collect::<Result<Vec<_>>>()?.concat())
    })
}

fn pipeline(lab: &Lab, at: usize, paths: &[String]) -> Result<Vec<Option<String>>> {
    let mut stream = TcpStream::connect((lab.layout.host(at), 8080))?;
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
