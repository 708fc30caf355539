//! One run's analysis, from the first frame to the report.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::fs::File;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use consan_replay::{self as replay, Analysis, Arrival, Concluded, DispatchRef, Outcome, Results, Task, Timeline};
use consan_trace::{Dispatch, Entry, Frame, Receiver, ReceiverOptions, Residence, Scope};

use crate::error::Error;
use crate::launch::{Interruption, ancestors, has_ended};
use crate::options::Jobs;
use crate::report::{LaunchNote, Report, Selection, Survey, combine};
use crate::terminal::Progress;

/// Beyond this, the blocks of dispatches that are still running wait on disk.
const MOST_RESIDENT_BYTES: usize = 512 << 20;
/// After an interruption, no more is taken on once the dispatches that were in flight have been checked for this long.
const INTERRUPTED_ALLOWANCE: Duration = Duration::from_millis(500);
/// How long an answer waits for the last frames of a child that has ended. Its own forks may hold the connection open.
const CHILD_ALLOWANCE: Duration = Duration::from_secs(10);

pub struct Settings {
    pub trace_path: PathBuf,
    /// Otherwise the trace gets only the dispatches that the report needs.
    pub keeps_all: bool,
    pub max_bytes: Option<u64>,
    pub scope: Scope,
    pub jobs: Jobs,
    pub interruption: Interruption,
}

pub struct Session {
    settings: Settings,
    analysis: Analysis,
    state: Arc<Mutex<State>>,
    has_received: Condvar,
}

struct State {
    receiver: Receiver,
    timeline: Timeline,
    whole: Findings,
    processes: HashMap<u64, Process>,
    /// By the pid of the process that they are for, since it last asked.
    recent: HashMap<u32, Findings>,
    askers: HashSet<u32>,
    dispatches: usize,
    /// Those that have yet to be kept or omitted, by position.
    undecided: BTreeMap<usize, Arc<Dispatch>>,
    failures: BTreeSet<String>,
}

#[derive(Default)]
struct Findings {
    survey: Survey,
    results: Results,
}

#[derive(Default)]
struct Process {
    received_bytes: u64,
    has_closed: bool,
    peer: Peer,
    was_awaited: bool,
}

/// The process at the other end of a connection.
#[derive(Clone, Copy, Default)]
pub struct Peer {
    pid: u32,
    /// Whose answers hold its findings: itself, or an ancestor that has asked, such as a test runner.
    asker: u32,
}

