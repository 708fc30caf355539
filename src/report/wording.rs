//! What every format says about each check and each cause.

use super::english::{counted, listed};
use super::finding::{Cause, Check, Finding, Memory, by_source};
use super::hint::{self, Context};

pub struct Wording {
    /// What one finding is, as in "found 2 races".
    pub noun: &'static str,
    /// What a finding's `count` counts.
    pub counts: &'static str,
    /// The title, but for the kernel.
    pub heading: fn(&Finding) -> String,
    pub hint: fn(&Finding, &Context) -> String,
}

pub fn of(check: Check) -> Wording {
    match check {
        Check::Races => Wording {
            noun: "race",
            counts: "racing access",
            heading: |finding| format!("{} race on {}", finding.kind, memory(finding.memory)),
            hint: hint::race,
        },
        Check::Bounds | Check::Uninit | Check::Streams => of(Check::Races),
        Check::Barriers | Check::Lanes => of(Check::Races),
    }
}

/// What a cause means, and how it is mended in general.
pub fn rule(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::MissingBarrier => (
            "Nothing orders two accesses to the same bytes",
            "Put a barrier between them, where every thread of the workgroup reaches it, or make both atomic.",
        ),
        Cause::MissingWait => (
            "An access is still in flight when its wave synchronises",
            "A barrier orders only the LDS accesses that have completed. Wait for the access first.",
        ),
        Cause::MissingFence => (
            "Data passes between workgroups without a fence",
            "Workgroups may sit behind different caches. Fence after the write and before the atomic that announces it, \
             and again between the atomic that learns of it and the read.",
        ),
        Cause::LostUpdate => (
            "Lanes of one store each update the same bytes",
            "They all start from the same old value, so only one update survives. Use an atomic.",
        ),
        Cause::LaneCollision => (
            "Lanes of one store write different values to the same bytes",
            "Give each thread its own element, let one thread store, or use an atomic.",
        ),
    }
}

pub fn title(finding: &Finding) -> String {
    format!("{} in `{}`", (of(finding.check).heading)(finding), finding.kernel)
}

/// How many there are of each check, as in `2 races`, with the compiler's copies counted once. `None` if there are none.
pub fn tally<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Option<String> {
    let mistakes = by_source(findings);
    let counts = Check::ALL.iter().filter_map(|&check| {
        let count = mistakes.iter().filter(|copies| copies[0].check == check).count();
        (count > 0).then(|| counted(count as u64, of(check).noun))
    });
    Some(listed(counts)).filter(|text| !text.is_empty())
}

fn memory(memory: Memory) -> &'static str {
    match memory {
        Memory::Lds => "LDS",
        Memory::Global => "global memory",
    }
}
