//! One site's earlier accesses to one cell. An access is dropped only when whatever races with it races as gravely
//! with one that stays.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::{Content, CurrentAccess, Race, Role};
use crate::clock::{Clock, Clocks, Cutoff, Stamp};
use crate::words::{Cause, Severity};

#[derive(Clone, Copy)]
struct Entry {
    stamp: Stamp,
    content: Content,
    /// The fingerprint of a different content that the site has written after this one, or zero.
    followed_by: u16,
    lane: u8,
}

impl Entry {
    #[inline]
    fn race_with(&self, current: &CurrentAccess, content: Content) -> Option<Race> {
        let cause = current.gap(self.stamp)?;
        let agrees = content.agrees_with(self.content) && !self.stamp.is_same_wave(current.stamp);
        Some(Race::new(if agrees { Severity::Warning } else { Severity::Error }, cause, self.stamp, self.lane))
    }

    /// Notes an access of the same site that is ordered after this one, and says whether this one still matters:
    /// it does while some content agrees with all its successors but not with it.
    fn outlives(&mut self, successor: Content) -> bool {
        if successor == self.content || successor == Content::UNKNOWN {
            return false;
        }
        let fingerprint = successor.fingerprint();
        let earlier = std::mem::replace(&mut self.followed_by, fingerprint);
        earlier == 0 || earlier == fingerprint
    }
}

type Entries = SmallVec<[Entry; 1]>;

/// A history with more entries than this, from several workgroups, is no longer walked at every access.
const LONG_HISTORY: usize = 32;

/// One site's accesses to one cell, oldest first.
pub struct History {
    pub role: Role,
    entries: Entries,
    shortcuts: Option<Box<Shortcuts>>,
}

/// Shortcuts through a long history. Only global memory has them, so nothing in it is ever in flight.
#[derive(Default)]
struct Shortcuts {
    /// The length at which the history is next pruned.
    limit: usize,
    /// The entries from here on have one content.
    last_run: usize,
    /// The least clock that covers the first `summarised` entries.
    summary: Clock,
    summarised: usize,
}

impl Shortcuts {
    fn search(
        &mut self,
        entries: &[Entry],
        current: &CurrentAccess,
        content: Content,
        clocks: &mut Clocks,
    ) -> Option<Race> {
        let Stamp { workgroup, wave, time, .. } = current.stamp;
        let follows_summary = self.summarised > 0 && {
            let clock = clocks.raise(current.clock, workgroup, &[(wave, Cutoff::at(time + 1))]);
            clocks.includes(&clock, &self.summary)
        };
        let start = if follows_summary { self.summarised } else { 0 };
        let agrees = content.agrees_with(entries[self.last_run].content);
        let run = if agrees { self.last_run.max(start) } else { entries.len() };

        // The last run can give nothing graver than a warning, so it comes second and its first race will do.
        for (part, gravest_possible) in [(start..run, Severity::Error), (run..entries.len(), Severity::Warning)] {
            if let Some(race) = search(&entries[part.clone()], current, content, gravest_possible) {
                return Some(race);
            }
            if part.end > self.summarised + LONG_HISTORY {
                for Entry { stamp, .. } in &entries[self.summarised..part.end] {
                    let cutoff = [(stamp.wave, Cutoff::default().with(stamp.class, stamp.time + 1))];
                    self.summary = clocks.raise(&self.summary, stamp.workgroup, &cutoff);
                }
                self.summarised = part.end;
            }
        }
        None
    }
}

impl History {
    pub fn new(role: Role) -> Self {
        Self { role, entries: SmallVec::new(), shortcuts: None }
    }

    /// Drops what `floor` covers, and returns whether anything is left.
    pub fn forget(&mut self, floor: &Clock) -> bool {
        if self.entries.iter().all(|entry| floor.covers(entry.stamp)) {
            return false;
        }
        self.entries.retain(|entry| !floor.covers(entry.stamp));
        true
    }

    #[inline]
    pub fn gravest_race(&mut self, current: &CurrentAccess, content: Content, clocks: &mut Clocks) -> Option<Race> {
        match &mut self.shortcuts {
            None => search(&self.entries, current, content, Severity::Error),
            Some(shortcuts) => shortcuts.search(&self.entries, current, content, clocks),
        }
    }

    /// Returns how many bytes it has allocated for that.
    #[inline]
    pub fn add(&mut self, current: &CurrentAccess, lane: u8, content: Content) -> usize {
        let entry = Entry { stamp: current.stamp, content, followed_by: 0, lane };
        if self.entries.is_empty() {
            self.entries.push(entry);
            return 0;
        }
        if self.is_complete_for(current, content) {
            return 0;
        }
        let entries = &mut self.entries;
        if self.shortcuts.as_ref().is_none_or(|shortcuts| entries.len() >= shortcuts.limit) {
            entries.retain(|entry| current.gap(entry.stamp).is_some() || entry.outlives(content));
            let is_foreign = |entry: &Entry| entry.stamp.workgroup != current.stamp.workgroup;
            self.shortcuts = (entries.len() > LONG_HISTORY && entries.iter().any(is_foreign)).then(|| {
                prune_each_wave(entries);
                let last_run = entries.iter().rposition(|entry| entry.content != content).map_or(0, |last| last + 1);
                Box::new(Shortcuts { limit: 2 * entries.len(), last_run, ..Shortcuts::default() })
            });
        } else if let Some(shortcuts) = &mut self.shortcuts
            && entries[shortcuts.last_run].content != content
        {
            shortcuts.last_run = entries.len();
        }
        let capacity = entries.capacity();
        if entries.len() == capacity {
            entries.reserve(3);
        }
        entries.push(entry);
        (entries.capacity() - capacity) * size_of::<Entry>()
    }

    /// An isolated workgroup's access races with all that is still to come, so a few of them make the history complete.
    fn is_complete_for(&self, current: &CurrentAccess, content: Content) -> bool {
        let mut isolated =
            self.entries.iter().take(LONG_HISTORY).filter(|entry| current.is_isolated[entry.stamp.workgroup as usize]);
        isolated.next().is_some_and(|first| {
            [content, Content::UNKNOWN].contains(&first.content) || isolated.any(|other| other.content != first.content)
        })
    }
}

/// The gravest race with these entries; of several, the latest.
#[inline]
fn search(entries: &[Entry], current: &CurrentAccess, content: Content, gravest_possible: Severity) -> Option<Race> {
    let mut gravest: Option<Race> = None;
    for entry in entries.iter().rev() {
        let Some(race) = entry.race_with(current, content) else { continue };
        if race.rank() == (gravest_possible, Cause::MissingBarrier) {
            return Some(race);
        }
        gravest = gravest.filter(|other| other.rank() <= race.rank()).or(Some(race));
    }
    gravest
}

/// Drops the entries that later ones of the same wave make needless.
fn prune_each_wave(entries: &mut Entries) {
    let mut latest: FxHashMap<(u32, u8), [Content; 2]> = FxHashMap::default();
    entries.reverse();
    entries.retain(|entry| {
        let wave = (entry.stamp.workgroup, entry.stamp.wave);
        let Some(successors) = latest.get_mut(&wave) else {
            latest.insert(wave, [entry.content; 2]);
            return true;
        };
        let matters = successors.iter().all(|&successor| entry.outlives(successor));
        if matters {
            successors[1] = entry.content;
        }
        matters
    });
    entries.reverse();
}
