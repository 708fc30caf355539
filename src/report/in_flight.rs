//! Where the waves of a dispatch stood when its record stopped.

use std::collections::BTreeMap;

use consan_trace::table::{SiteId, Step};
use consan_trace::{Dispatch, Wave};

use super::describe;
use super::english::{counted, listed};

const MOST_PLACES: usize = 4;

/// `None` if none of its waves was running.
pub fn describe(dispatch: &Dispatch) -> Option<String> {
    let mut by_site: BTreeMap<SiteId, u64> = BTreeMap::new();
    let mut ended = 0;
    for workgroup in dispatch.workgroups() {
        ended += u64::from(workgroup.has_ended());
        for site in workgroup.waves.iter().filter(|wave| !wave.has_ended()).filter_map(last_site) {
            *by_site.entry(site).or_default() += 1;
        }
    }
    let mut by_site = Vec::from_iter(by_site);
    by_site.sort_by_key(|&(_, waves)| std::cmp::Reverse(waves));
    let elsewhere: u64 = by_site.iter().skip(MOST_PLACES).map(|(_, waves)| waves).sum();
    let places = by_site.iter().take(MOST_PLACES).map(|&(site, waves)| {
        let site = describe::site(dispatch.table(), site);
        format!("{} at {} (`{}`)", counted(waves, "wave"), site.place(), site.instruction)
    });
    let places = listed(places.chain((elsewhere > 0).then(|| format!("{} elsewhere", counted(elsewhere, "wave")))));
    (!by_site.is_empty()).then(|| {
        format!(
            "`{}` (dispatch {}) was in flight, and {ended} of {} had ended; last seen were {places}",
            dispatch.table().demangled,
            dispatch.launch.index,
            counted(dispatch.launch.selected_workgroup_count(), "workgroup"),
        )
    })
}

fn last_site(wave: &Wave) -> Option<SiteId> {
    let site = |step: &Step| match step {
        Step::Access(access) => Some(access.site),
        Step::Barrier(site) | Step::BarrierSignal(site) | Step::BarrierWait(site) => Some(*site),
        Step::GridArrival(site) | Step::Unchecked(site) => Some(*site),
        _ => None,
    };
    wave.last_records().filter_map(|record| record.get().run().steps.iter().rev().find_map(site)).last()
}
