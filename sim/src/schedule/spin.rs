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
/// The most instructions that the ways out of the loop from one branch, and straight back, may take.
const DETOUR: usize = 32;

/// Words of registers, scalars first.
#[derive(Clone, Copy, Default)]
struct Words([u128; (Reg::SCALAR_FILE_SIZE + ROWS).div_ceil(128)]);

impl Words {
    fn combine(self, other: Self, operation: impl Fn(u128, u128) -> u128) -> Self {
        Self(std::array::from_fn(|index| operation(self.0[index], other.0[index])))
    }

    fn with(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }

    fn without(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }

    fn overlaps(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(ours, theirs)| ours & theirs != 0)
    }
}

/// A way that the wave never took, and that comes back to the loop.
struct Detour {
    rejoins_at: u64,
    written: Words,
}

/// For each branch that cannot end the loop, its detours.
type Detours = FxHashMap<u64, Vec<Detour>>;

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
        let mut harmless = self.branches_that_stay(passes);
        loop {
            let (spin, steering) = self.trace_back(passes, &harmless)?;
            // A branch whose detour would change what steers the loop steers it too.
            let steers = |detour: &Detour| steering[&detour.rejoins_at].overlaps(detour.written);
            let before = harmless.len();
            harmless.retain(|_, detours| !detours.iter().any(steers));
            if harmless.len() == before {
                return Some(spin);
            }
        }
    }

    fn branches_that_stay(&self, passes: &[Step]) -> Detours {
        let outcomes: FxHashSet<_> = passes.iter().map(|step| (step.address, step.outcome)).collect();
        let visited: FxHashSet<_> = passes.iter().map(|step| step.address).collect();
        let detours = |&(address, outcome): &(u64, u64)| {
            let Flow::ConditionalBranch { displacement, .. } = self.instructions[&address].flow() else { return None };
            let other = address.wrapping_add_signed(if outcome == 0 { displacement } else { 4 }.into());
            let goes_both_ways = outcomes.contains(&(address, outcome ^ 1));
            Some((address, if goes_both_ways { Vec::new() } else { self.detours(other, &visited)? }))
        };
        outcomes.iter().filter_map(detours).collect()
    }

    /// If all that steers the loop repeats, also gives the registers that steer it before each instruction.
    fn trace_back(&self, passes: &[Step], harmless: &Detours) -> Option<(Spin, FxHashMap<u64, Words>)> {
        let (mut steers, mut steering) = (Words::default(), FxHashMap::<u64, Words>::default());
        let mut halves: [FxHashSet<_>; 2] = Default::default();
        let mut polls_vram = false;
        for (position, step) in passes.iter().enumerate().rev() {
            let (inst, Step { address, outcome, traffic, .. }) = (&self.instructions[&step.address], *step);
            let written = self.words(inst.writes());
            let is_source = steers.overlaps(written);
            let (matters, must_repeat) = match inst.flow() {
                Flow::ConditionalBranch { .. } => {
                    let is_exit = !harmless.contains_key(&address);
                    (is_exit, is_exit)
                }
                // A routine that is seldom called may be called from anywhere in the loop.
                Flow::Call { .. } | Flow::IndirectCall { .. } | Flow::IndirectJump { .. } => (true, false),
                _ => (is_source || stores_on_device(inst, step), is_source),
            };
            steers = steers.without(written);
            if matters {
                steers = steers.with(self.words(inst.reads()));
            }
            steering.entry(address).and_modify(|before| *before = before.with(steers)).or_insert(steers);
            if must_repeat {
                if traffic.read_foreign_memory {
                    return None;
                }
                polls_vram |= traffic.read_vram;
                halves[2 * position / passes.len()].insert((address, outcome));
            }
        }
        let signature = halves[0].iter().fold(0, |sum: u64, value| sum.wrapping_add(FxBuildHasher.hash_one(value)));
        (halves[0] == halves[1]).then_some((Spin { signature, polls_vram }, steering))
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

    /// `None` unless every way from `start` soon rejoins the loop, and touches no memory before it does.
    fn detours(&self, start: u64, visited: &FxHashSet<u64>) -> Option<Vec<Detour>> {
        // Each way has its address, what it has written, and where a call of its would return.
        let mut ways = vec![(start, Words::default(), None)];
        let mut detours = Vec::new();
        for _ in 0..DETOUR {
            let Some((address, written, after_call)) = ways.pop() else { return Some(detours) };
            if visited.contains(&address) {
                detours.push(Detour { rejoins_at: address, written });
                ways.extend(after_call.map(|address| (address, written, None)));
                continue;
            }
            let inst = self.kernel.decode(self.device, address).filter(|inst| inst.memory().is_none())?;
            let next = address.wrapping_add(inst.size.into());
            let relative = |displacement: i32| address.wrapping_add_signed(displacement.into());
            match inst.flow() {
                Flow::Next => ways.push((next, written.with(self.words(inst.writes())), after_call)),
                Flow::Branch { displacement } => ways.push((relative(displacement), written, after_call)),
                Flow::ConditionalBranch { displacement, .. } => {
                    ways.extend([next, relative(displacement)].map(|address| (address, written, after_call)));
                }
                Flow::Call { displacement, .. } if after_call.is_none() => {
                    ways.push((relative(displacement), written, Some(next)));
                }
                _ => return None,
            }
        }
        None
    }

    fn words(&self, registers: impl IntoIterator<Item = Reg>) -> Words {
        let mut words = Words::default();
        for word in registers.into_iter().flat_map(Reg::words) {
            let row = || Reg::SCALAR_FILE_SIZE + usize::from(self.kernel.setup.row_of(word)) % ROWS;
            let index = if word.is_scalar() { word.index.into() } else { row() };
            words.0[index / 128] |= 1 << (index % 128);
        }
        words
    }
}

/// What an atomic does is seen by the loads of whoever waits for it.
fn stores_on_device(inst: &Inst, step: &Step) -> bool {
    let stores = |kind| matches!(kind, MemoryKind::Store | MemoryKind::LoadToLds { .. });
    inst.memory().is_some_and(|memory| stores(memory.kind)) && step.has_lanes && !step.traffic.wrote_host_memory
}
