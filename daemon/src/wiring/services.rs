//! The services that need open data with a writer: the stats, the background jobs and the API.

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::Result;
use shunt_clicks::{ClickThreads, Clicks};
use shunt_control::{Api, ApiConfig, ApiGuard, BaseUrl, Counting, stored_answer_renderer};
use shunt_groups::net::ClusterNode;
use shunt_primary::{BackgroundJobs, Policy, Primary, Rate, ReputationChecker};
use shunt_service::cluster::Cluster;
use shunt_service::sign_in::SignInConfig;
use shunt_service::{RunningService, Service, ServiceConfig};

use super::{clicks, policy, sign_in, workers};
use crate::settings::Settings;
use crate::usage::UsageError;

const DEFAULT_FAILED_KEYS_PER_MINUTE: NonZero<u32> = NonZero::new(60).unwrap();
const DEFAULT_RECHECK_SECONDS: u64 = 86_400;

/// All that the services need except the data. A voter starts them again each time that its data is replaced.
pub struct ServicesConfig {
    settings: Arc<Settings>,
    policy: Policy,
    base_url: BaseUrl,
    reputation: Arc<ReputationChecker>,
    sign_in: Option<Arc<SignInConfig>>,
    /// The control port serves this. It has the routes that need data only while the services run.
    pub api: Api,
}

/// Dropping it stops the services, in the order of the fields.
pub struct RunningServices {
    pub clicks: Arc<Clicks>,
    _api: ApiGuard,
    _service: RunningService,
    _jobs: shunt_primary::RunningJobs,
    _click_threads: ClickThreads,
}

impl ServicesConfig {
    /// `redirects` is the address of the first redirect port, and `listeners` are those of all the ports.
    pub fn new(settings: Arc<Settings>, redirects: SocketAddr, listeners: Vec<SocketAddr>) -> Result<Self, UsageError> {
        let base_url = settings.base_url.clone().unwrap_or_else(|| BaseUrl::of_listener(redirects));
        let policy = policy::policy(&settings, &base_url, listeners)?;
        let reputation = Arc::new(policy::reputation_checker(&settings)?);
        let sign_in = sign_in::config(&settings)?.map(Arc::new);
        Ok(Self { settings, policy, base_url, reputation, sign_in, api: Api::default() })
    }

    /// `node` is `None` for a command that has opened the data with no server running.
    pub fn start(&self, primary: &Primary, node: Option<Arc<ClusterNode>>) -> Result<RunningServices> {
        let (clicks, click_threads) = match node {
            Some(_) => clicks::start_for_server(&self.settings, primary)?,
            None => clicks::start_for_command(&self.settings, primary)?,
        };
        primary.set_policy(&self.policy);
        let jobs = self.background_jobs(&clicks).start(primary)?;
        let (service, running_service) = Service::start(ServiceConfig {
            primary: primary.clone(),
            clicks: Arc::clone(&clicks),
            reputation: Arc::clone(&self.reputation),
            node: node.clone(),
            new_redirects: workers::explainer_factory(&self.settings, primary, node.as_deref())?,
            render_stored_answer: stored_answer_renderer(self.base_url.clone()),
            dns_servers: self.settings.dns_server.iter().flatten().map(|server| server.0).collect(),
        })?;
        let api = self.api.open(ApiConfig {
            service,
            cluster: node.map(Cluster::new),
            base_url: self.base_url.clone(),
            failed_key_rate: self.failed_key_rate(),
            sign_in: self.sign_in.clone(),
            counting: Counting {
                clicks: self.settings.clicks != Some(false),
                countries: self.settings.geoip.is_some(),
            },
        });
        Ok(RunningServices { clicks, _api: api, _service: running_service, _jobs: jobs, _click_threads: click_threads })
    }

    fn background_jobs(&self, clicks: &Arc<Clicks>) -> BackgroundJobs {
        let base_url = self.base_url.clone();
        BackgroundJobs {
            block_lists: self.settings.block_list.clone().unwrap_or_default(),
            reputation: Arc::clone(&self.reputation),
            recheck_seconds: self.settings.recheck_seconds.map_or(DEFAULT_RECHECK_SECONDS, u64::from),
            clicks: Arc::clone(clicks),
            short_url: Arc::new(move |key| base_url.short_url(key)),
        }
    }

    fn failed_key_rate(&self) -> Rate {
        let per_minute = self.settings.failed_keys_per_minute.unwrap_or(DEFAULT_FAILED_KEYS_PER_MINUTE);
        Rate { per_second: f64::from(per_minute.get()) / 60.0, burst: per_minute }
    }
}
