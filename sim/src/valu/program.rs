//! An instruction as whole-wave steps: stage the scalars, run some kernels, write the results. Steps pass values
//! through the staging rows. Where EXEC is full, a kernel writes to its registers itself.

use std::sync::OnceLock;

use consan_isa::Inst;

use super::dpp::Permutation;
use super::kernel::{Host, Inputs, Kernel};
use super::mode::Mode;
use super::rows::{Avx2, Moves, Portable, all_lanes, lanes_reaching};
use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::registers::{EXEC, Registers, ZERO};
use crate::wave::Wave;

/// A scalar register or a constant. The other one is zero, so reading it needs no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uniform {
    scalar: u8,
    constant: u32,
}

impl Uniform {
    pub fn scalar(scalar: u8) -> Self {
        Self { scalar, constant: 0 }
    }

    pub fn constant(constant: u32) -> Self {
        Self { scalar: ZERO, constant }
    }

    #[inline(always)]
    pub fn read(self, registers: &Registers) -> u32 {
        registers.scalar(self.scalar) | self.constant
    }
}

/// Puts `from` into `to`, each of which is a row unless its type says otherwise.
#[derive(Clone, Copy)]
pub struct Move<To = u16, From = u16> {
    pub to: To,
    pub from: From,
}

pub struct Call {
    pub kernel: Kernel,
    pub inputs: Inputs,
    /// The first row of the result.
    pub to: u16,
    /// The same, where all lanes are enabled.
    pub direct_to: u16,
}

/// The steps, in the order in which they run.
#[derive(Default)]
pub struct Steps {
    pub splats: Vec<Move<u16, Uniform>>,
    /// From a lane mask.
    pub expansions: Vec<Move<u16, u8>>,
    /// DPP, which also keeps some lanes from being written.
    pub permutations: Vec<(Move, Permutation)>,
    pub calls: Vec<Call>,
    pub writes: Vec<Move>,
    /// The writes that remain where all lanes are enabled.
    pub direct_writes: Vec<Move>,
    pub mask_writes: Vec<Move<u8>>,
    pub scalar_writes: Vec<Move<u8>>,
    pub ignores_exec: bool,
}

pub type Compile = fn(&Inst, &Setup) -> Result<Handler, Unsupported>;

/// The mode that some steps assume, and the same instruction for the next mode that it meets. That handler has a
/// successor of its own.
pub struct ModeGuard {
    mode: Mode,
    other: Box<(Inst, Setup, Compile, OnceLock<Handler>)>,
}

impl ModeGuard {
    pub fn new(inst: &Inst, setup: &Setup, compile: Compile) -> Self {
        Self {
            mode: Mode::new(setup.target, setup.initial_mode),
            other: Box::new((*inst, *setup, compile, OnceLock::new())),
        }
    }

    #[cold]
    fn run_other(&self, wave: &mut Wave) -> Flow {
        let (inst, setup, compile, handler) = &*self.other;
        let setup = Setup { initial_mode: wave.registers.mode, ..*setup };
        handler.get_or_init(|| compile(inst, &setup).expect("the mode never decides what is supported"))(wave)
    }
}

trait Run: Send + Sync + 'static {
    fn run<const LANES: usize>(&self, registers: &mut Registers, moves: impl Moves);
}

impl Run for Steps {
    #[inline(always)]
    fn run<const LANES: usize>(&self, registers: &mut Registers, moves: impl Moves) {
        let exec = registers.mask(EXEC, LANES);
        let mut enabled = if self.ignores_exec { all_lanes(LANES) } else { exec };
        for splat in &self.splats {
            splat.run(registers, moves, LANES);
        }
        for &Move { to, from } in &self.expansions {
            let mask = registers.pair(from);
            moves.expand(&mut registers.rows[usize::from(to)], mask, LANES);
        }
        for &(Move { to, from }, ref permutation) in &self.permutations {
            let (file, staging) = registers.rows.split_at_mut(to.into());
            enabled &= permutation.apply(&mut staging[0], &file[usize::from(from)], exec, LANES);
        }
        let is_direct = enabled == all_lanes(LANES);
        for call in &self.calls {
            (call.kernel)(&mut registers.rows, &call.inputs, if is_direct { call.direct_to } else { call.to }, LANES);
        }
        for write in if is_direct { &self.direct_writes } else { &self.writes } {
            write.run(registers, moves, enabled, LANES);
        }
        for &Move { to, from } in &self.mask_writes {
            let mask = moves.compress(&registers.rows[usize::from(from)], LANES);
            registers.set_mask(to, LANES, mask & enabled);
        }
        for &Move { to, from } in &self.scalar_writes {
            registers.set_scalar(to, registers.rows[usize::from(from)][0]);
        }
    }
}

impl Move<u16, Uniform> {
    #[inline(always)]
    fn run(self, registers: &mut Registers, moves: impl Moves, lanes: usize) {
        let value = self.from.read(registers);
        moves.splat(&mut registers.rows[usize::from(self.to)], value, lanes);
    }
}

