//! The events of the workgroups in which an example lies, or of a stretch of them.

use consan_trace::table::{SiteId, Step};
use consan_trace::{Wave, Workgroup};

use super::source::{LocationId, SourceMap};
use crate::bytes::{ByteSet, MEMORIES, for_each_span};
use crate::plan::{Subject, lanes_in, writes};
use crate::script::Line;
use crate::tally::Occurrence;
use crate::words::Memory;

/// How many accesses and barriers a window holds. It bounds the cost of a trial.
const CAPACITY: usize = 1 << 14;
/// A race between workgroups may be ordered through others, so a dispatch of this many is taken whole.
const FEW_WORKGROUPS: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Access {
        /// How many came before it in the whole wave.
        time: u32,
        writes: bool,
    },
    Barrier,
}

/// A wave at a site.
#[derive(Clone, Copy)]
pub struct Visit {
    pub site: SiteId,
    pub action: Action,
    /// `None` if it is not known to lie in the example's function.
    pub location: Option<LocationId>,
    pub lanes: u32,
}

/// One instruction's steps. Waits and the like have no site.
pub struct Event<'a> {
    pub line: Line<'a>,
    pub visit: Option<Visit>,
}

pub struct Epoch<'a> {
    /// The barrier before it.
    pub opening: Option<Visit>,
    /// They end with the barrier after it, if there is one.
    pub events: Vec<Event<'a>>,
}

pub struct WaveEvents<'a> {
    pub workgroup: u64,
    pub number: u8,
    pub records: Wave,
    pub epochs: Vec<Epoch<'a>>,
    /// How many accesses came before the window.
    pub skipped: u32,
    is_cut_short: bool,
}

/// Indices of a wave, of one of its epochs, and of an event in that.
pub type EventRef = (usize, usize, usize);

/// Examples with equal bounds share a window.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bounds {
    workgroups: Vec<u64>,
    first_epoch: u32,
    /// The function, not inlined into any other, in which the accesses lie.
    root: Option<String>,
}

impl Bounds {
    /// `first_epoch` is that of the earlier occurrence.
    pub fn around(
        subject: Subject,
        occurrences: [&Occurrence; 2],
        memory: Memory,
        first_epoch: u32,
        root: Option<String>,
    ) -> Self {
        let launch = &subject.dispatch.launch;
        let workgroups =
            match occurrences.map(|occurrence| occurrence.workgroup) {
                // The same lines may also race between workgroups, which a barrier in each would not mend.
                [one, other] if one == other && memory == Memory::Global && launch.workgroup_count() > 1 => {
                    if one == 0 { vec![0, 1] } else { vec![one - 1, one] }
                }
                [one, other] if one == other => vec![one],
                _ if launch.workgroup_count() <= FEW_WORKGROUPS => (0..launch.workgroup_count()).collect(),
                [one, other] => vec![one.min(other), one.max(other)],
            };
        let waves = workgroups.len() * launch.waves_in_workgroup([0; 3], subject.table().wave_size);
        let is_early = occurrences.iter().all(|occurrence| 2 * occurrence.time as usize * waves < CAPACITY);
        Self { workgroups, first_epoch: if is_early { 0 } else { first_epoch.saturating_sub(1) }, root }
    }
}

pub struct Window<'a> {
    pub workgroups: Vec<Workgroup>,
    /// Those of one workgroup are neighbours.
    pub waves: Vec<WaveEvents<'a>>,
    pub first_epoch: u32,
    /// Whether it holds all that its workgroups did.
    pub is_whole: bool,
}

impl<'a> Window<'a> {
    pub fn new(subject: Subject<'a>, bounds: &Bounds, map: &mut SourceMap) -> Self {
        let wanted = subject.dispatch.workgroups().filter(|workgroup| bounds.workgroups.contains(&workgroup.index));
        let workgroups = Vec::from_iter(wanted.take(bounds.workgroups.len()));
        let share = CAPACITY / workgroups.iter().map(|workgroup| workgroup.waves.len()).sum::<usize>().max(1);
        let mut waves = Vec::new();
        for workgroup in &workgroups {
            for (number, records) in (0..).zip(&workgroup.waves) {
                let (workgroup, records) = (workgroup.index, records.clone());
                let mut wave =
                    WaveEvents { workgroup, number, records, epochs: Vec::new(), skipped: 0, is_cut_short: true };
                wave.read(subject, bounds, share, map);
                waves.push(wave);
            }
        }
        // Waves that stop in the middle of an epoch would seem to have made fewer passes than the others.
        let whole_epochs =
            waves.iter().filter(|wave| wave.is_cut_short).map(|wave| wave.epochs.len().saturating_sub(1)).min();
        if let Some(count @ 3..) = whole_epochs {
            waves.iter_mut().for_each(|wave| wave.epochs.truncate(count));
        }
        let first_epoch = bounds.first_epoch;
        let mut window = Self { workgroups, waves, first_epoch, is_whole: first_epoch == 0 && whole_epochs.is_none() };
        window.drop_idle_tickets(subject);
        window
    }