impl Session {
    /// `trace` must have been started, and be open for reading and appending.
    pub fn new(trace: File, settings: Settings) -> Result<Self, Error> {
        let options = ReceiverOptions {
            keeps_all: settings.keeps_all,
            max_bytes: settings.max_bytes,
            most_resident_bytes: MOST_RESIDENT_BYTES,
            spill_folder: settings.trace_path.with_file_name(""),
        };
        let checking = replay::Options { jobs: Some(settings.jobs.count()), ..Default::default() };
        let state = State {
            receiver: Receiver::new(trace, options).map_err(Error::file("write the trace", &settings.trace_path))?,
            timeline: Timeline::new(&checking),
            whole: Findings::default(),
            processes: HashMap::new(),
            recent: HashMap::new(),
            askers: HashSet::new(),
            dispatches: 0,
            undecided: BTreeMap::new(),
            failures: BTreeSet::new(),
        };
        let analysis = Analysis::new(&checking).map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Self { settings, analysis, state: Arc::new(Mutex::new(state)), has_received: Condvar::new() })
    }

    pub fn residence(&self) -> Residence {
        lock(&self.state).receiver.residence()
    }

    pub fn fail(&self, reason: impl Display) {
        lock(&self.state).failures.insert(reason.to_string());
    }

    /// Call this while the process still runs.
    pub fn peer(&self, pid: u32) -> Peer {
        let (ancestors, state) = (ancestors(pid), lock(&self.state));
        let asker = std::iter::once(pid).chain(ancestors).find(|pid| state.askers.contains(pid));
        Peer { pid, asker: asker.unwrap_or(pid) }
    }

    /// Waits while the analysis is behind, which in the end holds up the GPU. Returns whether the recording goes on.
    pub fn accept(&self, peer: Peer, frames: impl Iterator<Item = Frame>) -> bool {
        let mut state = lock(&self.state);
        for frame in frames {
            let (process, bytes) = (frame.process(), frame.bytes().len() as u64);
            let entry = state.receiver.accept(frame);
            let peer = if state.askers.contains(&peer.pid) { Peer { asker: peer.pid, ..peer } } else { peer };
            let known = state.processes.entry(process).or_default();
            (known.received_bytes, known.peer) = (known.received_bytes + bytes, peer);
            let Some(entry) = entry else { continue };
            state.recent.entry(peer.asker).or_default().survey.add(&entry);
            state.whole.survey.add(&entry);
            match entry {
                Entry::Dispatch(dispatch) => self.submit(state.task(dispatch)),
                Entry::HostCall(call) => self.in_turn(|timeline| timeline.add(Arrival::Call { trace: 0, call })),
                _ => {}
            }
        }
        state.receiver.flush();
        let goes_on = !state.receiver.has_stopped();
        drop(state);
        self.has_received.notify_all();
        // A program that is told to end waits until it has sent all that it has.
        if !self.settings.interruption.has_come() {
            self.analysis.wait_for_room(|_| !self.settings.interruption.has_come());
        }
        goes_on
    }

    /// The process sends no more frames.
    pub fn close(&self, process: u64) {
        let state = &mut *lock(&self.state);
        let process = state.processes.entry(process).or_default();
        process.has_closed = true;
        // Only one that the size limit has stopped can still ask.
        if process.peer.asker == process.peer.pid && !state.receiver.has_stopped() {
            state.recent.remove(&process.peer.pid);
        }
        self.has_received.notify_all();
    }

    /// First checks all that lies in the process's first `sent_bytes`. The report has yet to be suppressed and judged.
    pub fn findings_since_last_asked(&self, Peer { pid, .. }: Peer, process: u64, sent_bytes: u64) -> Report {
        lock(&self.state).askers.insert(pid);
        self.wait_for_ended_children(pid);
        let is_behind = |state: &mut State| {
            let process = state.processes.entry(process).or_default();
            process.received_bytes < sent_bytes && !process.has_closed && state.failures.is_empty()
        };
        drop(self.has_received.wait_while(lock(&self.state), is_behind));
        let waited = self.analysis.wait(drop);
        let mut state = lock(&self.state);
        let recent = state.recent.entry(pid).or_default();
        let (survey, results) = (recent.survey.split_off(), mem::take(&mut recent.results));
        let has_stopped = state.receiver.has_stopped();
        drop(state);
        let mut report = self.report(survey, results, waited);
        report.capture.checks_global |= self.settings.scope.includes_global;
        if has_stopped {
            report.capture.add_size_limit();
        }
        report
    }

    fn wait_for_ended_children(&self, asker: u32) {
        let (mut state, mut ended) = (lock(&self.state), Vec::new());
        for (&id, child) in &mut state.processes {
            if child.peer.asker == asker && !child.has_closed && !child.was_awaited && has_ended(child.peer.pid) {
                child.was_awaited = true;
                ended.push(id);
            }
        }
        let is_behind = |state: &mut State| ended.iter().any(|id| !state.processes[id].has_closed);
        drop(self.has_received.wait_timeout_while(state, CHILD_ALLOWANCE, is_behind));
    }

    /// Call this once all frames have been accepted.
    pub fn finish(&self, note: &LaunchNote) -> Report {
        let summary = note.encode();
        if self.settings.keeps_all {
            lock(&self.state).receiver.finish(&summary);
        }
        let progress = Progress::new("checking workgroups");
        let show = |step: replay::Progress| progress.show(step.done, step.total);
        let mut waited = self.analysis.wait(show);
        let (mut gaps, deadline) = (Vec::new(), Instant::now() + INTERRUPTED_ALLOWANCE);
        while let Some(task) = self.next_cut() {
            if self.settings.interruption.has_come() {
                waited = waited.and(self.check_beginning(task, deadline).map(|gap| gaps.extend(gap)));
            } else {
                self.submit(task);
            }
        }
        self.in_turn(Timeline::finish);
        waited = waited.and(self.analysis.wait(show));
        drop(progress);
        let Findings { mut survey, results } = {
            let state = &mut *lock(&self.state);
            state.finish_trace(&summary);
            state.whole.survey.identity[1] = state.receiver.file_bytes();
            mem::take(&mut state.whole)
        };
        survey.add(&Entry::Finish(summary));
        survey.capture.gaps.extend(gaps);
        self.report(survey, results, waited)
    }

    /// For giving up: it ends the trace, with whatever has yet to be checked.
    pub fn abandon(&self, note: &LaunchNote) -> impl FnOnce() + Send + use<> {
        let (state, summary) = (self.state.clone(), note.encode());
        move || lock(&state).finish_trace(&summary)
    }

    fn submit(&self, task: Task) {
        let state = self.state.clone();
        self.analysis.submit(task, move |outcome| lock(&state).advance(|it| it.add(Arrival::Checked(outcome))));
    }

    fn in_turn(&self, step: impl FnOnce(&mut Timeline) -> Vec<Concluded> + Send + 'static) {
        let state = self.state.clone();
        self.analysis.in_turn(move || lock(&state).advance(step));
    }

    fn next_cut(&self) -> Option<Task> {
        let state = &mut *lock(&self.state);
        let dispatch = state.receiver.next_cut()?;
        state.whole.survey.add(&Entry::Dispatch(dispatch.clone()));
        Some(state.task(dispatch))
    }

    /// A kernel that had to be interrupted may have run for hours. So this checks ever more of its beginning, until the
    /// time is up, and returns a gap if that was not all.
    fn check_beginning(&self, whole: Task, deadline: Instant) -> Result<Option<String>, replay::Error> {
        let (all, mut blocks) = (whole.dispatch.block_count(), 1);
        loop {
            let outcome =
                self.analysis.check(Task { dispatch: Arc::new(whole.dispatch.beginning(blocks)), ..whole })?;
            if blocks >= all || Instant::now() >= deadline {
                self.in_turn(|timeline| timeline.add(Arrival::Checked(outcome)));
                let rest =
                    if self.settings.keeps_all { "`consan replay` checks all" } else { "-o would have kept all" };
                let (kernel, share) = (&whole.dispatch.table().demangled, (100 * blocks).div_ceil(all.max(1)));
                return Ok((blocks < all).then(|| {
                    format!(
                        "to report promptly, only the first {share}% of what `{kernel}` recorded was checked; {rest}"
                    )
                }));
            }
            blocks *= 2;
        }
    }

    fn report(&self, survey: Survey, results: Results, waited: Result<(), replay::Error>) -> Report {
        let (analyses, failure) = match self.analysis.explain(results) {
            Ok(analyses) => (analyses, waited.err()),
            Err(error) => (Vec::new(), Some(error)),
        };
        let mut survey = survey.finish(&self.settings.trace_path);
        survey.scope = Some(self.settings.scope);
        let mut report = combine(&[survey], &analyses, &Selection::default());
        let state = lock(&self.state);
        let unwritten = state.receiver.failure().map(|error| format!("cannot write the trace: {error}"));
        let failures = state.failures.iter().cloned().chain(unwritten).chain(failure.map(|error| error.to_string()));
        report.capture.failures.extend(failures);
        report
    }
}

