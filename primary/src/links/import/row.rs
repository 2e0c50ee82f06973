//! One link of an imported list. A row is valid once it is made.

use serde::{Deserialize, Serialize};
use shunt_engine::slots::Slot;
use shunt_engine::{Code, Host, Key, Link, Pattern, QueryNames, Rules, Status, Target, View};
use utoipa::ToSchema;

use super::details::ImportDetails;
use crate::caller::Id;
use crate::error::Error;
use crate::links::address::{parse_target, parse_target_of_any_scheme};
use crate::links::fields::FieldValues;
use crate::links::link::Details;
use crate::links::mint::derived;
use crate::links::smart;
use crate::links::words::{is_fit_to_mint, is_internal, is_reserved};
use crate::policy::Policy;

/// The rules that every list sets.
// They are apart from the details so that a plain row needs no allocation for them. No new field belongs here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRules {
    #[schema(value_type = u16, minimum = 301, maximum = 410)]
    pub redirect_status: Status,
    pub forward_query: bool,
    pub ignore_case: bool,
    pub pattern: bool,
}

impl ImportRules {
    pub(super) fn of(rules: &Rules) -> Self {
        Self {
            redirect_status: rules.status,
            forward_query: rules.forward_query,
            ignore_case: rules.ignore_case,
            pattern: rules.pattern_rank.is_some(),
        }
    }

    /// Returns `rules` with these in their places.
    pub(super) fn applied_to(self, rules: Rules, pattern_rank: Option<u64>) -> Rules {
        Rules {
            status: self.redirect_status,
            forward_query: self.forward_query,
            ignore_case: self.ignore_case,
            pattern_rank,
            ..rules
        }
    }

    /// Moves the rules that `values` gives out of it, and keeps the others as they are.
    pub fn overridden_by(self, values: &mut FieldValues) -> Self {
        Self {
            redirect_status: values.redirect_status.take().unwrap_or(self.redirect_status),
            forward_query: values.forward_query.take().unwrap_or(self.forward_query),
            ignore_case: values.ignore_case.take().unwrap_or(self.ignore_case),
            pattern: values.pattern.take().unwrap_or(self.pattern),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "WireRow", into = "WireRow")]
pub struct ImportRow {
    pub(super) source: Source,
    pub(super) target: Target,
    pub(super) rules: ImportRules,
    /// The details are boxed, because the rows of the longest lists have none.
    pub(super) details: Option<Box<ImportDetails>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Source {
    Given(Key),
    /// The row has no code, and gets one on this host.
    ToMint(Option<Host>),
}

/// Why a row cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum InvalidRow {
    #[error("the path {0}")]
    Path(String),
    #[error("the target {0}")]
    Target(String),
    #[error("the source is not a valid pattern")]
    Pattern,
    #[error("the source is under `/_/`, which is reserved")]
    Reserved,
    #[error("the target is the source, which would be a loop")]
    Loop,
    #[error(transparent)]
    Field(Box<Error>),
}

impl ImportRow {
    /// Makes a row whose target is an `http` or `https` address, or a path. A row with no code gets one when it is
    /// imported.
    pub fn new(host: Option<Host>, code: Option<Code>, target: &str, rules: ImportRules) -> Result<Self, InvalidRow> {
        let target = if rules.redirect_status.is_redirect() {
            parse_target(target).map_err(InvalidRow::Target)?
        } else {
            Target::none()
        };
        Self::from_parts(host, code, target, rules)
    }

    /// Like [`ImportRow::new`], but the target may have any scheme, as in an export. The writer then judges the scheme.
    pub fn with_any_scheme(
        host: Option<Host>,
        code: Option<Code>,
        target: &str,
        rules: ImportRules,
    ) -> Result<Self, InvalidRow> {
        if !rules.redirect_status.is_redirect() {
            return Self::new(host, code, target, rules);
        }
        let target = parse_target_of_any_scheme(target).map_err(InvalidRow::Target)?;
        Self::from_parts(host, code, target, rules)
    }

    #[inline]
    fn from_parts(
        host: Option<Host>,
        code: Option<Code>,
        target: Target,
        rules: ImportRules,
    ) -> Result<Self, InvalidRow> {
        if rules.pattern && code.as_ref().is_none_or(|code| Pattern::detect(code) != Ok(true)) {
            return Err(InvalidRow::Pattern);
        }
        let Some(code) = code else { return Ok(Self { source: Source::ToMint(host), target, rules, details: None }) };
        let key = Key { host, code };
        if is_internal(&key.code) {
            Err(InvalidRow::Reserved)
        } else if rules.redirect_status.is_redirect() && target.leads_back_to(&key) && target.unusual_port().is_none() {
            Err(InvalidRow::Loop)
        } else {
            Ok(Self { source: Source::Given(key), target, rules, details: None })
        }
    }

    /// Validates the fields and gives them to the row. Whether the row is a pattern was settled when it was made.
    pub fn with_details(self, mut values: FieldValues) -> Result<Self, InvalidRow> {
        let rules = ImportRules { pattern: self.rules.pattern, ..self.rules.overridden_by(&mut values) };
        let details = ImportDetails::checked(values).map_err(|error| InvalidRow::Field(error.into()))?;
        Ok(Self { rules, details: Some(details.into()), ..self })
    }

    /// Gives the row's link to this account.
    pub fn owned_by(mut self, owner: Id) -> Self {
        self.details.get_or_insert_default().set_owner(owner);
        self
    }

