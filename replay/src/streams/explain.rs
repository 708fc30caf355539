//! Counts the races between streams by their sites, and makes a finding of the first of each kind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use consan_trace::table::SiteId;

use crate::dispatch_info::DispatchInfo;
use crate::finding::{Access, Finding};
use crate::labels::Labels;
use crate::stream_race::{StreamAccess, StreamRace};
use crate::words::{Cause, Kind, Memory, Operation, Severity};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// By the kernel's number.
    Site(usize, SiteId),
    /// By its name, and the file and line that call it.
    Call(String, Option<(String, u32)>),
}

#[derive(Default)]
pub struct StreamTotals(BTreeMap<([Source; 2], bool), Finding>);

impl StreamTotals {
    pub fn add(&mut self, race: StreamRace) {
        let mut sources = race.accesses.each_ref().map(source);
        sources.sort();
        let dispatches = Vec::from_iter(race.accesses.iter().filter_map(|access| access.actor.dispatch.clone()));
        let ranks = BTreeSet::from_iter(race.accesses[0].actor.call.process.rank);
        let is_expected = dispatches.iter().any(|dispatch| dispatch.launch.expects_race);
        let finding = self.0.entry((sources, is_expected)).or_insert_with(|| finding(race));
        finding.count += 1;
        finding.ranks.extend(ranks);
        finding.labels.add(Labels::from_iter(dispatches.iter().filter_map(|dispatch| dispatch.launch.label.clone())));
    }

    /// Each has at least one access.
    pub fn into_findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_values()
    }
}

fn source(StreamAccess { actor, site, .. }: &StreamAccess) -> Source {
    let caller = || actor.call.called_from.as_ref()?.frames.first().map(|frame| (frame.file.clone(), frame.line));
    match &actor.dispatch {
        Some(dispatch) => Source::Site(dispatch.kernel_number, *site),
        None => Source::Call(actor.call.call.name.clone(), caller()),
    }
}

/// With a count of zero.
fn finding(race: StreamRace) -> Finding {
    let has_read = race.accesses.iter().any(|access| access.operation == Operation::Read);
    let accesses = race.accesses.iter().filter_map(|it| Some(access(it, it.actor.dispatch.clone()?)));
    Finding {
        kind: if has_read { Kind::ReadWrite } else { Kind::WriteWrite },
        cause: Cause::MissingStreamWait,
        severity: Severity::Error,
        memory: Memory::Global,
        count: 0,
        includes_copies: false,
        ranks: BTreeSet::new(),
        labels: Labels::default(),
        accesses: accesses.collect(),
        overlap: race.overlap.clone(),
        missing_wait: None,
        diagnosis: Default::default(),
        missing_fence: None,
        bad_bytes: None,
        stream_race: Some(race),
    }
}

/// A footprint names no thread.
fn access(access: &StreamAccess, dispatch: Arc<DispatchInfo>) -> Access {
    Access {
        dispatch,
        site: access.site,
        calls: Vec::new(),
        operation: access.operation,
        workgroup: [0; 3],
        wave: 0,
        lane: 0,
        thread: [0; 3],
        bytes: access.bytes.clone(),
        value: None,
        wave_bytes: Vec::new(),
        barriers_passed: 0,
        barrier_before: None,
        barrier_after: None,
        used_at: None,
    }
}
