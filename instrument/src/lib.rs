//! Code object in, rewritten kernel and site table out. Nothing here touches HSA or a file.
//!
//! [`rewrite`] works in stages: `flow` follows the kernel's control flow, `dataflow` its values, and `intent` reads from
//! those what each access is for. `plan` decides what to record and with which registers, and `emit` lays out the clone.
//! `check` then reads the result independently.

mod check;
mod dataflow;
mod emit;
mod error;
mod flow;
mod intent;
pub mod object;
mod options;
mod origin;
mod plan;
mod table;

use consan_isa::Descriptor;
use consan_trace::table::KernelTable;

pub use check::{Fault, FaultKind};
pub use error::{Obstacle, RewriteError};
pub use options::Options;
pub use origin::Origin;

use check::{Candidate, Original};
use flow::Program;
use intent::Source;
use object::{CodeObject, Kernel};
use plan::{Recording, Registers};

pub enum Outcome {
    /// No instruction can touch the checked memory, so the original may run.
    NothingToCheck(KernelTable),
    Cloned(Rewritten),
}

pub struct Rewritten {
    /// A code object with one kernel, under the original's symbol.
    pub elf: Vec<u8>,
    /// Its frames have no source text: that needs files.
    pub table: KernelTable,
    /// The packet's private size must be at least this.
    pub private_bytes: u32,
    /// The offset of each of the clone's instructions, and where it comes from.
    pub origins: Vec<(u32, Origin)>,
}

/// Clones a kernel and its callees, with probes.
pub fn rewrite(object: &CodeObject, kernel: &Kernel, options: &Options) -> Result<Outcome, RewriteError> {
    let program = Descriptor::parse(object.target(), &kernel.descriptor)
        .map_err(Obstacle::from)
        .and_then(|descriptor| Program::explore(object, kernel, descriptor))
        .map_err(|obstacle| RewriteError::new(obstacle, None))?;
    let source = Source::new(object, &program);
    let hostcall_argument = object.metadata(kernel).ok().and_then(|metadata| metadata.hostcall_offset);
    let recording = Recording::plan(&program, &source, options, hostcall_argument);
    let table = table::build(object, kernel, &program, &source, &recording, options.checks_global);
    if recording.sites.is_empty() {
        return Ok(Outcome::NothingToCheck(table));
    }
    let sites = table.coverage.sites;
    clone(object, kernel, options, &program, &recording, table)
        .map(Outcome::Cloned)
        .map_err(|obstacle| RewriteError::new(obstacle, Some(sites)))
}

fn clone(
    object: &CodeObject,
    kernel: &Kernel,
    options: &Options,
    program: &Program,
    recording: &Recording,
    table: KernelTable,
) -> Result<Rewritten, Obstacle> {
    let has_dynamic_stack = program.descriptor.has_dynamic_stack || object.metadata(kernel)?.has_dynamic_stack;
    let stack_bytes = if has_dynamic_stack { options.private_bytes } else { 0 };
    let room_checks = recording.room_checks(program);
    let registers = Registers::plan(program, recording, &room_checks, options, stack_bytes)?;
    let (clone, code) = emit::emit(program, recording, &room_checks, &registers, options)?;
    let descriptor = clone.to_bytes()?;
    let original = Original {
        object,
        descriptor: program.descriptor,
        entry: kernel.entry,
        load_base: options.load_base,
        private_bytes: program.descriptor.private_bytes.max(stack_bytes),
    };
    let loaded = Descriptor::parse(object.target(), &descriptor)?;
    check::check(&original, &Candidate { descriptor: loaded, code: &code.bytes, origins: &code.origins })?;
    Ok(Rewritten {
        elf: object.write_clone(kernel, descriptor, &code.bytes),
        table,
        private_bytes: clone.private_bytes,
        origins: code.origins,
    })
}
