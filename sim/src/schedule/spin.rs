//! Decides, from a stretch of one wave's instructions, whether it is in a loop that it cannot leave by itself.
//!
//! Only what *steers* the loop has to repeat: the branches that could leave it, what it stores on the device, and all
//! that those are computed from. So a loop may count its passes, or report them to the host, and still be a spin.

use std::hash::{BuildHasher, Hash, Hasher};

use consan_isa::{Flow, Inst, MemoryKind, Reg};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet, FxHasher};

use crate::code::{self, Kernel};
use crate::device::Device;
use crate::observe::Traffic;
use crate::registers::{EXEC, INDEXES_VGPRS, ROWS, SCC};
use crate::wave::Wave;

/// Long enough to take in the rare turns of a loop, such as getting a new buffer from the host.
const STRETCH: usize = 16 << 10;
/// The most instructions that a way out of the loop and straight back may take.
const DETOUR: usize = 16;

/// One executed instruction.
#[derive(Clone, Copy)]
struct Step {
    address: u64,
    /// A hash of its results, or whether a branch was taken.
    outcome: u64,
    traffic: Traffic,
    has_lanes: bool,
}

pub struct Spin {
    /// A hash of the values that steer it.
    pub signature: u64,
    pub polls_vram: bool,
}

/// A wave's latest instructions.
pub struct Stretch<'a> {
    device: &'a Device,
    kernel: &'a Kernel,
    instructions: FxHashMap<u64, Inst>,
    steps: Vec<Step>,
    /// It is not known which registers some instruction used.
    is_obscure: bool,
}

impl<'a> Stretch<'a> {
    pub fn new(device: &'a Device, kernel: &'a Kernel) -> Self {
        Self { device, kernel, instructions: FxHashMap::default(), steps: Vec::new(), is_obscure: false }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && !self.is_obscure
    }

    pub fn is_complete(&self) -> bool {
        self.steps.len() >= STRETCH || self.is_obscure
    }

    /// Adds the instruction that the wave has just run, and takes its traffic.
    pub fn note(&mut self, address: u64, wave: &mut Wave) {
        let known = self.instructions.get(&address).copied();
        let Some(inst) = known.or_else(|| self.kernel.decode(self.device, address)) else {
            return self.is_obscure = true;
        };
        self.instructions.entry(address).or_insert(inst);
        let (registers, setup) = (&wave.registers, &self.kernel.setup);
        self.is_obscure |= inst.indexes_registers() || registers.mode & INDEXES_VGPRS != 0;
        let mut results = FxHasher::default();
        for word in inst.writes().into_iter().flat_map(Reg::words) {
            match word {
                Reg::SCC => registers.scalar(SCC).hash(&mut results),
                _ if word.is_scalar() => registers.scalar(word.index as u8).hash(&mut results),
                _ => registers.row(setup.row_of(word))[..setup.lanes].hash(&mut results),
            }
        }
        let outcome = match inst.flow() {
            Flow::ConditionalBranch { condition, .. } => code::holds(condition, wave, setup.lanes).into(),
            _ => results.finish(),
        };
        let has_lanes = registers.mask(EXEC, setup.lanes) != 0;
        let traffic = wave.observations.as_mut().map(|seen| std::mem::take(&mut seen.traffic)).unwrap_or_default();
        self.steps.push(Step { address, outcome, traffic, has_lanes });
    }

