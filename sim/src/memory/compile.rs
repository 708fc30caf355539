//! Chooses the handler of each memory instruction.

use std::sync::atomic::{Ordering, fence};

use consan_isa::{Class, Inst, MemoryKind, Op};

use super::access::Access;
use super::{exchange, fast, general, global_barrier, poll, scalar};
use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::registers::ROWS;

/// `None` if the instruction has no effect here.
pub fn compile(inst: &Inst, setup: &Setup, address: u64) -> Result<Option<Handler>, Unsupported> {
    let Some(memory) = inst.memory() else { return compile_other(inst, setup) };
    if inst.class() == Class::Smem {
        return scalar::compile(inst, &memory, address).map(Some);
    }
    let mut access = Access::new(&memory, setup, address)?;
    let after = match memory.kind {
        MemoryKind::Load | MemoryKind::Store | MemoryKind::Atomic(_) => None,
        MemoryKind::TransposingLoad { element_bits } => Some(exchange::transpose(&access, element_bits)),
        MemoryKind::LoadToLds { lds_offset, stride } => {
            access.result = Some(ROWS as u16);
            Some(general::write_to_lds(access, lds_offset, stride))
        }
        MemoryKind::Irregular { .. } if matches!(inst.op, Op::DsAppend | Op::DsConsume) => {
            return Ok(Some(general::count_lanes(access, inst.op == Op::DsAppend)));
        }
        MemoryKind::Irregular { .. } => return Err(Unsupported),
    };
    let handler = fast::compile(access).unwrap_or_else(|| {
        Box::new(move |wave| match wave.polls.is_suspected() && poll::blocks_suspect(wave, &access) {
            true => Flow::Retry,
            false => general::run(wave, &access),
        })
    });
    Ok(Some(match after {
        None => poll::guard(access, handler),
        Some(after) => Box::new(move |wave| match handler(wave) {
            Flow::Stop => Flow::Stop,
            _ => after(wave),
        }),
    }))
}

fn compile_other(inst: &Inst, setup: &Setup) -> Result<Option<Handler>, Unsupported> {
    Ok(Some(match inst.op {
        Op::DsPermuteB32 | Op::DsBpermuteB32 | Op::DsBpermuteFiB32 | Op::DsSwizzleB32 => {
            exchange::compile(inst, setup)?
        }
        Op::DsGwsInit | Op::DsGwsBarrier => global_barrier::compile(inst, setup)?,
        Op::SMemtime | Op::SMemrealtime => scalar::read_clock(inst)?,
        // The host's caches are coherent, but it lets a load pass an earlier store.
        Op::BufferWbl2 | Op::GlobalWb => Box::new(|_| {
            fence(Ordering::SeqCst);
            Flow::Next
        }),
        Op::BufferInv
        | Op::BufferInvl2
        | Op::BufferWbinvl1
        | Op::BufferWbinvl1Vol
        | Op::BufferGl1Inv
        | Op::GlobalInv
        | Op::GlobalWbinv => Box::new(|wave| {
            fence(Ordering::SeqCst);
            wave.polls.suspect();
            Flow::Next
        }),
        Op::BufferGl0Inv | Op::DsNop => return Ok(None),
        // Cache control, probes and prefetches.
        _ if inst.class() == Class::Smem => return Ok(None),
        _ => return Err(Unsupported),
    }))
}
