//! Judges the cluster and its clients' records, once the faults are over.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::clients::{Clients, MintedLink, Observations, target};
use crate::history::{Outcome, Request, unlinearizable_aliases};
use crate::lab::{Lab, wait_for};
use crate::layout::{Layout, NAMES};
use crate::redirects::locations;
use crate::regions::rebalance_evenly;
use crate::sinks::clicks_in_sinks;

/// Prints a summary, and returns the violations.
pub fn judge(lab: &Lab, clients: Clients<'_>) -> Result<Vec<String>> {
    lab.await_health()?;
    let group_links = (lab.layout == Layout::Regions).then(|| rebalance_evenly(lab)).transpose()?;
    let aliases: BTreeSet<u64> = clients.observations().operations.iter().map(|operation| operation.alias).collect();
    for &alias in &aliases {
        wait_for("a last read", || clients.send_alias_request(0, alias, Request::Read).then_some(()))?;
    }
    let damage = clients.mistakes.as_ref().map(|mistakes| mistakes.judge(lab));
    await_equal_tables(lab)?;
    let listed = count_links(lab, &clients.mint_key)?;
    let clicks = wait_for("the stats", || clients.click_count(0))?;
    let seen = std::mem::take(&mut *clients.observations());

    let mut violations: Vec<String> = unlinearizable_aliases(&seen.operations)
        .iter()
        .map(|alias| format!("/k-{alias} is not linearizable"))
        .collect();
    violations.extend(check_minting(&seen, listed));
    // A kill loses the clicks of its last moment, and a wipe those in the outbox.
    let expected_clicks = seen.visits / 2..=seen.visits;
    if !expected_clicks.contains(&clicks) {
        violations.push(format!("{} visits made {clicks} clicks", seen.visits));
    }
    // The sinks have the lowest priority, so on a busy machine they are behind the stats.
    let mut latest = Ok(0);
    _ = wait_for("the sinks", || {
        latest = clicks_in_sinks(lab, "landmark");
        latest.as_ref().is_ok_and(|rows| rows >= expected_clicks.start()).then_some(())
    });
    let in_sinks = latest?;
    if !expected_clicks.contains(&in_sinks) {
        violations.push(format!("{} visits made {in_sinks} clicks in the sinks", seen.visits));
    }
    violations.extend(damage.into_iter().flatten());
    violations.extend(check_served_links(lab, &seen.minted, &aliases)?);

    let in_doubt = seen.operations.iter().filter(|operation| matches!(operation.outcome, Outcome::Unknown)).count();
    println!("{} requests on {} aliases, {in_doubt} of them in doubt", seen.operations.len(), aliases.len());
    println!(
        "{} minted links, {} redirects, {clicks} clicks of {} visits, and {in_sinks} in the sinks",
        seen.minted.len(),
        seen.redirects,
        seen.visits
    );
    if let Some(group_links) = group_links {
        let twice = listed.saturating_sub(seen.minted.len());
        println!("while a region was away, {} visits got 503, and {twice} retries made a second link", seen.refusals);
        println!("the groups hold {group_links:?} links");
        let all_links: u64 = group_links.iter().sum();
        if group_links.iter().any(|links| 5 * links < all_links) {
            violations.push("a group has far less than a third".into());
        }
    }
    violations.extend(clients.click_limits.iter().flat_map(|limits| limits.judge(lab)));
    violations.extend(seen.violations);
    Ok(violations)
}

/// Waits until all nodes of each region have the same digest.
fn await_equal_tables(lab: &Lab) -> Result<()> {
    // The last edge of the regions holds only chosen groups, and has no table of its own.
    let with_table = 0..lab.layout.nodes().end - usize::from(lab.layout == Layout::Regions);
    let digest = |node| {
        let status = lab.get(node, "/v1/cluster?local=true").ok()?.json;
        Some((lab.layout.region_of(node), status["digest"].as_str()?.to_owned()))
    };
    wait_for("one digest in each group", || {
        let digests: BTreeSet<_> = with_table.clone().map(digest).collect::<Option<_>>()?;
        (digests.len() == lab.layout.regions().len()).then_some(())
    })
}

/// No code may be minted twice, and each idempotency key must have made one of the `listed` links.
fn check_minting(seen: &Observations, listed: usize) -> Vec<String> {
    let mut codes = HashSet::new();
    let repeated = seen.minted.iter().filter(|link| !codes.insert(&link.code));
    let mut violations: Vec<String> = repeated.map(|link| format!("/{} was minted twice", link.code)).collect();
    if !(seen.minted.len()..=seen.minted.len() + seen.possible_duplicates).contains(&listed) {
        violations.push(format!("{} idempotency keys made {listed} links", seen.minted.len()));
    }
    violations
}

/// The first node must serve every acknowledged link, and every other node must serve the same.
fn check_served_links(lab: &Lab, minted: &[MintedLink], aliases: &BTreeSet<u64>) -> Result<Vec<String>> {
    let mut paths: Vec<String> = minted.iter().map(|link| link.code.clone()).collect();
    paths.extend(aliases.iter().map(|alias| format!("k-{alias}")));
    let on_first_node = locations(lab, 0, &paths)?;
    let mut violations = Vec::new();
    for (link, location) in minted.iter().zip(&on_first_node) {
        if *location != Some(target(link.target_number)) {
            violations.push(format!("the acknowledged link /{} is lost", link.code));
        }
    }
    for (node, name) in lab.layout.nodes().zip(NAMES).skip(1) {
        if locations(lab, node, &paths)? != on_first_node {
            violations.push(format!("`{name}` serves other links than `a`"));
        }
    }
    Ok(violations)
}

fn count_links(lab: &Lab, key: &str) -> Result<usize> {
    let mut count = 0;
    let mut cursor = Some(String::new());
    while let Some(cursor_text) = cursor {
        let route = format!("GET /v1/links?limit=1000&cursor={cursor_text}");
        let page = wait_for("a page", || {
            lab.call(0, key, &route, None, &Value::Null).ok().filter(|response| response.status == 200)
        })?;
        count += page.json["links"].as_array().context("a page has links")?.len();
        cursor = page.json["next_cursor"].as_str().map(Into::into);
    }
    Ok(count)
}
