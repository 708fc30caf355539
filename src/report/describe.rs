//! Turns replay's findings, which are indices into a site table, into findings that stand on their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use consan_isa::Target;
use consan_replay::{self as replay, KernelAnalysis};
use consan_trace::table::{self, Counter, KernelTable, SiteId, SiteKind};

use super::finding::*;
use super::hint::hint;
use super::id::Namer;

/// How many instructions a listing shows on each side of an access.
const CONTEXT: usize = 2;
/// How many of the barriers between two accesses a listing shows.
const BARRIERS: usize = 4;
/// Lines of a listing that are further apart than the longest instruction are not neighbours.
const LONGEST_INSTRUCTION: u64 = 12;

pub fn describe(analysis: &KernelAnalysis) -> Vec<Finding> {
    if analysis.findings.is_empty() {
        return Vec::new();
    }
    let table = &*analysis.table;
    let namer = Namer::new(table);
    let listed = table.listing.iter().map(|line| (line.offset, line.instruction.as_str()));
    let code = listed.chain(table.sites.iter().map(|site| (site.offset, site.instruction.as_str()))).collect();
    let sites = |race: &replay::Finding| race.accesses.each_ref().map(|access| access.site);
    let contended: BTreeSet<_> =
        analysis.findings.iter().map(sites).filter(|[one, other]| one == other).map(|[site, _]| site).collect();
    let describe_one = |race: &replay::Finding| {
        let launch = &race.launch;
        let mut finding = Finding {
            id: namer.id(race.accesses.each_ref().map(|access| (access.site, operation(access.operation)))),
            kind: match race.kind {
                replay::Kind::ReadWrite => Kind::ReadWrite,
                replay::Kind::WriteWrite => Kind::WriteWrite,
            },
            cause: match race.cause {
                replay::Cause::LaneCollision => Cause::LaneCollision,
                replay::Cause::MissingBarrier => Cause::MissingBarrier,
                replay::Cause::MissingWait => Cause::MissingWait,
            },
            hint: String::new(),
            severity: match race.severity {
                replay::Severity::Error => Severity::Error,
                replay::Severity::Warning => Severity::Warning,
            },
            memory: match race.memory {
                replay::Memory::Lds => Memory::Lds,
                replay::Memory::Global => Memory::Global,
            },
            kernel: table.demangled.clone(),
            symbol: table.name.clone(),
            library: (!race.library.is_empty()).then(|| race.library.clone()),
            count: race.count,
            ranks: race.ranks.clone(),
            dispatch: Dispatch {
                index: launch.index,
                grid: launch.grid(),
                workgroup_size: launch.workgroup_size,
                label: launch.label.clone(),
            },
            accesses: race.accesses.each_ref().map(|racing| access(table, racing)),
            overlap: bytes(&race.overlap),
            variable: variable(table, race),
            waves: race.waves,
            wait: race.missing_wait.map(|missing| wait(table, missing)),
            dropped_barrier: analysis.dropped_barrier.map(|barrier| site(table, barrier)),
            listing: listing(table, &code, race),
            suppressed_by: None,
            position: [race.dispatch.trace, race.dispatch.dispatch],
        };
        finding.hint = hint(&finding, contended.contains(&race.accesses[0].site));
        finding
    };
    analysis.findings.iter().map(describe_one).collect()
}

pub fn site(table: &KernelTable, id: SiteId) -> Site {
    let site = &table.sites[id.index()];
    let frame = |frame: &table::Frame| Frame {
        function: frame.function.clone(),
        file: tidy(&frame.file),
        line: frame.line,
        column: frame.column,
        text: frame.text.clone(),
    };
    Site { instruction: site.instruction.clone(), offset: site.offset, frames: site.frames.iter().map(frame).collect() }
}

