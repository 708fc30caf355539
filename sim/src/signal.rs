//! The runtime's signals.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use crate::abi::hsa::{HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT, HSA_SIGNAL_CONDITION_NE, amd_signal_t};
use crate::clock;
use crate::events::Events;
use crate::foreign::Foreign;

/// The threads that are in [`Signal::sleep`].
static SLEEPERS: AtomicUsize = AtomicUsize::new(0);

pub struct Signal(Foreign<amd_signal_t>);

impl Signal {
    /// # Safety
    ///
    /// The handle is zero, or that of a signal which lasts until it is dropped or completed.
    pub unsafe fn from_handle(handle: u64) -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe { Foreign::new(handle) }.map(Self)
    }

    pub fn value(&self) -> i64 {
        self.0.value.load(Ordering::Acquire)
    }

    pub fn meets(value: i64, condition: u32, wanted: i64) -> bool {
        match condition {
            HSA_SIGNAL_CONDITION_EQ => value == wanted,
            HSA_SIGNAL_CONDITION_NE => value != wanted,
            HSA_SIGNAL_CONDITION_LT => value < wanted,
            _ => value >= wanted,
        }
    }

    /// Returns early if the value is not `seen`, or when a packet completes the signal.
    pub fn sleep(&self, seen: i64, limit: Duration) {
        let limit = libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
        SLEEPERS.fetch_add(1, Ordering::SeqCst);
        futex(self.0.value.as_ptr(), libc::FUTEX_WAIT, seen as u32, Some(&limit));
        SLEEPERS.fetch_sub(1, Ordering::SeqCst);
    }

    pub fn complete(self, events: &Events, start_time: u64) {
        // The signal may be freed as soon as its value changes.
        let (value, event) = (self.0.value.as_ptr(), self.0.event_id);
        // SAFETY: a mailbox lies in the page of events, which lasts as long as the runtime.
        let mailbox = unsafe { Foreign::<AtomicU64>::new(self.0.event_mailbox_ptr) };
        self.0.start_ts.store(start_time, Ordering::Relaxed);
        self.0.end_ts.store(clock::now(), Ordering::Relaxed);
        self.0.value.fetch_sub(1, Ordering::SeqCst);
        if SLEEPERS.load(Ordering::SeqCst) != 0 {
            futex(value, libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
        if let Some(mailbox) = mailbox {
            mailbox.store(event.into(), Ordering::Relaxed);
            events.set(event);
        }
    }
}

fn futex(word: *const i64, operation: i32, value: u32, limit: Option<&libc::timespec>) {
    let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: neither waiting nor waking writes, and the kernel checks the addresses.
    unsafe { libc::syscall(libc::SYS_futex, word, operation | libc::FUTEX_PRIVATE_FLAG, value, limit) };
}
