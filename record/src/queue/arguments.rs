//! What the recorder reads of a dispatch's arguments.

use consan_trace::PointerArgument;

use crate::code::SelectedKernel;
use crate::context::Context;
use crate::hsa::packet::KernelDispatchPacket;

/// Where the counter of `grid.sync` lies in the structure at `hidden_multigrid_sync_arg`.
const GRID_SYNC_WORD: u64 = 32;

pub fn grid_sync_word(kernel: &SelectedKernel, packet: &KernelDispatchPacket) -> Option<u64> {
    Some(pointer_at(packet, kernel.metadata.multigrid_sync_offset?)?.wrapping_add(GRID_SYNC_WORD))
}

/// Those that lead into an allocation.
pub fn pointers(context: &Context, kernel: &SelectedKernel, packet: &KernelDispatchPacket) -> Vec<PointerArgument> {
    let pointers = kernel.metadata.pointers.iter().filter_map(|parameter| {
        let address = pointer_at(packet, parameter.offset)?;
        let allocation_end = context.allocation_end(address)?;
        Some(PointerArgument { index: parameter.index, name: parameter.name.clone(), address, allocation_end })
    });
    pointers.collect()
}

/// The offset must come from the kernel's metadata.
fn pointer_at(packet: &KernelDispatchPacket, offset: u32) -> Option<u64> {
    let arguments = Some(packet.kernarg_address).filter(|&address| address != 0)?;
    // SAFETY: the host wrote the kernel's arguments, so it can read them, even where they are in device memory.
    Some(unsafe { ((arguments + u64::from(offset)) as *const u64).read_unaligned() }).filter(|&pointer| pointer != 0)
}
