//! Follows a rebalance to its end. The groups carry it out, so it goes on if this command does not.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Call;
use crate::client::Client;

const POLL: Duration = Duration::from_millis(200);
const REPORT: Duration = Duration::from_secs(1);
/// For a node that does not answer, as when it restarts.
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns the cluster's status then.
pub(super) fn await_end(client: &Client, started: &Value) -> Result<Value> {
    let (mut answered, mut told) = (Instant::now(), (String::new(), Instant::now() - REPORT));
    // The first group orders the moves. A node that has not heard from it lately may not know of this rebalance.
    let is_over = |status: &Value| status["rebalance"].is_null() && status["groups"][0]["state"] == "ready";
    let mut status = started.clone();
    loop {
        if let Some(line) = progress(&status).filter(|line| *line != told.0 && told.1.elapsed() >= REPORT) {
            tracing::info!("{line}");
            told = (line, Instant::now());
        }
        sleep(POLL);
        match Call::new("GET", &["cluster"]).answer(client) {
            Ok(now) if is_over(&now) => return Ok(now),
            Ok(now) => (status, answered) = (now, Instant::now()),
            Err(_) if answered.elapsed() < PATIENCE => {}
            failed => return failed.context("the rebalance goes on; `shunt cluster status` shows it"),
        }
    }
}

pub(super) fn progress(status: &Value) -> Option<String> {
    let (left, present) = (status["rebalance"]["slots_left"].as_u64()?, &status["rebalance"]["move"]);
    let mut line = format!("{left} slots are left to move");
    if let [Some(from), Some(to), Some(stage)] = ["from", "to", "stage"].map(|name| present[name].as_str()) {
        line +=
            &format!("; {} from `{from}` to `{to}`: {stage}, {} links sent", present["slots"], present["links_sent"]);
    }
    let groups = status["groups"].as_array().into_iter().flatten();
    let waited_for =
        groups.filter(|it| it["state"] != "ready" && [&present["from"], &present["to"]].contains(&&it["name"]));
    line.extend(waited_for.filter_map(|group| Some(format!("; waiting for `{}`", group["name"].as_str()?))));
    Some(line)
}