impl Move {
    #[inline(always)]
    fn run(self, registers: &mut Registers, moves: impl Moves, enabled: u64, lanes: usize) {
        // A register that is copied to itself stays as it is.
        if let Ok([to, from]) = registers.rows.get_disjoint_mut([self.to.into(), usize::from(self.from)]) {
            moves.write(to, from, enabled, lanes);
        }
    }
}

/// The commonest shape, with no loops: one kernel, whose result goes to one place.
struct OneCall<const SPLATS: usize> {
    splats: [Move<u16, Uniform>; SPLATS],
    call: Call,
    destination: Destination,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Destination {
    Register,
    Pair,
    Mask(u8),
}

impl<const SPLATS: usize> Run for OneCall<SPLATS> {
    #[inline(always)]
    fn run<const LANES: usize>(&self, registers: &mut Registers, moves: impl Moves) {
        let Call { ref kernel, ref inputs, to, direct_to } = self.call;
        let exec = registers.mask(EXEC, LANES);
        let lanes = lanes_reaching(exec, LANES);
        for splat in &self.splats {
            splat.run(registers, moves, lanes);
        }
        if let Destination::Mask(scalar) = self.destination {
            kernel(&mut registers.rows, inputs, to, lanes);
            let mask = moves.compress(&registers.rows[usize::from(to)], lanes);
            registers.set_mask(scalar, LANES, mask & exec);
        } else if exec == all_lanes(lanes) {
            kernel(&mut registers.rows, inputs, direct_to, lanes);
        } else {
            kernel(&mut registers.rows, inputs, to, lanes);
            Move { to: direct_to, from: to }.run(registers, moves, exec, lanes);
            if self.destination == Destination::Pair {
                Move { to: direct_to + 1, from: to + 1 }.run(registers, moves, exec, lanes);
            }
        }
    }
}

/// A plain move from a register or from a scalar, which needs no kernel.
pub enum PlainMove {
    Row(Move),
    Uniform(Move<u16, Uniform>),
}

impl Run for PlainMove {
    #[inline(always)]
    fn run<const LANES: usize>(&self, registers: &mut Registers, moves: impl Moves) {
        let exec = registers.mask(EXEC, LANES);
        match *self {
            Self::Row(copy) => copy.run(registers, moves, exec, LANES),
            Self::Uniform(splat) if exec == all_lanes(LANES) => splat.run(registers, moves, LANES),
            Self::Uniform(Move { to, from }) => {
                let value = from.read(registers);
                moves.fill(&mut registers.rows[usize::from(to)], value, exec, LANES);
            }
        }
    }
}

impl PlainMove {
    pub fn into_handler(self, host: Host, lanes: usize) -> Handler {
        handler(self, None, host, lanes)
    }
}

impl Steps {
    pub fn into_handler(mut self, guard: Option<ModeGuard>, host: Host, lanes: usize) -> Handler {
        let Some((destination, call)) = self.only_destination().and_then(|it| Some((it, self.calls.pop()?))) else {
            return handler(self, guard, host, lanes);
        };
        match self.splats[..] {
            [] => handler(OneCall { splats: [], call, destination }, guard, host, lanes),
            [only] => handler(OneCall { splats: [only], call, destination }, guard, host, lanes),
            [first, second, ..] => handler(OneCall { splats: [first, second], call, destination }, guard, host, lanes),
        }
    }

    /// Present if they have the shape of [`OneCall`].
    fn only_destination(&self) -> Option<Destination> {
        let is_plain = self.splats.len() <= 2
            && self.expansions.is_empty()
            && self.permutations.is_empty()
            && self.direct_writes.is_empty()
            && self.scalar_writes.is_empty()
            && !self.ignores_exec;
        match (&self.calls[..], self.writes.len(), &self.mask_writes[..]) {
            ([_], 1, []) if is_plain => Some(Destination::Register),
            ([_], 2, []) if is_plain => Some(Destination::Pair),
            ([call], 0, [write]) if is_plain && write.from == call.to => Some(Destination::Mask(write.to)),
            _ => None,
        }
    }
}

fn handler(program: impl Run, guard: Option<ModeGuard>, host: Host, lanes: usize) -> Handler {
    #[inline(always)]
    fn guarded<const LANES: usize>(
        program: &impl Run,
        guard: &Option<ModeGuard>,
        wave: &mut Wave,
        moves: impl Moves,
    ) -> Flow {
        match guard {
            Some(guard) if !guard.mode.is_like(wave.registers.mode) => return guard.run_other(wave),
            _ => program.run::<LANES>(&mut wave.registers, moves),
        }
        Flow::Next
    }

    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn with_avx2<const LANES: usize>(program: impl Run, guard: Option<ModeGuard>) -> Handler {
        let moves = Avx2::new();
        Box::new(move |wave| guarded::<LANES>(&program, &guard, wave, moves))
    }

    match (host.has_avx2(), lanes) {
        // SAFETY: the host has the features.
        (true, 32) => unsafe { with_avx2::<32>(program, guard) },
        // SAFETY: likewise.
        (true, _) => unsafe { with_avx2::<64>(program, guard) },
        (false, 32) => Box::new(move |wave| guarded::<32>(&program, &guard, wave, Portable)),
        (false, _) => Box::new(move |wave| guarded::<64>(&program, &guard, wave, Portable)),
    }
}
