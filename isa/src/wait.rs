//! The instructions that wait on counters, and those that count on them.

use crate::instruction_set::Generation;
use crate::op::property;
use crate::{Class, Counter, Counters, EncodeError, Format, Inst, MemoryKind, Op, Operand, Target, WaveSize};

/// How many operations may stay outstanding on each counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wait([Option<u8>; Counter::ALL.len()]);

impl Wait {
    pub fn zero(counters: &[Counter]) -> Self {
        counters.iter().fold(Self::default(), |wait, counter| wait.with(*counter, 0))
    }

    /// Keeps the lower limit if the counter has one already.
    #[must_use]
    pub fn with(mut self, counter: Counter, outstanding: u8) -> Self {
        let limit = &mut self.0[counter as usize];
        *limit = Some(limit.map_or(outstanding, |old| old.min(outstanding)));
        self
    }

    /// `None` if the counter is not waited on, as when its field holds the maximum.
    pub fn get(self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }

    pub fn iter(self) -> impl Iterator<Item = (Counter, u8)> {
        Counter::ALL.into_iter().filter_map(move |counter| Some((counter, self.get(counter)?)))
    }
}

/// The operand of RDNA's `s_waitcnt_depctr`, which gfx12 calls `s_wait_alu`. Each constant waits for zero on one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AluWait(pub u16);

impl AluWait {
    /// VALU results in VGPRs.
    pub const VA_VDST: Self = Self(0x0fff);
    /// VALU results in SGPRs.
    pub const VA_SDST: Self = Self(0xf1ff);

    /// VALU results in VCC.
    pub const VA_VCC: Self = Self(0xfffd);
    /// SALU results.
    pub const SA_SDST: Self = Self(0xfffe);

    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Whether this waits for zero on every field that `other` does.
    pub const fn includes(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

/// The bits of a wait instruction's immediate that hold one counter's limit, lowest first.
type Limit = (Counter, u16);

/// Each generation's wait instructions. Those that wait on two counters come first.
fn wait_instructions(generation: Generation) -> &'static [(Op, &'static [Limit])] {
    use Counter::*;
    match generation {
        Generation::Cdna => &[(Op::SWaitcnt, &[(VectorMemory, 0xc00f), (Export, 0x70), (Lds, 0xf00)])],
        Generation::Rdna3 => &[
            (Op::SWaitcnt, RDNA_WAITCNT),
            (Op::SWaitcntVscnt, &[(VectorStore, 0x3f)]),
            (Op::SWaitcntVmcnt, &[(VectorMemory, 0x3f)]),
            (Op::SWaitcntLgkmcnt, &[(Lds, 0x3f)]),
            (Op::SWaitcntExpcnt, &[(Export, 7)]),
        ],
        Generation::Rdna4 => &[
            (Op::SWaitLoadcntDscnt, &[(VectorMemory, 0x3f00), (Lds, 0x3f)]),
            (Op::SWaitStorecntDscnt, &[(VectorStore, 0x3f00), (Lds, 0x3f)]),
            (Op::SWaitLoadcnt, &[(VectorMemory, 0x3f)]),
            (Op::SWaitStorecnt, &[(VectorStore, 0x3f)]),
            (Op::SWaitDscnt, &[(Lds, 0x3f)]),
            (Op::SWaitKmcnt, &[(Scalar, 0x1f)]),
            (Op::SWaitExpcnt, &[(Export, 7)]),
        ],
    }
}

const RDNA_WAITCNT: &[Limit] = &[(Counter::VectorMemory, 0xfc00), (Counter::Export, 7), (Counter::Lds, 0x3f0)];

/// The fields of `s_waitcnt`, in the order in which they print.
pub(crate) fn waitcnt_fields(generation: Generation) -> &'static [Limit] {
    if generation == Generation::Cdna { wait_instructions(generation)[0].1 } else { RDNA_WAITCNT }
}

fn positions(mask: u16) -> impl Iterator<Item = (usize, u32)> {
    (0..u16::BITS).filter(move |position| mask >> position & 1 != 0).enumerate()
}

/// Gathers the bits of `value` that `mask` selects.
pub(crate) fn gather(value: u16, mask: u16) -> u8 {
    positions(mask).fold(0, |field, (bit, position)| field | ((value >> position & 1) as u8) << bit)
}

