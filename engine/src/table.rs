//! The writer's end of the table, and the readers' end.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use bytes::Bytes;

use crate::shards::Shards;
use crate::view::View;
use crate::wire::Malformed;

/// The latest published view. Hold it for one batch of work, never across a wait.
pub type ViewGuard = Guard<Arc<View>>;

#[derive(Clone)]
pub struct Reader(Arc<ArcSwap<View>>);

impl Reader {
    /// Takes no lock. Only a thread's first call allocates.
    #[inline]
    pub fn load(&self) -> ViewGuard {
        self.0.load()
    }
}

pub struct Table {
    view: View,
    /// Absent until someone reads, so that recovery and import change the view in place.
    published: Option<Reader>,
    /// Views that a reader may still hold. The writer drops them last, so no worker frees memory or unmaps a file.
    retired: Vec<Arc<View>>,
}

impl Table {
    pub fn new(view: View) -> Self {
        Self { view, published: None, retired: Vec::new() }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn reader(&mut self) -> Reader {
        self.published.get_or_insert_with(|| Reader(Arc::new(ArcSwap::from_pointee(self.view.clone())))).clone()
    }

    /// Applies a log record and publishes it, whole, to every reader. After an error the table must not be used.
    pub fn apply(&mut self, payload: &Bytes) -> Result<(), Malformed> {
        self.view.apply(payload)?;
        self.publish();
        Ok(())
    }

    /// Returns the view to [`View::fold`]. Changes go on meanwhile; one fold runs at a time.
    pub fn begin_fold(&mut self) -> View {
        self.view.delta.freeze();
        self.view.clone()
    }

    pub fn finish_fold(&mut self, shards: Shards) {
        self.view.shards = Arc::new(shards);
        self.view.delta.drop_frozen();
        self.publish();
    }

    pub fn abandon_fold(&mut self) {
        self.view.delta.thaw();
    }

    /// Frees the old views that readers have let go. Publishing does this too.
    pub fn reclaim(&mut self) {
        self.retired.retain(|view| Arc::strong_count(view) > 1);
    }

    fn publish(&mut self) {
        if let Some(Reader(published)) = &self.published {
            self.retired.push(published.swap(Arc::new(self.view.clone())));
            self.reclaim();
        }
    }
}
