//! Runs every opcode that is not `v_`, in forms found by decoding random words.

use std::collections::BTreeSet;

use consan_isa::{Address, Class, Flow as Control, Inst, Memory, MemoryKind, Op, Reg, Target, WaveSize, decode};
use fastrand::Rng;

use super::instruction::compile;
use crate::address_space::{LDS_APERTURE, PRIVATE_APERTURE, Region};
use crate::handler::{Flow, Handler, Setup};
use crate::memory::{SCRATCH_RESOURCE, SCRATCH_WAVE_OFFSET};
use crate::observe::Observations;
use crate::registers::{EXEC, M0, ROWS, Registers, ZERO};
use crate::wave::Wave;

const FORMS_OF_EACH_OPCODE: usize = 20;
const ATTEMPTS: usize = 400;
const MEMORY_BYTES: u32 = 16 << 10;

/// What the manual says is lacking, as parts of names.
const LACKING: [&str; 19] = [
    "_format_",
    "buffer_store_lds_dword",
    "_block",
    "ds_gws_sema",
    "ds_ordered_count",
    "_gs_reg_",
    "ds_bvh_",
    "ds_condxchg32",
    "global_atomic_ordered_add",
    "s_scratch_",
    "s_barrier_init",
    "s_barrier_join",
    "s_barrier_leave",
    "s_get_barrier_state",
    "s_alloc_vgpr",
    "s_rfe_",
    "_fork",
    "s_cbranch_join",
    "s_subvector_",
];

/// The first word of each opcode in each format, with the mask of its other fields.
fn headers() -> impl Iterator<Item = (u32, u32)> {
    let formats = [
        (0x8000_0000_u32, 23, 128),
        (0xbe80_0000, 8, 128),
        (0xbf00_0000, 16, 256),
        (0xc000_0000, 18, 256),
        (0xc400_0000, 14, 256),
        (0xd800_0000, 17, 512),
        (0xdc00_0000, 14, 2048),
        (0xe000_0000, 18, 256),
        (0xe800_0000, 15, 16),
        (0xec00_0000, 14, 128),
        (0xed00_0000, 14, 128),
        (0xee00_0000, 14, 128),
        (0xf400_0000, 18, 64),
        (0xf400_0000, 13, 64),
    ];
    formats
        .into_iter()
        .flat_map(|(first, shift, count)| (0..count).map(move |op| (first | op << shift, (1 << shift) - 1)))
}

fn random_forms(target: Target, wave_size: WaveSize, random: &mut Rng) -> Vec<Inst> {
    let mut forms = Vec::new();
    for (header, fields) in headers() {
        let attempt = || {
            // Most instructions leave some fields empty, and want aligned registers in the others.
            let density = random.usize(..8);
            let mut byte = || {
                let choices = [4 * random.u8(..16), 4 * random.u8(..16), 0x40, 0x80, 0x7c, 0x7f, 0xc1, 1, 2, 3];
                if random.usize(..8) < density { choices[random.usize(..choices.len())] } else { 0 }
            };
            let mut words: [u32; 3] = std::array::from_fn(|_| u32::from_le_bytes([byte(), byte(), byte(), byte()]));
            words[0] = header | words[0] & fields;
            decode(target, wave_size, bytemuck::cast_slice(&words)).ok()
        };
        let found = std::iter::repeat_with(attempt).take(ATTEMPTS).flatten();
        forms.extend(found.filter(|inst| !inst.class().is_vector_alu()).take(FORMS_OF_EACH_OPCODE));
    }
    forms
}

fn setup(target: Target, wave_size: WaveSize) -> Setup {
    Setup { target, lanes: wave_size.lanes() as usize, accum_offset: 256, rows: ROWS as u16, initial_mode: 0 }
}

