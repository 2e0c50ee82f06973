//! Pages of an owner's links, newest first.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use shunt_engine::{Host, State, UnixSeconds};

use super::facet::{Facet, serials_and_keys};
use super::search::Search;
use crate::caller::Id;
use crate::error::Error;
use crate::links::link::StoredLink;
use crate::reads::Reads;

/// A page ends early once it has looked at this many links, so its cost does not grow with the account.
const EXAMINED_PER_PAGE: usize = 20_000;
/// It also ends once its targets and metadata are this large, because it stays in memory until its client has read it.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LinkFilter {
    /// Each of its words is looked for in the domain, the code, the target, the title and the tags, in any letter case.
    pub text: Option<String>,
    pub tag: Option<String>,
    /// Without a state, all links but the deleted ones match.
    pub state: Option<State>,
    pub domain: Option<Host>,
}

impl LinkFilter {
    pub(super) fn narrowest_facet(&self) -> Facet {
        match (self.state, &self.tag, &self.domain) {
            (Some(State::Deleted), ..) => Facet::Deleted,
            (Some(State::Disabled), ..) => Facet::Disabled,
            (_, Some(tag), _) => Facet::tag(tag),
            (Some(State::Expired | State::Scheduled), ..) => Facet::Timed,
            (.., Some(host)) => Facet::domain(host),
            _ => Facet::Undeleted,
        }
    }

    /// Returns the test of whether a link is wanted.
    pub(super) fn to_test(&self, reads: &Reads, now: UnixSeconds) -> impl Fn(&StoredLink) -> bool + use<'_> {
        let search = self.text.as_ref().map(|text| Search::new(text, reads.policy.load().settings.base_url.as_deref()));
        move |link| self.matches_all_but_text(link, now) && search.as_ref().is_none_or(|search| search.finds(link))
    }

    fn matches_all_but_text(&self, link: &StoredLink, now: UnixSeconds) -> bool {
        !link.details.is_file()
            && self.state.is_none_or(|state| state == link.rules.state(now))
            && self.tag.as_ref().is_none_or(|tag| link.details.tags.contains(tag))
            && (self.domain.is_none() || self.domain == link.key.host)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LinkPage {
    pub links: Vec<StoredLink>,
    /// Where the next page starts. A page may be short, or even empty, and still have a next one.
    pub next_cursor: Option<String>,
}

pub fn list(
    reads: &Reads,
    owner: Id,
    filter: LinkFilter,
    cursor: Option<&str>,
    limit: usize,
    now: UnixSeconds,
) -> Result<LinkPage, Error> {
    let is_wanted = filter.to_test(reads, now);
    let facet = filter.narrowest_facet();
    let before = cursor.map_or(Ok(u64::MAX), |cursor| reads.cursors.decrypt(cursor))?;

    let mut links = Vec::new();
    let mut bytes = 0;
    let mut examined = 0;
    let mut last_examined = before;
    for entry in reads.metadata.scan_runs(facet.entry_key(owner, 0)..facet.entry_key(owner, before).successor()).rev() {
        let (entry_key, run) = entry?;
        for (serial, key) in serials_and_keys(&entry_key, run).into_iter().rev().filter(|(serial, _)| *serial < before)
        {
            let found = reads.held_link(&key)?.filter(|link| link.serial == serial && is_wanted(link));
            let is_full = links.len() == limit || bytes >= PAGE_BYTES;
            if examined == EXAMINED_PER_PAGE || found.is_some() && is_full {
                return Ok(LinkPage { links, next_cursor: Some(reads.cursors.encrypt(last_examined)) });
            }
            if let Some(link) = found {
                bytes += link.variable_bytes();
                links.push(link);
            }
            examined += 1;
            last_examined = serial;
        }
    }
    Ok(LinkPage { links, next_cursor: None })
}

/// Joins the pages that several tables gave for one request. The result ends where the first of them ends.
pub fn merge_pages(reads: &Reads, pages: Vec<LinkPage>, limit: usize) -> Result<LinkPage, Error> {
    let mut end = None;
    for cursor in pages.iter().filter_map(|page| page.next_cursor.as_deref()) {
        end = end.max(Some(reads.cursors.decrypt(cursor)?));
    }
    let mut links: Vec<StoredLink> = pages.into_iter().flat_map(|page| page.links).collect();
    links.retain(|link| end.is_none_or(|end| link.serial >= end));
    links.sort_by_key(|link| Reverse(link.serial));
    links.dedup_by_key(|link| link.serial);
    if links.len() > limit {
        links.truncate(limit);
        end = links.last().map(|link| link.serial);
    }
    Ok(LinkPage { links, next_cursor: end.map(|serial| reads.cursors.encrypt(serial)) })
}
