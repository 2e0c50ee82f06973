//! Where imported rows go.

use std::io::{BufReader, Cursor};
use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use shunt_lists::{Hosts, Import, Options, Report};
use shunt_primary::{ImportBatch, Imported};
use tempfile::TempDir;

use crate::client::{Access, Destination, query, value_name};

pub(super) struct Sink {
    // Dropped in this order.
    access: Access,
    _stand_in: Option<TempDir>,
}

impl Sink {
    pub fn open(destination: &Destination, dry_run: bool) -> Result<Self> {
        if let Some(client) = destination.named_server()? {
            return Ok(Self { access: Access::Server(client), _stand_in: None });
        }
        // A dry run leaves no new data behind.
        let directory = destination.place.directory()?;
        let is_new = directory.read_dir().map_or(!directory.exists(), |mut entries| entries.next().is_none());
        let stand_in = (dry_run && is_new).then(TempDir::new).transpose()?;
        Ok(Self { access: Access::to(stand_in.as_ref().map_or(&directory, TempDir::path))?, _stand_in: stand_in })
    }

    pub fn import(&mut self, batch: ImportBatch) -> Result<Imported> {
        match &mut self.access {
            Access::Direct(writer, _) => Ok(writer.import(batch)?),
            Access::Server(client) => client.call("POST", "/v1/import", Some(&batch)),
        }
    }

    /// A server gets the file itself, as one write must hold all its rows.
    pub fn sync(&mut self, import: &Import, list: Vec<u8>) -> Result<Report> {
        match &mut self.access {
            Access::Direct(writer, _) => {
                import.report(Cursor::new(list), |batch| Ok(writer.import(batch)?), usize::MAX)
            }
            Access::Server(client) => {
                let answer = client.open("POST", &format!("/v1/imports?{}", query_for(import)), &list)?;
                Ok(serde_json::from_reader(BufReader::new(answer))?)
            }
        }
    }

    pub fn settle(&mut self) {
        if let Access::Direct(writer, _) = &mut self.access {
            let spinner = ProgressBar::new_spinner().with_message("writing the table");
            spinner.enable_steady_tick(Duration::from_millis(100));
            writer.settle();
            spinner.finish_and_clear();
        }
    }
}

fn query_for(import: &Import) -> String {
    let Options { format, has_netlify_name, encoding, ref hosts, ignore_case, date_order, .. } = import.options;
    let flag = |is_set: bool| is_set.then(|| "true".to_owned());
    let domain = if let Hosts::All(Some(host)) = hosts { Some(host.as_str().to_owned()) } else { None };
    query([
        ("name", has_netlify_name.then(|| "_redirects".into())),
        ("sync", import.sync.clone()),
        ("dry_run", flag(import.dry_run)),
        ("replace", flag(import.replace)),
        ("format", format.map(value_name)),
        ("domain", domain),
        ("any_domain", flag(matches!(hosts, Hosts::All(None)))),
        ("ignore_case", flag(ignore_case)),
        ("encoding", encoding.map(|encoding| encoding.name().into())),
        ("date_order", date_order.map(value_name)),
        ("limit", Some(Import::MOST_FINDINGS.to_string())),
    ])
}
