//! The checks `bounds`, `uninit` and `streams` equal their plain versions on generated programs.

mod plain;
mod program;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use consan_replay::{Cause, Finding, Options, Shard, StreamAccess, analyse};
use consan_trace::Trace;

use crate::plain::{Faults, Pair};
use crate::program::Program;

const SEEDS: u64 = 600;

fn findings(trace: &Trace, options: &Options) -> Vec<Finding> {
    analyse(std::slice::from_ref(trace), options).unwrap().into_iter().flat_map(|kernel| kernel.findings).collect()
}

fn lone_faults(findings: &[Finding]) -> Faults {
    let faults = findings.iter().filter(|finding| finding.stream_race.is_none()).map(|finding| {
        let access = &finding.accesses[0];
        assert!(access.bytes.start <= finding.overlap.start && finding.overlap.end <= access.bytes.end);
        let key = (access.dispatch.table.name.parse().unwrap(), access.site.index(), finding.cause.check());
        (key, (finding.cause, finding.count))
    });
    faults.collect()
}

fn pairs(findings: &[Finding]) -> BTreeSet<Pair> {
    let name = |StreamAccess { actor, site, .. }: &StreamAccess| match &actor.dispatch {
        Some(dispatch) => (dispatch.table.name.parse().unwrap(), Some(site.index())),
        None => (actor.call.call.name.parse().unwrap(), None),
    };
    findings.iter().filter_map(|finding| Some(finding.stream_race.as_ref()?.accesses.each_ref().map(name))).collect()
}

#[test]
fn each_check_equals_its_plain_version() {
    let mut seen = BTreeMap::<Cause, u64>::new();
    for seed in 0..SEEDS {
        let program = Program::generate(seed);
        let found = findings(&program.trace(seed), &Options::default());
        let mut expected = plain::bounds(&program);
        expected.extend(plain::uninit(&program));
        assert_eq!(lone_faults(&found), expected, "seed {seed}");

        // Of the earlier accesses that one races with, only each stream's latest is named.
        let (named, all) = (pairs(&found), plain::streams(&program));
        let later = |pairs: &BTreeSet<Pair>| BTreeSet::from_iter(pairs.iter().map(|pair| pair[1]));
        assert!(named.is_subset(&all), "seed {seed}: {:?}", named.difference(&all));
        assert_eq!(later(&named), later(&all), "seed {seed}");
        BTreeSet::from_iter(found.iter().map(|it| it.cause))
            .into_iter()
            .for_each(|it| *seen.entry(it).or_default() += 1);
    }
    assert!(seen.len() == 4 && seen.values().all(|runs| (SEEDS / 20..SEEDS * 19 / 20).contains(runs)), "{seen:?}");
}

#[test]
fn neither_threads_nor_shards_change_the_findings() {
    for seed in 0..SEEDS / 20 {
        let trace = Program::generate(seed).trace(seed);
        let with_jobs = |jobs| findings(&trace, &Options { jobs: NonZeroUsize::new(jobs), ..Options::default() });
        let whole = with_jobs(1);
        assert_eq!(whole, with_jobs(3), "seed {seed}");
        let shard = |index| findings(&trace, &Options { shard: Shard::new(index, 3).unwrap(), ..Options::default() });
        let parts = Vec::from_iter((0..3).flat_map(shard));
        assert_eq!((lone_faults(&parts), pairs(&parts)), (lone_faults(&whole), pairs(&whole)), "seed {seed}");
    }
}
