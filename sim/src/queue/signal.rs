//! The runtime's `amd_signal_t`.

use std::sync::atomic::Ordering;

use crate::clock;
use crate::driver::Events;
use crate::foreign::Foreign;

const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const TIMESTAMPS: u64 = 32;

pub struct Signal(pub Foreign);

impl Signal {
    pub fn value(&self) -> i64 {
        self.0.atomic64(VALUE).load(Ordering::Acquire) as i64
    }

    pub fn complete(self, events: &Events, start_time: u64) {
        // The signal may be freed as soon as its value changes.
        let mailbox = self.0.follow(MAILBOX);
        let event: u32 = self.0.read(EVENT_ID);
        self.0.write(TIMESTAMPS, [start_time, clock::now()]);
        self.0.atomic64(VALUE).fetch_sub(1, Ordering::SeqCst);
        if let Some(mailbox) = mailbox {
            mailbox.write(0, u64::from(event));
            events.set(event);
        }
    }
}
