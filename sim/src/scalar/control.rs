//! Barriers, messages, traps, modes and hardware registers.

use consan_isa::{Flow as Control, Inst, Op, Operand};

use super::operands::{Operands, Source};
use crate::address_space::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::clock;
use crate::handler::{Flow, Handler};
use crate::registers::{INDEXES_VGPRS, M0, Registers, SCC, SKIPS_VECTORS};
use crate::stop::Stop;
use crate::wave::Wave;

const WORKGROUP_BARRIER: i8 = -1;
/// `__builtin_debugtrap`, which goes on if no debugger is attached.
const DEBUG_TRAP: u8 = 3;
const MESSAGE_INTERRUPT: i32 = 1;
const MESSAGE_FREE_VGPRS: i32 = 3;
const MESSAGE_REAL_TIME: i32 = 131;

// Hardware registers.
const MODE: u32 = 1;
const MEMORY_BASES: u32 = 15;
const CYCLES_LOW: u32 = 29;
const CYCLES_HIGH: u32 = 30;

/// Waits are among these, since every instruction completes before the next starts.
pub(super) fn has_no_effect(inst: &Inst) -> bool {
    let is_hint = matches!(
        inst.op,
        Op::SNop
            | Op::SClause
            | Op::SDelayAlu
            | Op::SSetprio
            | Op::SWakeup
            | Op::SVersion
            | Op::SIcacheInv
            | Op::SIncperflevel
            | Op::SDecperflevel
            | Op::STtracedata
            | Op::STtracedataImm
            | Op::SSetInstPrefetchDistance
    );
    is_hint
        || inst.op.name().starts_with("s_wait")
        || inst.flow() == Control::Trap { id: DEBUG_TRAP }
        || inst.op == Op::SSendmsg && inst.immediate() == MESSAGE_FREE_VGPRS
        || inst.op == Op::SSethalt && inst.immediate() & 1 == 0
}

