//! The admin's rules, domains and webhooks. They are few and every write needs them, so they are one note, held in memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shunt_engine::{Host, Target, UnixSeconds};

use super::reach::canonical_host;
use crate::caller::Caller;
use crate::changes::Changes;
use crate::error::Error;
use crate::reads::Reads;
use crate::webhooks::Webhook;

/// Of rules, and of domains. Longer lists of hosts belong in block list files.
const MOST: usize = 10_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Registry {
    pub rules: BTreeMap<String, Rule>,
    pub rules_edition: u64,
    pub domains: BTreeMap<Host, Domain>,
    pub webhooks: Vec<Webhook>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Deny,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rule {
    /// A host, which stands for its subdomains too, or `*`.
    pub domain: String,
    pub action: Action,
    pub created_at: UnixSeconds,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    pub host: Host,
    /// Links with no domain do not answer on it.
    pub isolated: bool,
    /// Where a miss goes.
    pub fallback: Option<Target>,
}

impl Registry {
    pub fn serves(&self, host: &str) -> bool {
        !self.domains.is_empty() && Host::new(host).is_ok_and(|host| self.domains.contains_key(&host))
    }
}

fn rule_domain(text: &str) -> Option<String> {
    if text == "*" { Some(text.to_owned()) } else { canonical_host(text.strip_prefix("*.").unwrap_or(text)) }
}

impl Reads {
    pub fn rules(&self) -> Vec<Rule> {
        self.judge.load().registry.rules.values().cloned().collect()
    }

    /// The writer judges it again. This keeps a target that would be refused from any other server.
    pub fn check_target(&self, caller: &Caller, target: &Target) -> Result<(), Error> {
        self.judge.load().check_target(caller, target)
    }

    pub fn domains(&self) -> Vec<Domain> {
        self.judge.load().registry.domains.values().cloned().collect()
    }

    pub fn domain(&self, host: &Host) -> Result<Domain, Error> {
        self.judge.load().registry.domains.get(host).cloned().ok_or(Error::NotFound("domain"))
    }
}

impl Changes<'_> {
    /// Replaces the rule for the same domain, if there is one.
    pub fn set_rule(&mut self, caller: &Caller, domain: &str, action: Action) -> Result<Rule, Error> {
        let domain =
            rule_domain(domain).ok_or_else(|| Error::invalid("domain", "must be a host, an IP address or `*`"))?;
        if self.judge.registry.rules.len() >= MOST && !self.judge.registry.rules.contains_key(&domain) {
            return Err(Error::Conflict(format!("there are {MOST} rules; put long lists in a block list file")));
        }
        let rule = Rule { domain, action, created_at: self.now };
        self.change_registry(|registry| {
            registry.rules.insert(rule.domain.clone(), rule.clone());
            registry.rules_edition += 1;
        });
        self.audit(caller, if action == Action::Allow { "rule.allow" } else { "rule.deny" }, &rule.domain, "")?;
        Ok(rule)
    }

    pub fn delete_rule(&mut self, caller: &Caller, domain: &str) -> Result<(), Error> {
        let domain = rule_domain(domain).filter(|domain| self.judge.registry.rules.contains_key(domain));
        let domain = domain.ok_or(Error::NotFound("rule"))?;
        self.change_registry(|registry| {
            registry.rules.remove(&domain);
            registry.rules_edition += 1;
        });
        self.audit(caller, "rule.delete", domain, "")
    }

    pub fn add_domain(&mut self, caller: &Caller, domain: Domain) -> Result<Domain, Error> {
        if self.judge.registry.domains.contains_key(&domain.host) {
            return Err(Error::Conflict(format!("{} has been added already", domain.host.as_str())));
        }
        if self.judge.registry.domains.len() >= MOST {
            return Err(Error::Conflict(format!("there are {MOST} domains")));
        }
        self.save_domain(caller, "domain.add", domain)
    }

    pub fn edit_domain(
        &mut self,
        caller: &Caller,
        host: &Host,
        edit: impl FnOnce(&mut Domain),
    ) -> Result<Domain, Error> {
        let mut domain = self.judge.registry.domains.get(host).cloned().ok_or(Error::NotFound("domain"))?;
        edit(&mut domain);
        self.save_domain(caller, "domain.edit", domain)
    }

    /// Its links stay, and go on answering.
    pub fn remove_domain(&mut self, caller: &Caller, host: &Host) -> Result<(), Error> {
        self.judge.registry.domains.get(host).ok_or(Error::NotFound("domain"))?;
        self.withdraw_domain(host)?;
        self.draft.set_domain(host.clone(), false, None);
        self.change_registry(|registry| _ = registry.domains.remove(host));
        self.audit(caller, "domain.remove", host.as_str(), "")
    }

    fn save_domain(&mut self, caller: &Caller, action: &str, domain: Domain) -> Result<Domain, Error> {
        self.draft.set_domain(domain.host.clone(), domain.isolated, domain.fallback.clone());
        self.change_registry(|registry| _ = registry.domains.insert(domain.host.clone(), domain.clone()));
        let detail = serde_json::json!({"isolated": domain.isolated, "fallback_url": domain.fallback});
        self.audit(caller, action, domain.host.as_str(), &detail.to_string())?;
        Ok(domain)
    }
}
