//! Asks an outside service whether targets are harmful.

mod hook;
mod recheck;
mod safe_browsing;

use std::time::{Duration, Instant};

use shunt_engine::Target;

pub use self::hook::Hook;
pub(crate) use self::recheck::Recheck;
pub use self::safe_browsing::SafeBrowsing;
use crate::error::Error;

pub trait Reputation: Send + Sync {
    /// Fills in the threat that each address poses. It gives up at `deadline`; what it has found by then still counts.
    fn check(&self, addresses: &[&str], deadline: Instant, threats: &mut [Option<String>]) -> Result<(), String>;
}

/// The services, and what to do when one fails.
#[derive(Default)]
pub struct Screen {
    pub services: Vec<Box<dyn Reputation>>,
    /// For one request, over all services.
    pub time_limit: Duration,
    /// Whether a link that cannot be checked is refused.
    pub fail_closed: bool,
}

impl Screen {
    /// A verdict for each target. It blocks, until `deadline` at most.
    pub fn judge(&self, targets: &[&Target], deadline: Instant) -> Vec<Result<(), Error>> {
        let (threats, failure) = self.threats(targets, deadline);
        if let Some(failure) = &failure {
            tracing::warn!("a reputation check failed: {failure}");
        }
        let verdict = |(threat, target): (Option<String>, &&Target)| match threat {
            Some(why) => Err(Error::Refused(why)),
            None if failure.is_some() && self.fail_closed && is_checked(target) => Err(Error::Unchecked),
            None => Ok(()),
        };
        threats.into_iter().zip(targets).map(verdict).collect()
    }

    /// What is known against each target, as the rest of a sentence about it, and why that may not be all.
    pub(crate) fn threats(&self, targets: &[&Target], deadline: Instant) -> (Vec<Option<String>>, Option<String>) {
        let addresses: Vec<&str> =
            targets.iter().filter(|target| is_checked(target)).map(|target| target.as_str()).collect();
        let (mut threats, mut failure) = (vec![None; targets.len()], None);
        for service in self.services.iter().filter(|_| !addresses.is_empty()) {
            let mut found = vec![None; addresses.len()];
            failure = service.check(&addresses, deadline, &mut found).err().or(failure);
            let slots = threats.iter_mut().zip(targets).filter(|(_, target)| is_checked(target));
            for ((slot, _), threat) in slots.zip(found) {
                *slot = slot.take().or(threat.map(|threat| format!("is reported as harmful: {threat:.200}")));
            }
        }
        (threats, failure)
    }
}

fn is_checked(target: &Target) -> bool {
    !target.as_str().starts_with('/')
}

fn time_left(deadline: Instant) -> Result<Duration, String> {
    deadline.checked_duration_since(Instant::now()).ok_or_else(|| "the time limit passed".into())
}
