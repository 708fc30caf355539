//! Diagnoses a kernel's findings.

use std::rc::Rc;

use consan_trace::table::KernelTable;
use rustc_hash::FxHashMap;

use super::pairing::Pairing;
use super::source::SourceMap;
use super::trials::{Race, Trials};
use super::window::{Bounds, Window};
use super::{barriers, fences};
use crate::diagnosis::Diagnosis;
use crate::finding::{DispatchRef, Finding};
use crate::plan::{Subject, first_copies};
use crate::tally::{Example, Rank};
use crate::words::{Cause, Operation, Side};

/// How many windows a kernel's findings get.
const WINDOWS: usize = 16;

/// The findings share windows and trials.
pub struct Search<'a> {
    table: &'a KernelTable,
    map: SourceMap<'a>,
    /// For each site, the first that has the same lines of source.
    originals: Rc<[usize]>,
    trials: FxHashMap<(DispatchRef, Bounds), Trials<'a>>,
}

impl<'a> Search<'a> {
    pub fn new(table: &'a KernelTable) -> Self {
        let originals = first_copies(table, |_| ()).into();
        Self { table, map: SourceMap::new(table), originals, trials: FxHashMap::default() }
    }

    /// `None` if nothing could be tried.
    pub fn diagnose(&mut self, subject: Subject<'a>, example: &Example, finding: &Finding) -> Option<Diagnosis> {
        let ([one, other], [first, second]) = (&example.occurrences[..], &finding.accesses[..]) else { return None };
        let workgroup = subject.dispatch.launch.workgroup_position(one.workgroup);
        let is_in_order = (one.site, workgroup, u32::from(one.wave)) == (first.site, first.workgroup, first.wave);
        let occurrences = if is_in_order { [one, other] } else { [other, one] };
        let root = self.map.root(first.site).filter(|&root| self.map.root(second.site) == Some(root));
        let needs_place = matches!(finding.cause, Cause::MissingBarrier | Cause::MissingFence);
        if finding.missing_wait.is_none() && (!needs_place || root.is_none()) {
            return None;
        }
        let first_epoch = first.barriers_passed.min(second.barriers_passed);
        let bounds = Bounds::around(subject, occurrences, finding.memory, first_epoch, root.map(str::to_owned));
        let key = (first.dispatch.position, bounds);
        if !self.trials.contains_key(&key) && self.trials.len() < WINDOWS {
            let window = Window::new(subject, &key.1, &mut self.map);
            self.trials.insert(key.clone(), Trials::new(subject, window, self.originals.clone(), &self.map));
        }
        let wait_location =
            finding.missing_wait.and_then(|wait| self.map.locate(wait.before, self.map.root(wait.before)));
        let (trials, map) = (self.trials.get_mut(&key)?, &self.map);
        let [one, other] = occurrences.map(|it| trials.window.find(it.workgroup, it.wave, it.time));
        let race = Race {
            lines: trials.lines(occurrences),
            rank: Rank { severity: finding.severity, cause: finding.cause, memory: finding.memory },
            events: [one?, other?],
        };
        if let Some(fence) = finding.missing_fence {
            return fences::find(trials, &race, fence, map);
        }
        if let Some(wait) = finding.missing_wait {
            let in_flight = trials.window.visit(race.events[wait.access])?.location.map(|id| &map.location(id).gaps);
            let gap =
                wait_location.and_then(|id| map.location(id).gaps.iter().rfind(|gap| gap.place.side == Side::Before));
            // One `asm` statement may hold both instructions.
            let gap = gap.filter(|gap| !in_flight.is_some_and(|gaps| gaps.iter().any(|own| own.key == gap.key)));
            let tried = [wait.outstanding, 0].into_iter().find(|&count| trials.wait_mends(&race, wait, count));
            let (place, outstanding) = (gap.map(|gap| gap.place.clone()), tried.unwrap_or(wait.outstanding));
            return Some(Diagnosis::Wait { place, outstanding, tried: tried.map(|_| trials.extent()) });
        }
        if first.workgroup == second.workgroup {
            let pairing = Pairing { table: self.table, window: &trials.window, map, events: race.events };
            if race.events[0].1 == race.events[1].1
                && let Some(diagnosis) = pairing.mispaired().or_else(|| pairing.moved())
            {
                return Some(diagnosis);
            }
            if let Some(counts) = pairing.uneven_counts() {
                return Some(Diagnosis::UnevenBarriers(counts));
            }
        }
        let in_workgroup = match first.workgroup == second.workgroup || subject.plan.synchronises {
            true => barriers::find(trials, &race, false, map)?,
            false => Diagnosis::NoBarrier { obstacle: None, spans_workgroups: true },
        };
        // Where workgroups talk through atomics, a barrier of the grid would defeat the design.
        let has_atomic = finding.accesses.iter().any(|access| access.operation == Operation::Atomic);
        let may_span_grid = !subject.plan.synchronises && !has_atomic || subject.dispatch.launch.is_cooperative;
        match in_workgroup {
            Diagnosis::NoBarrier { spans_workgroups: true, .. } if may_span_grid => {
                let in_grid = barriers::find(trials, &race, true, map)?;
                Some(if matches!(in_grid, Diagnosis::Barriers(_)) { in_grid } else { in_workgroup })
            }
            _ => Some(in_workgroup),
        }
    }
}
