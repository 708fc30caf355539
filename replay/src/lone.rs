//! Findings that have one access: counts them in a workgroup, and explains them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use consan_trace::table::SiteId;

use crate::allocations::{BadBytes, Block};
use crate::dispatch_info::DispatchInfo;
use crate::finding::Finding;
use crate::locate;
use crate::plan::Subject;
use crate::tally::{Example, Occurrence, Rank, Tally, Total};
use crate::words::{Cause, Kind, Memory, Severity};

/// Those of one workgroup.
#[derive(Default)]
pub struct LoneFaults(BTreeMap<(SiteId, Cause), SiteFaults>);

struct SiteFaults {
    count: u64,
    /// The wave, time and lane that were counted last.
    latest: (u8, u32, u8),
    first: (Occurrence, u64, BadBytes),
}

impl LoneFaults {
    /// The parts of one lane's access count once, if they come together.
    pub fn add(&mut self, cause: Cause, occurrence: Occurrence, bytes: Range<u64>, block: Option<&Arc<Block>>) {
        let (key, lane) = ((occurrence.site, cause), (occurrence.wave, occurrence.time, occurrence.lane));
        let faults = self.0.entry(key).or_insert_with(|| {
            let bad = BadBytes { end: bytes.end, block: block.cloned(), reaches: BTreeMap::new() };
            SiteFaults { count: 1, latest: lane, first: (occurrence, bytes.start, bad) }
        });
        faults.count += u64::from(std::mem::replace(&mut faults.latest, lane) != lane);
        faults.first.2.add_reach(block.map(|block| block.allocation.start), bytes);
    }

    pub fn count_in(self, tally: &mut Tally, memory: Memory) {
        let mut own = Tally::default();
        for ((site, cause), SiteFaults { count, first: (occurrence, byte, bad), .. }) in self.0 {
            let example = || Example { occurrences: vec![occurrence], byte, lacks_fence: None, bad_bytes: Some(bad) };
            own.count(&[site], count, Rank { severity: Severity::Error, cause, memory }, example);
        }
        tally.add(own);
    }
}

/// `None` only if the trace has changed under the replay.
pub fn explain(subject: Subject, dispatch: &Arc<DispatchInfo>, total: &Total) -> Option<Finding> {
    let (Rank { severity, cause, memory }, example) = (total.faults.rank, &total.faults.example);
    let (occurrence, bad) = example.occurrences.first().zip(example.bad_bytes.as_ref())?;
    let access = match memory {
        Memory::Lds => locate::unclipped_access(subject, dispatch, occurrence, example.byte),
        Memory::Global => locate::access(subject, dispatch, occurrence, memory, example.byte),
    };
    Some(Finding {
        kind: if occurrence.writes && cause != Cause::UninitialisedRead { Kind::Write } else { Kind::Read },
        cause,
        severity,
        memory,
        count: total.faults.count,
        includes_copies: false,
        labels: total.labels.clone(),
        ranks: total.ranks.clone(),
        accesses: vec![access?],
        overlap: example.byte..bad.end,
        missing_wait: None,
        diagnosis: Default::default(),
        missing_fence: None,
        bad_bytes: Some(bad.clone()),
        stream_race: None,
    })
}
