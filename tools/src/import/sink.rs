//! Where imported rows go.

use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use shunt_primary::{ImportBatch, Imported};
use tempfile::TempDir;

use crate::client::{Access, Destination};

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

    pub fn settle(&mut self) {
        if let Access::Direct(writer, _) = &mut self.access {
            let spinner = ProgressBar::new_spinner().with_message("writing the table");
            spinner.enable_steady_tick(Duration::from_millis(100));
            writer.settle();
            spinner.finish_and_clear();
        }
    }
}
