//! Countries by address, from a file in MaxMind's format.

use std::net::IpAddr;
use std::path::Path;

use maxminddb::{PathElement, Reader, path};

use crate::error::Error;

/// Read whole and not mapped, as the file may be written over at any time.
pub(super) struct Countries(Reader<Vec<u8>>);

impl Countries {
    pub fn read(file: &Path) -> Result<Self, Error> {
        let reader = Reader::open_readfile(file);
        reader
            .map(Self)
            .map_err(|cause| Error::Setting(format!("cannot read {} as a MaxMind file: {cause}", file.display())))
    }

    /// Two capitals. Other makers of such files name the field in the second way.
    pub fn of(&self, address: IpAddr) -> Option<&str> {
        let found = self.0.lookup(address).ok()?;
        let at = |path: &[PathElement<'_>]| found.decode_path::<&str>(path).ok().flatten();
        let code = at(&path!["country", "iso_code"]).or_else(|| at(&path!["country_code"]));
        code.filter(|code| code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_uppercase()))
    }
}
