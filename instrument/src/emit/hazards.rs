//! The wait states that probes need and that the hardware does not insert itself.
//!
//! Probes use few kinds of instruction, so a few blunt rules cover them:
//!
//! - CDNA: no vector instruction reads a scalar register for five wait states after the VALU wrote it, and no lane
//!   is read straight after a VALU instruction.
//! - CDNA: vector loads and stores are never adjacent, since XNACK would repeat them together.
//! - gfx12, and gfx11 in wave64: once the VALU has read an SGPR pair, each write to it is waited for before use.
//! - gfx11 in wave64: VALU results land before the program goes on after a change of EXEC.

use consan_isa::{AluWait, Class, Descriptor, Inst, Op, Reg, RegList, WaveSize};

use crate::flow::{Node, scalar_bits};
use crate::plan::{CursorHome, Registers, Workspace};

/// Also enough for a wide store to read its data.
const VALU_SCALAR_WRITE_STATES: u8 = 5;
/// For the slowest matrix instruction to finish with its registers.
const MATRIX_STATES: u8 = 20;
const SCALAR_RESULTS: AluWait = AluWait::SA_SDST.with(AluWait::VA_SDST);

pub enum Padding {
    None,
    WaitStates(u8),
    Alu(AluWait),
}

pub struct Hazards {
    counts_wait_states: bool,
    tracks_read_pairs: bool,
    forwards_partly: bool,
    forwards_transcendentals: bool,
    /// RDNA: the program's SGPR pairs that some probe takes.
    shared: u128,
    /// Whether the present probe takes any.
    takes_scalars: bool,
    has_vector_exec_writes: bool,
    /// RDNA: those, and the others that probes' VALU instructions read.
    watched: u128,
    /// Written, and not yet safe to read.
    unsettled: u128,
    /// CDNA: how much longer they stay so.
    states_left: u8,
    follows_valu: bool,
    replays_clauses: bool,
    /// If the last instruction was a probe's access to vector memory: whether it had a result.
    clause_loads: Option<bool>,
}

impl Hazards {
    pub fn new(descriptor: &Descriptor, registers: &Registers, has_vector_exec_writes: bool) -> Self {
        let hazards = descriptor.target.facts().hazards;
        let forwards_partly = hazards.wave64_forwarding && descriptor.wave_size == WaveSize::Wave64;
        let of_all = |bits: fn(&Workspace) -> u128| registers.workspaces().fold(0, |all, own| all | bits(own));
        let shared =
            if forwards_partly || hazards.sgpr_read { whole_pairs(of_all(|own| own.taken_scalars)) } else { 0 };
        let read_by_valu = match registers.own.cursor {
            _ if !hazards.sgpr_read => 0,
            CursorHome::Scalars(_) => of_all(|own| scalar_bits(own.s.temp)),
            _ => of_all(|own| scalar_bits(own.s.temp) | scalar_bits(own.s.cursor)),
        };
        Self {
            counts_wait_states: hazards.wait_states,
            tracks_read_pairs: hazards.sgpr_read,
            forwards_partly,
            forwards_transcendentals: hazards.transcendental_use,
            shared,
            takes_scalars: registers.entry.taken_scalars != 0,
            has_vector_exec_writes,
            watched: shared | whole_pairs(read_by_valu),
            unsettled: 0,
            states_left: 0,
            follows_valu: false,
            replays_clauses: hazards.clause_replay,
            clause_loads: None,
        }
    }

    /// Any of the program's instructions may have come last.
    pub fn forget_program(&mut self) {
        if self.counts_wait_states && self.has_vector_exec_writes {
            self.written_by_valu(scalar_bits(Reg::EXEC));
        }
    }

    /// Any of a probe's instructions may have come last. On CDNA, probes branch only once settled.
    pub fn forget_probe(&mut self) {
        self.unsettled |= self.watched;
    }

