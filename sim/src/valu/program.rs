//! An instruction as a short list of whole-wave steps. Steps pass values through the staging rows, each of which is
//! written once, and the steps that write registers come last.

use std::sync::OnceLock;

use consan_isa::Inst;

use super::dpp::Permutation;
use super::kernel::{Host, Inputs, Kernel, Operation};
use super::mode::Mode;
use super::rows::{Avx2, Moves, Portable, all_lanes};
use crate::handler::{Flow, Handler, Setup};
use crate::registers::{EXEC, ROWS, Registers, STAGING_ROWS, ZERO};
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

pub enum Step {
    Splat {
        to: u16,
        value: Uniform,
    },
    Expand {
        to: u16,
        mask: u8,
    },
    /// Also keeps some lanes from being written.
    Permute {
        to: u16,
        from: u16,
        permutation: Box<Permutation>,
    },
    Apply {
        to: u16,
        kernel: Kernel,
        inputs: Inputs,
    },
    IgnoreExec,
    Write {
        to: u16,
        from: u16,
    },
    WriteMask {
        to: u8,
        from: u16,
    },
    WriteScalar {
        to: u8,
        from: u16,
    },
}

pub struct Builder<'a> {
    pub setup: &'a Setup,
    pub host: Host,
    steps: Vec<Step>,
    writes: Vec<Step>,
    next_row: u16,
    depends_on_mode: bool,
}

impl<'a> Builder<'a> {
    pub fn new(setup: &'a Setup, host: Host) -> Self {
        Self { setup, host, steps: Vec::new(), writes: Vec::new(), next_row: ROWS as u16, depends_on_mode: false }
    }

    /// Asking ties the program to this mode.
    pub fn mode(&mut self) -> Mode {
        self.depends_on_mode = true;
        Mode::new(self.setup.initial_mode)
    }

    /// Adds a step that fills `rows` new staging rows, and returns the first.
    pub fn stage(&mut self, rows: usize, step: impl FnOnce(u16) -> Step) -> u16 {
        let first = self.next_row;
        self.next_row += rows as u16;
        debug_assert!(usize::from(self.next_row) <= ROWS + STAGING_ROWS);
        self.steps.push(step(first));
        first
    }

    pub fn splat(&mut self, value: Uniform) -> u16 {
        let earlier = self.steps.iter().find_map(|step| match step {
            Step::Splat { to, value: other } if *other == value => Some(*to),
            _ => None,
        });
        earlier.unwrap_or_else(|| self.stage(1, |to| Step::Splat { to, value }))
    }

    pub fn run_kernel(&mut self, kernel: Kernel, rows: &[u16], result_rows: usize) -> u16 {
        let mut inputs = Inputs::default();
        inputs[..rows.len()].copy_from_slice(rows);
        self.stage(result_rows, |to| Step::Apply { to, kernel, inputs })
    }

    pub fn apply(&mut self, operation: Operation, rows: &[u16]) -> u16 {
        let result_rows = operation.result_rows();
        self.run_kernel(operation.into_kernel(self.host), rows, result_rows)
    }

    /// Adds a step that runs after all of the instruction's reads.
    pub fn write(&mut self, step: Step) {
        self.writes.push(step);
    }

    pub fn finish(mut self, inst: &Inst) -> Handler {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_avx2(program: Program) -> Handler {
            let moves = Avx2::new();
            Box::new(move |wave| program.run(wave, moves))
        }

        self.steps.append(&mut self.writes);
        let other_modes = OtherModes { inst: *inst, setup: *self.setup, handler: OnceLock::new() };
        let program = Program {
            steps: self.steps.into(),
            lanes: self.setup.lanes,
            mode: self.depends_on_mode.then(|| (Mode::new(self.setup.initial_mode), Box::new(other_modes))),
        };
        if self.host.has_avx2() {
            // SAFETY: the host has the features.
            unsafe { with_avx2(program) }
        } else {
            Box::new(move |wave| program.run(wave, Portable))
        }
    }
}

/// The same instruction, compiled for the next mode that it meets. That handler has its own successor.
struct OtherModes {
    inst: Inst,
    setup: Setup,
    handler: OnceLock<Handler>,
}

impl OtherModes {
    #[cold]
    fn run(&self, wave: &mut Wave) -> Flow {
        let setup = Setup { initial_mode: wave.registers.mode, ..self.setup };
        let compile = || super::compile(&self.inst, &setup).expect("the mode never decides what is supported");
        self.handler.get_or_init(compile)(wave)
    }
}

struct Program {
    steps: Box<[Step]>,
    lanes: usize,
    /// The mode that the steps assume, if any.
    mode: Option<(Mode, Box<OtherModes>)>,
}

impl Program {
    #[inline(always)]
    fn run(&self, wave: &mut Wave, moves: impl Moves) -> Flow {
        if let Some((mode, other_modes)) = &self.mode
            && *mode != Mode::new(wave.registers.mode)
        {
            return other_modes.run(wave);
        }
        let (registers, lanes) = (&mut wave.registers, self.lanes);
        let exec = registers.mask(EXEC, lanes);
        let mut enabled = exec;
        for step in &self.steps {
            match *step {
                Step::Splat { to, value } => {
                    let value = value.read(registers);
                    moves.splat(&mut registers.rows[usize::from(to)], value, lanes);
                }
                Step::Expand { to, mask } => {
                    let mask = registers.pair(mask);
                    moves.expand(&mut registers.rows[usize::from(to)], mask, lanes);
                }
                Step::Permute { to, from, ref permutation } => {
                    let (file, out) = registers.rows.split_at_mut(to.into());
                    enabled &= permutation.apply(&mut out[0], &file[usize::from(from)], exec, lanes);
                }
                Step::Apply { to, ref kernel, ref inputs } => {
                    let (file, out) = registers.rows.split_at_mut(to.into());
                    kernel(out, file, inputs, lanes);
                }
                Step::IgnoreExec => enabled = all_lanes(lanes),
                Step::Write { to, from } => {
                    let (file, staged) = registers.rows.split_at_mut(from.into());
                    moves.write(&mut file[usize::from(to)], &staged[0], enabled, lanes);
                }
                Step::WriteMask { to, from } => {
                    let mask = moves.compress(&registers.rows[usize::from(from)], lanes);
                    registers.set_mask(to, lanes, mask & enabled);
                }
                Step::WriteScalar { to, from } => registers.set_scalar(to, registers.rows[usize::from(from)][0]),
            }
        }
        Flow::Next
    }
}
