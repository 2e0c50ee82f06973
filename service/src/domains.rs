//! Adds and changes domains, for the admin and for accounts.

use serde::{Deserialize, Serialize};
use shunt_engine::{Host, Target};
use shunt_groups::call::{Call, CallKind};
use shunt_primary::links::{self, HostlessCount};
use shunt_primary::{Caller, Domain, Error, Refusal, Resource, accounts, policy};

use crate::context::Context;
use crate::routing::{self, AnswerHere, GroupAnswer};
use crate::{dns, files, reputation};

/// What is `None` stays as it is.
pub struct DomainEdit {
    pub isolated: Option<bool>,
    pub fallback: Option<Option<Target>>,
}

/// An account sees only the domains that it has been given.
pub fn list(context: &Context, caller: &Caller) -> Result<Vec<Domain>, Error> {
    let mut domains = policy::list_domains(context.reads());
    if !caller.is_admin() {
        let given = accounts::get(context.reads(), caller.account)?.domains;
        domains.retain(|domain| given.contains(&domain.host));
    }
    Ok(domains)
}

pub fn get(context: &Context, caller: &Caller, host: &Host) -> Result<Domain, Error> {
    if !caller.is_admin() && !accounts::get(context.reads(), caller.account)?.domains.contains(host) {
        return Err(Refusal::NotFound(Resource::Domain).into());
    }
    policy::domain(context.reads(), host)
}

/// An account must have put its challenge into the DNS.
pub async fn add(context: &Context, caller: Caller, domain: Domain) -> Result<Domain, Error> {
    if caller.is_admin() {
        return context.write_config(move |changes| policy::add_domain(changes, &caller, domain)).await;
    }
    if !domain.isolated {
        return Err(only_admin_isolates());
    }
    let leads_to_itself = |target: &Target| target.host() == Some(domain.host.as_str().as_bytes());
    if domain.fallback.as_ref().is_some_and(leads_to_itself) {
        return Err(Refusal::TargetDenied("leads back into shunt".into()).into());
    }
    // The proof comes before the other checks, so that only a domain's owner learns whether it is here already.
    check_proof(context, &caller, &domain.host).await?;
    accounts::check_claimable(context.reads(), &domain.host)?;
    check_fallback(context, &caller, domain.fallback.as_ref()).await?;
    context.write_config(move |changes| accounts::claim_domain(changes, &caller, domain)).await
}

pub async fn edit(context: &Context, caller: Caller, host: Host, edit: DomainEdit) -> Result<Domain, Error> {
    if !caller.is_admin() {
        context.check_speaks_for(&caller, &host).await?;
        if edit.isolated == Some(false) {
            return Err(only_admin_isolates());
        }
        check_fallback(context, &caller, edit.fallback.as_ref().and_then(Option::as_ref)).await?;
    }
    let apply = move |domain: &mut Domain| {
        domain.isolated = edit.isolated.unwrap_or(domain.isolated);
        domain.fallback = edit.fallback.unwrap_or(domain.fallback.take());
    };
    context.write_config(move |changes| policy::edit_domain(changes, &caller, &host, apply)).await
}

/// The domain's links stay, but its files go.
pub async fn remove(context: &Context, caller: Caller, host: Host) -> Result<(), Error> {
    policy::domain(context.reads(), &host)?;
    match files::delete_all(context, caller, &host).await {
        // A domain can be removed while a group is away.
        Err(error) if error.is_outage() => {
            tracing::warn!("{} may still have files; delete those later: {error}", host.as_str())
        }
        deleted => deleted?,
    }
    context.write_config(move |changes| policy::remove_domain(changes, &caller, &host)).await
}

/// Counts the links that an isolated domain keeps from answering on it.
pub async fn count_hostless(context: &Context) -> Result<HostlessCount, Error> {
    if context.may_have_first_release() {
        return Ok(HostlessCount { links: 0, is_partial: true });
    }
    let counts = routing::ask_all(context, CountHostless).await?;
    Ok(HostlessCount {
        links: counts.value.iter().map(|count| count.links).sum(),
        is_partial: !counts.missing_groups.is_empty() || counts.value.iter().any(|count| count.is_partial),
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CountHostless;

impl Call for CountHostless {
    const KIND: CallKind = CallKind::CountHostless;
    type Answer = GroupAnswer<HostlessCount>;
}

impl AnswerHere for CountHostless {
    async fn answer(self, context: &Context) -> Result<Self::Answer, Error> {
        routing::read_own_slots(context, |backend| links::count_hostless(backend.primary.reads())).await
    }
}

async fn check_proof(context: &Context, caller: &Caller, host: &Host) -> Result<(), Error> {
    accounts::check_public_name(host)?;
    let challenge = accounts::challenge(context.reads(), caller.account, host);
    let record = format!("the TXT record `{}` with the value `{}`", challenge.name, challenge.value);
    let problem = match dns::has_text_record(&context.backend().dns_servers, &challenge.name, &challenge.value).await {
        Ok(true) => return Ok(()),
        Ok(false) => format!("is not proven to be yours; add {record}, and try again"),
        Err(cause) => {
            tracing::info!("cannot look up {}: {cause}", challenge.name);
            format!("could not be looked up in the DNS; check {record}, and try again")
        }
    };
    Err(Error::invalid("domain", problem))
}

async fn check_fallback(context: &Context, caller: &Caller, fallback: Option<&Target>) -> Result<(), Error> {
    let Some(target) = fallback.filter(|_| reputation::is_enabled(context)) else { return Ok(()) };
    reputation::ensure_allowed(context, caller, vec![target.clone()]).await
}

fn only_admin_isolates() -> Error {
    Refusal::Forbidden("only the admin may let other links answer on a domain".into()).into()
}
