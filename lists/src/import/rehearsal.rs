//! Builds in memory the table that a dry run would leave, and visits each of its new links as a browser would.

use hashbrown::HashSet;
use shunt_engine::{Draft, Hop, Key, Link, Resolver, Table, Trail, View};
use shunt_primary::{ImportRow, Onward, Verdict, unix_now};

use super::report::Remark;

/// Of a trail, in a message.
const SHOWN_HOPS: usize = 5;
const SHOWN_BYTES: usize = 200;
const IN_MEMORY: &str = "a table in memory has no damage";

pub(super) struct Rehearsal {
    table: Table,
    /// By serial, from 1: a row's line, and whether it makes a new link.
    rows: Vec<(u64, bool)>,
    /// Links that exist, and that the rows lead to.
    onward: Vec<ImportRow>,
    /// The keys of those, and of the links that a sync removes.
    settled: HashSet<Key>,
}

impl Rehearsal {
    pub fn new() -> Self {
        Self { table: Table::new(View::empty(0)), rows: Vec::new(), onward: Vec::new(), settled: HashSet::new() }
    }

    pub fn add<'a>(
        &mut self,
        rows: impl Iterator<Item = (u64, &'a ImportRow, &'a Verdict)>,
        onward: Onward,
        removed: impl Iterator<Item = Key>,
    ) {
        self.settled.extend(removed);
        let is_new = |link: &ImportRow| link.key().is_some_and(|key| self.settled.insert(key.clone()));
        self.onward.extend(onward.links.into_iter().filter(is_new));

        let mut draft = Draft::new(self.table.view());
        onward.hosts.into_iter().for_each(|host| draft.set_domain(host, false, None));
        for (line, row, verdict) in rows.filter(|(.., verdict)| !matches!(verdict, Verdict::Refused(_))) {
            let Some(mut link) = row.as_link(self.rows.len() as u64 + 1) else { continue };
            // A new pattern comes after all that exist.
            link.rules.pattern_rank = link.rules.pattern_rank.map(|rank| rank + u64::from(u32::MAX));
            draft.put(&link).expect(IN_MEMORY);
            self.rows.push((line, *verdict == Verdict::Created));
        }
        draft.finish().into_iter().for_each(|payload| self.table.apply(&payload).expect("the draft wrote it"));
    }

    pub fn warnings(mut self) -> Vec<Remark> {
        let mut draft = Draft::new(self.table.view());
        for link in self.onward.iter().zip(1..).filter_map(|(row, rank)| row.as_link(rank)) {
            if draft.get(&link.key).expect(IN_MEMORY).is_none() {
                draft.put(&Link { serial: 0, ..link }).expect(IN_MEMORY);
            }
        }
        draft.finish().into_iter().for_each(|payload| self.table.apply(&payload).expect("the draft wrote it"));

        let (view, mut resolver, now) = (self.table.view(), Resolver::new(0), unix_now());
        let links = view.literal_links().chain(view.pattern_links()).map(|link| link.expect(IN_MEMORY));
        let warnings = links.filter(|link| link.serial > 0).filter_map(|link| {
            // A pattern is visited under its own spelling, so its placeholders show in the trail.
            let trail = resolver.follow(view, None, link.key.host.as_ref(), &link.key.code.to_url_path(), now);
            let (line, is_new) = self.rows[link.serial as usize - 1];
            Some(Remark { line, message: self.judge(&link, is_new, &trail)? })
        });
        let mut warnings: Vec<Remark> = warnings.collect();
        warnings.sort_by_key(|warning| warning.line);
        warnings
    }

    fn judge(&self, link: &Link, is_new: bool, Trail { hops, is_endless, .. }: &Trail) -> Option<String> {
        let first = hops.first()?;
        if first.serial != link.serial {
            let is_hidden =
                link.rules.pattern_rank.is_some() && first.key.host == link.key.host && (is_new || first.serial > 0);
            return is_hidden
                .then(|| format!("{} matches first, and hides some or all of this rule", self.named(first)));
        }
        let way: Vec<String> = hops.iter().take(SHOWN_HOPS).map(|hop| self.named(hop)).collect();
        let (way, last) = (way.join(" → "), &hops[hops.len() - 1].location);
        let end = format!("{}{last:.SHOWN_BYTES$}", if hops.len() > SHOWN_HOPS { "… → " } else { "" });
        match is_endless {
            true => Some(format!("a loop: {way} → {end}")),
            false => (hops.len() > 1).then(|| format!("a chain of {} redirects: {way} → {end}", hops.len())),
        }
    }

    fn named(&self, hop: &Hop) -> String {
        match hop.serial {
            0 => format!("{} (an existing link)", hop.key),
            serial => format!("{} (line {})", hop.key, self.rows[serial as usize - 1].0),
        }
    }
}
