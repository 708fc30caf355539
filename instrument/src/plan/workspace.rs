//! The registers of one probe. It takes the probes' own, then those that are dead where it stands, and last those
//! whose values it must save and put back.

use consan_isa::{Counter, Counters, Descriptor, Reg};
use smallvec::SmallVec;

use super::usage::{NAMEABLE_VGPRS, Usage};
use super::vector_liveness::VectorSet;
use crate::Obstacle;
use crate::flow::scalar_bits;

/// On CDNA these may back VCC and its like.
const TOP_SGPRS: u16 = 6;

/// Whole pairs, since gfx12 tracks its SGPR hazard by the pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ScalarRegisters {
    /// Where the next record goes.
    pub cursor: Reg,
    pub saved_exec: Reg,
    /// A return address, or any other address. Only where [`Needs::is_long`].
    pub link: Reg,
    pub saved_scc: Reg,
    pub temp: Reg,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct VectorRegisters {
    /// Four times the lane's number.
    pub lane_offset: Reg,
    /// Only where [`Needs::is_long`].
    pub pair: Reg,
    pub temp: Reg,
}

/// Where the cursor is between probes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CursorHome {
    Scalars(Reg),
    /// Two lanes of this VGPR.
    Lanes(Reg),
    Private,
}

/// The registers that the program never names, and which the clone's descriptor allocates.
pub struct OwnRegisters {
    pub cursor: CursorHome,
    /// Set once, by the entry.
    pub lane_offset: Option<Reg>,
    /// The rest.
    pub scalars: u128,
    pub vectors: VectorSet,
    /// No probe needs a VGPR of the program's.
    pub has_enough_vectors: bool,
}

/// What holds where a probe goes, and what it asks for.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub address: u64,
    pub live_scalars: u128,
    pub live_vectors: VectorSet,
    /// What the probe has to find as the program left it.
    pub read_scalars: u128,
    pub read_vectors: VectorSet,
    /// It takes a ticket or a chunk.
    pub is_long: bool,
    pub has_vector_mode: bool,
}

#[derive(Clone)]
pub struct Workspace {
    pub s: ScalarRegisters,
    pub v: VectorRegisters,
    pub is_scc_live: bool,
    /// Only where vector modes may be on.
    pub saved_mode: Option<Reg>,
    /// The program's SGPRs that the probe overwrites, and those of them that are live.
    pub taken_scalars: u128,
    pub borrowed_scalars: u128,
    /// The VGPR in whose lanes the live ones wait.
    pub save_area: Option<Reg>,
    pub takes_vectors: bool,
    /// The live VGPRs, which wait in private memory.
    pub spilled: SmallVec<[Reg; 5]>,
    /// A dead register, to hold `temp`'s value while that addresses private memory.
    pub spare: Option<Reg>,
    /// The loads of the program that may yet write to one of these registers.
    pub loads: Counters,
    pub takes_matrix_registers: bool,
}

impl Workspace {
    /// Whether it touches nothing of the program's but EXEC and SCC.
    pub fn is_all_own(&self) -> bool {
        self.taken_scalars == 0 && !self.takes_vectors && self.saved_mode.is_none()
    }
}

pub struct Chooser<'a> {
    pub usage: &'a Usage,
    pub own: &'a OwnRegisters,
    pub descriptor: &'a Descriptor,
    /// Whether an offset field alone cannot address the probes' private memory.
    pub spill_needs_base: bool,
}

impl Chooser<'_> {
    pub fn workspace(&self, needs: &Needs) -> Result<Workspace, Obstacle> {
        let what = "a probe where every scalar register is live, VCC and M0 too,";
        let lacking = || Obstacle::Unsupported { address: needs.address, what };
        let mut choice = Choice { chooser: self, needs, scalars: 0, vectors: SmallVec::new() };

        let small = choice.scalar_pair().ok_or_else(lacking)?;
        let saved_exec = choice.scalar_pair().ok_or_else(lacking)?.part(0, self.descriptor.wave_size.mask_words());
        let cursor = match self.own.cursor {
            CursorHome::Scalars(pair) => pair,
            _ => choice.scalar_pair().ok_or_else(lacking)?,
        };
        let link = if needs.is_long { choice.scalar_pair().ok_or_else(lacking)? } else { small };
        let s = ScalarRegisters { cursor, saved_exec, link, saved_scc: small.word(0), temp: small.word(1) };
        let saved_mode = needs.has_vector_mode.then(|| choice.dead_scalar().ok_or_else(lacking)).transpose()?;
        let borrowed_scalars = choice.scalars & needs.live_scalars;

        let too_few = || Obstacle::Unsupported { address: needs.address, what: "a probe that records every VGPR" };
        let mut vector = |count: u8| choice.vector(count).ok_or_else(too_few);
        // Where it costs nothing, all probes choose alike, so that one can use what another has left.
        let pair = (needs.is_long || self.own.has_enough_vectors).then(|| vector(2)).transpose()?;
        let save_area = match self.own.cursor {
            _ if borrowed_scalars == 0 => None,
            CursorHome::Lanes(home) => Some(home),
            _ => Some(vector(1)?),
        };
        let temp = vector(1)?;
        let lane_offset = self.own.lane_offset.map_or_else(|| vector(1), Ok)?;

        let taken = || choice.vectors.iter().filter(|word| !self.own.vectors.contains(word.index));
        let uses = || taken().map(|word| self.usage.vectors[usize::from(word.index)]);
        let (takes_vectors, takes_matrix_registers) = (taken().next().is_some(), uses().any(|own| own.is_in_matrix));
        let vector_loads = uses().fold(Counters::NONE, |all, own| all.union(own.loads));
        let spilled: SmallVec<_> = taken().copied().filter(|word| needs.live_vectors.contains(word.index)).collect();
        let needs_spare = self.spill_needs_base
            && borrowed_scalars & scalar_bits(s.temp) != 0
            && save_area.is_some_and(|area| spilled.contains(&area));
        let spare = needs_spare.then(|| choice.dead_scalar().ok_or_else(lacking)).transpose()?;
        Ok(Workspace {
            s,
            v: VectorRegisters { lane_offset, pair: pair.unwrap_or(temp), temp },
            is_scc_live: needs.live_scalars & scalar_bits(Reg::SCC) != 0,
            saved_mode,
            taken_scalars: choice.scalars & !self.own.scalars,
            borrowed_scalars,
            save_area,
            takes_vectors,
            spilled,
            spare,
            loads: vector_loads.union(self.scalar_loads(choice.scalars)),
            takes_matrix_registers,
        })
    }

    fn scalar_loads(&self, scalars: u128) -> Counters {
        let loads = self.usage.scalar_loads.iter().zip(0..128).filter(|(_, index)| scalars >> index & 1 != 0);
        loads.fold(Counters::NONE, |all, (loads, _)| all.union(*loads))
    }
}