    /// Refuses what only the admin may import. `own_domains` are the domains that are the account's alone.
    pub fn check_for_account(&self, own_domains: &[Host], policy: &Policy) -> Result<(), String> {
        let is_on_own_domain = self.host().is_some_and(|host| own_domains.contains(host));
        let details = self.details().cloned().unwrap_or_default();
        if self.rules.pattern {
            return Err("the source is a pattern, which only the admin may make".into());
        }
        if details.takedown.as_ref().is_some_and(Option::is_some) {
            return Err("the link was taken down, so only the admin may import it".into());
        }
        if details.sync.as_ref().is_some_and(Option::is_some) {
            return Err("the link belongs to a synced list, which only the admin may have".into());
        }
        if details.file.as_ref().is_some_and(Option::is_some) {
            return if is_on_own_domain {
                Ok(())
            } else {
                Err("a file needs a domain that is the account's alone".into())
            };
        }
        match self.key() {
            Some(key) if is_reserved(&key.code, is_on_own_domain, policy) => Err(format!("{key} is reserved")),
            _ => Ok(()),
        }
    }

    /// Lists every target of the row.
    pub fn targets(&self) -> Vec<Target> {
        let extensions = self.details().map(|details| details.extensions()).unwrap_or_default();
        smart::all_targets(self.rules.redirect_status.is_redirect().then_some(&self.target), &extensions)
    }

    pub fn key(&self) -> Option<&Key> {
        match &self.source {
            Source::Given(key) => Some(key),
            Source::ToMint(_) => None,
        }
    }

    /// A row with no code belongs to the slot of the first code that it could get.
    pub(super) fn slot(&self, view: &View, mint_key: [u8; 32], policy: &Policy) -> Slot {
        self.key().map_or_else(|| derived_slot(view, mint_key, policy, &self.target), |key| view.slot_of(&key.code))
    }

    /// Returns the names of the source's parameters. An account's link has none, whatever its code.
    #[inline]
    pub fn query_names(&self) -> Option<QueryNames> {
        QueryNames::of(&self.key()?.code).filter(|_| !self.rules.pattern && self.owner() == Id::ADMIN)
    }

    pub fn owner(&self) -> Id {
        self.details().map_or(Id::ADMIN, ImportDetails::owner)
    }

    pub fn host(&self) -> Option<&Host> {
        match &self.source {
            Source::Given(Key { host, .. }) | Source::ToMint(host) => host.as_ref(),
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether its link gives every visitor the same answer, for good.
    pub fn answers_all_alike(&self) -> bool {
        let link = self.details.as_deref().map(|given| {
            let mut rules = Rules::default();
            let mut details = Details::default();
            given.apply(&mut rules, &mut details);
            (rules, details)
        });
        link.is_none_or(|(rules, details)| {
            !rules.disabled && rules.starts_at.or(rules.expires_at).is_none() && details.extensions.is_empty()
        })
    }

    pub fn set_target(&mut self, target: Target) {
        self.target = target;
    }

    pub fn rules(&self) -> ImportRules {
        self.rules
    }

    pub fn details(&self) -> Option<&ImportDetails> {
        self.details.as_deref()
    }

    /// Estimates the row's size in bytes. A batch within its maximum weight fits the API's limits, however it is
    /// escaped.
    #[inline]
    pub fn weight(&self) -> usize {
        let code = self.key().map_or(0, |key| key.code.as_str().len());
        let details = self.details().map_or(0, ImportDetails::weight);
        self.target.as_str().len() + code + details
    }

    /// Returns the link that the row makes, as far as visitors can tell, or `None` if it has no code yet.
    pub fn as_link(&self, serial: u64) -> Option<Link> {
        let mut rules = self.rules.applied_to(Rules::default(), self.rules.pattern.then_some(serial));
        if let Some(details) = &self.details {
            details.apply(&mut rules, &mut Details::default());
        }
        Some(Link { key: self.key()?.clone(), target: self.target.clone(), rules, serial, details: Vec::new() })
    }
}

/// Returns the slot of the first code that a row with this target and no code could get.
pub(super) fn derived_slot(view: &View, mint_key: [u8; 32], policy: &Policy, target: &Target) -> Slot {
    let code = derived(mint_key, target).find(|code| is_fit_to_mint(code, policy));
    view.slot_of(&code.expect("the sequence of codes is endless"))
}

// A row as the import route takes it, and as one group sends it to another.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ImportRow)]
pub(super) struct WireRow {
    #[schema(value_type = Option<String>)]
    domain: Option<Host>,
    path: Option<String>,
    long_url: String,
    #[serde(default)]
    rules: ImportRules,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Box<ImportDetails>>,
}

impl From<ImportRow> for WireRow {
    fn from(row: ImportRow) -> Self {
        let (domain, path) = match row.source {
            Source::Given(key) => (key.host, Some(key.code.to_url_path())),
            Source::ToMint(host) => (host, None),
        };
        Self { domain, path, long_url: row.target.as_str().to_owned(), rules: row.rules, details: row.details }
    }
}

impl TryFrom<WireRow> for ImportRow {
    type Error = InvalidRow;

    fn try_from(row: WireRow) -> Result<Self, InvalidRow> {
        let code = row.path.as_deref().map(Code::from_path).transpose();
        let code = code.map_err(|problem| InvalidRow::Path(problem.to_string()))?;
        match row.details {
            None => Self::new(row.domain, code, &row.long_url, row.rules),
            Some(details) => {
                Self::with_any_scheme(row.domain, code, &row.long_url, row.rules)?.with_details(details.into_values())
            }
        }
    }
}
