//! The control port: the JSON API, the dashboard, and the routes for health and metrics. It runs on a thread of its own.
//!
//! It translates between HTTP and `shunt_service`. `port` accepts connections, `dispatcher` answers a request here or
//! forwards it to the primary, `auth` identifies its caller, and a handler in `api` calls one use case.

mod api;
mod app;
mod auth;
mod cors;
mod dashboard;
mod dispatcher;
mod forward;
mod http;
mod monitoring;
mod openapi;
mod port;
mod qr_image;
mod routes;
mod short_url;
mod usage;

pub use api::{LoggedClicks, stored_answer_renderer};
pub use app::{Api, ApiConfig, ApiGuard, Counting};
pub use auth::AdminKeys;
pub use monitoring::ServerMetrics;
pub use port::{Control, ControlConfig, TlsListener};
pub use short_url::BaseUrl;
pub use shunt_service::cdn::AddedClicks;
