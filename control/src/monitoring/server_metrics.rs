//! The metrics that only a server has: those of the redirect port, the certificates and the settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use shunt_certificates::Certificates;
use shunt_server::meter::{DURATION_BOUNDS_US, Meters, STATUSES};

use super::exposition::Exposition;

pub struct ServerMetrics {
    pub meters: Meters,
    pub certificates: Arc<Certificates>,
    pub reload_failed: Arc<AtomicBool>,
}

impl ServerMetrics {
    pub(super) fn add_to(&self, text: &mut Exposition) {
        let readings = self.meters.read();
        text.labelled(
            "answers_total",
            "Answers of the redirect port.",
            "status",
            STATUSES.into_iter().zip(readings.answers),
        );
        let bounds = DURATION_BOUNDS_US.map(Duration::from_micros);
        let sum = Duration::from_micros(readings.duration_sum_us);
        let help = "From a worker's wake-up until its answers are ready, for a sample of them.";
        text.histogram("answer_duration_seconds", help, &bounds, &readings.durations, sum);
        text.single("connections", "Connections that are open on the redirect port.", readings.connections);
        text.single("cold_pages_total", "Pages of the table that visits have waited for.", readings.cold_pages);
        let kinds = [
            ("full", readings.full_handshakes),
            ("resumed", readings.resumed_handshakes),
            ("failed", readings.failed_handshakes),
        ];
        text.labelled("tls_handshakes_total", "TLS handshakes on the redirect port.", "kind", kinds);
        text.single("tls_early_data_total", "TLS handshakes whose early data was accepted.", readings.early_data);
        text.single("http2_connections_total", "Connections that have spoken HTTP/2.", readings.http2_connections);
        let help = "Connections of HTTP/2 that were ended because the client broke the protocol or a limit.";
        text.single("http2_errors_total", help, readings.http2_errors);
        text.single("access_log_dropped_total", "Answers for which the access log had no room.", readings.unlogged);

        let validities = self.certificates.validities();
        let start_times = validities.iter().map(|(name, validity)| (name, validity.start));
        text.labelled("certificate_start_timestamp_seconds", "When each certificate starts.", "name", start_times);
        let expiry_times = validities.iter().map(|(name, validity)| (name, validity.end));
        text.labelled("certificate_expiry_timestamp_seconds", "When each certificate ends.", "name", expiry_times);
        text.single(
            "acme_failures_total",
            "Tries to get a certificate that failed.",
            self.certificates.acme_failures(),
        );
        text.single(
            "acme_failing_domains",
            "Domains whose last order failed.",
            self.certificates.acme_failing_domains(),
        );
        let is_successful = u8::from(!self.reload_failed.load(Ordering::Relaxed));
        text.single("config_reload_successful", "Whether the last reload or takeover worked.", is_successful);
    }
}
