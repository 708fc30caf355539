//! Sharing between threads.

use std::sync::{LockResult, PoisonError};

/// Keeps a value that threads write often out of the cache lines of those that they only read.
#[derive(Default)]
#[repr(align(128))]
pub struct OwnLine<T>(pub T);

/// A panic on any thread here ends the process, so poisoning carries no information.
pub trait Unpoisoned<T> {
    fn unpoisoned(self) -> T;
}

impl<T> Unpoisoned<T> for LockResult<T> {
    fn unpoisoned(self) -> T {
        self.unwrap_or_else(PoisonError::into_inner)
    }
}
