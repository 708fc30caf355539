//! Chooses the probes that check for room in the chunk. A check leaves room for [`MAX_RECORD_BYTES`], so the probes
//! that follow need none until their records add up to that.

use consan_trace::wire::{self, MAX_RECORD_BYTES};

use super::recording::{Placement, Probe, Recording};
use crate::flow::{Exit, Program};

impl Recording {
    pub fn record_bytes(&self, probe: &Probe, program: &Program) -> u32 {
        let run = &self.runs[probe.run.index()];
        4 * wire::record_words(run.scalars, run.vectors, program.descriptor.wave_size.lanes() as u8)
    }

    /// Whether each run's probe checks, after it has written its record.
    pub fn room_checks(&self, program: &Program) -> Vec<bool> {
        let mut checks = vec![true; self.runs.len()];
        // The most that is written from each block's start up to the next check. Where a jump leads to a block that is
        // yet to be looked at, as in every loop, it may be anything.
        let mut needs = vec![MAX_RECORD_BYTES; program.blocks.len()];
        let mut probes = self.probes.iter().rev().filter(|probe| probe.placement != Placement::OnEscape).peekable();
        for (id, block) in program.blocks.iter().enumerate().rev() {
            let is_opaque = block.may_escape() || matches!(block.exit, Exit::Call { .. } | Exit::Return);
            let ahead = block.successors().into_iter().map(|next| needs[next]).max().unwrap_or(0);
            let mut need = if is_opaque { MAX_RECORD_BYTES } else { ahead };
            while let Some(probe) = probes.next_if(|probe| probe.block == id) {
                let bytes = self.record_bytes(probe, program);
                let must_check = need + bytes > MAX_RECORD_BYTES;
                need = bytes + if must_check { 0 } else { need };
                checks[probe.run.index()] = must_check;
            }
            needs[id] = need;
        }
        checks
    }
}
