//! Checks targets against everything that is in force.

use std::sync::Arc;

use shunt_engine::{Host, Target};

use super::blocklist::Blocklist;
use super::destination::Destination;
use super::registry::{Action, Registry, Rule};
use super::settings::Policy;
use crate::caller::Caller;
use crate::error::{Error, Refusal};
use crate::links::{StoredLink, other_targets};

/// Stored takedowns hold these words, which tell that a rule was their cause.
const DENIED_BY_RULE: &str = "is denied by the rule for";

/// The settings, the registry and the block lists that are in force. Cloning it is cheap.
#[derive(Clone, Default)]
pub(crate) struct ActivePolicy {
    pub settings: Arc<Policy>,
    pub registry: Arc<Registry>,
    pub blocklist: Arc<Blocklist>,
    /// Where the settings' base URL leads.
    base: Option<Arc<Destination>>,
}

impl ActivePolicy {
    pub fn with_settings(&self, settings: Policy) -> Self {
        let base = settings.base_url.as_deref().and_then(Destination::of).map(Arc::new);
        Self { settings: Arc::new(settings), base, ..self.clone() }
    }

    pub fn with_registry(&self, registry: Arc<Registry>) -> Self {
        Self { registry, ..self.clone() }
    }

    pub fn with_blocklist(&self, blocklist: Arc<Blocklist>) -> Self {
        Self { blocklist, ..self.clone() }
    }

    /// Makes every check, for a target that comes through the API.
    pub fn check_target(&self, caller: &Caller, target: &Target) -> Result<(), Error> {
        let Some(destination) = Destination::of(target.as_str()) else {
            let is_allowed = caller.is_admin() || !target.as_str().starts_with('/');
            return if is_allowed { Ok(()) } else { deny("is relative, which is only for the admin") };
        };
        if !caller.is_admin() && self.is_served_here(&destination) {
            deny("leads back into shunt")
        } else if !caller.is_admin() && !self.settings.private_targets && destination.is_private() {
            deny("is a private address")
        } else if !caller.is_admin() && !self.settings.credentials_in_targets && destination.has_credentials {
            deny("holds a user name or a password")
        } else if self.has_lists() {
            self.look_up_in_lists(&destination, target)
        } else {
            Ok(())
        }
    }

    /// Makes every check for the targets of a link's routes, split and `expired_url`, each with the name of its field.
    #[inline]
    pub fn check_other_targets(&self, caller: &Caller, targets: &[(&str, Target)]) -> Result<(), Error> {
        targets.iter().try_for_each(|(field, target)| {
            self.check_scheme(target)
                .and_then(|()| self.check_target(caller, target))
                .map_err(|error| within(field, error))
        })
    }

    pub fn check_scheme(&self, target: &Target) -> Result<(), Error> {
        let mut allowed = ["http", "https"].into_iter().chain(self.settings.schemes.iter().map(String::as_str));
        match target.as_str().split_once(':').filter(|_| !target.as_str().starts_with('/')) {
            Some((scheme, _)) if !allowed.any(|allowed| allowed.eq_ignore_ascii_case(scheme)) => {
                deny(&format!("has the scheme `{scheme:.40}`, which this server does not allow; see --allow-scheme"))
            }
            _ => Ok(()),
        }
    }

    /// Like [`Self::check_lists`], for every target of a link.
    pub fn check_all_lists(&self, link: &StoredLink) -> Result<(), Error> {
        self.check_lists(&link.target)?;
        self.check_lists_of_others(&other_targets(&link.details.extensions))
    }

    pub fn check_lists_of_others(&self, targets: &[(&str, Target)]) -> Result<(), Error> {
        targets.iter().try_for_each(|(field, target)| self.check_lists(target).map_err(|error| within(field, error)))
    }

    /// Whether this is the host of the base URL, on which every account's links answer.
    pub fn is_base_host(&self, host: &Host) -> bool {
        self.base_host() == Some(host.as_str())
    }

    pub fn base_host(&self) -> Option<&str> {
        self.base.as_ref().map(|base| base.host.as_str())
    }

    /// Returns the ports that lead to shunt besides those of HTTP and HTTPS, as far as it knows.
    pub fn own_ports(&self) -> Vec<u16> {
        let of_base = self.base.as_ref().and_then(|base| base.explicit_port);
        self.settings.listeners.iter().map(|listener| listener.port()).chain(of_base).collect()
    }

    /// Checks only the rules and the block lists, which hold for imported and existing links too.
    pub fn check_lists(&self, target: &Target) -> Result<(), Error> {
        if !self.has_lists() {
            return Ok(());
        }
        Destination::of(target.as_str()).map_or(Ok(()), |destination| self.look_up_in_lists(&destination, target))
    }

    /// For the first target that a rule denies, returns its host and the parents of that, up to the rule's domain.
    pub fn denying_domains<'t>(&self, targets: impl IntoIterator<Item = &'t Target>) -> Vec<String> {
        let of_destination = |destination: Destination| {
            let mut domains = Vec::new();
            for domain in destination.host_and_parents().chain(["*"]) {
                domains.push(domain.to_owned());
                if let Some(rule) = self.registry.rules.get(domain) {
                    return (rule.action == Action::Deny).then_some(domains);
                }
            }
            None
        };
        let mut destinations = targets.into_iter().filter_map(|target| Destination::of(target.as_str()));
        destinations.find_map(of_destination).unwrap_or_default()
    }

    /// Whether a rule has taken the link down, and nothing denies it any longer.
    pub fn has_outlived_its_rule(&self, link: &StoredLink) -> bool {
        link.details.takedown.as_ref().is_some_and(|why| why.contains(DENIED_BY_RULE))
            && self.check_all_lists(link).is_ok()
    }

    /// Whether there is any rule or any entry in a block list.
    pub fn has_lists(&self) -> bool {
        !self.registry.rules.is_empty() || !self.blocklist.is_empty()
    }

    /// Whether a visitor who is sent there would come to shunt again.
    pub fn is_own_site(&self, target: &Target) -> bool {
        Destination::of(target.as_str()).is_some_and(|destination| self.is_served_here(&destination))
    }

    fn is_served_here(&self, destination: &Destination) -> bool {
        self.base.as_ref().is_some_and(|base| destination.is_same_site(base))
            || self.settings.listeners.iter().any(|&listener| destination.is_listener(listener))
            || self.registry.serves(&destination.host)
    }

    /// The most specific rule or entry of a block list decides. Of two for the same host, the rule does.
    fn look_up_in_lists(&self, destination: &Destination, target: &Target) -> Result<(), Error> {
        let rule = destination.host_and_parents().chain(["*"]).find_map(|domain| self.registry.rules.get(domain));
        if let Some(Rule { action: Action::Deny, domain, .. }) = rule {
            return deny(&format!("{DENIED_BY_RULE} {domain}"));
        }
        let allowed_host = rule.map(|rule| rule.domain.as_str());
        if self.blocklist.blocks(target.as_str(), allowed_host) { deny("is on a block list") } else { Ok(()) }
    }
}

fn deny(why: &str) -> Result<(), Error> {
    Err(Refusal::TargetDenied(why.to_owned()).into())
}

/// Says in which field the denied target is. It does not quote the target, which a password may protect.
fn within(field: &str, error: Error) -> Error {
    match error {
        Error::Refused(Refusal::TargetDenied(why)) => Refusal::TargetDenied(format!("in `{field}` {why}")).into(),
        other => other,
    }
}
