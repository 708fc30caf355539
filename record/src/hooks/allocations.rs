//! The runtime's allocations, for the checks that need them. For `bounds`, the program's get a gap after them, and are
//! held back when freed.

use std::ffi::c_void;

use consan_trace::Check;
use consan_trace::host::{Allocation, Effect, MemoryKind};

use crate::hip::Watcher;
use crate::hsa::abi::{MemoryPool, SUCCESS, Status};
use crate::hsa::tables::Tables;
use crate::process::{self, Process};
use crate::session::forward;
use crate::support::lock;

pub fn hook(Tables { amd, .. }: &mut Tables) {
    amd.hsa_amd_memory_pool_allocate = allocate;
    amd.hsa_amd_memory_pool_free = free;
    amd.hsa_amd_ipc_memory_create = export;
}

/// Memory that is valid and initialised, unless a call to HIP claims it next.
pub fn log_other(process: &Process, start: u64, bytes: u64) {
    let allocation = Allocation { start, bytes, margins: [0; 2], kind: MemoryKind::Other };
    process.log().write_unasked(Effect::Allocate { allocation, stream: None });
}

unsafe extern "C" fn allocate(pool: MemoryPool, bytes: usize, flags: u32, result: *mut *mut c_void) -> Status {
    // SAFETY: these are the caller's arguments, but for a size that is no smaller.
    let ask = |bytes| forward(|call| unsafe { (call.amd.hsa_amd_memory_pool_allocate)(pool, bytes, flags, result) });
    let has_gaps = process::with_current(|process| process.request.scope.has_global(Check::Bounds)) == Some(true);
    let padded =
        Watcher::with_gap(bytes as u64).filter(|&padded| has_gaps && bytes > 0 && ask(padded as usize) == SUCCESS);
    let mut status = if padded.is_some() { SUCCESS } else { ask(bytes) };
    if status != SUCCESS && has_gaps {
        release(process::with_current(|process| lock(&process.watcher.memory).let_go_above(0)).unwrap_or_default());
        status = ask(bytes);
    }
    if status == SUCCESS {
        // SAFETY: the runtime has stored the address there.
        let start = unsafe { *result } as u64;
        process::with_current(|process| {
            padded.into_iter().for_each(|padded| lock(&process.watcher.memory).add_padded(start, padded));
            log_other(process, start, padded.unwrap_or(bytes as u64));
        });
    }
    status
}

unsafe extern "C" fn free(start: *mut c_void) -> Status {
    release(
        process::with_current(|process| lock(&process.watcher.memory).hold(start as u64)).unwrap_or(vec![start as u64]),
    )
}

/// Returns the status of the last.
fn release(blocks: Vec<u64>) -> Status {
    blocks.into_iter().fold(SUCCESS, |_, start| {
        process::with_current(|process| process.log().write_unasked(Effect::Release { start }));
        // SAFETY: the runtime was asked to free this block, and has not yet been told.
        forward(|call| unsafe { (call.amd.hsa_amd_memory_pool_free)(start as *mut c_void) })
    })
}

/// The runtime wants the size of the whole block.
unsafe extern "C" fn export(start: *mut c_void, bytes: usize, handle: *mut c_void) -> Status {
    let padded = process::with_current(|process| lock(&process.watcher.memory).padded_size(start as u64)).flatten();
    // SAFETY: these are the caller's arguments.
    forward(|call| unsafe {
        (call.amd.hsa_amd_ipc_memory_create)(start, padded.map_or(bytes, |it| it as usize), handle)
    })
}
