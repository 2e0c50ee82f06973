//! Figures for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use shunt_clicks::SinkMetrics;

use crate::routes::App;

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
    fn single(&mut self, name: &str, help: &str, value: u64) {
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

/// Figures for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "The text format", body = String)))]
pub(super) async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let (mut text, clicks) = (Exposition::default(), app.clicks.metrics());
    text.single("writes_stopped", "Whether a failed sync has stopped writes.", app.primary.is_stopped().into());
    let answers = app.answers.0.lock().expect("no holder panics").clone();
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
