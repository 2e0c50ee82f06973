//! Finds the links that the rows of a dry run lead on to, so that chains and loops through them can be reported.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shunt_engine::{Host, Link, Resolver};
use utoipa::ToSchema;

use super::details::ImportDetails;
use super::row::{ImportRow, ImportRules, Source, WireRow};
use crate::changes::Changes;
use crate::error::Error;
use crate::links::address::parse_target;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Onward {
    /// The links that answer now for a row's target, or further on, or for a pattern's source. Patterns are in order.
    #[schema(value_type = Vec<WireRow>)]
    pub links: Vec<ImportRow>,
    /// The hosts on the way that are served here.
    #[schema(value_type = Vec<String>)]
    pub hosts: BTreeSet<Host>,
}

impl Onward {
    pub(super) fn from_rows(changes: &Changes<'_>, rows: &[ImportRow]) -> Result<Self, Error> {
        let settings = &changes.policy.settings;
        let base_url = settings.base_url.as_deref().and_then(|url| parse_target(url).ok());
        let own_host = base_url.and_then(|url| Host::new(str::from_utf8(url.host()?).ok()?).ok());
        let view = changes.draft.view();
        let mut resolver = Resolver::new(settings.gone_seconds);
        let mut keys = BTreeSet::new();
        let mut hosts = BTreeSet::new();
        for row in rows {
            let pattern_source = row.key().filter(|_| row.rules.pattern).map(|key| key.code.to_url_path());
            for address in pattern_source.as_deref().into_iter().chain([row.target.as_str()]) {
                let trail = resolver.follow(view, own_host.as_ref(), &[], row.host(), address, changes.now());
                keys.extend(trail.hops.into_iter().map(|hop| hop.key));
                hosts.extend(trail.hosts);
            }
        }
        let mut links = keys.iter().filter_map(|key| view.get(key).transpose()).collect::<Result<Vec<_>, _>>()?;
        links.sort_by_key(|link| link.rules.pattern_rank);
        Ok(Self { links: links.into_iter().map(row_of).collect(), hosts })
    }
}

fn row_of(link: Link) -> ImportRow {
    ImportRow {
        source: Source::Given(link.key),
        target: link.target,
        rules: ImportRules::of(&link.rules),
        // A row with details stands for a whole link, whose target may have any scheme.
        details: Some(ImportDetails::default().into()),
    }
}
