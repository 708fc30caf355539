//! The calls by which a thread reserves places in a queue's ring, one of each for every memory order.

use crate::hsa::abi::QueueHandle;
use crate::hsa::tables::Tables;
use crate::session::{self, forward};

pub fn hook(Tables { core, .. }: &mut Tables) {
    core.hsa_queue_add_write_index = [add::<0>, add::<1>, add::<2>, add::<3>];
    core.hsa_queue_cas_write_index = [swap::<0>, swap::<1>, swap::<2>, swap::<3>];
}

unsafe extern "C" fn add<const ORDER: usize>(queue: QueueHandle, count: u64) -> u64 {
    // SAFETY: these are the caller's arguments.
    let first = forward(|call| unsafe { call.core.hsa_queue_add_write_index[ORDER](queue, count) });
    reserved(queue, first, first.wrapping_add(count));
    first
}

unsafe extern "C" fn swap<const ORDER: usize>(queue: QueueHandle, expected: u64, new: u64) -> u64 {
    // SAFETY: these are the caller's arguments.
    let old = forward(|call| unsafe { call.core.hsa_queue_cas_write_index[ORDER](queue, expected, new) });
    if old == expected {
        reserved(queue, old, new);
    }
    old
}

fn reserved(handle: QueueHandle, first: u64, end: u64) {
    session::with_current(|session| {
        session.queue(handle).filter(|_| first < end).map(|queue| queue.reserve(first..end))
    });
}
