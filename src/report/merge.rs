//! Adds up reports: first the shards of each analysis, then the analyses, such as those of ranks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Capture, Report};
use crate::status::Status;

/// How many missing shards are listed.
const LISTED: usize = 20;

/// The result has yet to be suppressed and judged.
pub fn merge(reports: Vec<Report>) -> Report {
    let mut remarks = BTreeSet::new();
    let mut analyses: Vec<BTreeMap<u32, Report>> = Vec::new();
    let mut places = BTreeMap::new();
    for mut report in reports {
        report.findings.append(&mut report.suppressed);
        let (index, count) = report.shard.as_ref().map_or((0, 1), |shard| (shard.index, shard.count));
        let new_place = analyses.len();
        let place =
            report.analysis.clone().map_or(new_place, |analysis| *places.entry((analysis, count)).or_insert(new_place));
        if place == new_place {
            analyses.push(BTreeMap::new());
        }
        if analyses[place].insert(index, report).is_some() {
            remarks.insert("a report that was given more than once is counted once".to_owned());
        }
    }
    let mut wholes: Vec<_> = analyses.into_iter().filter_map(join_shards).collect();
    wholes.sort_by_key(|whole| whole.capture.ranks.first().copied());
    for (place, whole) in wholes.iter_mut().enumerate() {
        whole.findings.iter_mut().for_each(|finding| finding.position = [place, 0]);
        if std::mem::take(&mut whole.capture.is_unanalysed) {
            whole
                .capture
                .gaps
                .insert("a report comes from --record-only; replay its trace and merge that report".into());
        }
    }
    let mut merged = wholes.into_iter().reduce(add).unwrap_or_else(Report::new);
    merged.capture.remarks.append(&mut remarks);
    merged.consolidate();
    merged
}

/// Every shard knows all kernels and dispatches; only the accesses and findings are shared out.
fn join_shards(mut shards: BTreeMap<u32, Report>) -> Option<Report> {
    let count = shards.values().next()?.shard.as_ref().map_or(1, |shard| shard.count);
    let missing: Vec<_> = (0..count).filter(|index| !shards.contains_key(index)).take(LISTED + 1).collect();
    for report in shards.values_mut() {
        let examples = report.shard.take().map(|shard| shard.examples).unwrap_or_default();
        for finding in &mut report.findings {
            finding.position = examples.get(&finding.id).copied().unwrap_or_default();
        }
    }
    let mut whole = shards.into_values().reduce(|whole, mut shard| {
        shard.kernels.iter_mut().for_each(|kernel| kernel.dispatches = 0);
        let Capture { checks_global, gaps, failures, .. } = shard.capture;
        add(whole, Report { capture: Capture { checks_global, gaps, failures, ..Capture::default() }, ..shard })
    })?;
    whole.consolidate();
    if !missing.is_empty() {
        let mut names: Vec<_> = missing.iter().take(LISTED).map(|index| format!("{index}/{count}")).collect();
        names.extend((missing.len() > LISTED).then(|| "and more".to_owned()));
        whole.analysis = None;
        whole.capture.gaps.insert(format!("a shard is missing: {}", names.join(", ")));
    }
    Some(whole)
}

fn add(mut sum: Report, next: Report) -> Report {
    sum.capture = sum.capture + next.capture;
    sum.analysis = sum.analysis.filter(|analysis| next.analysis.as_ref() == Some(analysis));
    let first_failure = sum.program_status.filter(|&status| status != Status::CLEAN);
    sum.program_status = first_failure.or(next.program_status).or(sum.program_status);
    // A report of no analysis has its own reason, and says nothing about the others' checks.
    if sum.checks.is_empty() {
        sum.checks = next.checks;
    } else if !next.checks.is_empty() {
        sum.checks.retain(|check| next.checks.contains(check));
    }
    sum.target = sum.target.or(next.target);
    sum.unmatched_suppressions.retain(|line| next.unmatched_suppressions.contains(line));
    sum.kernels.extend(next.kernels);
    sum.findings.extend(next.findings);
    sum
}

#[cfg(test)]
mod tests {
    use super::super::{Shard, sample};
    use super::*;

    /// A shard whose example is in the given dispatch.
    fn shard(index: u32, count: u32, dispatch: usize) -> Report {
        let mut finding = sample::missing_barrier();
        finding.dispatch.index = dispatch as u64;
        let examples = [(finding.id.clone(), [0, dispatch])].into();
        Report { findings: vec![finding], shard: Some(Shard { index, count, examples }), ..sample::clean() }
    }

    #[test]
    fn shards_add_their_counts_and_keep_the_earliest_example() {
        let merged = merge(vec![shard(0, 2, 3), shard(1, 2, 1), shard(0, 2, 3)]);
        let one = shard(0, 2, 0);
        assert_eq!((merged.dispatches, merged.coverage), (one.dispatches, one.coverage));
        assert_eq!(merged.accesses(), 2 * one.accesses());
        assert_eq!((merged.findings[0].count, merged.findings[0].dispatch.index), (2 * one.findings[0].count, 1));
        assert!(merged.capture.gaps.is_empty() && merged.shard.is_none());
    }

    #[test]
    fn shards_of_another_analysis_do_not_fill_a_gap() {
        let other = Report { analysis: Some("other".into()), ..shard(1, 2, 0) };
        let gaps = merge(vec![shard(0, 2, 0), other]).capture.gaps;
        assert_eq!(Vec::from_iter(gaps), ["a shard is missing: 0/2", "a shard is missing: 1/2"]);
        assert!(merge(vec![shard(0, u32::MAX, 0)]).capture.gaps.first().unwrap().ends_with("and more"));
    }

    #[test]
    fn ranks_add_up_and_a_failed_one_is_not_forgotten() {
        let rank = |rank: u32, status| {
            let mut report = Report { analysis: Some(rank.to_string()), shard: None, ..shard(0, 1, 0) };
            (report.findings[0].ranks, report.program_status) = ([rank].into(), Some(Status(status)));
            report
        };
        let merged = merge(vec![rank(2, 0), rank(0, 3), rank(1, 0)]);
        assert_eq!((merged.dispatches, merged.coverage), (3 * sample::clean().dispatches, sample::clean().coverage));
        assert_eq!((&merged.findings[0].ranks, merged.program_status), (&[0, 1, 2].into(), Some(Status(3))));
    }
}
