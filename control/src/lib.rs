//! The control port: the JSON API and the health routes, on a tokio thread of its own.

mod auth;
mod body;
mod links;
mod port;
mod problem;
mod routes;
mod short_url;

pub use auth::AdminKeys;
pub use body::BODY_BYTES;
pub use port::{Config, Control};
pub use short_url::BaseUrl;