impl State {
    fn task(&mut self, dispatch: Arc<Dispatch>) -> Task {
        let position = self.dispatches;
        self.dispatches += 1;
        self.undecided.insert(position, dispatch.clone());
        Task { position: DispatchRef { trace: 0, dispatch: position }, unit: 0, dispatch }
    }

    /// Outcomes come in order, so that the trace keeps it, and its replay chooses the same examples.
    fn advance(&mut self, step: impl FnOnce(&mut Timeline) -> Vec<Concluded>) {
        for concluded in step(&mut self.timeline) {
            let damage = match &concluded {
                Concluded::Dispatch(outcome) => self.keep_or_omit(outcome),
                Concluded::StreamRace(_) => None,
            };
            let process = self.processes.get(&concluded.process_id());
            if let Some(recent) = process.and_then(|process| self.recent.get_mut(&process.peer.asker)) {
                damage.iter().for_each(|damage| recent.survey.add(damage));
                recent.results.add(concluded.clone());
            }
            damage.iter().for_each(|damage| self.whole.survey.add(damage));
            self.whole.results.add(concluded);
        }
    }

    /// Returns the damage in its records, if there is any.
    fn keep_or_omit(&mut self, outcome: &Outcome) -> Option<Entry> {
        let Outcome { position, dispatch, checked, footprint, .. } = outcome;
        let damage = dispatch.damage().map(Entry::Damage);
        if self.undecided.remove(&position.dispatch).is_some() {
            if outcome.is_clean() && damage.is_none() {
                self.receiver.omit(dispatch, checked.lds_accesses + checked.global_accesses, footprint.as_deref());
            } else {
                self.receiver.keep(dispatch);
                self.receiver.flush();
            }
        }
        damage
    }

    fn finish_trace(&mut self, summary: &str) {
        let cut = Vec::from_iter(std::iter::from_fn(|| self.receiver.next_cut()));
        for dispatch in mem::take(&mut self.undecided).into_values().chain(cut) {
            self.receiver.keep(&dispatch);
        }
        self.receiver.finish(summary);
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
