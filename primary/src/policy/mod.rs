//! What a link's target may be, by the operator's settings, the admin's rules and domains, and the block lists.

mod active;
mod blocklist;
mod destination;
mod domains;
mod named_set;
mod preview;
mod registry;
mod registry_writes;
mod rules;
mod settings;

pub(crate) use self::active::ActivePolicy;
pub(crate) use self::blocklist::Blocklist;
pub(crate) use self::destination::{Destination, is_private_address};
pub use self::domains::{
    add_domain, domain, edit_domain, is_base_host, is_base_host_isolated, list_domains, remove_domain,
};
pub(crate) use self::domains::{remove_denied_fallbacks, set_fallback};
pub use self::preview::{RulePreview, preview_rule};
pub(crate) use self::registry::Registry;
#[cfg(test)]
pub(crate) use self::registry::WholeRegistry;
pub use self::registry::{Action, Domain, Rule};
pub use self::registry_writes::adopt_registry_entry;
pub(crate) use self::registry_writes::store_webhooks;
pub(crate) use self::rules::change_rule;
pub use self::rules::{delete_rule, list_rules, parse_domain as parse_rule_domain, set_rule};
pub use self::settings::Policy;