/// Out-of-tree builds name their sources like `build/../src/k.hip`, which no glob or code-scanning service expects.
fn tidy(file: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(file).components().filter(|&part| part != Component::CurDir) {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path.display().to_string()
}

fn access(table: &KernelTable, access: &replay::RacingAccess) -> Access {
    Access {
        operation: operation(access.operation),
        site: site(table, access.site),
        bytes: bytes(&access.bytes),
        workgroup: access.workgroup,
        wave: access.wave,
        thread: access.thread,
        barriers_passed: access.barriers_passed,
        wave_bytes: access.wave_bytes.iter().map(bytes).collect(),
        barrier_before: access.barrier_before.map(|barrier| site(table, barrier)),
        barrier_after: access.barrier_after.map(|barrier| site(table, barrier)),
    }
}

fn operation(operation: table::Operation) -> Operation {
    match operation {
        table::Operation::Read => Operation::Read,
        table::Operation::Write => Operation::Write,
        table::Operation::Atomic { .. } => Operation::Atomic,
    }
}

fn bytes(range: &Range<u64>) -> Bytes {
    [range.start, range.end]
}

fn variable(table: &KernelTable, race: &replay::Finding) -> Option<Variable> {
    let extent = |variable: &table::LdsVariable| {
        u64::from(variable.start)..u64::from(variable.start) + u64::from(variable.bytes)
    };
    let variable = table.variables.iter().find(|variable| extent(variable).contains(&race.overlap.start))?;
    (race.memory == replay::Memory::Lds)
        .then(|| Variable { name: variable.name.clone(), bytes: bytes(&extent(variable)) })
}

fn wait(table: &KernelTable, missing: replay::MissingWait) -> Wait {
    // The generation that split its barrier also gave each counter its own instruction.
    let has_split_counters = table.target.parse().is_ok_and(|target: Target| target.facts().has_split_barrier);
    let count = missing.outstanding;
    let instruction = match (missing.counter, has_split_counters) {
        (Counter::Lds, false) => format!("s_waitcnt lgkmcnt({count})"),
        (Counter::VectorMemory, false) => format!("s_waitcnt vmcnt({count})"),
        (Counter::Lds, true) => format!("s_wait_dscnt {count}"),
        (Counter::VectorMemory, true) => format!("s_wait_loadcnt {count}"),
    };
    Wait { access: missing.access, instruction, before: site(table, missing.before) }
}

fn listing(table: &KernelTable, code: &BTreeMap<i64, &str>, race: &replay::Finding) -> Vec<ListingLine> {
    let offset = |site: SiteId| table.sites[site.index()].offset;
    let [first, second] = race.accesses.each_ref().map(|access| offset(access.site));
    let between = first.min(second)..first.max(second);
    let is_barrier = |site: &&table::Site| !matches!(site.kind, SiteKind::Access | SiteKind::Opaque);
    let barriers = table.sites.iter().filter(is_barrier).map(|site| site.offset).filter(|at| between.contains(at));
    let mut shown: BTreeSet<i64> = barriers.take(BARRIERS).collect();
    for centre in [first, second].into_iter().chain(race.missing_wait.map(|wait| offset(wait.before))) {
        let around = code.range(..centre).rev().take(CONTEXT).chain(code.range(centre..).take(CONTEXT + 1));
        shown
            .extend(around.map(|(&at, _)| at).filter(|at| at.abs_diff(centre) <= CONTEXT as u64 * LONGEST_INSTRUCTION));
    }
    let mut previous: Option<i64> = None;
    let line = |at: i64| {
        let neighbour = code.range(..at).next_back().map(|(&before, _)| before);
        let follows_gap = previous
            .replace(at)
            .is_some_and(|shown| Some(shown) != neighbour || at.abs_diff(shown) > LONGEST_INSTRUCTION);
        ListingLine { offset: at, instruction: code[&at].to_owned(), follows_gap }
    };
    shown.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lose_their_detours() {
        assert_eq!(tidy("/project/build/./../src//k.hip"), "/project/src/k.hip");
        assert_eq!(tidy("./../../k.hip"), "../../k.hip");
    }
}
