//! What every format says about each check and each cause.

use super::english::{counted, listed};
use super::finding::{Cause, Check, Finding, Kind, Memory, by_source};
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
        Check::Bounds => Wording {
            noun: "invalid access",
            counts: "invalid access",
            heading: |finding| {
                let preposition = if finding.kind == Kind::Read { "of" } else { "to" };
                match finding.cause {
                    Cause::UseAfterFree => format!("{} {preposition} freed memory", finding.kind),
                    _ => format!("out-of-bounds {} {preposition} {}", finding.kind, memory(finding.memory)),
                }
            },
            hint: hint::bounds,
        },
        Check::Uninit => Wording {
            noun: "uninitialised read",
            counts: "such read",
            heading: |finding| format!("read of uninitialised {}", memory(finding.memory)),
            hint: hint::uninit,
        },
        Check::Streams => Wording {
            noun: "stream race",
            counts: "unordered pair",
            heading: |finding| format!("{} race between streams", finding.kind),
            hint: hint::streams,
        },
        Check::Barriers => Wording {
            noun: "divergent barrier",
            counts: "divergence",
            heading: |_| "threads do not meet the same barriers".into(),
            hint: hint::divergent_barrier,
        },
        Check::Lanes => Wording {
            noun: "missing wave fence",
            counts: "dependent access",
            heading: |finding| format!("{} on LDS between lanes of one wave", finding.kind),
            hint: hint::missing_wave_fence,
        },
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
        Cause::OutOfBounds => (
            "An access lies outside the memory that the program asked for",
            "Guard the index, or ask for more: the sizes of allocations and of dynamic LDS count bytes.",
        ),
        Cause::UseAfterFree => ("A kernel touches memory that has been freed", "Free it after its last launch."),
        Cause::UninitialisedRead => (
            "A kernel uses bytes that nothing has written",
            "LDS and new device memory hold whatever was there before. Write them first.",
        ),
        Cause::MissingStreamWait => (
            "Nothing orders two launches, or a launch and a copy or fill, that touch the same bytes",
            "Record an event after the first, and have the stream of the second wait for it.",
        ),
        Cause::DivergentBarrier => (
            "The threads of a workgroup do not meet the same barriers",
            "Barriers pair by count, so one that some threads skip lets the others through too soon. Put it outside the \
             condition or the loop in which threads differ.",
        ),
        Cause::MissingWaveFence => (
            "Only lockstep orders two lanes' accesses to the same bytes of LDS",
            "That holds in this machine code, but may not on NVIDIA or after another compile. Put `__syncwarp()` between \
             them.",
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
    let heading = (of(finding.check).heading)(finding);
    let works = Vec::from_iter(finding.accesses.iter().filter_map(|access| Some(access.work.as_ref()?.name())));
    if works.is_empty() {
        format!("{heading} in `{}`", finding.kernel)
    } else {
        format!("{heading}: {}", listed(works))
    }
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