#[test]
fn every_opcode_has_a_handler_or_is_known_to_be_lacking() {
    for target in Target::of_each_instruction_set() {
        let setup = setup(target, target.default_wave_size());
        let mut forms = random_forms(target, target.default_wave_size(), &mut Rng::with_seed(1));
        // Blocks carry these out themselves.
        let jumps = |inst: &Inst| {
            use Control::*;
            matches!(
                inst.flow(),
                Branch { .. }
                    | ConditionalBranch { .. }
                    | Call { .. }
                    | IndirectCall { .. }
                    | IndirectJump { .. }
                    | End
            )
        };
        // Messages and barriers mean something only with particular numbers.
        for word in [0xbf90_0001_u32, 0xbfb6_0001, 0xbf94_ffff, 0xbe80_4ec1, 0xbe80_4fc1] {
            forms.extend(decode(target, target.default_wave_size(), &word.to_le_bytes()));
        }
        let handled: BTreeSet<Op> =
            forms.iter().filter(|inst| jumps(inst) || compile(inst, &setup, 0).is_ok()).map(|inst| inst.op).collect();
        let ops = Op::ALL.iter().filter(|op| op.exists_on(target) && !op.name().starts_with("v_"));
        let is_wrong = |op: &&Op| handled.contains(op) == LACKING.iter().any(|part| op.name().contains(part));
        assert_eq!(ops.filter(is_wrong).map(|op| op.name()).collect::<Vec<_>>(), [""; 0], "{target}");
    }
}

fn random_offsets(random: &mut Rng, bytes: u32) -> [u32; 64] {
    let (start, limit) = (4 * random.u32(..MEMORY_BYTES / 8), MEMORY_BYTES + if random.u8(..4) == 0 { 512 } else { 0 });
    let pattern = random.u8(..6);
    std::array::from_fn(|lane| match (pattern, lane as u32) {
        (0, _) => start,
        (1, lane) => start + 4 * lane,
        (2, lane) => start + bytes * lane,
        (3, lane) => start + 4 * (lane % 16),
        (4, lane) => start + 64 * (lane / 8),
        _ => random.u32(..limit) & !(bytes.min(4) - 1),
    })
}

/// Points the instruction's address registers at memory that mostly exists.
fn aim(registers: &mut Registers, memory: &Memory, setup: &Setup, global: u64, random: &mut Rng) {
    let offsets = random_offsets(random, memory.bytes.max(1).into());
    let mut set_rows = |reg: Option<Reg>, base: u64| {
        for (word, reg) in reg.into_iter().flat_map(Reg::words).enumerate() {
            *registers.row_mut(setup.row_of(reg)) =
                offsets.map(|offset| ((base + u64::from(offset)) >> (32 * word)) as u32);
        }
    };
    let mut scalars = Vec::new();
    match memory.address {
        Address::Lds { base, .. } | Address::LdsPair { base, .. } => set_rows(Some(base), 0),
        Address::Flat { pointer, .. } => {
            let bases = [global, u64::from(LDS_APERTURE) << 32, u64::from(PRIVATE_APERTURE) << 32];
            set_rows(Some(pointer), bases[random.usize(..3)]);
        }
        Address::Global { base, lane, .. } => {
            set_rows(Some(lane), if base.is_some() { 0 } else { global });
            scalars.extend(base.map(|base| (base, vec![global as u32, (global >> 32) as u32])));
        }
        Address::Scratch { base, lane, .. } => {
            set_rows(lane, 0);
            scalars.extend(base.map(|base| (base, vec![8])));
        }
        Address::Buffer { resource, scalar_offset, lane_offset, .. } => {
            set_rows(lane_offset, 0);
            let raw = vec![global as u32, (global >> 32) as u32, random.u32(..MEMORY_BYTES), 3 << 28];
            let private = [&[SCRATCH_WAVE_OFFSET], &SCRATCH_RESOURCE[1..]].concat();
            scalars.extend(scalar_offset.reg().map(|reg| (reg, vec![0])));
            scalars.push((resource, if random.u8(..4) == 0 { private } else { raw }));
        }
        _ => {}
    }
    scalars.into_iter().for_each(|(reg, words)| registers.scalars[reg.indices()].copy_from_slice(&words));
}