    /// A write that nobody acquires has a ticket all the same. Behind an added barrier it would hold up its workgroup's
    /// releases until after the acquires that in truth would have waited for them.
    fn drop_idle_tickets(&mut self, subject: Subject) {
        // Addresses in LDS and in global memory do not meet.
        let bytes_of = |line: &Line, acquired_only: bool| {
            let mut bytes = ByteSet::default();
            for (access, memory) in line.accesses().flat_map(|access| MEMORIES.map(|memory| (access, memory))) {
                if access.tickets.is_some() && (!acquired_only || subject.acquires(access, memory)) {
                    let resolved = line.record.get().resolve(access);
                    for_each_span(&resolved, lanes_in(&resolved, memory), |span| bytes.add_range(span));
                }
            }
            bytes
        };
        let mut lines = Vec::from_iter(
            self.waves
                .iter_mut()
                .flat_map(|wave| &mut wave.epochs)
                .flat_map(|epoch| &mut epoch.events)
                .map(|event| &mut event.line),
        );
        let mut acquired = ByteSet::default();
        lines.iter().for_each(|line| acquired.add_all(&bytes_of(line, true)));
        for line in lines.iter_mut().filter(|line| line.accesses().any(writes)) {
            line.is_untimed = !acquired.meets(&bytes_of(line, false));
        }
    }

    pub fn wave(&self, workgroup: u64, number: u8) -> Option<usize> {
        self.waves.iter().position(|it| (it.workgroup, it.number) == (workgroup, number))
    }

    pub fn share_workgroup(&self, [(one, ..), (other, ..)]: [EventRef; 2]) -> bool {
        self.waves[one].workgroup == self.waves[other].workgroup
    }

    /// The access at this time, counted from the start of its wave.
    pub fn find(&self, workgroup: u64, wave: u8, wanted: u32) -> Option<EventRef> {
        let index = self.wave(workgroup, wave)?;
        let is_wanted = |event: &Event| matches!(event.visit, Some(Visit { action: Action::Access { time, .. }, .. }) if time == wanted);
        let mut epochs = self.waves[index].epochs.iter().enumerate();
        epochs.find_map(|(number, epoch)| Some((index, number, epoch.events.iter().position(is_wanted)?)))
    }

    pub fn epoch(&self, (wave, epoch, _): EventRef) -> &Epoch<'a> {
        &self.waves[wave].epochs[epoch]
    }

    pub fn visit(&self, event: EventRef) -> Option<Visit> {
        self.epoch(event).events[event.2].visit
    }
}

impl<'a> WaveEvents<'a> {
    fn read(&mut self, subject: Subject<'a>, bounds: &Bounds, mut room: usize, map: &mut SourceMap) {
        let (mut time, mut passed) = (0, 0);
        self.epochs.extend((bounds.first_epoch == 0).then(|| Epoch { opening: None, events: Vec::new() }));
        let mut records = self.records.records();
        for record in &mut records {
            let run = &subject.table().runs[record.get().run_id().index()];
            for steps in run.steps.chunk_by(is_one_instruction) {
                let site = match steps[steps.len() - 1] {
                    Step::Access(ref access) => Some((access.site, Action::Access { time, writes: writes(access) })),
                    Step::Barrier(site) | Step::BarrierSignal(site) => Some((site, Action::Barrier)),
                    Step::Unchecked(_) => return,
                    _ => None,
                };
                let visit = site.map(|(site, action)| {
                    let location = map.locate(site, bounds.root.as_deref());
                    Visit { site, action, location, lanes: record.get().exec().count_ones() }
                });
                if let Some(epoch) = self.epochs.last_mut() {
                    let Some(left) = room.checked_sub(visit.is_some().into()) else { return };
                    room = left;
                    epoch.events.push(Event { line: Line { record: record.clone(), steps, is_untimed: false }, visit });
                }
                match visit.map(|visit| visit.action) {
                    Some(Action::Barrier) => {
                        passed += 1;
                        self.epochs.extend(
                            (passed >= bounds.first_epoch).then(|| Epoch { opening: visit, events: Vec::new() }),
                        );
                    }
                    Some(Action::Access { .. }) => {
                        time += 1;
                        self.skipped += u32::from(self.epochs.is_empty());
                    }
                    None => {}
                }
            }
        }
        self.is_cut_short = !records.has_ended();
    }

    pub fn visits(&self) -> impl DoubleEndedIterator<Item = Visit> {
        self.epochs.iter().flat_map(Epoch::visits)
    }
}

fn is_one_instruction(step: &Step, next: &Step) -> bool {
    match (step, next) {
        (Step::Issue(_), Step::Access(_)) => true,
        (Step::Access(access), Step::Access(next)) => access.site == next.site,
        _ => false,
    }
}

impl Epoch<'_> {
    pub fn visits(&self) -> impl DoubleEndedIterator<Item = Visit> {
        self.events.iter().filter_map(|event| event.visit)
    }

    pub fn closing(&self) -> Option<Visit> {
        self.events.last()?.visit.filter(|visit| visit.action == Action::Barrier)
    }
}
