//! Replay against the reference checker, and against itself, on generated traces.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;

use consan_replay::{Cause, Finding, KernelAnalysis, Memory, Options, Severity, Shard, analyse};
use consan_trace::Trace;
use consan_trace::table::SiteId;

use crate::generate::Scenario;
use crate::hand_overs::hand_overs;
use crate::reference::{self, Verdicts, pair, verdicts};

pub fn seeds(count: u64) -> Range<u64> {
    let is_full = std::env::var("CONSAN_TEST_MATRIX").is_ok_and(|matrix| matrix == "full");
    0..if is_full { 30 * count } else { count }
}

fn analysis(trace: &Trace, options: &Options) -> KernelAnalysis {
    analyse(std::slice::from_ref(trace), options).unwrap().remove(0)
}

fn expected(trace: &Trace, dropped_barrier: Option<SiteId>) -> Verdicts {
    let mut verdicts = Verdicts::new();
    trace.dispatches().for_each(|dispatch| reference::check(&dispatch, dropped_barrier, &mut verdicts));
    verdicts
}

/// Returns the findings.
pub fn assert_equals_reference(trace: &Trace, name: &str) -> Vec<Finding> {
    let findings = analysis(trace, &Options::default()).findings;
    let (found, expected) = (verdicts(&findings), expected(trace, None));
    for pair in found.keys().chain(expected.keys()) {
        assert_eq!(found.get(pair), expected.get(pair), "{name}: {pair:?}");
    }
    for finding in &findings {
        assert!(!finding.overlap.is_empty(), "{name}: {finding:?}");
        assert_eq!(finding.missing_wait.is_some(), finding.cause == Cause::MissingWait, "{name}: {finding:?}");
        assert_eq!(finding.missing_fence.is_some(), finding.cause == Cause::MissingFence, "{name}: {finding:?}");
    }
    findings
}

#[test]
fn replay_equals_the_reference() {
    let (mut kinds, mut clean) = (BTreeSet::new(), 0);
    for seed in seeds(2000) {
        let findings = assert_equals_reference(&Scenario::new(seed, 3).trace(), &format!("seed {seed}"));
        let races = findings.iter().filter(|finding| finding.cause != Cause::MissingFence);
        kinds.extend(races.map(|finding| (finding.severity, finding.cause, finding.memory)));
        clean += usize::from(findings.is_empty());
    }
    assert!(clean > 100, "only {clean} traces were clean");
    // A lost update is never a mere warning, and nothing global is ever in flight.
    assert_eq!(kinds.len(), 12, "{kinds:?}");
    assert!(kinds.contains(&(Severity::Warning, Cause::MissingWait, Memory::Lds)));
}

#[test]
fn replay_equals_the_reference_on_fences() {
    let (mut kinds, mut clean) = (BTreeSet::new(), 0);
    for seed in seeds(1000) {
        let findings = assert_equals_reference(&hand_overs(seed).trace(), &format!("seed {seed}"));
        kinds.extend(findings.iter().map(|finding| (finding.severity, finding.missing_fence.map(|fence| fence.side))));
        clean += usize::from(findings.is_empty());
    }
    assert!(clean > 100, "only {clean} traces were clean");
    // Only a fence that the writer alone lacks can be a mere warning.
    assert_eq!(kinds.iter().filter(|(_, side)| side.is_some()).count(), 4, "{kinds:?}");
}

#[test]
fn replay_equals_the_reference_on_many_workgroups() {
    for seed in seeds(40) {
        assert_equals_reference(&Scenario::new(seed, 120).trace(), &format!("seed {seed}"));
    }
}

#[test]
fn losses_are_handled_as_the_reference_does_and_invent_nothing() {
    let mut still_found = 0;
    for seed in seeds(1500) {
        let scenario = Scenario::new(seed, 3);
        let whole = verdicts(&analysis(&scenario.trace(), &Options::default()).findings);
        for finding in assert_equals_reference(&scenario.with_losses(seed).trace(), &format!("seed {seed}")) {
            let known = whole.get(&pair(&finding));
            assert!(known.is_some_and(|known| known.gravest.0 <= finding.severity), "seed {seed}: {finding:?}");
            still_found += 1;
        }
    }
    assert!(still_found > 1000, "only {still_found} races were still found");
}

#[test]
fn a_dropped_barrier_gives_what_it_adds() {
    let mut added = 0;
    for seed in seeds(500) {
        let trace = Scenario::new(seed, 3).trace();
        let dropped =
            analysis(&trace, &Options { drop_barrier: NonZeroU32::new(1 + seed as u32 % 2), ..Options::default() });
        let (known, mut expected) = (expected(&trace, None), expected(&trace, dropped.dropped_barrier));
        expected.retain(|pair, verdict| known.get(pair).is_none_or(|known| verdict.gravest.0 < known.gravest.0));
        assert_eq!(verdicts(&dropped.findings), expected, "seed {seed}");
        added += expected.len();
    }
    assert!(added > 100, "only {added} races were added");
}

#[test]
fn further_passes_change_nothing() {
    let scenarios = seeds(300).flat_map(|seed| [Scenario::new(seed, 6), Scenario::new(seed, 6).with_losses(seed)]);
    let traces = scenarios.map(|scenario| scenario.trace()).chain(seeds(100).map(|seed| hand_overs(seed).trace()));
    let mut compared = 0;
    for (number, trace) in traces.enumerate() {
        let whole = analysis(&trace, &Options::default()).findings;
        let in_passes = analysis(&trace, &Options { global_bytes: Some(0), ..Options::default() }).findings;
        assert_eq!(verdicts(&in_passes), verdicts(&whole), "trace {number}");
        // Only a conflict between workgroups has them replayed together whatever the memory.
        if whole.iter().any(|finding| finding.accesses[0].workgroup != finding.accesses[1].workgroup) {
            assert_eq!(in_passes, whole, "trace {number}");
            compared += 1;
        }
    }
    assert!(compared > 100, "only {compared} traces had races between workgroups");
}

#[test]
fn threads_and_shards_change_nothing() {
    for seed in seeds(12) {
        let traces = [0, 1].map(|_| Scenario::new(seed, 700).trace());
        let drop_barrier = NonZeroU32::new(seed as u32 % 2);
        let run = |jobs, shard| {
            let options = Options { jobs: NonZeroUsize::new(jobs), shard, drop_barrier, ..Options::default() };
            analyse(&traces, &options).unwrap().remove(0)
        };
        let whole = run(1, Shard::WHOLE);
        assert_eq!(run(3, Shard::WHOLE), whole, "seed {seed}");

        let parts: Vec<_> = (0..3).map(|index| run(2, Shard::new(index, 3).unwrap())).collect();
        let lds_accesses = parts.iter().map(|part| part.checked.lds_accesses).sum::<u64>();
        assert_eq!(lds_accesses, whole.checked.lds_accesses, "seed {seed}");
        let mut findings: Vec<_> = parts.into_iter().flat_map(|part| part.findings).collect();
        let example = |it: &Finding| (it.accesses[0].dispatch.position, it.accesses[0].workgroup);
        findings.sort_by_key(|it| (pair(it), it.severity, it.cause, it.memory, example(it)));
        findings.dedup_by(|later, first| {
            let is_same = pair(later) == pair(first);
            first.count += if is_same { later.count } else { 0 };
            is_same
        });
        assert_eq!(findings, whole.findings, "seed {seed}");
    }
}
