//! Keeps a history of each suspected byte through a stretch, and counts the accesses that depend on another lane's.

use consan_trace::table::SiteId;
use consan_trace::{Wave, Workgroup, active_lanes};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::screen::{Screen, Suspicion};
use super::stretches::Stretches;
use crate::cure::WaveFences;
use crate::plan::{Subject, is_checked, writes};
use crate::tally::{Example, Occurrence, Rank, Tally};
use crate::usage::Usage;
use crate::walk::Instruction;
use crate::words::{Cause, Memory, Severity};

const RANK: Rank = Rank { severity: Severity::Warning, cause: Cause::MissingWaveFence, memory: Memory::Lds };

/// What one execution of an instruction does to a byte.
#[derive(Clone, Copy)]
struct Touch {
    site: SiteId,
    time: u32,
    lanes: u64,
    writes: bool,
    is_atomic: bool,
}

impl Touch {
    /// The lanes of `later` that count on lockstep to come after this.
    fn awaited_by(&self, later: &Self) -> u64 {
        // A lane that stored along with others may go by its own store. It is for `races` to say if the values differ.
        let is_shared_store = self.writes && !self.is_atomic && !later.is_atomic;
        if !self.writes && !later.writes || self.is_atomic && later.is_atomic {
            0
        } else if is_shared_store || self.lanes.is_power_of_two() {
            later.lanes & !self.lanes
        } else {
            later.lanes
        }
    }
}

/// The last plain write to a byte, and at least each lane's latest access at each site since.
type History = SmallVec<[Touch; 2]>;

/// All that one instruction has against one earlier site.
struct Dependence {
    lanes: u64,
    byte: u64,
    /// The example is the first lane of each.
    touches: [Touch; 2],
}

/// One thread's checker for one dispatch.
pub struct Checker<'a> {
    subject: Subject<'a>,
    fences: &'a WaveFences,
    screen: Screen<'a>,
    histories: FxHashMap<u64, History>,
    /// The suspected bytes of the instruction in hand, each with a lane that touches it.
    touched: Vec<(u64, u64)>,
}

impl<'a> Checker<'a> {
    pub fn new(subject: Subject<'a>, fences: &'a WaveFences) -> Self {
        Self { subject, fences, screen: Screen::default(), histories: FxHashMap::default(), touched: Vec::new() }
    }

    pub fn check(&mut self, workgroup: &Workgroup, tally: &mut Tally) {
        for (index, wave) in (0..).zip(&workgroup.waves) {
            let suspicion = self.screen.wave(Stretches::new(self.subject, self.fences, wave));
            if suspicion.stretches.is_empty() {
                continue;
            }
            let occurrence = |touch: Touch| Occurrence {
                site: touch.site,
                writes: touch.writes,
                workgroup: workgroup.index,
                wave: index,
                lane: touch.lanes.trailing_zeros() as u8,
                time: touch.time,
                records: wave.clone(),
            };
            self.replay(wave, &suspicion, |Dependence { lanes, byte, touches }| {
                let example = || Example {
                    occurrences: touches.map(occurrence).into(),
                    byte,
                    lacks_fence: None,
                    bad_bytes: None,
                };
                tally.count(&touches.map(|touch| touch.site), lanes.count_ones().into(), RANK, example);
            });
        }
    }

    fn replay(&mut self, wave: &Wave, suspicion: &Suspicion, mut report: impl FnMut(Dependence)) {
        let (mut stretches, usage) = (Stretches::new(self.subject, self.fences, wave), Usage::new(self.subject, wave));
        let mut current = None;
        while let Some((number, instruction)) = stretches.next_instruction() {
            if !suspicion.stretches.contains(&number) {
                continue;
            }
            if current.replace(number) != Some(number) {
                self.histories.clear();
            }
            if let Some(touch) = self.gather(instruction, &stretches, &usage, suspicion) {
                self.apply(touch).into_iter().for_each(&mut report);
            }
        }
    }

    /// Fills `touched`, and returns what the instruction does, with no lanes. `None` if it touches no LDS.
    fn gather(
        &mut self,
        instruction: Instruction,
        at: &Stretches,
        usage: &Usage,
        suspicion: &Suspicion,
    ) -> Option<Touch> {
        let (site, time, mut touch) = (instruction.site, instruction.time, None);
        self.touched.clear();
        for access in instruction.accesses().filter(|access| is_checked(access)) {
            let (resolved, unused) = (at.record().get().resolve(access), usage.unused(time, access));
            for lane in active_lanes(resolved.lds) {
                let skipped = if writes(access) { 0 } else { unused.in_lane(lane) };
                let used = resolved.range(lane).zip(0..).filter(|(_, offset)| skipped >> offset & 1 == 0);
                let suspected = used.filter(|(byte, _)| suspicion.words.contains(&(byte / 4)));
                self.touched.extend(suspected.map(|(byte, _)| (byte, 1 << lane)));
            }
            if resolved.lds != 0 {
                let is_atomic = self.subject.is_always_atomic(access, Memory::Lds);
                touch = Some(Touch { site, time, lanes: 0, writes: writes(access), is_atomic });
            }
        }
        self.touched.sort_unstable();
        touch
    }

    fn apply(&mut self, touch: Touch) -> SmallVec<[Dependence; 2]> {
        let mut found: SmallVec<[Dependence; 2]> = SmallVec::new();
        for same_byte in self.touched.chunk_by(|left, right| left.0 == right.0) {
            let byte = same_byte[0].0;
            let later = Touch { lanes: same_byte.iter().fold(0, |all, (_, lane)| all | lane), ..touch };
            let history = self.histories.entry(byte).or_default();
            for earlier in history.iter() {
                let waiting @ 1.. = earlier.awaited_by(&later) else { continue };
                match found.iter_mut().find(|known| known.touches[0].site == earlier.site) {
                    Some(known) => known.lanes |= waiting,
                    None => {
                        let awaited = earlier.lanes & !(1 << waiting.trailing_zeros());
                        let touches = [Touch { lanes: awaited, ..*earlier }, Touch { lanes: waiting, ..later }];
                        found.push(Dependence { lanes: waiting, byte, touches });
                    }
                }
            }
            if later.writes && !later.is_atomic {
                history.clear();
            }
            // An entry that the new one covers could show nothing more, and a loop would pile them up.
            let mut covered = later.lanes;
            for index in (0..history.len()).rev() {
                let earlier = history[index];
                if (earlier.site, earlier.is_atomic) == (later.site, later.is_atomic) {
                    if earlier.lanes & !covered == 0 {
                        history.remove(index);
                    }
                    covered |= earlier.lanes;
                }
            }
            history.push(later);
        }
        found
    }
}
