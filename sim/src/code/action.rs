//! What a block does for one instruction.

use consan_isa::{Extension, Format, Inst, Op, Operand};

use crate::handler::{Flow, Handler, Setup};
use crate::operand::scalar_destination;
use crate::registers::{EXEC, Registers, SCC};
use crate::scalar::Source;
use crate::wave::Wave;

/// How many of the first lanes a move may set one by one.
const FEW_LANES: usize = 4;

pub struct Action {
    handler: Handler,
    inline_op: Option<InlineOp>,
}

/// The commonest small instructions, for which a call would cost several times as much as the work. Each is told apart
/// by a test of its own, since a jump table is as slow as a call.
struct InlineOp {
    from: Source,
    /// A scalar, or a lane of `row`.
    to: u8,
    row: Option<u16>,
    is_wide: bool,
    /// It goes to the active lanes of `row`, in a wave of this many.
    wave_lanes: Option<u8>,
    addend: Option<Source>,
}

impl Action {
    pub fn call(handler: Handler) -> Self {
        Self { handler, inline_op: None }
    }

    pub fn new(inst: &Inst, setup: &Setup, handler: Handler) -> Self {
        Self { handler, inline_op: InlineOp::of(inst, setup) }
    }

    pub fn into_handler(self) -> Handler {
        if self.inline_op.is_none() { self.handler } else { Box::new(move |wave| self.run(wave)) }
    }

    #[inline(always)]
    pub fn run(&self, wave: &mut Wave) -> Flow {
        match &self.inline_op {
            Some(inline_op) if inline_op.run(&mut wave.registers) => Flow::Next,
            _ => (self.handler)(wave),
        }
    }
}

impl InlineOp {
    fn of(inst: &Inst, setup: &Setup) -> Option<Self> {
        let (result, sources) = (inst.results().first()?, inst.sources());
        if sources.iter().any(|source| matches!(source, Operand::Special(_)) || setup.row(source).is_some()) {
            return None;
        }
        let is_wide = inst.op == Op::SMovB64;
        let from = Source::typed(sources.first()?, inst.op, is_wide);
        let plain = Self { from, to: 0, row: setup.row(result), is_wide, wave_lanes: None, addend: None };
        Some(match inst.op {
            Op::SMovB32 | Op::SMovB64 => Self { to: scalar_destination(result)?, ..plain },
            Op::SAddU32 => Self { to: scalar_destination(result)?, addend: Some(Source::of(sources.get(1)?)), ..plain },
            Op::VWritelaneB32 => Self { to: (sources.get(1)?.bits32()? as usize % setup.lanes) as u8, ..plain },
            Op::VMovB32 if inst.format == Format::Vop1 && inst.modifiers.extension == Extension::None => {
                Self { wave_lanes: Some(setup.lanes as u8), ..plain }
            }
            _ => return None,
        })
    }

    /// Returns false, having done nothing, if the handler has to run.
    #[inline(always)]
    fn run(&self, registers: &mut Registers) -> bool {
        let Self { from, to, .. } = *self;
        if self.is_wide {
            registers.set_pair(to, from.pair(registers));
            return true;
        }
        let value = from.word(registers);
        if let Some(row) = self.row {
            let Some(lanes) = self.wave_lanes else {
                registers.row_mut(row)[usize::from(to) % 64] = value;
                return true;
            };
            let exec = registers.mask(EXEC, lanes.into());
            if exec >> FEW_LANES != 0 {
                return false;
            }
            for (lane, word) in registers.row_mut(row)[..FEW_LANES].iter_mut().enumerate() {
                *word = if exec >> lane & 1 == 1 { value } else { *word };
            }
        } else if let Some(addend) = self.addend {
            let (sum, carries) = value.overflowing_add(addend.word(registers));
            registers.set_scalar(to, sum);
            registers.set_scalar(SCC, carries.into());
        } else {
            registers.set_scalar(to, value);
        }
        true
    }
}
