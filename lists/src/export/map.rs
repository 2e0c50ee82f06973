//! What the maps of nginx and HAProxy share: a key and a target, and one way to answer for all.

use std::io::Write;

use shunt_engine::Link;

use super::losses::Losses;
use super::{Entry, Export};
use crate::error::Error;

pub(super) fn host_of(link: &Link) -> &str {
    link.key.host.as_ref().map_or("", |host| host.as_str())
}

pub(super) fn status_of(export: &Export<'_>) -> u16 {
    export.status.unwrap_or_default().into()
}

pub(super) fn write_entries(
    export: &Export<'_>,
    entry: impl Fn(&Link) -> Entry,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut losses = Losses::default();
    for link in export.links() {
        let link = link?;
        if export.write_entry(&link, &entry, out)? {
            losses.add(export, &link.rules);
        }
    }
    losses.write(out)
}
