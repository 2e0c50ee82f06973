//! An HAProxy map, keyed by the path as a browser sends it.

use std::io::Write;

use shunt_engine::Link;

use super::map::{host_of, status_of, write_entries};
use super::{Entry, Export};
use crate::error::Error;

/// HAProxy reads a line, and writes an answer, in a buffer of 16 KiB, of which it holds 1 KiB back.
const LINE_BYTES: usize = 15_000;

pub(super) fn write(export: &Export<'_>, out: &mut impl Write) -> Result<(), Error> {
    write!(
        out,
        "\
# Links from shunt. In a frontend:
#   http-request set-var(txn.path) path
#   http-request set-var(txn.to) path,map(/etc/haproxy/links.map)
#   http-request set-var(txn.to) req.hdr(host),field(1,:),lower,concat(,txn.path),map(/etc/haproxy/links.map)
#   http-request redirect location %[var(txn.to)] code {} if {{ var(txn.to) -m found }}
",
        status_of(export)
    )?;
    write_entries(export, entry, out)
}

fn entry(link: &Link) -> Entry {
    let line = format!("{}{} {}", host_of(link), link.key.code.to_url_path(), link.target.as_str());
    match link.rules.pattern_rank {
        Some(_) => Err("is a pattern"),
        None if line.len() > LINE_BYTES => Err("is too long for HAProxy"),
        None => Ok(line),
    }
}
