//! The entries of an nginx `map`, keyed by the decoded path.

use std::io::Write;

use shunt_engine::Link;
use xxhash_rust::xxh3::xxh3_64;

use super::map::{host_of, status_of, write_entries};
use super::{Entry, Export};
use crate::error::Error;

/// nginx has no escape for `$`, so a variable stands for it.
pub(crate) const DOLLAR: &str = "${dollar}";
/// nginx reads each word into a buffer of 4 KiB.
const WORD_BYTES: usize = 4000;

pub(super) fn write(export: &Export<'_>, out: &mut impl Write) -> Result<(), Error> {
    let (mut hashes, mut longest) = (Vec::new(), 0);
    for link in export.links() {
        let key = key_of(&link?);
        hashes.push(caseless_hash(&key));
        longest = longest.max(key.len());
    }
    let (most_buckets, bucket_bytes) = ((2 * hashes.len()).max(2048), (4 * longest + 256).next_power_of_two());
    hashes.sort_unstable();
    let twins: Vec<u64> = hashes.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
    drop(hashes);

    write!(
        out,
        "\
# Links from shunt. In the http block:
#   map_hash_max_size {most_buckets};
#   map_hash_bucket_size {bucket_bytes};
#   geo $dollar {{ default \"$\"; }}
#   map $uri $to_on_any_host {{ include /etc/nginx/links.map; }}
#   map $host$uri $to {{ default $to_on_any_host; include /etc/nginx/links.map; }}
# In a server block:
#   absolute_redirect off;
#   if ($to) {{ return {} $to; }}
",
        status_of(export)
    )?;
    write_entries(export, |link| entry(link, &twins), out)
}

fn key_of(link: &Link) -> String {
    format!("{}/{}", host_of(link), link.key.code.as_str().replace("%25", "%"))
}

fn caseless_hash(key: &str) -> u64 {
    xxh3_64(key.to_ascii_lowercase().as_bytes())
}

/// nginx ignores the case of a key, and refuses two that differ only in it. Such `twins` become regular expressions.
fn entry(link: &Link, twins: &[u64]) -> Entry {
    let (key, path) = (key_of(link), link.key.code.as_str());
    // A capture would be decoded, and could carry a line break into the answer.
    if link.rules.pattern_rank.is_some() {
        return Err("is a pattern");
    } else if key.contains("//") || path.replace("%25", "").contains('%') {
        return Err("has a path that nginx rewrites before it looks");
    }
    let key = match twins.binary_search(&caseless_hash(&key)) {
        Ok(_) => format!("~^{}$", regex::escape(&key)),
        Err(_) => key,
    };
    let [key, target] =
        [key, link.target.as_str().replace('$', DOLLAR)].map(|word| word.replace('\\', "\\\\").replace('"', "\\\""));
    if key.len().max(target.len()) > WORD_BYTES {
        Err("is too long for nginx")
    } else {
        Ok(format!("\"{key}\" \"{target}\";"))
    }
}
