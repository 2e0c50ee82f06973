//! A table's header: which columns hold the source and the target.

use anyhow::{Result, bail};

use super::quoted;

// In lower case, and without spaces or punctuation.
const SOURCE_NAMES: &str = "source sourceurl sourcepath from fromurl old oldurl oldpath path code shortcode alias slug \
                            keyword short shortlink shorturl";
const TARGET_NAMES: &str = "target targeturl targetpath to tourl new newurl newpath url longurl originalurl destination \
                            destinationurl redirect redirectto redirecturl";
/// Without one of these, a link would answer in another way than its list says.
const BEARING_NAMES: &str = "domain host customlink status statuscode httpcode redirectstatus type permanent regex \
                             expires expiresat expiry ttl startsat disabled enabled active state password maxage \
                             forwardquery ignorecase";

pub(super) struct Header {
    pub line: u64,
    pub source: Option<usize>,
    pub target: usize,
    pub width: usize,
    pub warning: Option<String>,
}

impl Header {
    /// `None` when no cell names a target.
    pub fn read(line: u64, cells: &[impl AsRef<str>]) -> Result<Option<Self>> {
        let name = |at: usize| quoted(cells[at].as_ref());
        let all = |names: &str| (0..cells.len()).filter(|&at| is_named(cells[at].as_ref(), names)).collect::<Vec<_>>();
        let only = |role: &str, names| match all(names)[..] {
            [a, b, ..] => bail!(
                "line {line}: {} and {} could both be the {role}; call the two columns `source` and `target`",
                name(a),
                name(b)
            ),
            ref one => Ok(one.first().copied()),
        };
        let Some(target) = only("target", TARGET_NAMES)? else {
            if cells.len() > 1 && !all(SOURCE_NAMES).is_empty() {
                bail!("line {line}: no column has a known name for the target; call it `target`");
            }
            return Ok(None);
        };
        if let Some(&at) = all(BEARING_NAMES).first() {
            bail!("line {line}: the column {} bears on redirects, and shunt cannot import it; remove it", name(at));
        }
        let source = only("source", SOURCE_NAMES)?;
        let others =
            (0..cells.len()).filter(|&at| at != target && Some(at) != source && !cells[at].as_ref().is_empty());
        let others = others.take(20).map(name).collect::<Vec<_>>().join(", ");
        if source.is_none() && !others.is_empty() {
            bail!("line {line}: no column has a known name for the source; call one of {others} `source`");
        }
        let warning = (!others.is_empty()).then(|| format!("these columns are not imported: {others}"));
        Ok(Some(Self { line, source, target, width: cells.len(), warning }))
    }
}

fn is_named(cell: &str, names: &str) -> bool {
    let name = cell.to_ascii_lowercase().replace([' ', '\u{a0}', '_', '-'], "");
    names.split_ascii_whitespace().any(|known| known == name)
}
