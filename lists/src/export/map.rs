//! What the maps of nginx and HAProxy share: a key and a target, and one way to answer for all.

use std::io::Write;

use shunt_engine::Link;

use super::{Entry, Export, LEFT_OUT};
use crate::error::Error;

pub(super) fn host_of(link: &Link) -> &str {
    link.key.host.as_ref().map_or("", |host| host.as_str())
}

pub(super) fn status_of(export: &Export<'_>) -> u16 {
    export.status.unwrap_or_default().into()
}

/// Ends with a count of the rules that the entries have lost.
pub(super) fn write_entries(
    export: &Export<'_>,
    entry: impl Fn(&Link) -> Entry,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut counts = [0_u64; 3];
    for link in export.links() {
        let link = link?;
        if export.write_entry(&link, &entry, out)? {
            let rules = link.rules;
            let lost = [u16::from(rules.status) != status_of(export), rules.forward_query, rules.expires_at.is_some()];
            counts.iter_mut().zip(lost).for_each(|(count, is_lost)| *count += u64::from(is_lost));
        }
    }
    let rules = [("status", "; --redirect-status gives a map for each"), ("forward_query", ""), ("expiry", "")];
    for ((rule, advice), count) in rules.into_iter().zip(counts).filter(|&(_, count)| count > 0) {
        writeln!(out, "{LEFT_OUT}the {rule} of {count} of the links{advice}")?;
    }
    Ok(())
}
