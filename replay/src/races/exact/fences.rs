//! Whether a global write reaches the other workgroups that are ordered after it (rule 8).

use consan_trace::table::{Access, KernelTable, Operation};
use smallvec::SmallVec;

use super::access::{Content, CurrentAccess, LaneAccess, Race, Role};
use super::shadow::CellId;
use crate::clock::{Class, Clock, Clocks, Cutoff, Stamp};
use crate::words::{Cause, FenceSide, Severity};

/// `clock` after a write-back by this wave, which takes along all that it knows of its workgroup.
pub fn write_back(clocks: &Clocks, clock: &Clock, workgroup: u32, wave: u8, now: u32) -> Clock {
    clocks.change(clock, workgroup, |waves| {
        for (each, cutoff) in (0..).zip(waves) {
            let known = if each == wave { now } else { cutoff.get(Class::Global) };
            *cutoff = cutoff.raised(Class::WrittenThrough, known).raised(Class::WrittenBack, known);
        }
    })
}

/// `clock` at a release on a target that holds no write back. There a barrier hands unfinished writes on.
pub fn with_other_waves_published(clocks: &Clocks, clock: &Clock, workgroup: u32, wave: u8) -> Clock {
    clocks.change(clock, workgroup, |waves| {
        for (_, cutoff) in (0..).zip(waves).filter(|(each, _)| *each != wave) {
            *cutoff = cutoff.raised(Class::WrittenThrough, cutoff.get(Class::Global));
        }
    })
}

/// What each wave of a workgroup knew each time that it invalidated its caches.
pub struct Invalidations {
    workgroup: u32,
    by_wave: Vec<Vec<Clock>>,
}

impl Invalidations {
    pub fn new(workgroup: u32, waves: usize) -> Self {
        Self { workgroup, by_wave: vec![Vec::new(); waves] }
    }

    pub fn add(&mut self, wave: u8, clock: &mut Clock, clocks: &Clocks) {
        let known = &mut self.by_wave[usize::from(wave)];
        if known.last().is_none_or(|last| !last.is(clock)) {
            let count = Cutoff::default().with(Class::Invalidations, known.len() as u32 + 1);
            *clock = clocks.raise(clock, self.workgroup, &[(wave, count)]);
            known.push(clock.clone());
        }
    }

    /// Each wave's last that `clock` follows.
    pub fn before(&self, clock: &Clock) -> SmallVec<[&Clock; 16]> {
        let last = |(wave, known): (u8, _)| {
            let stamp = Stamp { workgroup: self.workgroup, time: 0, wave, class: Class::Invalidations };
            <[Clock]>::get(known, (clock.cutoff(stamp).get(stamp.class) as usize).checked_sub(1)?)
        };
        (0..)
            .zip(self.by_wave.iter().map(Vec::as_slice))
            .filter(|(_, known)| !known.is_empty())
            .filter_map(last)
            .collect()
    }
}

#[derive(Clone, Copy)]
pub struct Write {
    stamp: Stamp,
    access: LaneAccess,
    /// What must cover it to publish it. `None` for a flag that is itself the data.
    publication: Option<Class>,
    /// It has been measured to arrive without its wait.
    needs_no_wait: bool,
    modifies: bool,
}

impl Write {
    /// `is_acquired` says whether anything acquires from the cell.
    pub fn new(table: &KernelTable, access: &Access, stamp: Stamp, lane: LaneAccess, is_acquired: bool) -> Self {
        let publication = match access.operation {
            Operation::Atomic { returns: true, .. } => Class::Global,
            _ if access.intent.bypasses_cache || !table.has_write_back_cache => Class::WrittenThrough,
            _ => Class::WrittenBack,
        };
        let modifies = access.operation != Operation::Write;
        Self {
            stamp,
            access: lane,
            publication: (!(lane.role.is_atomic() && is_acquired)).then_some(publication),
            needs_no_wait: table.has_write_back_cache && access.intent.bypasses_cache && !modifies,
            modifies,
        }
    }
}

/// For each contested cell, the writes whose value a later access finds there.
pub struct LastWrites {
    /// The last, and if that only modified the cell, the last before it of another workgroup.
    cells: Vec<[Option<Write>; 2]>,
    /// Those of the instruction in hand, which its other lanes must not see.
    new: Vec<(CellId, Write)>,
}

impl LastWrites {
    pub fn new(cells: usize) -> Self {
        Self { cells: vec![[None; 2]; cells], new: Vec::new() }
    }

    /// `may_be_stale` is true of a load that goes through a cache.
    #[inline]
    pub fn check(
        &self,
        id: CellId,
        access: LaneAccess,
        may_be_stale: bool,
        current: &CurrentAccess,
    ) -> Option<(Role, Race)> {
        let write = self.cells[id.0].iter().flatten().find(|write| write.stamp.workgroup != current.stamp.workgroup)?;
        let published = Stamp { class: write.publication?, ..write.stamp };
        if write.access.role.is_atomic() && access.role.is_atomic() || !current.clock.covers(write.stamp) {
            return None;
        }
        let is_fresh = |stamp| !may_be_stale || current.fresh.iter().any(|clock| clock.covers(stamp));
        let side = match (current.clock.covers(published), is_fresh(write.stamp)) {
            (true, _) if is_fresh(published) => return None,
            (true, _) => FenceSide::Reader,
            (false, true) => FenceSide::Writer,
            (false, false) => FenceSide::Both,
        };
        let is_harmless = side == FenceSide::Writer && write.needs_no_wait
            || access.role.writes && Content::agrees_with(access.content, write.access.content);
        let severity = if is_harmless { Severity::Warning } else { Severity::Error };
        let race = Race::new(severity, Cause::MissingFence, write.stamp, write.access.lane);
        Some((write.access.role, Race { lacks_fence: Some(side), ..race }))
    }

    pub fn add(&mut self, id: CellId, write: Write) {
        self.new.push((id, write));
    }

    pub fn finish_instruction(&mut self) {
        for (id, write) in self.new.drain(..) {
            let mut earlier = self.cells[id.0].into_iter().flatten();
            let foreign = earlier.find(|earlier| write.modifies && earlier.stamp.workgroup != write.stamp.workgroup);
            self.cells[id.0] = [Some(write), foreign];
        }
    }
}
