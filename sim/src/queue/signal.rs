//! The runtime's `amd_signal_t`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::clock;
use crate::driver::Events;
use crate::foreign::Foreign;

const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const TIMESTAMPS: u64 = 32;

/// The threads that are in [`Signal::sleep`].
static SLEEPERS: AtomicUsize = AtomicUsize::new(0);

pub struct Signal(pub Foreign);

impl Signal {
    pub fn value(&self) -> i64 {
        self.0.atomic64(VALUE).load(Ordering::Acquire) as i64
    }

    /// `condition` is an `hsa_signal_condition_t`.
    pub fn meets(value: i64, condition: u32, wanted: i64) -> bool {
        match condition {
            0 => value == wanted,
            1 => value != wanted,
            2 => value < wanted,
            _ => value >= wanted,
        }
    }

    /// Returns early if the value is not `seen`, or when a packet completes the signal.
    pub fn sleep(&self, seen: i64, limit: Duration) {
        let limit = libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
        SLEEPERS.fetch_add(1, Ordering::SeqCst);
        self.futex(libc::FUTEX_WAIT, seen as u32, Some(&limit));
        SLEEPERS.fetch_sub(1, Ordering::SeqCst);
    }

    fn futex(&self, operation: i32, value: u32, limit: Option<&libc::timespec>) {
        let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: neither operation writes, and the kernel checks the addresses.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.address() + VALUE, operation | libc::FUTEX_PRIVATE_FLAG, value, limit)
        };
    }

    pub fn complete(self, events: &Events, start_time: u64) {
        // The signal may be freed as soon as its value changes.
        let mailbox = self.0.follow(MAILBOX);
        let event: u32 = self.0.read(EVENT_ID);
        self.0.write(TIMESTAMPS, [start_time, clock::now()]);
        self.0.atomic64(VALUE).fetch_sub(1, Ordering::SeqCst);
        if SLEEPERS.load(Ordering::SeqCst) != 0 {
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
        if let Some(mailbox) = mailbox {
            mailbox.write(0, u64::from(event));
            events.set(event);
        }
    }
}
