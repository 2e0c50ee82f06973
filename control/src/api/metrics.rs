//! Figures for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use shunt_clicks::{Metrics, SinkMetrics};
use shunt_replicator::{Part, Standing};

use crate::gate::Gate;

/// How many the control port has given, by status.
#[derive(Default)]
pub(crate) struct Answers(Mutex<BTreeMap<u16, u64>>);

impl Answers {
    pub fn count(&self, status: StatusCode) {
        *self.0.lock().expect("no holder panics").entry(status.as_u16()).or_default() += 1;
    }
}

/// The text format. No label's value needs escaping.
#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn single(&mut self, name: &str, help: &str, value: impl std::fmt::Display) {
        self.describe(name, help);
        _ = writeln!(self.0, "shunt_{name} {value}");
    }

    fn labelled(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl ToString, u64)>,
    ) {
        self.describe(name, help);
        for (which, value) in values {
            _ = writeln!(self.0, "shunt_{name}{{{label}=\"{}\"}} {value}", which.to_string());
        }
    }

    fn describe(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(self.0, "# HELP shunt_{name} {help}\n# TYPE shunt_{name} {kind}");
    }
}

fn add_standing(text: &mut Exposition, node: &Standing) {
    let parts =
        [Part::Single, Part::Leader, Part::Follower, Part::Edge].map(|part| (part.name(), (part == node.part).into()));
    text.labelled("cluster_role", "This node's role is the one that is 1.", "role", parts);
    text.single("cluster_term", "The highest term that it knows.", node.term);
    text.single("cluster_applied_index", "The last record that it serves.", node.index);
    text.single("cluster_lag_records", "Committed records that it knows of, and does not serve.", node.lag_records);
    let lag = node.lag.map_or("+Inf".into(), |lag| format!("{:.3}", lag.as_secs_f64()));
    text.single("cluster_lag_seconds", "Since it was last known to have all that the primary had.", lag);
    text.single("cluster_edges", "The edges below it, at any depth.", node.edges.len());
}

/// Figures for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "The text format", body = String)))]
pub(super) async fn metrics(State(gate): State<Arc<Gate>>) -> impl IntoResponse {
    let (mut text, stored) =
        (Exposition::default(), gate.api.app().map(|app| app.clicks.metrics()).unwrap_or_default());
    let clicks = match gate.outbox.as_ref().map(|outbox| outbox.metrics()) {
        Some(mut own) => {
            own.sinks.extend(stored.sinks);
            Metrics { spool_bytes: own.spool_bytes + stored.spool_bytes, ..own }
        }
        None => stored,
    };
    gate.node.iter().for_each(|node| add_standing(&mut text, &node.standing()));
    text.single("writes_stopped", "Whether a failed sync has stopped writes.", u8::from(gate.are_writes_stopped()));
    let answers = gate.answers.0.lock().expect("no holder panics").clone();
    text.labelled("control_answers_total", "Answers of the control port.", "status", answers);

    text.single("clicks_total", "Clicks spooled, those of bots included.", clicks.clicks);
    let shed = [("detail", clicks.shed_detail), ("misses", clicks.shed_misses), ("totals", clicks.shed_clicks)];
    text.labelled(
        "clicks_shed_total",
        "Clicks that lost their detail, and misses and clicks not counted.",
        "what",
        shed,
    );
    text.single("click_spool_bytes", "The size of the spool.", clicks.spool_bytes);
    let mut of_sinks = |name, help, value: fn(&SinkMetrics) -> u64| {
        text.labelled(name, help, "sink", clicks.sinks.iter().map(|sink| (&sink.name, value(sink))));
    };
    of_sinks("sink_lag_clicks", "Spooled clicks that a sink has not taken.", |sink| sink.lag_clicks);
    of_sinks("sink_lag_seconds", "How long the oldest of those has waited.", |sink| sink.lag_seconds);
    of_sinks("sink_shed_clicks_total", "Clicks that left the spool before a sink took them.", |sink| sink.shed_clicks);
    of_sinks("sink_failures_total", "Deliveries that failed.", |sink| sink.failures);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text.0)
}
