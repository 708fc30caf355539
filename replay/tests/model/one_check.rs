//! What the tests of the checks that take each workgroup alone have in common.

use std::num::NonZeroUsize;

use consan_replay::{Check, Finding, Options, Shard, analyse};
use consan_trace::synthetic::TraceBuilder;
use consan_trace::{Checks, Process, Scope, Trace};

pub fn recording_for(check: Check) -> TraceBuilder {
    let scope = Scope { checks: Checks::from_iter([check]), ..Scope::default() };
    TraceBuilder::new(&Process { scope, ..Process::default() })
}

pub fn findings(traces: &[Trace], options: &Options) -> Vec<Finding> {
    analyse(traces, options).unwrap().remove(0).findings
}

/// Returns how many findings there are.
pub fn assert_parts_make_the_whole(traces: &[Trace]) -> usize {
    let run = |jobs, shard| findings(traces, &Options { jobs: NonZeroUsize::new(jobs), shard, ..Options::default() });
    let whole = run(1, Shard::WHOLE);
    assert_eq!(run(3, Shard::WHOLE), whole);

    let places = |finding: &Finding| {
        let mut places = Vec::from_iter(finding.accesses.iter().map(|access| (access.site, access.calls.clone())));
        places.sort();
        places
    };
    let parts = Vec::from_iter((0..3).flat_map(|index| run(2, Shard::new(index, 3).unwrap())));
    assert!(parts.iter().all(|part| whole.iter().any(|finding| places(finding) == places(part))));
    for finding in &whole {
        let same = || parts.iter().filter(|part| places(part) == places(finding));
        let first = same().min_by_key(|part| (part.accesses[0].dispatch.position, part.accesses[0].workgroup)).unwrap();
        assert_eq!(Finding { count: same().map(|part| part.count).sum(), ..first.clone() }, *finding);
    }
    whole.len()
}