    pub fn before_probe(&self, inst: &Inst) -> Padding {
        let reads = || scalars_in(inst.reads());
        if !self.counts_wait_states {
            let is_unsafe = self.unsettled != 0 && self.unsettled & reads() != 0;
            return if is_unsafe { Padding::Alu(SCALAR_RESULTS) } else { Padding::None };
        }
        let is_unsafe = self.states_left > 0
            && inst.class() != Class::Salu
            && self.unsettled & (reads() | scalar_bits(Reg::EXEC)) != 0;
        match inst.op {
            _ if is_unsafe => Padding::WaitStates(self.states_left),
            Op::VReadlaneB32 | Op::VReadfirstlaneB32 if self.follows_valu => Padding::WaitStates(1),
            _ if self.clause_loads.zip(self.clause_member(inst)).is_some_and(|(last, next)| last != next) => {
                Padding::WaitStates(1)
            }
            _ => Padding::None,
        }
    }

    fn clause_member(&self, inst: &Inst) -> Option<bool> {
        (self.replays_clauses && inst.class() == Class::Vmem).then(|| !inst.results().is_empty())
    }

    pub fn after_probe(&mut self, inst: &Inst) {
        self.clause_loads = self.clause_member(inst);
        let is_valu = inst.class().is_vector_alu();
        let reads_lane = matches!(inst.op, Op::VReadlaneB32 | Op::VReadfirstlaneB32);
        self.follows_valu = is_valu && !reads_lane;
        if self.counts_wait_states {
            self.pass(if inst.op == Op::SNop { inst.immediate() as u8 + 1 } else { 1 });
            if reads_lane {
                self.written_by_valu(scalars_in(inst.writes()));
            }
        } else if inst.alu_wait().is_some_and(|wait| wait.includes(SCALAR_RESULTS)) {
            self.unsettled = 0;
        } else if self.watched != 0 {
            self.unsettled |= scalars_in(inst.writes()) & self.watched;
        }
    }

    /// The program was compiled without knowing that probes' VALU instructions read the SGPRs that they take.
    pub fn after_program(&mut self, node: &Node) -> Padding {
        self.clause_loads = None;
        self.follows_valu = node.inst.class().is_vector_alu();
        if self.counts_wait_states {
            self.pass(1);
            if self.follows_valu && node.writes.has_scalar(Reg::EXEC) {
                self.written_by_valu(scalar_bits(Reg::EXEC));
            }
        }
        let is_unsafe = node.writes.scalars & self.shared != 0 && node.memory.is_none();
        if is_unsafe { Padding::Alu(SCALAR_RESULTS) } else { Padding::None }
    }

    pub fn before_reading_program(&self) -> Padding {
        if self.tracks_read_pairs || self.forwards_partly { Padding::Alu(SCALAR_RESULTS) } else { Padding::None }
    }

    pub fn before_taking(&mut self, workspace: &Workspace) -> Padding {
        self.takes_scalars = workspace.taken_scalars != 0;
        if !self.takes_scalars && !workspace.takes_vectors {
            Padding::None
        } else if self.counts_wait_states {
            Padding::WaitStates(if workspace.takes_matrix_registers { MATRIX_STATES } else { VALU_SCALAR_WRITE_STATES })
        } else if self.forwards_partly || self.forwards_transcendentals && workspace.takes_vectors {
            Padding::Alu(AluWait::VA_VDST.with(SCALAR_RESULTS))
        } else if self.takes_scalars {
            self.before_reading_program()
        } else {
            Padding::None
        }
    }

    pub fn before_program(&self) -> Padding {
        if self.takes_scalars && self.states_left > 0 {
            Padding::WaitStates(self.states_left)
        } else if self.forwards_partly {
            Padding::Alu(AluWait::VA_VDST.with(SCALAR_RESULTS))
        } else if self.takes_scalars {
            self.before_reading_program()
        } else {
            Padding::None
        }
    }

    fn written_by_valu(&mut self, scalars: u128) {
        self.unsettled |= scalars;
        self.states_left = VALU_SCALAR_WRITE_STATES;
    }

    fn pass(&mut self, states: u8) {
        self.states_left = self.states_left.saturating_sub(states);
        if self.states_left == 0 {
            self.unsettled = 0;
        }
    }
}

fn scalars_in(regs: RegList) -> u128 {
    regs.into_iter().filter(|reg| reg.is_scalar()).fold(0, |bits, reg| bits | scalar_bits(reg))
}

/// The hardware tracks SGPRs in aligned pairs, so reading one affects the other, which may be the program's.
fn whole_pairs(bits: u128) -> u128 {
    const EVEN: u128 = u128::MAX / 3;
    ((bits | bits >> 1) & EVEN) * 3
}
