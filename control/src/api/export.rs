//! An account's figures as CSV, written as they are read.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use http_body_util::channel::{Channel, Sender};
use shunt_clicks::{Counts, Subject};
use shunt_lists::as_text;
use shunt_primary::{Caller, Id};

use super::blocking;
use super::stats::{OfExport, owner_of, periods};
use crate::auth::Reading;
use crate::parameters::Query;
use crate::periods::{Interval, Periods};
use crate::problem::Problem;
use crate::routes::App;

const LINKS_PER_STEP: usize = 1000;

/// An account's figures as CSV: a row for each bucket and link that has any
#[utoipa::path(get, path = "/v1/stats/export", params(OfExport), responses(
    (status = 200, description = "The rows", body = String, content_type = "text/csv"),
))]
pub(super) async fn export_stats(
    State(app): State<App>,
    Reading(caller): Reading,
    Query(mut query): Query<OfExport>,
) -> Result<impl IntoResponse, Problem> {
    let periods = periods(&app, &query.asked())?;
    let export = Arc::new(Export { owner: owner_of(&app, &caller, query.account)?.0, app, periods });
    let own = Arc::clone(&export);
    let report = move || own.app.clicks.figures().report(Subject::Account(own.owner.into()), &own.periods.edges);
    let (buckets, (mut sender, body)) = (blocking(report).await?.buckets, Channel::new(1));
    tokio::spawn(async move {
        // The connection then breaks, so that a part is not taken for the whole.
        if let Err(Some(problem)) = export.send(&buckets, &mut sender).await {
            tracing::error!("an export failed: {}", problem.detail);
            sender.abort(std::io::Error::other(problem.detail));
        }
    });
    let file = (header::CONTENT_DISPOSITION, "attachment; filename=\"stats.csv\"");
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8"), file], Body::new(body)))
}

struct Export {
    app: App,
    owner: Id,
    periods: Periods,
}

impl Export {
    /// The error is `None` when the client has left.
    async fn send(
        self: Arc<Self>,
        buckets: &[Counts],
        sender: &mut Sender<Bytes, std::io::Error>,
    ) -> Result<(), Option<Problem>> {
        let time = if self.periods.interval == Interval::Day { "day" } else { "start" };
        let header = format!("{time},domain,code,long_url,title,clicks,uniques,bots\n");
        sender.send_data(header.into()).await.map_err(|_| None)?;
        for bucket in (0..buckets.len()).filter(|&bucket| buckets[bucket] != Counts::default()) {
            let mut next = Some(0);
            while let Some(from) = next {
                let (own, rows);
                own = Arc::clone(&self);
                (rows, next) = blocking(move || own.rows(bucket, from)).await?;
                sender.send_data(rows.into()).await.map_err(|_| None)?;
            }
        }
        Ok(())
    }

    /// For the next links from the serial `from` on, and where to go on.
    fn rows(&self, bucket: usize, from: u64) -> Result<(Vec<u8>, Option<u64>), Problem> {
        let (reads, edges) = (self.app.primary.reads(), &self.periods.edges);
        let links = reads.oldest_links(self.owner, from, LINKS_PER_STEP)?;
        let serials: Vec<u64> = links.iter().map(|&(serial, _)| serial).collect();
        let counts =
            self.app.clicks.figures().of_links(self.owner.into(), &serials, edges[bucket]..edges[bucket + 1])?;
        let (mut rows, label) = (csv::Writer::from_writer(Vec::new()), self.periods.label(bucket));
        for ((serial, key), counts) in links.iter().zip(counts).filter(|(_, counts)| *counts != Counts::default()) {
            let Some(link) = reads.link(&Caller::LOCAL, key)?.filter(|link| link.serial == *serial) else { continue };
            let (domain, title) =
                (key.host.as_ref().map_or("", |host| host.as_str()), link.details.title.as_deref().unwrap_or_default());
            let code = key.code.to_text();
            let texts = [domain, &code, link.shown_target(), title].map(as_text);
            rows.serialize((&label, texts, counts.clicks, counts.uniques, counts.bots)).expect("it goes to memory");
        }
        Ok((rows.into_inner().expect("it goes to memory"), serials.last().map(|last| last + 1)))
    }
}
