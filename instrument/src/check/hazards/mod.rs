//! The dependencies that the hardware does not wait for by itself, after LLVM's `GCNHazardRecognizer` and
//! `AMDGPUWaitSGPRHazards`.
//!
//! A clone only moves the program's instructions further apart, so a hazard between two of them is the original's,
//! and is not reported. For the same reason, rules that no probe's instruction can be party to are left out.

mod clauses;
mod forwarding;
mod scalar_writes;
mod wait_states;
mod walk;

use consan_isa::WaveSize;

use super::Fault;
use super::code::Code;

pub fn check(code: &Code) -> Result<(), Fault> {
    let hazards = code.descriptor.target.facts().hazards;
    if hazards.wait_states {
        wait_states::check(code)?;
    }
    if hazards.clause_replay {
        clauses::check(code)?;
    }
    if hazards.transcendental_use {
        forwarding::check_transcendentals(code)?;
    }
    if hazards.wave64_forwarding && code.descriptor.wave_size == WaveSize::Wave64 {
        forwarding::check_exec_changes(code)?;
        scalar_writes::check(code, scalar_writes::Trigger::MaskRead)?;
    }
    if hazards.sgpr_read {
        scalar_writes::check(code, scalar_writes::Trigger::AnyRead)?;
    }
    Ok(())
}
