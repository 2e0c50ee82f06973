//! Tells threads to end.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Its clones are the same signal.
#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    pub fn set(&self) {
        *self.0.0.lock().expect("no holder panics") = true;
        self.0.1.notify_all();
    }

    pub fn is_set(&self) -> bool {
        *self.0.0.lock().expect("no holder panics")
    }

    /// Returns whether to go on.
    pub fn pause(&self, length: Duration) -> bool {
        let stopped = self.0.0.lock().expect("no holder panics");
        !*self.0.1.wait_timeout_while(stopped, length, |stopped| !*stopped).expect("no holder panics").0
    }
}
