//! Netlify's `_redirects`. The first match wins there, so rules are in the order in which shunt tries them.

use std::io::Write;

use shunt_engine::{Link, Pattern};

use super::losses::Losses;
use super::{Entry, Export};
use crate::error::Error;

pub(super) fn write(export: &Export<'_>, out: &mut impl Write) -> Result<(), Error> {
    let mut losses = Losses::default();
    for with_host in [true, false] {
        for link in export.links() {
            let link = link?;
            if link.key.host.is_some() == with_host && export.write_entry(&link, entry, out)? {
                losses.add(export, &link.rules);
            }
        }
    }
    losses.write(out)
}

fn entry(Link { key, target, rules, .. }: &Link) -> Entry {
    if rules.pattern_rank.is_none() && Pattern::detect(&key.code) != Ok(false) {
        return Err("would be read as a pattern");
    }
    let origin = key.host.as_ref().map_or(String::new(), |host| format!("https://{}", host.as_str()));
    Ok(format!("{origin}{} {} {}", key.code.to_url_path(), target.as_str(), u16::from(rules.status)))
}
