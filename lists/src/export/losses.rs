//! Counts the rules that another server's list has no place for.

use std::io::Write;

use shunt_engine::Rules;

use super::{Export, ExportFormat, LEFT_OUT};
use crate::error::Error;

/// Each with its advice.
const RULES: [(&str, &str); 4] = [
    ("status", "; --redirect-status gives a map for each"),
    ("forward_query", ""),
    ("ignore_case", ""),
    ("expiry", ""),
];

#[derive(Default)]
pub(super) struct Losses([u64; RULES.len()]);

impl Losses {
    pub fn add(&mut self, export: &Export<'_>, rules: &Rules) {
        let is_map = export.format != ExportFormat::Netlify;
        let lost = [
            is_map && rules.status != export.status.unwrap_or_default(),
            is_map && rules.forward_query,
            export.format != ExportFormat::Nginx && rules.ignore_case,
            rules.expires_at.is_some(),
        ];
        self.0.iter_mut().zip(lost).for_each(|(count, is_lost)| *count += u64::from(is_lost));
    }

    pub fn write(&self, out: &mut impl Write) -> Result<(), Error> {
        for ((rule, advice), count) in RULES.into_iter().zip(self.0).filter(|&(_, count)| count > 0) {
            writeln!(out, "{LEFT_OUT}the {rule} of {count} of the links{advice}")?;
        }
        Ok(())
    }
}
