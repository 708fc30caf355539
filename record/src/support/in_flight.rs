//! Counts dispatches in flight, in a way that no path can forget to undo.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
pub struct InFlight(Arc<AtomicUsize>);

/// Counted until dropped.
pub struct InFlightGuard {
    count: Arc<AtomicUsize>,
    pub is_first: bool,
}

impl InFlight {
    pub fn add(&self) -> InFlightGuard {
        InFlightGuard { count: self.0.clone(), is_first: self.0.fetch_add(1, SeqCst) == 0 }
    }

    pub fn len(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.count.fetch_sub(1, SeqCst);
    }
}
