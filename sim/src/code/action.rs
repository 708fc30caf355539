//! What a block does for one instruction.

use consan_isa::{Inst, Op, Operand};

use crate::handler::{Flow, Handler, Setup};
use crate::operand::scalar_destination;
use crate::scalar::Source;
use crate::wave::Wave;

pub enum Action {
    Call(Handler),
    /// Calling a handler would cost several times as much as the move itself.
    Move(Move),
}

/// From a scalar register or a constant, to a scalar register or to one lane.
pub struct Move {
    from: Source,
    /// The scalar, or the lane of `row`.
    to: u8,
    row: Option<u16>,
    is_wide: bool,
}

impl Move {
    pub fn of(inst: &Inst, setup: &Setup) -> Option<Self> {
        let (result, source) = (inst.results().first()?, inst.sources().first()?);
        let (to, row) = match inst.op {
            _ if matches!(source, Operand::Special(_)) || setup.row(source).is_some() => return None,
            Op::SMovB32 | Op::SMovB64 => (scalar_destination(result)?, None),
            Op::VWritelaneB32 => {
                let lane = inst.sources().get(1)?.bits32()? as usize % setup.lanes;
                (lane as u8, Some(setup.row(result)?))
            }
            _ => return None,
        };
        let is_wide = inst.op == Op::SMovB64;
        Some(Self { from: Source::typed(source, inst.op, is_wide), to, row, is_wide })
    }
}

impl Action {
    pub fn into_handler(self) -> Handler {
        match self {
            Self::Call(handler) => handler,
            Self::Move(_) => Box::new(move |wave| self.run(wave)),
        }
    }

    #[inline(always)]
    pub fn run(&self, wave: &mut Wave) -> Flow {
        let registers = &mut wave.registers;
        match *self {
            Self::Call(ref handler) => return handler(wave),
            Self::Move(Move { from, to, is_wide: true, .. }) => registers.set_pair(to, from.pair(registers)),
            Self::Move(Move { from, to, row: None, .. }) => registers.set_scalar(to, from.word(registers)),
            Self::Move(Move { from, to, row: Some(row), .. }) => {
                registers.row_mut(row)[usize::from(to) % 64] = from.word(registers);
            }
        }
        Flow::Next
    }
}