pub(super) fn compile(inst: &Inst, o: Operands, address: u64) -> Option<Handler> {
    let immediate = inst.immediate();
    let mode = |mask: u32, value: u32| effect(move |registers| set_bits(&mut registers.mode, mask, value));
    // SOPK instructions put their register operand before or after the immediate.
    let value = inst.sources().iter().rfind(|operand| !matches!(operand, Operand::Imm(_))).or(inst.sources().last());
    let value = Source::of(value.unwrap_or(&Operand::Null));
    let [a, b, _] = o.sources.map(|operand| Source::of(&operand));
    Some(match inst.op {
        Op::SGetpcB64 => {
            let next = address + u64::from(inst.size);
            o.plain(move |(), ()| next)
        }
        Op::SSleep | Op::SSleepVar => Box::new(|_| Flow::Sleep),
        Op::STrap | Op::SSethalt | Op::SSendmsghalt | Op::SSetkill | Op::SCodeEnd => {
            Box::new(|wave| wave.fail(Stop::Trap))
        }
        Op::SSendmsg if immediate == MESSAGE_INTERRUPT => Box::new(|wave| {
            wave.device.events.set(wave.registers.scalar(M0) & 0xff_ffff);
            Flow::Next
        }),
        Op::SSendmsgRtnB32 if immediate == MESSAGE_REAL_TIME => o.plain(|(), ()| clock::now() as u32),
        Op::SSendmsgRtnB64 if immediate == MESSAGE_REAL_TIME => o.plain(|(), ()| clock::now()),
        // The doorbell and the trap handler's addresses, none of which exists here.
        Op::SSendmsgRtnB32 => o.plain(|(), ()| 0_u32),
        Op::SSendmsgRtnB64 => o.plain(|(), ()| 0_u64),

        Op::SBarrier => Box::new(|wave| {
            wave.barrier.arrivals += 1;
            await_barrier(wave)
        }),
        Op::SBarrierWait if immediate as i8 == WORKGROUP_BARRIER => Box::new(await_barrier),
        Op::SBarrierSignal | Op::SBarrierSignalIsfirst if o.sources[0].bits32()? as i8 == WORKGROUP_BARRIER => {
            let tells_first = inst.op == Op::SBarrierSignalIsfirst;
            Box::new(move |wave| {
                wave.barrier.arrivals += 1;
                if tells_first {
                    wave.registers.set_scalar(SCC, (wave.barrier.arrivals > wave.barrier.furthest).into());
                }
                Flow::Next
            })
        }

        Op::SRoundMode => mode(0x0f, immediate as u32),
        Op::SDenormMode => mode(0xf0, (immediate as u32) << 4),
        Op::SSetvskip => effect(move |registers| {
            let skips = a.word(registers).wrapping_shr(b.word(registers)) & 1;
            set_bits(&mut registers.mode, SKIPS_VECTORS, skips * SKIPS_VECTORS);
        }),
        Op::SSetGprIdxOff => mode(INDEXES_VGPRS, 0),
        Op::SSetGprIdxOn => effect(move |registers| {
            registers.mode |= INDEXES_VGPRS;
            set_m0_bits(registers, 0xf0ff, a.word(registers) & 0xff | b.word(registers) << 12);
        }),
        Op::SSetGprIdxIdx => effect(move |registers| set_m0_bits(registers, 0xff, a.word(registers))),
        Op::SSetGprIdxMode => effect(move |registers| set_m0_bits(registers, 0xf000, (immediate as u32) << 12)),
        Op::SGetregB32 => {
            let (field, cycle_bits, destination) =
                (Field::of(immediate), inst.target.facts().cycle_counter_bits, o.destination());
            effect(move |registers| {
                let whole = hardware_register(registers, cycle_bits, field.register);
                registers.set_scalar(destination, (whole & field.mask) >> field.shift);
            })
        }
        Op::SSetregB32 | Op::SSetregImm32B32 => {
            // The others steer traps, scheduling and the place of scratch, none of which has a meaning here.
            let field = Field::of(immediate);
            let mask = if field.register == MODE { field.mask } else { 0 };
            effect(move |registers| {
                let bits = value.word(registers) << field.shift;
                set_bits(&mut registers.mode, mask, bits);
            })
        }
        _ => return None,
    })
}

fn effect(body: impl Fn(&mut Registers) + Send + Sync + 'static) -> Handler {
    Box::new(move |wave| {
        body(&mut wave.registers);
        Flow::Next
    })
}

fn await_barrier(wave: &mut Wave) -> Flow {
    wave.barrier.awaited += 1;
    Flow::Barrier
}

fn set_bits(word: &mut u32, mask: u32, value: u32) {
    *word = *word & !mask | value & mask;
}

fn set_m0_bits(registers: &mut Registers, mask: u32, value: u32) {
    set_bits(&mut registers.scalars[usize::from(M0)], mask, value);
}

/// Some bits of a hardware register.
#[derive(Clone, Copy)]
struct Field {
    register: u32,
    shift: u32,
    mask: u32,
}

impl Field {
    fn of(immediate: i32) -> Self {
        let immediate = immediate as u32;
        let (shift, width) = (immediate >> 6 & 31, (immediate >> 11 & 31) + 1);
        Self { register: immediate & 63, shift, mask: u32::MAX >> (32 - width) << shift }
    }
}

/// Those that say where a wave runs, or what exceptions it has met, are zero.
fn hardware_register(registers: &Registers, cycle_bits: u8, register: u32) -> u32 {
    let cycles = || clock::now() & u64::MAX.unbounded_shr(64 - u32::from(cycle_bits));
    match register {
        MODE => registers.mode,
        MEMORY_BASES => LDS_APERTURE | PRIVATE_APERTURE >> 16,
        CYCLES_LOW => cycles() as u32,
        CYCLES_HIGH => (cycles() >> 32) as u32,
        _ => 0,
    }
}
