//! Decides, on the primary, which domain gets a certificate next.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use shunt_replicator::Node;
use shunt_runtime::unix_now;

use crate::acme::{self, Acme};
use crate::certificate::Certificate;
use crate::error::Error;
use crate::mirror::ACCOUNT;
use crate::store::Certificates;

/// Each pause is four times the last. Let's Encrypt allows a host five failures in an hour.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 3600);
/// For a new account's thumbprint to reach the other nodes, any of which may get the challenge.
const SPREADING: Duration = Duration::from_secs(3);

pub(crate) struct Issuer {
    acme: Acme,
    certificates: Arc<Certificates>,
    /// Each host that has failed, with its last pause and the end of that.
    failures: HashMap<String, (Duration, Instant)>,
}

impl Issuer {
    pub fn new(acme: Acme, certificates: Arc<Certificates>) -> Self {
        Self { acme, certificates, failures: HashMap::new() }
    }

    pub fn forget_failures(&mut self) {
        self.failures.clear();
    }

    /// Makes at most one change, and returns whether it tried to. `account` is as the log has it.
    pub async fn step(&mut self, node: &Node, account: &str) -> Result<bool, Error> {
        let tried = self.make_change(node, account).await;
        self.certificates.acme_failing_domains.store(self.failures.len() as u64, Ordering::Relaxed);
        tried
    }

    async fn make_change(&mut self, node: &Node, account: &str) -> Result<bool, Error> {
        let Some(domains) = node.domains_if_primary() else {
            self.forget_failures();
            return Ok(false);
        };
        let (given, issued) = (self.certificates.given.load_full(), self.certificates.issued.load_full());
        let added: HashSet<&str> = domains.iter().map(|domain| domain.host.as_str()).collect();
        let wanted: HashSet<&str> = added.iter().copied().filter(|host| is_name(host) && !given.covers(host)).collect();
        self.failures.retain(|host, _| wanted.contains(host.as_str()));
        // One that a file here covers stays while it lasts, as other nodes may lack the file.
        let is_needless = |(host, held): &(&String, &Certificate)| {
            !added.contains(host.as_str()) || given.covers(host) && held.has_expired()
        };
        if let Some((host, _)) = issued.iter().find(is_needless) {
            node.set_credential(host.clone(), String::new()).await?;
            tracing::info!("dropped the certificate for {host}");
            return Ok(true);
        }
        let rests = |host: &&str| self.failures.get(*host).is_some_and(|&(_, until)| Instant::now() < until);
        let due = wanted.into_iter().filter(|host| !rests(host)).map(|host| (issued.get(host), host));
        let due = due.map(|(held, host)| (held.map_or(0, Certificate::renewal_time), host));
        // Renewals go first, so that a long row of new domains lets no certificate expire.
        let next = due.filter(|&(at, _)| at <= unix_now()).min_by_key(|&(at, host)| (at == 0, at, host));
        let Some((_, host)) = next else { return Ok(false) };
        if let Err(error) = self.obtain(node, account, host).await {
            let pause = self.failures.get(host).map_or(FIRST_PAUSE, |(last, _)| LONGEST_PAUSE.min(4 * *last));
            self.failures.insert(host.to_owned(), (pause, Instant::now() + pause));
            self.certificates.acme_failures.fetch_add(1, Ordering::Relaxed);
            let authority = &self.acme.directory_url;
            tracing::warn!(
                "no certificate for {host} from {authority}: {error}; trying again in {pause:?}, or at SIGHUP"
            );
        }
        Ok(true)
    }

    /// With no account yet, it only makes one.
    async fn obtain(&mut self, node: &Node, account: &str, host: &str) -> Result<(), Error> {
        let Some(account) = self.acme.resume(account).await? else {
            node.set_credential(ACCOUNT.into(), self.acme.register().await?).await?;
            tokio::time::sleep(if node.has_others() { SPREADING } else { Duration::ZERO }).await;
            return Ok(());
        };
        let ordered = acme::order(&account, host).await;
        if let Err(Error::NoAccount) = ordered {
            node.set_credential(ACCOUNT.into(), String::new()).await?;
        }
        let pem = ordered?;
        let certificate = Certificate::from_pem(pem.as_bytes(), pem.as_bytes()).map_err(Error::Authority)?;
        node.set_credential(host.into(), pem).await?;
        // Or it would be ordered again and again.
        if certificate.renewal_time() <= unix_now() {
            return Err(Error::Authority("the new one is due for renewal already; is the clock right?".into()));
        }
        tracing::info!("got a certificate for {host}");
        self.failures.remove(host);
        Ok(())
    }
}

fn is_name(host: &str) -> bool {
    !host.starts_with('[') && host.parse::<IpAddr>().is_err()
}
