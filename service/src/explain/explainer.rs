//! Answers visits with a protocol handler of its own, which has no socket and counts nothing.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use shunt_engine::limits::REDIRECT_HOPS;
use shunt_engine::{DomainId, Host, Reader};
use shunt_groups::routing::TableRouter;
use shunt_primary::Error;
use shunt_server::{Arrival, Explanation, PortKind, Redirects, Router, Source};
use url::Url;

use super::visit::{Request, Visit};
use crate::context::Context;

const FETCH_PAUSE: Duration = Duration::from_millis(1);

pub struct Chain {
    /// There is at least one.
    pub steps: Vec<Step>,
    /// Whether a visitor would never arrive.
    pub is_loop: bool,
}

pub struct Step {
    pub url: String,
    pub answer: Explanation,
    pub rule: Option<RuleOrigin>,
}

#[derive(Clone)]
pub struct RuleOrigin {
    pub ruleset: String,
    pub number: String,
    pub file: Option<String>,
    pub line: Option<u64>,
}

pub(crate) struct Explainer {
    redirects: Redirects<TableRouter>,
    table: Reader,
    base_url: Url,
    /// It is unset once a group has not answered in time, so that many visits do not each wait for it.
    may_wait: bool,
    /// The rules by their serials. They are read when the first rule answers.
    rules: Option<HashMap<u64, RuleOrigin>>,
}

impl Explainer {
    pub async fn run<T: Send + 'static>(
        context: &Context,
        work: impl FnOnce(&mut Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        context
            .run_blocking(|backend| {
                let base_url = backend.primary.policy().base_url.as_deref().and_then(|url| Url::parse(url).ok());
                work(&mut Self {
                    redirects: (backend.new_redirects)(),
                    table: backend.primary.reads().table.clone(),
                    base_url: base_url.ok_or_else(|| Error::invalid("url", "cannot be explained with no base URL"))?,
                    may_wait: true,
                    rules: None,
                })
            })
            .await
    }

    /// Asks other groups for the links of all these visits at once.
    pub fn prefetch(&mut self, visits: &[Visit]) {
        if self.table.load().map().is_some() {
            for request in visits.iter().filter_map(|visit| Request::new(visit, &self.base_url).ok()) {
                self.redirects.explain(&request.head(), &arrival_of(&request), true);
            }
        }
    }

    pub fn answer(&mut self, visit: &Visit) -> Result<Explanation, Error> {
        Ok(self.answer_request(&Request::new(visit, &self.base_url)?))
    }

    pub fn follow(&mut self, visit: Visit) -> Result<Chain, Error> {
        let mut request = Request::new(&visit, &self.base_url)?;
        let mut steps = Vec::<Step>::new();
        loop {
            let answer = self.answer_request(&request);
            let next = answer.location.as_ref().and_then(|location| request.after_redirect(answer.status, location));
            let rule = if let Source::Rule(serial) = answer.source { self.rule(serial) } else { None };
            steps.push(Step { url: request.url(), answer, rule });
            if next.is_some() && steps.len() > REDIRECT_HOPS {
                return Ok(Chain { steps, is_loop: true });
            }
            let Some(next) = next.filter(|next| self.is_served_here(&next.host, &request.host)) else {
                return Ok(Chain { steps, is_loop: false });
            };
            if steps.iter().any(|step| step.url == next.url()) {
                return Ok(Chain { steps, is_loop: true });
            }
            request = next;
        }
    }

    fn answer_request(&mut self, request: &Request) -> Explanation {
        let deadline = Instant::now() + Duration::from_millis(TableRouter::MAX_WAIT_MS.into());
        loop {
            if let Some(answer) = self.redirects.explain(&request.head(), &arrival_of(request), self.may_wait) {
                return answer;
            }
            self.may_wait = Instant::now() < deadline;
            std::thread::sleep(FETCH_PAUSE);
        }
    }

    /// Nothing says which names lead here. So this takes the base URL, the hosts of links and domains, and the host
    /// that was just asked, with or without `www.`.
    fn is_served_here(&self, authority: &str, last_authority: &str) -> bool {
        let site = |authority: &str| Host::new(authority.strip_prefix("www.").unwrap_or(authority)).ok();
        let port = |authority: &str| authority.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        let is_same = |other: &str| site(authority) == site(other) && port(authority) == port(other);
        is_same(last_authority)
            || is_same(self.base_url.authority())
            || self.table.load().domain_of(authority.as_bytes()) != DomainId::ANY
    }

    fn rule(&mut self, serial: u64) -> Option<RuleOrigin> {
        let rules = self.rules.get_or_insert_with(|| {
            let mut rules = HashMap::new();
            for ruleset in self.table.load().rulesets().iter() {
                // Of two rules that match the same visits, the first answers.
                for counted in ruleset.counted_rules(&ruleset.definition()) {
                    rules.entry(counted.serial).or_insert_with(|| RuleOrigin {
                        ruleset: ruleset.name().into(),
                        number: counted.number,
                        file: counted.file.map(str::to_owned),
                        line: counted.rule.line,
                    });
                }
            }
            rules
        });
        rules.get(&serial).cloned()
    }
}

fn arrival_of(request: &Request) -> Arrival {
    Arrival { peer: Ipv4Addr::LOCALHOST.into(), port: if request.is_https { PortKind::Tls } else { PortKind::Plain } }
}