/// The registers that one probe has taken so far.
struct Choice<'a> {
    chooser: &'a Chooser<'a>,
    needs: &'a Needs,
    scalars: u128,
    vectors: SmallVec<[Reg; 5]>,
}

/// What it costs to use a register. Each is more than two of the one before.
const DEAD: u32 = 1;
const AFTER_MATRIX: u32 = 3;
const AFTER_WAIT: u32 = 9;
const AFTER_SLOW_WAIT: u32 = 27;
const LIVE: u32 = 81;

impl Choice<'_> {
    fn scalar_cost(&self, word: Reg) -> Option<u32> {
        let Chooser { usage, own, descriptor, .. } = self.chooser;
        let has = |set: u128| set & scalar_bits(word) != 0;
        let is_special = word.index >= descriptor.target.facts().sgprs;
        if has(self.scalars) {
            None
        } else if has(own.scalars) {
            Some(0)
        } else if has(self.needs.read_scalars) || !is_special && word.index + TOP_SGPRS >= descriptor.sgpr_limit() {
            None
        } else if has(self.needs.live_scalars) {
            Some(LIVE)
        } else {
            Some(if usage.scalar_loads[usize::from(word.index)].is_empty() { DEAD } else { AFTER_WAIT })
        }
    }

    fn vector_cost(&self, word: Reg) -> Option<u32> {
        let Chooser { usage, own, descriptor, .. } = self.chooser;
        let used = usage.vectors[usize::from(word.index)];
        // The registers from there on are the AGPRs too.
        let end = descriptor.accum_offset.unwrap_or(descriptor.vgprs);
        if self.vectors.contains(&word) {
            None
        } else if own.vectors.contains(word.index) {
            Some(0)
        } else if !used.is_named || word.index >= end || self.needs.read_vectors.contains(word.index) {
            None
        } else if self.needs.live_vectors.contains(word.index) {
            Some(LIVE + u32::from(used.is_in_matrix))
        } else if used.loads.contains(Counter::VectorMemory) {
            Some(AFTER_SLOW_WAIT)
        } else if !used.loads.is_empty() {
            Some(AFTER_WAIT)
        } else {
            Some(if used.is_in_matrix { AFTER_MATRIX } else { DEAD })
        }
    }

    fn scalar_pair(&mut self) -> Option<Reg> {
        let pairs = (0..self.chooser.descriptor.sgpr_limit()).step_by(2).map(|index| Reg::scalar(index, 2));
        let (pair, _) = cheapest(pairs, |word| self.scalar_cost(word))?;
        self.scalars |= scalar_bits(pair);
        Some(pair)
    }

    fn dead_scalar(&mut self) -> Option<Reg> {
        let general = (0..self.chooser.descriptor.sgpr_limit()).map(|index| Reg::scalar(index, 1));
        let all = general.chain([Reg::M0, Reg::VCC_HI, Reg::VCC_LO]);
        let (word, _) = cheapest(all, |word| self.scalar_cost(word)).filter(|(_, cost)| *cost < LIVE)?;
        self.scalars |= scalar_bits(word);
        Some(word)
    }

    fn vector(&mut self, count: u8) -> Option<Reg> {
        let all = (0..NAMEABLE_VGPRS).step_by(count.into()).map(|index| Reg::vector(index, count));
        let (reg, _) = cheapest(all, |word| self.vector_cost(word))?;
        self.vectors.extend(reg.words());
        Some(reg)
    }
}

/// The first of equals, so that probes tend to agree.
fn cheapest(regs: impl Iterator<Item = Reg>, cost: impl Fn(Reg) -> Option<u32>) -> Option<(Reg, u32)> {
    let mut best: Option<(Reg, u32)> = None;
    for (reg, total) in regs.filter_map(|reg| Some((reg, reg.words().map(&cost).sum::<Option<u32>>()?))) {
        if total == 0 {
            return Some((reg, 0));
        }
        best = best.filter(|&(_, least)| least <= total).or(Some((reg, total)));
    }
    best
}
