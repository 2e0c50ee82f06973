//! The writes of one group commit. Each sees those before it.

use shunt_engine::limits::PATTERNS;
use shunt_engine::{Code, Draft, Host, Key, Link, Rules, UnixSeconds};

use crate::create::NewLink;
use crate::error::Error;
use crate::mint::Minter;

pub struct Changes<'a> {
    pub(crate) draft: Draft<'a>,
    pub(crate) minter: &'a mut Minter,
    pub(crate) now: UnixSeconds,
}

impl Changes<'_> {
    pub fn create(&mut self, new: NewLink) -> Result<Link, Error> {
        let NewLink { host, alias, is_pattern, target, rules, details } = new;
        let key = match alias {
            Some(code) => self.claim(Key { host, code }, rules.ignore_case, is_pattern)?,
            None => self.mint(host)?,
        };
        let pattern_rank = is_pattern.then(|| self.rank_new_pattern().map_err(|full| Error::invalid("alias", full)));
        let rules = Rules { pattern_rank: pattern_rank.transpose()?, ..rules };
        let link = Link { key, target, rules, serial: self.draft.next_serial(), details: details.encode() };
        self.draft.put(&link)?;
        Ok(link)
    }

    /// The record stays, to answer 410 and to keep its code from being minted again.
    pub fn delete(&mut self, key: &Key) -> Result<(), Error> {
        let mut link = self.draft.get(key)?.ok_or(Error::NotFound)?;
        if link.rules.deleted_at.is_none() {
            link.rules.deleted_at = Some(self.now);
            self.draft.put(&link)?;
        }
        Ok(())
    }

    fn claim(&mut self, key: Key, ignore_case: bool, is_pattern: bool) -> Result<Key, Error> {
        let mut twins = if ignore_case { self.draft.caseless_twins(&key)? } else { Vec::new() };
        if is_pattern {
            twins.extend(self.pattern_like(&key)?);
        }
        let holder = self.draft.get(&key)?.into_iter().chain(twins).find(|link| !is_freed(&link.rules, self.now));
        holder.map_or(Ok(key), |link| Err(Error::Taken(link.key)))
    }

    /// A pattern that has not ended, and differs from `key` only in the names of its placeholders.
    pub(crate) fn pattern_like(&mut self, key: &Key) -> Result<Option<Link>, Error> {
        Ok(self.draft.patterns_like(key)?.into_iter().find(|link| !is_freed(&link.rules, self.now)))
    }

    fn mint(&mut self, host: Option<Host>) -> Result<Key, Error> {
        loop {
            let key = Key { host: host.clone(), code: self.minter.next(&mut self.draft) };
            if self.is_unused(&key)? {
                return Ok(key);
            }
        }
    }

    /// Whether no link, in any state, has or would answer for a code that shunt picked.
    pub(crate) fn is_unused(&mut self, key: &Key) -> Result<bool, Error> {
        let slashed = Code::from_path(&format!("{}/", key.code.as_str())).expect("a slash may follow a minted code");
        for host in key.host.clone().map(Some).into_iter().chain([None]) {
            for code in [&key.code, &slashed] {
                let spelling = Key { host: host.clone(), code: code.clone() };
                if self.draft.get(&spelling)?.is_some() || !self.draft.caseless_twins(&spelling)?.is_empty() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// A rank after every other pattern's.
    pub(crate) fn rank_new_pattern(&mut self) -> Result<u64, String> {
        if self.draft.patterns() >= PATTERNS {
            return Err(format!("is a pattern, and the table holds the most that it can, {PATTERNS}"));
        }
        Ok(self.draft.next_serial())
    }
}

/// Whether a link's code can be chosen again.
pub(crate) fn is_freed(rules: &Rules, now: UnixSeconds) -> bool {
    matches!(rules.state(now), shunt_engine::State::Deleted | shunt_engine::State::Expired)
}
