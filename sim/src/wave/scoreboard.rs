//! Which registers still wait for a load.
//!
//! Vector memory and LDS operations each complete in order, so a wait for N leaves the N youngest. Scalar loads
//! complete in any order, so only a wait for zero covers one.

use consan_isa::{Class, Counter, Counters, Facts, Inst, Reg, Wait};

use crate::registers::{EXEC, ROWS, Registers};
use crate::setup::Setup;

/// The counters whose operations complete in order. Only the first two bring results.
const ORDERED: [Counter; 3] = [Counter::VectorMemory, Counter::Lds, Counter::VectorStore];

/// A vector register that an instruction names.
struct Named {
    reg: Reg,
    row: u16,
    /// The counters whose loads must have landed in it. A load need not wait for an earlier one in its own queue.
    awaits: [bool; 2],
}

/// What one instruction needs and starts.
pub struct Usage {
    instruction: u64,
    scalars: u128,
    vectors: Vec<Named>,
    counters: Counters,
    loaded_scalars: u128,
    loaded_rows: std::ops::Range<usize>,
    is_flat: bool,
    lanes: usize,
    /// How many operations each counter can hold.
    depths: [u64; 3],
}

fn scalar_mask(regs: &[Reg]) -> u128 {
    let indices = regs.iter().filter(|reg| reg.is_scalar()).flat_map(|reg| reg.indices());
    indices.fold(0, |mask, index| mask | 1_u128.checked_shl(index as u32).unwrap_or(0))
}

impl Usage {
    pub fn of(inst: &Inst, setup: &Setup, instruction: u64) -> Self {
        let (reads, writes) = (inst.reads(), inst.writes());
        let is_vector_memory = inst.class().is_vector_memory();
        let counters = if is_vector_memory { inst.counters() } else { Counters::NONE };
        let facts = inst.target.facts();
        let loaded = writes.iter().copied().find(|reg| is_vector_memory && !reg.is_scalar());
        let keeps_half = inst.memory().is_some_and(|memory| memory.half.is_some());
        let is_only_loaded = |reg: Reg| Some(reg) == loaded && (keeps_half || !reads.overlaps(reg));
        let vectors = reads.iter().chain(writes.iter()).filter(|reg| !reg.is_scalar()).flat_map(|reg| {
            let awaits = [0, 1].map(|queue| !(is_only_loaded(*reg) && counters.contains(ORDERED[queue])));
            reg.words().map(move |reg| Named { reg, row: setup.row_of(reg), awaits })
        });
        // RDNA's halves are registers of their own, so the other may be used while one is loading.
        let loaded = loaded.filter(|_| !(facts.has_half_registers && keeps_half));
        let first_row = loaded.map_or(0, |reg| usize::from(setup.row_of(reg)));
        Self {
            instruction,
            scalars: scalar_mask(&reads) | scalar_mask(&writes),
            vectors: vectors.collect(),
            counters,
            loaded_scalars: if is_vector_memory || inst.counters().is_empty() { 0 } else { scalar_mask(&writes) },
            loaded_rows: first_row..first_row + loaded.map_or(0, |reg| usize::from(reg.count)),
            is_flat: inst.class() == Class::Flat,
            lanes: setup.lanes,
            depths: [63, facts.lds_counter_max.into(), 63],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.scalars == 0 && self.vectors.is_empty() && self.counters.is_empty()
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    /// Its place on its counter.
    number: u64,
    instruction: u64,
}

/// A register that is used too early.
pub struct Conflict {
    pub register: Reg,
    /// The address of its load.
    pub load: u64,
    /// The least that would have been enough.
    pub wait: Wait,
}

pub struct Scoreboard {
    /// Operations are numbered from 1 on each of the ordered counters.
    issued: [u64; 3],
    retired: [u64; 3],
    pending_scalars: u128,
    /// For each scalar, the address of the last instruction that loaded it.
    scalar_loads: Vec<u64>,
    /// For each row, the last operation on each counter that loads it.
    loads: Vec<[Load; 2]>,
    /// Whether the last flat instruction had lanes outside LDS, and lanes inside.
    pub flat_lanes: [bool; 2],
}

impl Scoreboard {
    pub fn new(is_used: bool) -> Self {
        let (rows, scalars) = if is_used { (ROWS, u128::BITS as usize) } else { (0, 0) };
        let (loads, scalar_loads) = (vec![Default::default(); rows], vec![0; scalars]);
        Self { issued: [0; 3], retired: [0; 3], pending_scalars: 0, scalar_loads, loads, flat_lanes: [false; 2] }
    }

    pub fn reset(&mut self) {
        (self.retired, self.pending_scalars) = (self.issued, 0);
    }

    pub fn conflict(&self, usage: &Usage) -> Option<Conflict> {
        let scalars = self.pending_scalars & usage.scalars;
        if scalars != 0 {
            let index = scalars.trailing_zeros() as u16;
            let (register, load) = (Reg::scalar(index, 1), self.scalar_loads[usize::from(index)]);
            return Some(Conflict { register, load, wait: Wait::zero(&[Counter::Scalar]) });
        }
        usage.vectors.iter().find_map(|named| {
            let loads = &self.loads[usize::from(named.row)];
            let queue = (0..2).find(|&queue| named.awaits[queue] && loads[queue].number > self.retired[queue])?;
            let wait = Wait::default().with(ORDERED[queue], (self.issued[queue] - loads[queue].number) as u8);
            Some(Conflict { register: named.reg, load: loads[queue].instruction, wait })
        })
    }

    pub fn issue(&mut self, usage: &Usage, registers: &Registers) {
        self.pending_scalars |= usage.loaded_scalars;
        let mut loaded = usage.loaded_scalars;
        while loaded != 0 {
            self.scalar_loads[loaded.trailing_zeros() as usize] = usage.instruction;
            loaded &= loaded - 1;
        }
        if usage.counters.is_empty() {
            return;
        }
        let has_lanes = registers.mask(EXEC, usage.lanes) != 0;
        for queue in (0..3).filter(|queue| usage.counters.contains(ORDERED[*queue])) {
            self.issued[queue] += 1;
            self.retire(queue, usage.depths[queue]);
            if queue < 2 && has_lanes && (!usage.is_flat || self.flat_lanes[queue]) {
                let load = Load { number: self.issued[queue], instruction: usage.instruction };
                self.loads[usage.loaded_rows.clone()].iter_mut().for_each(|loads| loads[queue] = load);
            }
        }
    }

    fn retire(&mut self, queue: usize, outstanding: u64) {
        self.retired[queue] = self.retired[queue].max(self.issued[queue].saturating_sub(outstanding));
    }

    pub fn wait(&mut self, wait: Wait, facts: &Facts) {
        for (queue, counter) in ORDERED.into_iter().enumerate() {
            if let Some(outstanding) = wait.get(counter) {
                self.retire(queue, outstanding.into());
            }
        }
        if wait.get(facts.scalar_counter) == Some(0) {
            self.pending_scalars = 0;
        }
    }

    /// The numbers of the last operation that the store counter has retired, and of the last that it has seen.
    pub fn stores(&self, facts: &Facts) -> (u64, u64) {
        let queue = if facts.store_counter == Counter::VectorStore { 2 } else { 0 };
        (self.retired[queue], self.issued[queue])
    }
}
