//! Locking. A panic on any thread here ends the process, so poisoning carries no information.

use std::sync::{LockResult, PoisonError};

pub trait Unpoisoned<T> {
    fn unpoisoned(self) -> T;
}

impl<T> Unpoisoned<T> for LockResult<T> {
    fn unpoisoned(self) -> T {
        self.unwrap_or_else(PoisonError::into_inner)
    }
}
