//! Adds, edits and removes the admin's domains.

use shunt_engine::{Host, Target};

use super::registry::{Domain, Registry};
use super::registry_writes::store_domain;
use crate::accounts;
use crate::caller::Caller;
use crate::changes::Changes;
use crate::error::{Error, Refusal, Resource};
use crate::history::{self, Revision};
use crate::reads::Reads;

const MAX_DOMAINS: usize = 10_000;

/// Returns all domains, sorted by host.
pub fn list_domains(reads: &Reads) -> Vec<Domain> {
    reads.policy.load().registry.domains.sorted()
}

pub fn domain(reads: &Reads, host: &Host) -> Result<Domain, Error> {
    find(&reads.policy.load().registry, host)
}

/// Whether this is the host of the base URL, which the short links with no domain are handed out on.
pub fn is_base_host(reads: &Reads, host: &Host) -> bool {
    reads.policy.load().is_base_host(host)
}

/// Whether links with no domain are handed out on a host where they do not answer.
pub fn is_base_host_isolated(reads: &Reads) -> bool {
    let policy = reads.policy.load();
    policy.base_host().and_then(|host| policy.registry.domains.get(host)).is_some_and(|domain| domain.isolated)
}

pub fn add_domain(changes: &mut Changes<'_>, caller: &Caller, domain: Domain) -> Result<Domain, Error> {
    let domains = &changes.policy.registry.domains;
    if domains.contains(domain.host.as_str()) {
        return Err(Refusal::Conflict(format!("{} has been added already", domain.host.as_str())).into());
    }
    if domains.len() >= MAX_DOMAINS {
        return Err(Refusal::Conflict(format!("there are {MAX_DOMAINS} domains")).into());
    }
    save(changes, caller, "domain.add", domain)
}

pub fn edit_domain(
    changes: &mut Changes<'_>,
    caller: &Caller,
    host: &Host,
    edit: impl FnOnce(&mut Domain),
) -> Result<Domain, Error> {
    accounts::AccountLimits::load(changes, caller)?.check_domain(Some(host))?;
    let mut domain = find(&changes.policy.registry, host)?;
    edit(&mut domain);
    save(changes, caller, "domain.edit", domain)
}

/// The domain's links stay, and go on answering.
pub fn remove_domain(changes: &mut Changes<'_>, caller: &Caller, host: &Host) -> Result<(), Error> {
    find(&changes.policy.registry, host)?;
    accounts::withdraw_domain(changes, host)?;
    store_domain(changes, host, None)?;
    changes.audit(caller, "domain.remove", host.as_str(), "")
}

/// Removes each fallback that a rule or a block list denies. The audit log keeps its address.
pub(crate) fn remove_denied_fallbacks(changes: &mut Changes<'_>) -> Result<(), Error> {
    for domain in changes.policy.registry.domains.sorted() {
        let Some(fallback) = &domain.fallback else { continue };
        if let Err(refusal) = changes.policy.check_lists(fallback) {
            let detail = serde_json::json!({"fallback_url": fallback, "reason": refusal.to_string()});
            let remove = |changes: &mut Changes<'_>| set_fallback(changes, &domain.host, None);
            match history::change_to_blame(changes, &changes.policy.denying_domains([fallback]))? {
                Some(change) => history::as_change(changes, change, remove)?,
                None => remove(changes)?,
            }
            changes.audit(&Caller::LOCAL, "domain.takedown", domain.host.as_str(), &detail.to_string())?;
        }
    }
    Ok(())
}

/// It leaves the audit log to the caller.
pub(crate) fn set_fallback(changes: &mut Changes<'_>, host: &Host, fallback: Option<Target>) -> Result<(), Error> {
    let domain = find(&changes.policy.registry, host)?;
    fallback.iter().try_for_each(|target| changes.policy.check_lists(target))?;
    let revision = Revision::Fallback { host: host.clone(), earlier: domain.fallback.clone(), later: fallback.clone() };
    store_domain(changes, host, Some(Domain { fallback, ..domain }))?;
    changes.history.add_other(revision);
    Ok(())
}

fn find(registry: &Registry, host: &Host) -> Result<Domain, Error> {
    registry.domains.get(host.as_str()).cloned().ok_or(Refusal::NotFound(Resource::Domain).into())
}

fn save(changes: &mut Changes<'_>, caller: &Caller, action: &str, domain: Domain) -> Result<Domain, Error> {
    if let Some(fallback) = &domain.fallback {
        if caller.is_admin() {
            changes.policy.check_lists(fallback)
        } else {
            changes.policy.check_target(caller, fallback)
        }?;
    }
    store_domain(changes, &domain.host, Some(domain.clone()))?;
    let detail = serde_json::json!({"isolated": domain.isolated, "fallback_url": domain.fallback});
    changes.audit(caller, action, domain.host.as_str(), &detail.to_string())?;
    Ok(domain)
}