/// A wave, and the global memory that it may use.
struct Bench {
    wave: Box<Wave>,
    global: Vec<u8>,
    pattern: Vec<u8>,
}

impl Bench {
    fn new(target: Target) -> Self {
        let mut random = Rng::with_seed(2);
        let pattern: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(64 * MEMORY_BYTES as usize / 8).collect();
        let (wave, global) = (Wave::for_test(target), pattern[..MEMORY_BYTES as usize].to_vec());
        let start = global.as_ptr() as u64;
        wave.device.address_space.insert(Region::new(start..start + u64::from(MEMORY_BYTES), false));
        Self { wave, global, pattern }
    }

    /// Gives all that the instruction may have changed.
    fn run(&mut self, handler: &Handler, memory: &Memory, setup: &Setup, seed: u64) -> (Flow, Vec<u8>) {
        let (wave, random) = (&mut *self.wave, &mut Rng::with_seed(seed));
        self.global.copy_from_slice(&self.pattern[..MEMORY_BYTES as usize]);
        wave.lds = self.pattern[1..=MEMORY_BYTES as usize].to_vec();
        wave.scratch = self.pattern.chunks(256).map(bytemuck::pod_read_unaligned).collect();
        wave.registers.rows[..ROWS].copy_from_slice(&wave.scratch);
        wave.registers.scalars[..ZERO.into()].fill(0);
        if let (MemoryKind::Store, Address::LdsPair { .. }) = (memory.kind, memory.address) {
            // See `may_collide`.
            wave.registers.rows[..ROWS].fill([7; 64]);
        }
        aim(&mut wave.registers, memory, setup, self.global.as_mut_ptr() as u64, random);
        let masks = [u64::MAX, u64::MAX >> random.u32(..64), random.u64(..), random.u64(..) | 0xff00];
        wave.registers.set_pair(EXEC, masks[random.usize(..masks.len())]);
        wave.registers.set_scalar(M0, 64);
        // The second run would otherwise be held back, as a poll that finds nothing new.
        wave.polls.are_ignored = true;
        let flow = handler(wave);
        let rows = bytemuck::cast_slice(&wave.registers.rows[..ROWS]);
        (flow, [rows, bytemuck::cast_slice(&wave.scratch), &wave.lds, &self.global].concat())
    }
}

/// Which lane wins when one's first address is another's second is not defined, so their data must be equal. It cannot
/// be if it is also the address.
fn may_collide(memory: &Memory) -> bool {
    let mut data = [memory.data, memory.data2].into_iter().flatten();
    matches!(memory.address, Address::LdsPair { base, .. } if data.any(|reg| reg.overlaps(base)))
}

#[test]
fn the_fast_paths_agree_with_the_general_one() {
    let mut random = Rng::with_seed(3);
    for target in [Target::Gfx90a, Target::Gfx950, Target::Gfx1201] {
        let (setup, mut bench) = (setup(target, target.default_wave_size()), Bench::new(target));
        let mut completed = 0;
        for inst in random_forms(target, target.default_wave_size(), &mut random) {
            let inst = inst.with_offset(inst.modifiers.offset & 0x37c);
            let (Some(memory), Ok(Some(handler))) = (inst.memory(), compile(&inst, &setup, 0)) else { continue };
            if inst.class() == Class::Smem || may_collide(&memory) || random.u8(..4) != 0 {
                continue;
            }
            let seed = random.u64(..);
            bench.wave.observations = None;
            let fast = bench.run(&handler, &memory, &setup, seed);
            bench.wave.observations = Some(Observations::default());
            assert!(fast == bench.run(&handler, &memory, &setup, seed), "{inst} with seed {seed}");
            completed += usize::from(fast.0 == Flow::Next);
        }
        assert!(completed > 200, "{target}: only {completed} accesses completed");
    }
}
