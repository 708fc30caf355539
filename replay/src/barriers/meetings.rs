//! Compares a workgroup's waves at each *meeting*: their nth barriers, which the hardware takes for the same one.

use std::cell::LazyCell;

use consan_trace::Workgroup;
use smallvec::{SmallVec, smallvec};

use super::arrivals::{Arrival, Arrivals, Barrier, Barriers};
use crate::tally::{Example, Occurrence, Rank, Tally};
use crate::words::{Cause, Memory, Severity};

/// A thread at a barrier.
#[derive(Clone, Copy)]
struct Witness {
    barrier: Barrier,
    meeting: u32,
    wave: u8,
    lane: u8,
}

impl Witness {
    fn new(meeting: u32, wave: u8, barrier: Barrier, lanes: u64) -> Self {
        Self { barrier, meeting, wave, lane: lanes.trailing_zeros() as u8 }
    }
}

/// One for each barrier involved.
type Witnesses = SmallVec<[Witness; 2]>;

struct WaveState<'a> {
    arrivals: Arrivals<'a>,
    /// At the meeting in hand.
    arrival: Option<Arrival>,
    /// The lanes that were not at the last meeting. They may have returned, or never have existed.
    absent: u64,
    /// Those of them that a fault has yet to account for, each with a witness of the first meeting that it missed.
    /// Earliest first.
    missed: SmallVec<[(u64, Witness); 2]>,
}

impl WaveState<'_> {
    fn lanes(&self) -> u64 {
        self.arrival.map_or(0, |arrival| arrival.lanes)
    }

    /// The meeting that a lane missed, and the lane at this one.
    fn comeback(&self, meeting: u32, wave: u8) -> Option<[Witness; 2]> {
        let Arrival { barrier, lanes } = self.arrival?;
        let (missing, missed) = self.missed.iter().find(|(missing, _)| missing & lanes != 0)?;
        Some([*missed, Witness::new(meeting, wave, barrier, missing & lanes)])
    }
}

/// Returns how many times a thread arrived at a barrier.
pub fn check(barriers: &Barriers, workgroup: &Workgroup, tally: &mut Tally) -> u64 {
    let state =
        |wave| WaveState { arrivals: barriers.arrivals(wave), arrival: None, absent: 0, missed: SmallVec::new() };
    let mut waves = Vec::from_iter(workgroup.waves.iter().map(state));
    let can_get_back_in_step = LazyCell::new(|| {
        let mut counts = workgroup.waves.iter().map(|wave| barriers.arrivals(wave).count());
        counts.next().is_some_and(|first| counts.all(|count| count == first))
    });
    // That of the gravest fault since the waves were last in step. What follows from it is not reported again.
    let mut reported: Option<Severity> = None;
    let (mut faults, mut arrivals) = (Tally::default(), 0);
    for meeting in 0..u32::MAX {
        waves.iter_mut().for_each(|wave| wave.arrival = wave.arrivals.next());
        if waves.iter().all(|wave| wave.arrival.is_none()) {
            break;
        }
        let present = present(&waves, meeting);
        let Some(&first) = present.first() else { continue };
        let fault = if present.len() > 1 { Some(present) } else { comeback(&waves, meeting) };
        for wave in &mut waves {
            arrivals += u64::from(wave.lanes().count_ones());
            let newly_absent = !wave.lanes() & !wave.absent;
            wave.absent = !wave.lanes();
            if fault.is_some() {
                wave.missed.clear();
            } else if newly_absent != 0 {
                wave.missed.push((newly_absent, first));
            }
        }
        match fault {
            Some(witnesses) => {
                let severity = witnesses.iter().fold(Severity::Warning, |all, it| all.min(it.barrier.severity));
                if reported.is_none_or(|reported| severity < reported) {
                    reported = Some(severity);
                    count(&witnesses, severity, workgroup, &mut faults);
                }
            }
            None if reported.is_some() && *can_get_back_in_step => reported = None,
            None => {}
        }
    }
    tally.add(faults);
    arrivals
}

/// The first thread at each of the barriers at which any thread is.
fn present(waves: &[WaveState], meeting: u32) -> Witnesses {
    let mut witnesses: Witnesses = smallvec![];
    for (index, wave) in (0..).zip(waves) {
        if let Some(Arrival { barrier, lanes: lanes @ 1.. }) = wave.arrival
            && witnesses.iter().all(|known| known.barrier != barrier)
        {
            witnesses.push(Witness::new(meeting, index, barrier, lanes));
        }
    }
    witnesses
}

/// Of the threads that are back, the first of those that left earliest.
fn comeback(waves: &[WaveState], meeting: u32) -> Option<Witnesses> {
    let all = (0..).zip(waves).filter_map(|(index, wave)| wave.comeback(meeting, index));
    all.min_by_key(|[missed, _]| missed.meeting).map(SmallVec::from_buf)
}

fn count(witnesses: &[Witness], severity: Severity, workgroup: &Workgroup, tally: &mut Tally) {
    let occurrence = |witness: &Witness| Occurrence {
        site: witness.barrier.site,
        writes: false,
        workgroup: workgroup.index,
        wave: witness.wave,
        lane: witness.lane,
        time: witness.meeting,
        records: workgroup.waves[usize::from(witness.wave)].clone(),
    };
    let places = witnesses.iter().map(|witness| (witness.barrier.site, witness.barrier.context));
    let rank = Rank { severity, cause: Cause::DivergentBarrier, memory: Memory::Lds };
    let example = || Example {
        occurrences: witnesses.iter().map(occurrence).collect(),
        byte: 0,
        lacks_fence: None,
        bad_bytes: None,
    };
    tally.count_with_callers(places.collect(), rank, example);
}
