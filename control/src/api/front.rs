//! The figures of what fronts the data: the redirect port, the certificates and the settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use shunt_certificates::Certificates;
use shunt_server::meter::{DURATION_BOUNDS_US, Meters, STATUSES};

pub struct Front {
    pub meters: Meters,
    pub certificates: Arc<Certificates>,
    pub reload_failed: Arc<AtomicBool>,
}
