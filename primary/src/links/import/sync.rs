//! Deletes the links that a synced list no longer has.

use hashbrown::HashSet;
use shunt_engine::{Code, Key, Shadows, Target};

use crate::changes::Changes;
use crate::error::Error;
use crate::links::kept::Kept;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Removed {
    pub key: Key,
    pub target: Target,
}

/// The sources of a synced list.
pub(super) struct Listed {
    name: String,
    former: Vec<Key>,
    keys: HashSet<Key>,
    /// Without a final slash. Those of links that ignore case are folded.
    stems: HashSet<(Key, bool)>,
    patterns: Shadows,
}

impl Listed {
    pub fn new(changes: &mut Changes<'_>, name: &str) -> Result<Self, Error> {
        let former = changes.synced_keys(name)?;
        former.iter().try_for_each(|key| changes.link(key).map(drop))?;
        let (keys, stems, patterns) = Default::default();
        Ok(Self { name: name.to_owned(), former, keys, stems, patterns })
    }

    pub fn add(&mut self, key: &Key, is_pattern: bool, ignore_case: bool) {
        self.keep(key);
        match is_pattern {
            true => self.patterns.add(key, 0),
            false => _ = self.stems.insert(stem(key, ignore_case)),
        }
    }

    pub fn keep(&mut self, key: &Key) {
        self.keys.insert(key.clone());
    }

    pub fn remove_the_rest(self, changes: &mut Changes<'_>, dry_run: bool) -> Result<Vec<Removed>, Error> {
        let mut removed = Vec::new();
        for key in self.former.iter().filter(|&key| !self.keys.contains(key)) {
            let is_member =
                |old: &Kept| old.details.sync.as_ref() == Some(&self.name) && old.rules.deleted_at.is_none();
            let Some(old) = changes.link(key)?.filter(is_member) else { continue };
            if !dry_run {
                // A 410 would hide the line that has taken its visitors over, so such a link ends long ago.
                changes.end_at(&old, if self.answers_for(key) { 0 } else { changes.now })?;
                changes.touched.push(key.to_string().into());
            }
            removed.push(Removed { key: old.key, target: old.target });
        }
        Ok(removed)
    }

    fn answers_for(&self, key: &Key) -> bool {
        let hostless = Key { host: None, code: key.code.clone() };
        let mut stems = [key, &hostless].into_iter().flat_map(|key| [stem(key, false), stem(key, true)]);
        stems.any(|stem| self.stems.contains(&stem)) || self.patterns.hiding(key, false, false).is_some()
    }
}

fn stem(key: &Key, ignore_case: bool) -> (Key, bool) {
    let path = key.code.as_str();
    let code = Code::from_stored(path.strip_suffix('/').unwrap_or(path).as_bytes());
    (Key { host: key.host.clone(), code: if ignore_case { code.folded() } else { code } }, ignore_case)
}
