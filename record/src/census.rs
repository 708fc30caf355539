//! Counts dispatches in flight, in a way that no path can forget to undo.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
pub struct Census(Arc<AtomicUsize>);

/// Counted until dropped.
pub struct Member {
    count: Arc<AtomicUsize>,
    pub is_first: bool,
}

impl Census {
    pub fn join(&self) -> Member {
        Member { count: self.0.clone(), is_first: self.0.fetch_add(1, SeqCst) == 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.0.load(SeqCst) == 0
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.count.fetch_sub(1, SeqCst);
    }
}
