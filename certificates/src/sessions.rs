//! The TLS sessions of early data, each of which can be resumed only once.
//!
//! rustls's own cache searches all its keys whenever one is taken, which in a full cache costs more than a handshake.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rustls::server::StoresServerSessions;

const KEPT_SESSIONS: usize = 100_000;

/// Keeps the latest sessions that it was given.
pub(crate) struct SessionCache {
    limit: usize,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    by_key: HashMap<Arc<[u8]>, Box<[u8]>>,
    /// It also has the keys of sessions that have been taken.
    oldest_first: VecDeque<Arc<[u8]>>,
}

impl SessionCache {
    /// There is one for the process, so that sessions outlast a reload.
    pub fn of_process() -> Arc<Self> {
        static CACHE: LazyLock<Arc<SessionCache>> = LazyLock::new(|| Arc::new(SessionCache::new(KEPT_SESSIONS)));
        Arc::clone(&CACHE)
    }

    fn new(limit: usize) -> Self {
        Self { limit, sessions: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StoresServerSessions for SessionCache {
    fn put(&self, key: Vec<u8>, session: Vec<u8>) -> bool {
        let key: Arc<[u8]> = key.into();
        let mut sessions = self.lock();
        if sessions.oldest_first.len() == self.limit
            && let Some(oldest) = sessions.oldest_first.pop_front()
        {
            sessions.by_key.remove(&oldest);
        }
        sessions.oldest_first.push_back(Arc::clone(&key));
        sessions.by_key.insert(key, session.into());
        true
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.lock().by_key.get(key).map(|session| session.to_vec())
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.lock().by_key.remove(key).map(Vec::from)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

/// The sessions hold secrets, so they are not shown.
impl fmt::Debug for SessionCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionCache").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_taken_once_and_only_the_latest_are_kept() {
        let cache = SessionCache::new(3);
        for number in 0..5 {
            cache.put(vec![number], vec![10 + number]);
        }
        assert_eq!(cache.get(&[3]), Some(vec![13]));
        let take_all = || Vec::from_iter((0..5).filter_map(|number| cache.take(&[number])));
        assert_eq!(take_all(), [[12], [13], [14]]);
        assert!(take_all().is_empty());
    }
}
