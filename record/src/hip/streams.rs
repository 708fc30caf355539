//! Numbers the program's streams.

use std::thread::{self, ThreadId};

use consan_trace::host::Stream;
use rustc_hash::FxHashMap;

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

#[derive(Default)]
pub struct Streams {
    count: u32,
    by_handle: FxHashMap<u64, Stream>,
    by_thread: FxHashMap<(ThreadId, u32), Stream>,
}

pub fn is_null(handle: u64) -> bool {
    handle <= LEGACY
}

impl Streams {
    pub fn create(&mut self, handle: u64, device: u32, is_blocking: bool) {
        self.count += 1;
        self.by_handle.insert(handle, Stream { device, number: self.count, is_blocking });
    }

    pub fn destroy(&mut self, handle: u64) -> Option<Stream> {
        self.by_handle.remove(&handle)
    }

    /// `device` is the calling thread's. A stream whose creation went unseen is taken to block, which only adds order.
    pub fn find(&mut self, handle: u64, device: u32) -> Stream {
        let new = || {
            self.count += 1;
            Stream { device, number: self.count, is_blocking: true }
        };
        match handle {
            _ if is_null(handle) => Stream { device, number: 0, is_blocking: true },
            PER_THREAD => *self.by_thread.entry((thread::current().id(), device)).or_insert_with(new),
            _ => *self.by_handle.entry(handle).or_insert_with(new),
        }
    }
}
