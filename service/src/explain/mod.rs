//! Says what a visit gets and why, to the end of its chain. It runs the code of the redirect port.

mod explainer;
mod visit;

use shunt_engine::Key;
use shunt_primary::{Caller, Error, Refusal, Resource, StoredLink};
use shunt_server::Source;

pub(crate) use self::explainer::Explainer;
pub use self::explainer::{Chain, RuleOrigin, Step};
pub use self::visit::Visit;
use crate::context::Context;
use crate::links;

pub struct Explained {
    pub chain: Chain,
    /// For each step that a link has answered, this has the link.
    pub links: Vec<Option<StoredLink>>,
}

/// An account learns only of its own links, so its chain ends before any other answer.
pub async fn explain(context: &Context, caller: &Caller, visit: Visit) -> Result<Explained, Error> {
    let mut chain = Explainer::run(context, move |explainer| explainer.follow(visit)).await?;
    let mut links = Vec::new();
    for step in &chain.steps {
        let link = match key_of(step) {
            Some(key) => links::get_stored(context, key).await?,
            None => None,
        };
        if !caller.is_admin() && link.as_ref().is_none_or(|link| link.details.owner != caller.account) {
            break;
        }
        links.push(link);
    }
    if links.is_empty() {
        return Err(Refusal::NotFound(Resource::Link).into());
    }
    chain.is_loop &= links.len() == chain.steps.len();
    chain.steps.truncate(links.len());
    Ok(Explained { chain, links })
}

/// Explains many visits at once, for the admin. It does not read the links' details.
pub async fn explain_all(context: &Context, visits: Vec<Visit>) -> Result<Vec<Result<Chain, Error>>, Error> {
    Explainer::run(context, |explainer| {
        explainer.prefetch(&visits);
        Ok(visits.into_iter().map(|visit| explainer.follow(visit)).collect())
    })
    .await
}

fn key_of(step: &Step) -> Option<Key> {
    if let Source::Link(key) = &step.answer.source { Some(key.clone()) } else { None }
}
