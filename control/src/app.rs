//! The state of the API, which comes and goes with the node's data.

use std::convert::Infallible;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use shunt_primary::{Rate, Reads};
use shunt_service::cluster::Cluster;
use shunt_service::sign_in::SignInConfig;
use shunt_service::{Context, Service};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::auth::Authenticator;
use crate::short_url::BaseUrl;

/// The total size of the batches that are parsed and not yet answered. Their links then stay in the processor's cache.
const BATCH_BYTES_IN_FLIGHT: usize = 400 << 10;

pub struct ApiConfig {
    pub service: Service,
    /// It is `None` for a command that opens the data for a moment.
    pub cluster: Option<Cluster>,
    pub base_url: BaseUrl,
    /// The rate of wrong keys from one address. Past it a wrong key gets 429 in place of 401. A valid key is never held back.
    pub failed_key_rate: Rate,
    /// It is `None` if there is no identity provider.
    pub sign_in: Option<Arc<SignInConfig>>,
    pub counting: Counting,
}

/// What this node's redirect port counts.
#[derive(Clone, Copy)]
pub struct Counting {
    pub clicks: bool,
    pub countries: bool,
}

/// Holds the API's state while the data is open. An edge never has it.
#[derive(Clone, Default)]
pub struct Api(Arc<ArcSwapOption<ApiState>>);

/// Dropping it closes the API.
pub struct ApiGuard(Api);

pub(crate) struct ApiState {
    pub service: Service,
    pub cluster: Option<Cluster>,
    pub base_url: BaseUrl,
    pub authenticator: Authenticator,
    pub sign_in: Option<Arc<SignInConfig>>,
    pub counting: Counting,
    batch_bytes: Semaphore,
}

/// What a handler works with.
#[derive(Clone)]
pub(crate) struct App {
    pub context: Context,
    pub state: Arc<ApiState>,
}

impl Api {
    pub fn open(&self, config: ApiConfig) -> ApiGuard {
        self.0.store(Some(Arc::new(ApiState {
            service: config.service,
            cluster: config.cluster,
            base_url: config.base_url,
            authenticator: Authenticator::new(config.failed_key_rate),
            sign_in: config.sign_in,
            counting: config.counting,
            batch_bytes: Semaphore::new(BATCH_BYTES_IN_FLIGHT),
        })));
        ApiGuard(self.clone())
    }

    /// Starts work that does not come through the control port. Returns `None` while the data is closed.
    pub fn context(&self) -> Option<Context> {
        self.state().map(|state| state.service.context())
    }

    pub(crate) fn state(&self) -> Option<Arc<ApiState>> {
        self.0.load_full()
    }

    /// Returns `None` while the data is closed.
    pub(crate) fn start_request(&self) -> Option<App> {
        self.state().map(|state| App { context: state.service.context(), state })
    }
}

impl Drop for ApiGuard {
    fn drop(&mut self) {
        self.0.0.store(None);
    }
}

impl App {
    pub fn reads(&self) -> &Reads {
        self.context.reads()
    }

    pub fn base_url(&self) -> &BaseUrl {
        &self.state.base_url
    }

    /// Waits until a batch of this size may be parsed.
    pub async fn admit_batch(&self, bytes: usize) -> SemaphorePermit<'_> {
        let permits = bytes.min(BATCH_BYTES_IN_FLIGHT) as u32;
        self.state.batch_bytes.acquire_many(permits).await.expect("it is never closed")
    }
}

impl<S: Sync> FromRequestParts<S> for App {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.remove().expect("`routes::answer_keyed` adds it, and a handler takes it once"))
    }
}
