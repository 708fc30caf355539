//! Whether every thread of a workgroup would reach a gap in the source.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::source::{Gap, Key, ScopeId, SourceMap};
use super::window::{Action, Window};

/// The better is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    All,
    /// All did in this run, though the source says that it depends on the thread.
    AllThisTime,
    /// This scope keeps some out.
    Some(ScopeId),
    /// It lies among statements that share an instruction, which a trial cannot divide.
    Unknown,
}

/// What the run showed of one scope.
#[derive(Default)]
struct Evidence {
    /// The waves that met a barrier inside it.
    waves_at_barriers: Vec<usize>,
    /// For each place directly in it, and each wave: how often all of the wave's lanes were there, and how often at all.
    visits: FxHashMap<usize, FxHashMap<usize, (u32, u32)>>,
}

pub struct Reaches {
    by_scope: FxHashMap<ScopeId, Reach>,
    /// For each function, by file and line: the worst among the calls of it.
    by_function: FxHashMap<(String, u32), Reach>,
    merged: Vec<Range<Key>>,
}

impl Reaches {
    /// It goes by the window's first workgroup.
    pub fn new(window: &Window, map: &SourceMap) -> Self {
        let waves = window.waves.chunk_by(|a, b| a.workgroup == b.workgroup).next().unwrap_or_default();
        let mut evidence: FxHashMap<ScopeId, Evidence> = FxHashMap::default();
        let mut last_keys = vec![None; waves.len()];
        for (index, wave) in waves.iter().enumerate() {
            // Lanes that have left the kernel are not missed.
            let widest = wave.visits().map(|visit| visit.lanes).max().filter(|_| !map.may_return_early());
            let mut living_lanes = widest.unwrap_or(0);
            for visit in wave.visits().rev() {
                living_lanes = living_lanes.max(visit.lanes);
                let Some(id) = visit.location.filter(|&id| map.location(id).merged_up_to.is_none()) else { continue };
                let location = map.location(id);
                last_keys[index] = last_keys[index].max(Some(&location.key));
                if visit.action == Action::Barrier {
                    for &scope in &location.scopes {
                        let seen = &mut evidence.entry(scope).or_default().waves_at_barriers;
                        seen.extend((seen.last() != Some(&index)).then_some(index));
                    }
                } else if let Some(&scope) = location.scopes.last() {
                    let visits = evidence.entry(scope).or_default().visits.entry(id).or_default();
                    let (full, all) = visits.entry(index).or_default();
                    (*full, *all) = (*full + u32::from(visit.lanes == living_lanes), *all + 1);
                }
            }
        }
        let judge = |(id, evidence): (ScopeId, Evidence)| {
            let scope = map.scope(id);
            // Nor are waves that have.
            let living =
                Vec::from_iter((0..waves.len()).filter(|&wave| {
                    scope.is_varying || !map.may_return_early() || last_keys[wave] > Some(&scope.start)
                }));
            let is_even = |visits: &FxHashMap<usize, (u32, u32)>| {
                let mut counts = living.iter().map(|wave| visits.get(wave).filter(|(full, all)| full == all));
                counts.next().flatten().is_some_and(|first| {
                    counts.all(|count| count == Some(first) || !window.is_whole && count.is_some())
                })
            };
            let reach = if living.iter().all(|wave| evidence.waves_at_barriers.contains(wave)) {
                Reach::All
            } else if evidence.visits.values().any(is_even) {
                if scope.is_varying { Reach::AllThisTime } else { Reach::All }
            } else {
                Reach::Some(id)
            };
            (id, reach)
        };
        let mut reaches = Self {
            by_scope: evidence.into_iter().map(judge).collect(),
            by_function: FxHashMap::default(),
            merged: Vec::new(),
        };
        let visited =
            FxHashSet::from_iter(waves.iter().flat_map(|wave| wave.visits()).filter_map(|visit| visit.location));
        for location in visited.into_iter().map(|id| map.location(id)) {
            reaches.merged.extend(location.merged_up_to.clone().map(|last| location.key.clone()..last));
            for gaps in location.gaps.chunk_by(|a, b| a.key.len() == b.key.len()) {
                let reach = reaches.of_scopes(&gaps[0].scopes, map);
                let worst = reaches.by_function.entry(gaps[0].function()).or_insert(reach);
                *worst = reach.max(*worst);
            }
        }
        reaches
    }

    fn of_scopes(&self, scopes: &[ScopeId], map: &SourceMap) -> Reach {
        let by_source = |id| if map.scope(id).is_varying { Reach::Some(id) } else { Reach::All };
        let mut reaches = scopes.iter().map(|&id| self.by_scope.get(&id).copied().unwrap_or(by_source(id)));
        reaches.clone().find(|reach| matches!(reach, Reach::Some(_))).or(reaches.by_ref().max()).unwrap_or(Reach::All)
    }

    /// A barrier in a helper is met by all who call it, from anywhere.
    pub fn of(&self, gap: &Gap, map: &SourceMap) -> Reach {
        if self.merged.iter().any(|range| range.contains(&gap.key)) {
            return Reach::Unknown;
        }
        self.of_scopes(&gap.scopes, map).max(self.by_function.get(&gap.function()).copied().unwrap_or(Reach::All))
    }
}