    pub fn spin(&self) -> Option<Spin> {
        let passes = self.whole_passes().filter(|_| !self.is_obscure)?;
        let taken: FxHashSet<_> = passes.iter().map(|step| (step.address, step.outcome)).collect();
        let visited: FxHashSet<_> = passes.iter().map(|step| step.address).collect();
        let mut exits = FxHashMap::default();
        let mut steers = [false; Reg::SCALAR_FILE_SIZE + ROWS];
        let mut halves: [FxHashSet<_>; 2] = Default::default();
        let mut polls_vram = false;
        for (position, step) in passes.iter().enumerate().rev() {
            let (inst, Step { address, outcome, traffic, .. }) = (&self.instructions[&step.address], *step);
            let written = self.places(inst.writes());
            let is_source = written.fold(false, |any, place| any | std::mem::take(&mut steers[place]));
            let (matters, must_repeat) = match inst.flow() {
                Flow::ConditionalBranch { displacement, .. } => {
                    let other = address.wrapping_add_signed(if outcome == 0 { displacement } else { 4 }.into());
                    let is_exit = !taken.contains(&(address, outcome ^ 1))
                        && *exits.entry(address).or_insert_with(|| !self.leads_back(other, &visited));
                    (is_exit, is_exit)
                }
                // A routine that is seldom called may be called from anywhere in the loop.
                Flow::Call { .. } | Flow::IndirectCall { .. } | Flow::IndirectJump { .. } => (true, false),
                _ => (is_source || stores_on_device(inst, step), is_source),
            };
            if matters {
                self.places(inst.reads()).for_each(|place| steers[place] = true);
            }
            if must_repeat {
                if traffic.read_host_memory {
                    return None;
                }
                polls_vram |= traffic.read_vram;
                halves[2 * position / passes.len()].insert((address, outcome));
            }
        }
        let signature = halves[0].iter().fold(0, |sum: u64, value| sum.wrapping_add(FxBuildHasher.hash_one(value)));
        (halves[0] == halves[1]).then_some(Spin { signature, polls_vram })
    }

    /// The steps from the commonest instruction's first run to its last, if that is most of them.
    fn whole_passes(&self) -> Option<&[Step]> {
        let mut counts: FxHashMap<u64, usize> = FxHashMap::default();
        self.steps.iter().for_each(|step| *counts.entry(step.address).or_default() += 1);
        let (anchor, _) = counts.into_iter().max_by_key(|&(address, count)| (count, address))?;
        let is_anchor = |step: &Step| step.address == anchor;
        let passes = &self.steps[self.steps.iter().position(is_anchor)?..self.steps.iter().rposition(is_anchor)?];
        (4 * passes.len() >= 3 * self.steps.len()).then_some(passes)
    }

    /// Whether the code at `address` does nothing but rejoin the loop.
    fn leads_back(&self, mut address: u64, visited: &FxHashSet<u64>) -> bool {
        let mut returns = Vec::new();
        for _ in 0..DETOUR {
            if visited.contains(&address) {
                let Some(after_call) = returns.pop() else { return true };
                address = after_call;
                continue;
            }
            let Some(inst) = self.kernel.decode(self.device, address) else { break };
            let next = address.wrapping_add(inst.size.into());
            address = match inst.flow() {
                Flow::Next if inst.writes().is_empty() && inst.memory().is_none() => next,
                Flow::Branch { displacement } => address.wrapping_add_signed(displacement.into()),
                Flow::Call { displacement, .. } => {
                    returns.push(next);
                    address.wrapping_add_signed(displacement.into())
                }
                _ => break,
            };
        }
        false
    }

    /// Numbers the registers' words, scalars first.
    fn places(&self, registers: impl IntoIterator<Item = Reg>) -> impl Iterator<Item = usize> {
        let row = |word| Reg::SCALAR_FILE_SIZE + usize::from(self.kernel.setup.row_of(word)) % ROWS;
        let place = move |word: Reg| if word.is_scalar() { word.index.into() } else { row(word) };
        registers.into_iter().flat_map(Reg::words).map(place)
    }
}

/// What an atomic does is seen by the loads of whoever waits for it.
fn stores_on_device(inst: &Inst, step: &Step) -> bool {
    let stores = |kind| matches!(kind, MemoryKind::Store | MemoryKind::LoadToLds { .. });
    inst.memory().is_some_and(|memory| stores(memory.kind)) && step.has_lanes && !step.traffic.wrote_host_memory
}