fn scatter(field: u8, mask: u16) -> u16 {
    let field = field.min(gather(mask, mask));
    positions(mask).fold(0, |value, (bit, position)| value | u16::from(field >> bit & 1) << position)
}

impl Wait {
    /// Counters that the target lacks are mapped to those that stand in for them.
    pub fn instructions(self, target: Target, wave_size: WaveSize) -> Result<Vec<Inst>, EncodeError> {
        let facts = target.facts();
        let mut pending = self.iter().fold(Self::default(), |wait, (counter, limit)| match counter {
            Counter::VectorStore => wait.with(facts.store_counter, limit),
            Counter::Scalar => wait.with(facts.scalar_counter, limit),
            _ => wait.with(counter, limit),
        });
        let mut instructions = Vec::new();
        for &(op, fields) in wait_instructions(target.generation()) {
            let wanted = fields.iter().filter(|(counter, _)| pending.get(*counter).is_some()).count();
            if wanted == 0 || wanted < fields.len() && op != Op::SWaitcnt {
                continue;
            }
            let limits = fields.iter().map(|(counter, mask)| {
                pending.0[*counter as usize].take().map_or(*mask, |limit| scatter(limit, *mask))
            });
            let operands = [Operand::Null, Operand::Imm(limits.sum::<u16>().into())];
            let has_register = target.generation() == Generation::Rdna3 && op != Op::SWaitcnt;
            instructions.push(Inst::new(target, wave_size, op, &operands[usize::from(!has_register)..])?);
        }
        Ok(instructions)
    }
}

impl AluWait {
    pub fn instruction(self, target: Target, wave_size: WaveSize) -> Result<Inst, EncodeError> {
        Inst::new(target, wave_size, Op::SWaitcntDepctr, &[Operand::Imm(self.0.into())])
    }
}

impl Inst {
    /// What a wait instruction is certain to wait for. One that adds a register to its limit is certain of nothing.
    pub fn wait(&self) -> Option<Wait> {
        if !matches!(self.format, Format::Sopp | Format::Sopk) {
            return None;
        }
        let generation = self.target.generation();
        let fields = match self.op {
            Op::SWaitIdle => return Some(Wait::zero(&Counter::ALL)),
            // gfx12 keeps the opcode, and makes it wait for everything.
            Op::SWaitcnt if generation == Generation::Rdna4 => return Some(Wait::zero(&Counter::ALL)),
            op => wait_instructions(generation).iter().find(|(own, _)| *own == op)?.1,
        };
        if self.operands[0].reg().is_some() {
            return Some(Wait::default());
        }
        let value = self.immediate() as u16;
        let limited = fields.iter().filter(|(_, mask)| value & mask != *mask);
        Some(limited.fold(Wait::default(), |wait, (counter, mask)| wait.with(*counter, gather(value, *mask))))
    }

    pub fn alu_wait(&self) -> Option<AluWait> {
        (self.op == Op::SWaitcntDepctr).then(|| AluWait(self.immediate() as u16))
    }

    /// The counters that this instruction increments.
    pub fn counters(&self) -> Counters {
        let (traits, facts) = (self.op.traits(), self.target.facts());
        let vector_counter = || {
            let is_store = match traits.kind() {
                Some(MemoryKind::Store | MemoryKind::Irregular { writes: true }) => true,
                Some(MemoryKind::Atomic(_)) => self.writes().is_empty(),
                Some(_) => false,
                None => matches!(self.op, Op::GlobalWb | Op::GlobalWbinv),
            };
            if is_store { facts.store_counter } else { Counter::VectorMemory }
        };
        match self.class() {
            _ if traits.has(property::IS_UNCOUNTED) => Counters::NONE,
            Class::Smem => Counters::NONE.with(facts.scalar_counter),
            Class::Salu if traits.has(property::IS_MESSAGE) => Counters::NONE.with(facts.scalar_counter),
            Class::Ds => Counters::NONE.with(Counter::Lds),
            Class::Vmem => Counters::NONE.with(vector_counter()),
            Class::Flat => Counters::NONE.with(vector_counter()).with(Counter::Lds),
            _ => Counters::NONE,
        }
    }
}
