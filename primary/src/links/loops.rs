//! Tells whether a link to its own site would send visitors round for ever.

use shunt_engine::{Host, Key, Link, Resolver, Rules, Target};

use crate::changes::Changes;
use crate::error::{Error, Refusal};

/// Follows the target as a browser would, in the table as it would be with the link.
pub(super) fn is_endless(changes: &Changes<'_>, target: &Target, key: &Key, rules: Rules) -> bool {
    // A link that is disabled or yet to start would loop later.
    let rules = Rules { disabled: false, starts_at: None, ..rules };
    let link = Link { key: key.clone(), target: target.clone(), rules, serial: 0, details: Vec::new() };
    let Some(view) = changes.draft.preview_with(&link) else { return false };
    let own_host = target.host().and_then(|host| Host::new(str::from_utf8(host).ok()?).ok());
    let mut resolver = Resolver::new(changes.policy.settings.gone_seconds);
    let own_ports = changes.policy.own_ports();
    resolver.follow(&view, own_host.as_ref(), &own_ports, key.host.as_ref(), target.as_str(), changes.now()).is_endless
}

/// Refuses an imported link to itself on one of shunt's own ports. The reader of a list knows only the usual two.
#[inline]
pub(super) fn check_own_port(changes: &Changes<'_>, target: &Target, key: &Key) -> Result<(), Error> {
    let is_own = |port| changes.policy.own_ports().contains(&port);
    if key.host.is_some() && target.unusual_port().is_some_and(is_own) && target.leads_back_to(key) {
        return Err(Refusal::TargetDenied("is the source, which would be a loop".into()).into());
    }
    Ok(())
}
