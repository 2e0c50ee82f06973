//! Of two lines for one source, the first wins.

use hashbrown::HashMap;
use shunt_engine::{Host, Shadows};
use shunt_primary::ImportRow;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use super::{Fault, Format, Item};

/// Past this many sources, a repeat is left for the table to find, which keeps the first too but cannot name its line.
const REMEMBERED: usize = 200_000;

pub(super) struct Order {
    /// By the hash of a source: its line, and the hash of its target and status.
    seen: HashMap<u128, (u64, u64)>,
    room: usize,
    /// In a list that is matched from the top, where a rule hides more than its own spelling.
    shadows: Option<Shadows>,
}

fn hidden(earlier: u64) -> Item {
    Item::Unusable(Fault::Hidden, format!("line {earlier} matches first, and hides this rule"))
}

impl Order {
    pub fn new(format: Format, remember_all: bool) -> Self {
        let shadows = (format == Format::Netlify).then(Shadows::default);
        let room = if remember_all || shadows.is_some() { usize::MAX } else { REMEMBERED };
        Self { seen: HashMap::new(), room, shadows }
    }

    pub fn admit(&mut self, line: u64, row: ImportRow) -> Item {
        let rules = row.rules();
        let Some(key) = row.key() else {
            let seed = row.host().map_or(0, |host| xxh3_64(host.as_str().as_bytes()));
            return self.unless_seen(!xxh3_128_with_seed(row.target().as_str().as_bytes(), seed), line, row);
        };
        let mut path = key.code.as_str();
        if let Some(shadows) = &mut self.shadows {
            if let Some(earlier) = shadows.hiding(key, rules.pattern, rules.ignore_case) {
                return hidden(earlier);
            }
            if rules.pattern {
                shadows.add(key, line);
            }
            path = path.strip_suffix('/').unwrap_or(path);
        }

        let source =
            xxh3_128_with_seed(path.as_bytes(), xxh3_64(key.host.as_ref().map_or("", Host::as_str).as_bytes()));
        self.unless_seen(source, line, row)
    }

    fn unless_seen(&mut self, source: u128, line: u64, row: ImportRow) -> Item {
        let rules = row.rules();
        let meaning = || xxh3_64_with_seed(row.target().as_str().as_bytes(), u16::from(rules.redirect_status).into());
        match self.seen.get(&source) {
            Some(&(earlier, _)) if self.shadows.is_some() => hidden(earlier),
            Some(&(_, same)) if same == meaning() => Item::Repeat,
            Some((earlier, _)) => {
                Item::Unusable(Fault::Hidden, format!("line {earlier} gives this source another target"))
            }
            None => {
                self.seen.extend((self.seen.len() < self.room).then(|| (source, (line, meaning()))));
                Item::Row(row)
            }
        }
    }
}
